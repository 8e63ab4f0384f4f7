"""Printing results. No value can steer the terminal, and none is wrapped or cut short."""

import json
from collections.abc import Iterable, Sequence

import click

from sidecar.operations.text import printable


def print_json(value: object) -> None:
    click.echo(json.dumps(value))  # ASCII only, so every control character is escaped


def print_table(rows: Iterable[Sequence[object]]) -> None:
    cells = [[printable(value) or "-" for value in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        click.echo("  ".join(map(str.ljust, row, widths)).rstrip())
