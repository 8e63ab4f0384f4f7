"""The ports that SDKs call: the shared one, and those of single routes."""

import asyncio
import socket
import ssl
from contextlib import ExitStack
from dataclasses import dataclass

from aiohttp import web

from sidecar.config.settings import Settings
from sidecar.errors import BadInput
from sidecar.gate import Gate
from sidecar.proxy.certificate import server_context
from sidecar.proxy.listener import Listener
from sidecar.proxy.sockets import bind, url_of
from sidecar.proxy.versions import BothVersions, http2_installed

_TLS_GOODBYE = 1  # an idle client never answers close_notify, and must not delay a stop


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


class Serving:
    """Answers calls on ports, until it is closed."""

    def __init__(self, gate: Gate) -> None:
        self._gate = gate
        self._accepting: list[asyncio.Server] = []
        self._http1: list[web.Server] = []
        self._http2: list[BothVersions] = []

    async def start(self, port: Port) -> None:
        listener = Listener(self._gate, port.route)
        http1 = web.Server(listener.http1, access_log=None, auto_decompress=False)
        both = BothVersions(http1, listener.http2, patient=True)
        self._http1.append(http1)
        self._http2.append(both)
        self._accepting.append(
            await asyncio.get_running_loop().create_server(
                both if port.http2 else http1,
                sock=port.listening,
                backlog=1024,
                ssl=port.tls,
                ssl_shutdown_timeout=_TLS_GOODBYE if port.tls else None,
            )
        )

    async def aclose(self) -> None:
        """Every port stops accepting at once, and calls in progress get their answers."""
        within = max(route.timeout for route in self._gate.settings.routes.values()) + 5
        for accepting in self._accepting:
            accepting.close()
        await asyncio.sleep(0)  # lets a call that has just arrived reach its handler
        for http1 in self._http1:
            http1.pre_shutdown()
        await asyncio.gather(
            *(both.drain(within) for both in self._http2),
            *(http1.shutdown(within) for http1 in self._http1),
        )
