"""The ports that SDKs call: the shared one, and those of single routes."""

import asyncio
import socket
import ssl
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from aiohttp import web

from sidecar.config.settings import Settings
from sidecar.errors import BadInput
from sidecar.gate import Gate
from sidecar.proxy.callers import Callers
from sidecar.proxy.certificate import server_context
from sidecar.proxy.http1_server import Http1Connection
from sidecar.proxy.listener import Listener
from sidecar.proxy.memory import Memory
from sidecar.proxy.sockets import BACKLOG, accept_waiting, bind, url_of
from sidecar.proxy.versions import BothVersions, http2_installed

_TLS_GOODBYE = 1  # an idle client never answers close_notify, and must not delay a stop
_TIME_TO_SETTLE = 5


@dataclass(frozen=True, slots=True)
class Port:
    listening: socket.socket
    route: str | None  # None: the shared port
    http2: bool
    tls: ssl.SSLContext | None = None

    @property
    def url(self) -> str:
        return url_of(self.listening, "https" if self.tls else "http")


def bind_ports(settings: Settings, stack: ExitStack) -> list[Port]:
    """The shared port comes first."""
    server, routes = settings.server, settings.routes.values()
    needs_http2 = [route.name for route in routes if route.adapter.http2]
    if needs_http2 and not http2_installed():
        raise BadInput(
            f"routes.{needs_http2[0]}: this vendor needs HTTP/2. Run: pip install 'sendgate[apns]'"
        )
    shared = stack.enter_context(bind(server.listen, "server.listen"))
    ports = [Port(shared, None, bool(needs_http2))]
    for route in routes:
        if route.listen:
            http2 = route.adapter.http2
            tls = (
                server_context(server.tls_cert, server.tls_key, http2=http2) if route.tls else None
            )
            own = stack.enter_context(bind(route.listen, f"routes.{route.name}.listen"))
            ports.append(Port(own, route.name, http2, tls))
    return ports


@dataclass(frozen=True, slots=True)
class _Served:
    port: Port
    accepting: asyncio.Server
    protocol: Callable[[], asyncio.Protocol]
    http1: web.Server
    both: BothVersions


class Serving:
    """Answers calls on ports, until it is closed."""

    def __init__(self, gate: Gate) -> None:
        self._gate = gate
        self._callers = Callers(lambda: gate.settings.server)
        self._memory = Memory(lambda: gate.settings.server.max_buffered)
        self._served: list[_Served] = []

    async def start(self, port: Port) -> None:
        listener = Listener(self._gate, self._callers, self._memory, port.route)
        http1 = web.Server(listener.http1)
        only_http1 = partial(Http1Connection, http1, self._callers, listener.refuse_unparsed)
        both = BothVersions(only_http1, listener.http2, patient=True, callers=self._callers)
        protocol: Callable[[], asyncio.Protocol] = both if port.http2 else only_http1
        accepting = await asyncio.get_running_loop().create_server(
            protocol, sock=port.listening.dup(), backlog=BACKLOG, **self._tls_options(port)
        )
        self._served.append(_Served(port, accepting, protocol, http1, both))

    async def aclose(self) -> None:
        """Every port stops accepting at once, and calls in progress get their answers."""
        settings = self._gate.settings
        within = settings.server.client_timeout + _TIME_TO_SETTLE
        routes = settings.routes.values()
        waits = [route.timeout + each.hold for route in routes for each in route.handling.values()]
        within += max(waits, default=0)
        adoptions = []
        for served in self._served:
            served.accepting.close()
            adoptions += [self._adopt(served, s) for s in accept_waiting(served.port.listening)]
            served.port.listening.close()
        await asyncio.gather(*adoptions)
        await self._callers.drain(within)
        # What is left are calls whose callers have hung up.
        await asyncio.gather(
            *(served.both.drain(within) for served in self._served),
            *(served.http1.shutdown(within) for served in self._served),
        )

    async def _adopt(self, served: _Served, connection: socket.socket) -> None:
        with suppress(OSError):
            await asyncio.get_running_loop().connect_accepted_socket(
                served.protocol, connection, **self._tls_options(served.port)
            )

    def _tls_options(self, port: Port) -> dict[str, Any]:
        if not port.tls:
            return {}
        return {
            "ssl": port.tls,
            "ssl_handshake_timeout": self._callers.patience,
            "ssl_shutdown_timeout": _TLS_GOODBYE,
        }
