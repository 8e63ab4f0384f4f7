"""HTTP out. Its one duty beyond the call is to tell "not sent" from "maybe sent"."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from types import SimpleNamespace
from typing import TYPE_CHECKING

import aiohttp
from yarl import URL

from sidecar.proxy.egress import CONNECT_TIMEOUT, Egress
from sidecar.proxy.headers import end_to_end
from sidecar.proxy.no_reply import CalledOff, NoReply
from sidecar.vendors.base import Reply, Request

if TYPE_CHECKING:
    from sidecar.proxy.http2_client import Http2Client

__all__ = ["CalledOff", "NoReply", "Upstream"]

MAX_REPLY = 32 << 20


@dataclass(slots=True)
class _Attempt:
    may_start: Callable[[], bool]
    started: bool = False


class _ConnectionLost(Exception):
    """Not one of aiohttp's errors, on which it would send a GET, PUT or DELETE again."""


async def _never_resend(
    request: aiohttp.ClientRequest, handler: aiohttp.ClientHandlerType
) -> aiohttp.ClientResponse:
    try:
        return await handler(request)
    except aiohttp.ClientConnectorError:
        raise
    except (aiohttp.ClientOSError, aiohttp.ServerDisconnectedError) as error:
        raise _ConnectionLost from error


async def _before_first_byte(
    _session: aiohttp.ClientSession, context: SimpleNamespace, _params: object
) -> None:
    attempt: _Attempt = context.trace_request_ctx
    if not attempt.may_start():
        raise CalledOff
    attempt.started = True


class Upstream:
    def __init__(self, environ: Mapping[str, str] = os.environ) -> None:
        self._egress = Egress(environ)
        self._http2: Http2Client | None = None
        trace = aiohttp.TraceConfig()
        trace.on_request_headers_sent.append(_before_first_byte)
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            middlewares=(_never_resend,),
            trace_configs=[trace],
            auto_decompress=False,
            cookie_jar=aiohttp.DummyCookieJar(),
            skip_auto_headers=("User-Agent", "Accept", "Accept-Encoding", "Content-Type"),
        )

    async def close(self) -> None:
        await self._session.close()
        if self._http2:
            await self._http2.close()

    async def call(
        self,
        origin: str,
        request: Request,
        timeout: float,
        may_start: Callable[[], bool] = lambda: True,
        http2: bool = False,
    ) -> Reply:
        """Raises NoReply or CalledOff. The target starts with "/", so it cannot change the host."""
        if http2:
            return await self._http2_client().call(origin, request, timeout, may_start)
        attempt = _Attempt(may_start)
        try:
            async with self._session.request(
                request.method,
                URL(origin + request.target, encoded=True),
                data=request.body or None,
                headers=request.headers,
                allow_redirects=False,
                timeout=aiohttp.ClientTimeout(total=timeout, connect=CONNECT_TIMEOUT),
                proxy=self._egress.proxy_for(origin),
                ssl=self._egress.tls("http/1.1") if origin.startswith("https:") else True,
                trace_request_ctx=attempt,
            ) as response:
                body = await _read(response)
                return Reply(response.status, end_to_end(response.headers), body)
        except (aiohttp.ClientError, _ConnectionLost, OSError, ValueError) as error:
            raise NoReply(_cause(error), maybe_sent=attempt.started) from None

    def _http2_client(self) -> "Http2Client":
        if self._http2 is None:
            from sidecar.proxy.http2_client import Http2Client

            self._http2 = Http2Client(self._egress, MAX_REPLY)
        return self._http2


async def _read(response: aiohttp.ClientResponse) -> bytes:
    body = bytearray()
    async for piece in response.content.iter_any():
        body += piece
        if len(body) > MAX_REPLY:
            raise NoReply("reply_too_large", maybe_sent=True)
    return bytes(body)


def _cause(error: Exception) -> str:
    if isinstance(error, TimeoutError):
        return "timeout"
    if isinstance(error, aiohttp.ClientHttpProxyError):
        return "proxy_refused"
    if isinstance(error, aiohttp.ClientSSLError):
        return "tls_failed"
    if isinstance(error, aiohttp.ClientConnectorError):
        return "no_connection"
    return "connection_lost"
