"""The routes of the admin port."""

import orjson
from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from sidecar.admin.views import send_view
from sidecar.gate import Gate
from sidecar.store.errors import StoreDown


def _json(value: object, status: int = 200) -> web.Response:
    return web.Response(body=orjson.dumps(value), status=status, content_type="application/json")


def admin_app(gate: Gate) -> web.Application:
    routes = web.RouteTableDef()

    @routes.get("/healthz")
    async def healthz(_: web.Request) -> web.Response:
        return _json({"status": "ok"})

    @routes.get("/readyz")
    async def readyz(_: web.Request) -> web.Response:
        if trouble := gate.trouble:
            return _json({"status": "not_ready", "reason": trouble}, 503)
        return _json({"status": "ready"})

    @routes.get("/metrics")
    async def metrics(_: web.Request) -> web.Response:
        body = generate_latest(gate.metrics.registry)
        return web.Response(body=body, headers={"Content-Type": CONTENT_TYPE_LATEST})

    @routes.get("/v1/sends/{id:.+}")
    async def show(request: web.Request) -> web.Response:
        try:
            found = await gate.store.find(request.match_info["id"])
        except StoreDown as error:
            return _json({"error": str(error)}, 503)
        if not found:
            return _json({"error": "No such send, or it ended longer ago than the retention."}, 404)
        return _json(send_view(found[1]))

    app = web.Application()
    app.add_routes(routes)
    return app
