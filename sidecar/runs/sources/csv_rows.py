"""Lines to rows of cells.

Not the csv module: it cannot give back the lines that an unclosed quote took, and its limit on a
cell is one setting for the whole process.
"""

import re
from collections.abc import Iterator
from functools import cache

from sidecar.runs.sources.lines import MAX_LINE, Line, Lines
from sidecar.runs.sources.table import Row

MAX_ROW_LINES = 200


class _StillOpen(Exception):
    """The text ends inside quotes."""


def rows(lines: Lines, separator: str) -> Iterator[Row]:
    for first in lines.not_blank():
        taken = [first]
        cells = cells_from(taken, lines, separator)
        if cells is None:
            lines.put_back(taken[1:])
            fault = "a quote is not closed, or text follows it. Double a quote inside a cell"
            yield Row(first.number, first.text, [], first.fault or fault)
        elif len(taken) == 1:
            yield Row(first.number, first.text, cells, first.fault)
        else:
            fault = next((line.fault for line in taken if line.fault), "")
            yield Row(first.number, "\n".join(line.text for line in taken), cells, fault)


def cells_from(taken: list[Line], lines: Lines, separator: str) -> list[str] | None:
    """Adds lines to `taken` while a quote is open. None if the quotes are wrong."""
    text = taken[0].text
    while True:
        try:
            return _split(text, separator)
        except _StillOpen:
            pass
        for line in lines:
            taken.append(line)
            text += "\n" + line.text
            if len(taken) > MAX_ROW_LINES or len(text) > MAX_LINE:
                return None
            if '"' in line.text:
                break
        else:
            return None


def _split(text: str, separator: str) -> list[str] | None:
    if '"' not in text:
        return [cell.strip() for cell in text.split(separator)]
    cells = []
    pattern, at = _cell(separator), 0
    while found := pattern.match(text, at):
        quoted, closed, bare = found.groups()
        if quoted is not None and not closed:
            raise _StillOpen
        cells.append((bare if quoted is None else quoted.replace('""', '"')).strip())
        if found.end() == len(text):
            return cells
        if text[found.end()] != separator:
            break
        at = found.end() + 1
    return None


@cache
def _cell(separator: str) -> re.Pattern[str]:
    return re.compile(rf' *+"((?>[^"]++|"")*+)("?) *|([^{separator}]*)')
