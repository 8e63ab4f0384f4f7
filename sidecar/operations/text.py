"""Callers choose tenant names and vendors choose error codes. Both must stay text."""

import re

_FORMULA = re.compile(r"(^|[;,])(?=[\s\"]*[=+\-@])")


def printable(value: object) -> str:
    """With control and direction characters spelled out, so that a terminal obeys none."""
    text = "" if value is None else str(value)
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def inert(value: object) -> str:
    """For a cell that no spreadsheet takes for a formula, wherever it splits the line."""
    return _FORMULA.sub(r"\1'", printable(value))
