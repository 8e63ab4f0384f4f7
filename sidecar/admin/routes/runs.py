"""Bulk runs, as of their last checkpoints."""

from aiohttp import web

from sidecar.admin.replies import GATE, json_response
from sidecar.runs.listing import recent_runs, run_store

routes = web.RouteTableDef()


@routes.get("/v1/runs")
async def listing(request: web.Request) -> web.Response:
    gate = request.app[GATE]
    return json_response({"runs": await recent_runs(run_store(gate.store, gate.settings))})
