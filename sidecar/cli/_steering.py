"""What `status`, `pause`, `resume` and `purge` share."""

from collections.abc import Callable
from typing import Any

import click

from sidecar.cli._options import config_option, json_option
from sidecar.operations.text import printable

_CONDITIONS = ("route", "class", "sender", "tenant")


def scope_options(function: Callable[..., None]) -> Callable[..., None]:
    for option in (
        json_option,
        config_option,
        click.option("--all", is_flag=True, help="Everything, in place of a filter."),
        click.option("--tenant", help="Only this tenant's sends."),
        click.option("--sender", help="Only from this number, address or messaging service."),
        click.option("--class", "class", help="Only in this class."),
        click.option("--route", help="Only on this route."),
    ):
        function = option(function)
    return function


def print_pauses(heading: str, pauses: list[dict[str, Any]]) -> None:
    click.echo(heading if pauses else "Nothing is paused.")
    for pause in pauses:
        conditions = [f"{name} {printable(pause[name])}" for name in _CONDITIONS if pause[name]]
        click.echo(f"  {', '.join(conditions) or 'everything'} (since {pause['since'][:19]}Z)")
