"""HTTP/1.1 calls through HTTPS_PROXY."""

from collections.abc import Callable
from dataclasses import dataclass
from types import SimpleNamespace

import aiohttp
from yarl import URL

from sidecar.proxy.egress import CONNECT_TIMEOUT, Egress
from sidecar.proxy.headers import end_to_end
from sidecar.proxy.no_reply import CalledOff, NoReply
from sidecar.vendors.base import Reply, Request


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


class ProxiedClient:
    def __init__(self, egress: Egress, max_reply: int) -> None:
        self._egress, self._max_reply = egress, max_reply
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

    async def call(
        self, origin: str, request: Request, timeout: float, may_start: Callable[[], bool]
    ) -> Reply:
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
                body = await _read(response, self._max_reply)
                return Reply(response.status, end_to_end(response.headers), body)
        except (aiohttp.ClientError, _ConnectionLost, OSError, ValueError) as error:
            raise NoReply(_cause(error), maybe_sent=attempt.started) from None


async def _read(response: aiohttp.ClientResponse, most: int) -> bytes:
    body = bytearray()
    async for piece in response.content.iter_any():
        body += piece
        if len(body) > most:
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
