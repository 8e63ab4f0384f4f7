"""One send's story."""

from aiohttp import web

from sidecar.admin.replies import GATE, json_response
from sidecar.admin.views import send_view

routes = web.RouteTableDef()


@routes.get("/v1/sends/{id:.+}")
async def show(request: web.Request) -> web.Response:
    found = await request.app[GATE].store.find(request.match_info["id"])
    if not found:
        return json_response({"error": "No such send, or it is past its retention."}, 404)
    return json_response(send_view(found[1]))
