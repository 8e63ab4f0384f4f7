"""Changing one value in a request's body while every other byte stays as it was."""

import json
import math
import re
from dataclasses import replace
from urllib.parse import quote_plus, unquote_to_bytes

from .base import Request

_SPACE = re.compile(r"[\ufeff \t\r\n]*")
_SKIPPER = json.JSONDecoder(parse_int=str, parse_float=str)


def seconds_left(ttl: float, waited: float, minimum: int) -> int:
    """Rounded down, so that the vendor's deadline is never later than the caller's."""
    return max(minimum, math.floor(ttl - waited))


def with_body(request: Request, body: bytes) -> Request:
    """The request with another, uncompressed body."""
    headers = request.headers.copy()
    headers.popall("Content-Encoding", None)
    if "Content-Length" in headers:
        headers["Content-Length"] = str(len(body))
    return replace(request, headers=headers, body=body)


def set_form_value(form: bytes, name: str, value: str) -> bytes:
    pairs = form.split(b"&")
    for index, pair in enumerate(pairs):
        raw_name = pair.partition(b"=")[0]
        if unquote_to_bytes(raw_name.replace(b"+", b" ")) == name.encode():
            pairs[index] = raw_name + b"=" + quote_plus(value).encode()
    return b"&".join(pairs)


def set_json_value(document: bytes, path: tuple[str | int, ...], value: object) -> bytes:
    """`document` is valid JSON that has a value at `path`."""
    text = document.decode()
    start = _skip_space(text, 0)
    for step in path:
        start = _child_start(text, start, step)
    end = _SKIPPER.raw_decode(text, start)[1]
    return (text[:start] + json.dumps(value) + text[end:]).encode()


def _child_start(text: str, position: int, step: str | int) -> int:
    index = 0
    while True:
        position = _skip_space(text, position + 1)  # past the bracket or comma
        name: str | int = index
        if isinstance(step, str):
            name, position = _SKIPPER.raw_decode(text, position)
            position = _skip_space(text, _skip_space(text, position) + 1)
        if name == step:
            return position
        position = _skip_space(text, _SKIPPER.raw_decode(text, position)[1])
        index += 1


def _skip_space(text: str, position: int) -> int:
    space = _SPACE.match(text, position)
    return space.end() if space else position
