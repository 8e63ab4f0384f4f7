"""What is happening across all sidecars."""

from aiohttp import web

from sidecar.admin.replies import GATE, json_response
from sidecar.operations.status import status

routes = web.RouteTableDef()


@routes.get("/v1/status")
async def show_status(request: web.Request) -> web.Response:
    gate, history = request.app[GATE], request.query.get("history") in ("1", "true")
    return json_response(await status(gate.settings, gate.store, history=history))
