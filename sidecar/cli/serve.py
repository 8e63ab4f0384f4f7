"""`sendgate serve`."""

import asyncio
import gc
import signal
from pathlib import Path

import click
import uvloop

from sidecar import logs
from sidecar.cli._options import config_option
from sidecar.config.load import load_settings
from sidecar.config.settings import Settings
from sidecar.server import open_sidecar


@click.command()
@config_option
def command(config_path: Path) -> None:
    """Run the proxy until SIGTERM or Ctrl-C."""
    settings = load_settings(config_path)
    logs.set_up(settings.server.log_level)
    uvloop.run(_serve(settings))


async def _serve(settings: Settings) -> None:
    stop = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    async with open_sidecar(settings) as sidecar:
        gc.freeze()  # a full collection over the libraries would stall dispatch for tens of ms
        logs.info(
            "ready",
            listen=sidecar.url,
            admin=sidecar.admin_url,
            routes=[*settings.routes],
            route_urls=sidecar.route_urls,
        )
        await stop.wait()
        logs.info("stopping")
    logs.info("stopped")
