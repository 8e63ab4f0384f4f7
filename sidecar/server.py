"""A whole sidecar: the gate, with its listeners."""

import os
from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, ExitStack, aclosing, asynccontextmanager
from dataclasses import dataclass

from aiohttp import web

from sidecar.admin.app import admin_app
from sidecar.config.settings import Settings
from sidecar.gate import Gate, open_gate
from sidecar.proxy.ports import Serving, bind_ports
from sidecar.proxy.sockets import bind, url_of
from sidecar.store.scripts import Scripts


@dataclass(frozen=True, slots=True)
class Sidecar:
    gate: Gate
    url: str
    admin_url: str
    route_urls: dict[str, str]  # of the routes that have a port of their own


@asynccontextmanager
async def open_sidecar(
    settings: Settings, environ: Mapping[str, str] = os.environ, scripts: Scripts | None = None
) -> AsyncIterator[Sidecar]:
    async with AsyncExitStack() as stack:
        # Ports come first, so that one in use is found before Redis is started.
        ports = bind_ports(settings, stack.enter_context(ExitStack()))
        admin = stack.enter_context(bind(settings.server.admin, "server.admin"))
        gate = await stack.enter_async_context(open_gate(settings, environ, scripts))

        runner = web.AppRunner(admin_app(gate), access_log=None, shutdown_timeout=1)
        await runner.setup()
        stack.push_async_callback(runner.cleanup)
        await web.SockSite(runner, admin, backlog=1024).start()
        serving = await stack.enter_async_context(aclosing(Serving(gate)))
        stack.callback(gate.stop_dispatching)  # before the ports close
        for port in ports:
            await serving.start(port)
        route_urls = {port.route: port.url for port in ports if port.route}
        yield Sidecar(gate, ports[0].url, url_of(admin), route_urls)
