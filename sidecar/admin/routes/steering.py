"""Pause, resume and purge, across all sidecars."""

from aiohttp import web

from sidecar.admin.replies import GATE, json_response
from sidecar.admin.routes.dead_letters import _body
from sidecar.operations import steering
from sidecar.operations.filters import checked

routes = web.RouteTableDef()


@routes.post("/v1/pause")
async def pause(request: web.Request) -> web.Response:
    gate, scope = request.app[GATE], checked(steering.Scope, await _body(request))
    return json_response(await steering.pause(gate.settings, gate.store, scope))


@routes.post("/v1/resume")
async def resume(request: web.Request) -> web.Response:
    gate, scope = request.app[GATE], checked(steering.Scope, await _body(request))
    return json_response(await steering.resume(gate.settings, gate.store, scope))


@routes.post("/v1/purge")
async def purge(request: web.Request) -> web.Response:
    gate, wanted = request.app[GATE], checked(steering.Purge, await _body(request))
    return json_response(await steering.purge(gate.settings, gate.store, wanted))
