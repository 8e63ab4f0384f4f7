"""HTTP in: finds a call's route, checks who may call, and reads the body within its limit."""

import re
from collections.abc import AsyncIterator, Mapping
from typing import TYPE_CHECKING

from aiohttp import web

from sidecar.config.settings import Route
from sidecar.gate import Gate
from sidecar.proxy import intake
from sidecar.proxy.headers import end_to_end
from sidecar.proxy.intake import BadRequest
from sidecar.proxy.shared_token import take_token
from sidecar.vendors.base import Reply, Request
from sidecar.vendors.replies import json_reply, printable

if TYPE_CHECKING:
    from sidecar.proxy.http2_server import Answer, Stream

_BASE_URL = re.compile(r"/([^/?.]*)(?:\.([^/?]*))?/?")
_REQUEST_LINE = re.compile(r"[A-Z-]+ [^\x00-\x20\x7f]+")
_NO_TOKEN = "this sidecar has a server.token. Show it in a Sendgate-Token header"


class Listener:
    """Serves every route under its name, or else `only_route` at the vendor's own paths."""

    def __init__(self, gate: Gate, only_route: str | None = None) -> None:
        self._gate = gate
        self._only_route = only_route

    async def http1(self, incoming: web.BaseRequest) -> web.Response:
        reply = await self._answer(
            incoming.method, incoming.raw_path, incoming.headers, _pieces(incoming)
        )
        return web.Response(status=reply.status, headers=reply.headers, body=reply.body)

    async def http2(self, stream: "Stream") -> "Answer":
        # HTTP/2 can carry what an HTTP/1.1 request line to the vendor could not.
        if _REQUEST_LINE.fullmatch(f"{stream.method} {stream.target}"):
            reply = await self._answer(stream.method, stream.target, stream.headers, stream.body())
        else:
            reply = self._plain_error(400, "the method or the path is malformed")
        return reply.status, reply.headers, reply.body

    async def _answer(
        self, method: str, target: str, headers: Mapping[str, str], body: AsyncIterator[bytes]
    ) -> Reply:
        base = _BASE_URL.match(target)
        if not base:  # an absolute URL, or "*"
            return self._plain_error(400, "sendgate is a base URL, not an HTTP proxy")
        if "Origin" in headers or "Sec-Fetch-Site" in headers:
            return self._plain_error(403, "requests from a browser are refused")
        if self._only_route:
            name, class_name = self._only_route, ""
        else:
            name, class_name, target = base[1], base[2] or "", "/" + target[base.end() :]
        route = self._gate.settings.routes.get(name)
        request = Request(method, target, end_to_end(headers), b"")
        allowed = self._shows_token(request, route)
        if route is None:
            if not allowed:
                return self._plain_error(401, _NO_TOKEN)
            routes = ", ".join(f"/{name}" for name in self._gate.settings.routes)
            return self._plain_error(404, f'no route "{name[:64]}". The routes are: {routes}')
        try:
            if not allowed:
                also = ", or as the SDK's secret" if route.credentials is not None else ""
                raise BadRequest(401, _NO_TOKEN + also)
            request.body = await _read_body(body, int(headers.get("Content-Length", 0)), route)
        except BadRequest as bad:
            reply = intake.refuse(self._gate, route, request, bad.problem)
            reply.headers["Connection"] = "close"  # the rest of the body is never read
            return reply
        return await intake.handle(self._gate, route, class_name, request)

    def _shows_token(self, request: Request, route: Route | None) -> bool:
        token = self._gate.settings.server.token
        return token is None or take_token(
            request.headers,
            token,
            as_credential=route is not None and route.credentials is not None,
        )

    def _plain_error(self, status: int, why: str) -> Reply:
        self._gate.metrics.bad_requests.labels(status).inc()
        return json_reply(status, {"status": status, "message": printable(f"sendgate: {why}")})


async def _pieces(incoming: web.BaseRequest) -> AsyncIterator[bytes]:
    if incoming.headers.get("Expect", "").lower() == "100-continue" and incoming.transport:
        incoming.transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")
    while not incoming.content.at_eof():
        yield await incoming.content.readany()


async def _read_body(body: AsyncIterator[bytes], stated_size: int, route: Route) -> bytes:
    def require_fit(size: int) -> None:
        if size > route.max_body:
            raise BadRequest(413, f"the body is over this route's max_body, {route.max_body} bytes")

    require_fit(stated_size)
    pieces, size = [], 0
    try:
        async for piece in body:
            pieces.append(piece)
            size += len(piece)
            require_fit(size)
    except (ConnectionError, web.RequestPayloadError):
        raise BadRequest(400, "the body was cut short") from None
    return b"".join(pieces)
