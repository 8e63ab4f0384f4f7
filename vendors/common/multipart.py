"""multipart/form-data, read by searching for its boundary, so that a file is never copied."""

import hashlib
import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from typing import Any

import orjson

from ..base import Request, TooLarge, Unreadable
from .charsets import form_charset
from .strays import FILE, Marker, as_written

MAX_PARTS = 4096  # a batch may give each of its recipients a part
MAX_HEAD = 4096  # bytes of one part's headers

_PARAMETER = re.compile(r';\s*+([\w*-]++)\s*+=\s*+(?:"((?>[^"\\]|\\.)*+)"|([^\s;"]*+))')
_AFTER_BOUNDARY = re.compile(rb"(--)|[ \t]{0,998}+\r\n")


@dataclass(frozen=True, slots=True)
class Part:
    name: str
    is_file: bool
    headers: dict[str, str]
    content: memoryview
    start: int  # of the content, in the body
    head_start: int
    marker: Marker  # the whole body's

    @property
    def charset(self) -> str:
        return form_charset(self.headers.get("content-type", ""))

    def value(self) -> str | dict[str, Any]:
        """A field's text, or a file's headers and hash."""
        if self.is_file:
            return {"headers": self.headers, "sha256": hashlib.sha256(self.content).hexdigest()}
        return self.text()

    def text(self) -> str:
        coding = self.headers.get("content-transfer-encoding", "8bit")
        # Servers differ on whether they heed this, so a field that needs it is ambiguous.
        if coding.lower() not in ("7bit", "8bit", "binary"):
            raise Unreadable("a multipart field has a Content-Transfer-Encoding")
        return self.marker.text(self.content, self.charset)


@dataclass(frozen=True, slots=True)
class Multipart:
    body: bytes
    boundary: bytes
    parts: list[Part]

    def fields(self) -> Iterator[tuple[str, str]]:
        """Each part as a form's name and text. A file's text is its headers and hash."""
        for part in self.parts:
            disposition = _parameters(part.headers["content-disposition"])
            # Python's `requests` gives a plain field in `files` its own name as a file name.
            if not part.is_file or disposition.get("filename") == part.name:
                yield part.name, part.text()
            else:
                yield part.name + FILE, orjson.dumps(part.value()).decode()

    def without(self, names: Collection[str]) -> bytes:
        return self.changed(lambda name, content: None if name in names else content)

    def changed(self, change: Callable[[str, bytes], bytes | None]) -> bytes:
        """The body with each part's content put through `change`, whose None drops the part."""
        line = b"--" + self.boundary
        kept = (
            b"%b\r\n%b%b\r\n" % (line, self.body[part.head_start : part.start], content)
            for part in self.parts
            if (content := change(part.name, bytes(part.content))) is not None
        )
        return b"".join((*kept, line, b"--\r\n"))

    def with_field(self, name: str, value: str) -> bytes:
        """The body with this field changed or added, and every other byte as it was."""
        whole, last = memoryview(self.body), self.parts[-1]
        old = next((part for part in self.parts if part.name == name), None)
        if old:
            start, end = old.start, old.start + len(old.content)
            new = as_written(value).encode(old.charset, "surrogateescape")
        else:
            start = end = last.start + len(last.content)
            head = f'\r\nContent-Disposition: form-data; name="{name}"\r\n\r\n'
            new = b"\r\n--" + self.boundary + (head + value).encode()
        return b"".join((whole[:start], new, whole[end:]))


def is_multipart(request: Request) -> bool:
    media_type = request.headers.get("Content-Type", "").partition(";")[0]
    return media_type.strip().lower() == "multipart/form-data"


def parse_multipart(content_type: str, body: bytes) -> Multipart:
    named = _parameters(content_type).get("boundary", "")
    if not named or not named.isascii():
        raise Unreadable("the Content-Type names no multipart boundary")
    boundary, marker = named.encode(), Marker()
    delimiter = b"\r\n--" + boundary
    # The first delimiter needs no line break before it.
    found = -2 if body.startswith(delimiter[2:]) else body.find(delimiter)
    parts: list[Part] = []
    while found != -1 and (after := _AFTER_BOUNDARY.match(body, found + len(delimiter))):
        if after[1]:
            if not parts or body.find(delimiter, after.end()) != -1:
                break
            return Multipart(body, boundary, parts)
        if len(parts) == MAX_PARTS:
            raise TooLarge(f"the multipart body has more than {MAX_PARTS} parts")
        found = body.find(delimiter, after.end())
        if found != -1:
            parts.append(_part(body, after.end(), found, marker))
    raise Unreadable("the multipart body does not match its boundary")


def _part(body: bytes, start: int, end: int, marker: Marker) -> Part:
    blank = body.find(b"\r\n\r\n", start, min(end, start + MAX_HEAD))
    if blank == -1:
        raise Unreadable(f"a part's headers do not end within {MAX_HEAD} bytes")
    headers = {}
    # Latin-1 keeps every byte of a file name, whatever its encoding.
    for line in body[start:blank].decode("latin-1").split("\r\n"):
        name, colon, value = line.partition(":")
        if not colon or name != name.strip() or name.lower() in headers:
            raise Unreadable("a part has a malformed or repeated header")
        headers[name.lower()] = value.strip(" \t")
    disposition = _parameters(headers.get("content-disposition", ""))
    if "name" not in disposition:
        raise Unreadable("a part has no name")
    field = marker.text(disposition["name"].encode("latin-1"), "utf-8")
    is_file = "filename" in disposition or "filename*" in disposition
    return Part(
        field, is_file, headers, memoryview(body)[blank + 4 : end], blank + 4, start, marker
    )


def _parameters(header: str) -> dict[str, str]:
    found = _PARAMETER.findall(header)
    parameters = {name.lower(): quoted or bare for name, quoted, bare in found}
    if len(parameters) < len(found):
        raise Unreadable("a multipart header repeats a parameter")
    return parameters
