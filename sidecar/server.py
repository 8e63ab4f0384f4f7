"""A whole sidecar: the gate, with its listeners."""

import os
from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass

from aiohttp import web

from sidecar.admin.app import admin_app
from sidecar.config.settings import Settings
from sidecar.gate import Gate, open_gate
from sidecar.proxy.listener import Listener
from sidecar.proxy.sockets import bind, url_of
from sidecar.store.scripts import Scripts


@dataclass(frozen=True, slots=True)
class Sidecar:
    gate: Gate
    url: str
    admin_url: str


@asynccontextmanager
async def open_sidecar(
    settings: Settings, environ: Mapping[str, str] = os.environ, scripts: Scripts | None = None
) -> AsyncIterator[Sidecar]:
    async with AsyncExitStack() as stack:
        # Ports come first, so that one in use is found before Redis is started.
        main = stack.enter_context(bind(settings.server.listen, "server.listen"))
        admin = stack.enter_context(bind(settings.server.admin, "server.admin"))
        gate = await stack.enter_async_context(open_gate(settings, environ, scripts))

        longest_call = max(route.timeout for route in settings.routes.values())
        proxy = web.Server(Listener(gate), access_log=None, auto_decompress=False)
        for runner, port in (
            (web.AppRunner(admin_app(gate), access_log=None, shutdown_timeout=1), admin),
            (web.ServerRunner(proxy, shutdown_timeout=longest_call + 5), main),
        ):
            await runner.setup()
            stack.push_async_callback(runner.cleanup)
            await web.SockSite(runner, port, backlog=1024).start()
        yield Sidecar(gate, url_of(main), url_of(admin))
