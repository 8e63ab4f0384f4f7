"""Turns pydantic's errors into problems that say what to write."""

from collections.abc import Iterator
from typing import Any, get_args, get_origin

from pydantic_core import ErrorDetails

from .problems import Place, Problem, nearest, suggest
from .schema import ConfigFile, Table

ANY_NAME = "<name>"


def tables(
    table: type[Table] = ConfigFile, place: tuple[str, ...] = ()
) -> Iterator[tuple[tuple[str, ...], type[Table]]]:
    """Each table of the schema with its place, such as ("routes", "<name>")."""
    yield place, table
    for name, field in table.model_fields.items():
        named = (ANY_NAME,) if get_origin(field.annotation) is dict else ()
        for inner in (field.annotation, *get_args(field.annotation)):
            if isinstance(inner, type) and issubclass(inner, Table):
                yield from tables(inner, (*place, name, *named))


def explain(error: ErrorDetails) -> Problem:
    place = error["loc"]
    context: dict[str, Any] = error.get("ctx", {})
    match error["type"]:
        case "value_error":
            cause = str(context["error"])
        case "extra_forbidden":
            cause = f"unknown key. {_right_key(place)}"
        case "missing":
            cause = "this key is required."
        case "literal_error":
            cause = "must be " + context["expected"].replace("'", '"') + "."
        case "model_type" | "dict_type":
            cause = _table_expected(place, error["input"])
        case _:
            cause = error["msg"]
    return Problem(place[:-1] if place[-1] == "[key]" else place, cause)


def _fits(pattern: tuple[str, ...], place: Place) -> bool:
    return len(pattern) == len(place) and all(
        wanted in (ANY_NAME, part) for wanted, part in zip(pattern, place, strict=True)
    )


def _right_key(place: Place) -> str:
    word = str(place[-1])
    keys = {pattern: list(table.model_fields) for pattern, table in tables()}
    here = next(names for pattern, names in keys.items() if _fits(pattern, place[:-1]))
    near = nearest(word, here)
    meant = word if near else nearest(word, (name for names in keys.values() for name in names))
    holders = [pattern for pattern, names in keys.items() if meant in names]
    nearby = [pattern for pattern in holders if pattern[:1] == place[:1]]
    homes = [f"[{'.'.join(each)}]" if each else "the top level" for each in nearby or holders]
    if not homes:
        return suggest(word, here)
    elsewhere = f'"{meant}" belongs in {" or ".join(homes)}.'
    return f"{elsewhere} {suggest(word, here)}" if near else elsewhere


def _table_expected(place: Place, found: object) -> str:
    if isinstance(found, list):
        return "must be a table, not a list. A table's heading has single brackets."
    for pattern, table in tables():
        if (
            pattern[-1:] == (ANY_NAME,)
            and _fits(pattern, place)
            and place[-1] in table.model_fields
        ):
            return f"this key belongs in a table with a name: [{'.'.join(pattern)}]."
    return "must be a table of keys, not a single value."
