"""Options that several commands share."""

from pathlib import Path

import click

config_option = click.option(
    "--config",
    "config_path",
    type=click.Path(path_type=Path),
    default="config.toml",
    show_default=True,
    envvar="SENDGATE_CONFIG",
    help="The TOML file.",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
