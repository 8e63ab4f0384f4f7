"""HTTP out. Its one duty beyond the call is to tell "not sent" from "maybe sent"."""

from collections.abc import Callable
from dataclasses import dataclass
from types import SimpleNamespace

import aiohttp
from yarl import URL

from sidecar.proxy.headers import end_to_end
from sidecar.vendors.base import Reply, Request

MAX_REPLY = 32 << 20
_CONNECT_TIMEOUT = 5


class NoReply(Exception):
    """`cause` is one of a few fixed words, and quotes nothing."""

    def __init__(self, cause: str, *, maybe_sent: bool) -> None:
        super().__init__(cause)
        self.cause = cause
        self.maybe_sent = maybe_sent


class CalledOff(Exception):
    """`may_start` said no, and not a byte was sent."""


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
    def __init__(self) -> None:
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
        self,
        origin: str,
        request: Request,
        timeout: float,
        may_start: Callable[[], bool] = lambda: True,
    ) -> Reply:
        """Raises NoReply or CalledOff. The target starts with "/", so it cannot change the host."""
        attempt = _Attempt(may_start)
        try:
            async with self._session.request(
                request.method,
                URL(origin + request.target, encoded=True),
                data=request.body or None,
                headers=request.headers,
                allow_redirects=False,
                timeout=aiohttp.ClientTimeout(total=timeout, connect=_CONNECT_TIMEOUT),
                trace_request_ctx=attempt,
            ) as response:
                body = await _read(response)
                return Reply(response.status, end_to_end(response.headers), body)
        except (aiohttp.ClientError, _ConnectionLost, OSError, ValueError) as error:
            raise NoReply(_cause(error), maybe_sent=attempt.started) from None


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
    if isinstance(error, aiohttp.ClientSSLError):
        return "tls_failed"
    if isinstance(error, aiohttp.ClientConnectorError):
        return "no_connection"
    return "connection_lost"
