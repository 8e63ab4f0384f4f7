"""HTTP/1.1 in: finds a call's route, reads its body within the limit, and writes the reply."""

import re

from aiohttp import web

from sidecar.config.settings import Route
from sidecar.gate import Gate
from sidecar.proxy import intake
from sidecar.proxy.headers import end_to_end
from sidecar.proxy.intake import BadRequest
from sidecar.vendors.base import Reply, Request
from sidecar.vendors.replies import json_reply, printable

_BASE_URL = re.compile(r"/([^/?.]*)(?:\.([^/?]*))?/?")


class Listener:
    def __init__(self, gate: Gate) -> None:
        self._gate = gate

    async def __call__(self, incoming: web.BaseRequest) -> web.Response:
        reply = await self._answer(incoming)
        return web.Response(status=reply.status, headers=reply.headers, body=reply.body)

    async def _answer(self, incoming: web.BaseRequest) -> Reply:
        path = incoming.raw_path
        base = _BASE_URL.match(path)
        if not base:  # an absolute URL, or "*"
            return self._plain_error(400, "sendgate is a base URL, not an HTTP proxy")
        if "Origin" in incoming.headers or "Sec-Fetch-Site" in incoming.headers:
            return self._plain_error(403, "requests from a browser are refused")
        route = self._gate.settings.routes.get(base[1])
        if route is None:
            routes = ", ".join(f"/{name}" for name in self._gate.settings.routes)
            return self._plain_error(404, f'no route "{base[1][:64]}". The routes are: {routes}')

        request = Request(
            incoming.method, "/" + path[base.end() :], end_to_end(incoming.headers), b""
        )
        try:
            request.body = await _read_body(incoming, route)
        except BadRequest as bad:
            reply = intake.refuse(self._gate, route, request, bad.problem)
            reply.headers["Connection"] = "close"  # the rest of the body is never read
            return reply
        return await intake.handle(self._gate, route, base[2] or "", request)

    def _plain_error(self, status: int, why: str) -> Reply:
        self._gate.metrics.bad_requests.labels(status).inc()
        return json_reply(status, {"status": status, "message": printable(f"sendgate: {why}")})


async def _read_body(incoming: web.BaseRequest, route: Route) -> bytes:
    def require_fit(size: int) -> None:
        if size > route.max_body:
            raise BadRequest(413, f"the body is over this route's max_body, {route.max_body} bytes")

    require_fit(incoming.content_length or 0)
    if incoming.headers.get("Expect", "").lower() == "100-continue" and incoming.transport:
        incoming.transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")
    pieces, size = [], 0
    try:
        while not incoming.content.at_eof():
            pieces.append(await incoming.content.readany())
            size += len(pieces[-1])
            require_fit(size)
    except (ConnectionError, web.RequestPayloadError):
        raise BadRequest(400, "the body was cut short") from None
    return b"".join(pieces)
