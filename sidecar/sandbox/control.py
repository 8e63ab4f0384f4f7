"""The control API: over HTTP, what `Sandbox` offers in Python."""

import dataclasses
from typing import TYPE_CHECKING, Annotated, TypeVar

from aiohttp import web
from aiohttp.typedefs import Handler
from pydantic import Field, TypeAdapter, ValidationError
from pydantic.dataclasses import dataclass

from sidecar.sandbox.faults import CHECKED, Fault
from sidecar.sandbox.limits import Limit

if TYPE_CHECKING:
    from sidecar.sandbox.server import Sandbox

T = TypeVar("T")


@dataclass(config=CHECKED)
class Revocation:
    secret: Annotated[str, Field(min_length=1)]


def application(box: "Sandbox") -> web.Application:
    routes = web.RouteTableDef()

    @routes.get("/record")
    async def record(request: web.Request) -> web.Response:
        return web.json_response(
            {
                "calls": [call.summary() for call in box.calls],
                "delivered": [delivery.summary() for delivery in box.delivered],
                "in_flight": box.in_flight,
                "most_in_flight": box.most_in_flight,
            }
        )

    @routes.delete("/record")
    async def forget(request: web.Request) -> web.Response:
        box.forget()
        return web.Response(status=204)

    @routes.post("/faults")
    async def fail(request: web.Request) -> web.Response:
        box.fail(await _read(request, Fault))
        return web.Response(status=204)

    @routes.post("/limits")
    async def limit(request: web.Request) -> web.Response:
        box.limit(**dataclasses.asdict(await _read(request, Limit)))
        return web.Response(status=204)

    @routes.delete("/limits")
    async def lift_limits(request: web.Request) -> web.Response:
        box.lift_limits()
        return web.Response(status=204)

    @routes.post("/revoke")
    async def revoke(request: web.Request) -> web.Response:
        box.revoke((await _read(request, Revocation)).secret)
        return web.Response(status=204)

    @routes.post("/repair")
    async def repair(request: web.Request) -> web.Response:
        box.repair()
        return web.Response(status=204)

    app = web.Application(middlewares=[_explain])
    app.add_routes(routes)
    return app


async def _read(request: web.Request, shape: type[T]) -> T:
    return TypeAdapter(shape).validate_json(await request.read(), strict=True)


@web.middleware
async def _explain(request: web.Request, handler: Handler) -> web.StreamResponse:
    if "Origin" in request.headers:
        return web.json_response({"error": "requests from a browser are refused"}, status=403)
    try:
        return await handler(request)
    except ValidationError as invalid:
        problem = "; ".join(
            f"{'.'.join(map(str, error['loc'])) or 'body'}: {error['msg']}"
            for error in invalid.errors()
        )
    except ValueError as invalid:
        problem = str(invalid)
    return web.json_response({"error": problem}, status=400)
