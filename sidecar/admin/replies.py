"""What the admin routes share."""

import orjson
from aiohttp import web

from sidecar.gate import Gate

GATE = web.AppKey("gate", Gate)


def json_response(value: object, status: int = 200) -> web.Response:
    return web.Response(body=orjson.dumps(value), status=status, content_type="application/json")
