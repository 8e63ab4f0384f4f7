"""JSON that keeps every digit, and refuses a key that comes twice."""

import json
import re
from collections import Counter
from typing import Any

import orjson

_LONGEST_SAFE_INTEGER = 18  # characters; fits in 64 bits
_NAME = re.compile(r"[A-Za-z_ ][A-Za-z_ -]{0,30}\d{0,2}")


def loads(text: str) -> Any:
    """A number that int or float would change comes as an `orjson.Fragment`. Raises ValueError."""
    try:
        return _DECODER.decode(text)
    except json.JSONDecodeError as error:
        line = f"line {error.lineno}, " if "\n" in text else ""
        cause = error.msg.removesuffix(" at")
        raise ValueError(f"not valid JSON: {cause} at {line}column {error.colno}") from None
    except RecursionError:
        raise ValueError("values are nested too deeply") from None


def shown(key: object) -> str:
    """A key for a message, unless it could be someone's address or number."""
    return f'"{key}"' if isinstance(key, str) and _NAME.fullmatch(key) else "(not shown)"


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    value = dict(pairs)
    if len(value) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"the key {shown(key)} comes twice in one object")
    return value


def _integer(text: str) -> int | orjson.Fragment:
    return int(text) if len(text) <= _LONGEST_SAFE_INTEGER else orjson.Fragment(text)


def _fraction(text: str) -> float | orjson.Fragment:
    number = float(text)
    return number if repr(number) == text and "e" not in text else orjson.Fragment(text)


def _constant(name: str) -> None:
    raise ValueError(f"not valid JSON: it has no {name}. Write null, or text")


_DECODER = json.JSONDecoder(
    object_pairs_hook=_object, parse_int=_integer, parse_float=_fraction, parse_constant=_constant
)
