import asyncio
import gzip
from contextlib import asynccontextmanager
from unittest.mock import Mock

import aiohttp
import pytest
from aioresponses import aioresponses, core
from multidict import CIMultiDict

from sidecar.proxy.upstream import CalledOff, NoReply, Upstream
from sidecar.vendors.base import Request

ORIGIN = "http://vendor.invalid"
OK = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"


def request(method="POST", body=b""):
    return Request(method, "/send", CIMultiDict(Authorization="Bearer test"), body)


@pytest.fixture
async def upstream():
    client = Upstream()
    yield client
    await client.close()


@pytest.fixture
def mocked(monkeypatch):
    """aioresponses, given what it leaves out when it builds an aiohttp 3.14 response."""

    class Response(aiohttp.ClientResponse):
        def __init__(self, *args, **kwargs):
            super().__init__(*args, stream_writer=Mock(output_size=0), **kwargs)

    def reader(loop=None):
        return aiohttp.StreamReader(Mock(), 1 << 16, loop=loop)

    monkeypatch.setattr(core, "ClientResponse", Response)
    monkeypatch.setattr(core, "stream_reader_factory", reader)
    with aioresponses() as mock:
        yield mock


@asynccontextmanager
async def vendor(*answers):
    """Gives its URL and the heads it read. Bytes answer a request; b"" hangs up; None stalls.

    It hangs up after the last answer too.
    """
    script, heads, writers = list(answers), [], []

    async def serve(reader, writer):
        writers.append(writer)
        try:
            while True:
                heads.append(await reader.readuntil(b"\r\n\r\n"))
                answer = script.pop(0)
                if answer is not None:
                    writer.write(answer)
                    if not (answer and script):
                        break
        except (asyncio.IncompleteReadError, ConnectionError):
            pass
        writer.close()

    async with await asyncio.start_server(serve, "127.0.0.1", 0) as server:
        try:
            yield f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}", heads
        finally:
            for writer in writers:
                writer.close()


async def failure(call):
    with pytest.raises(NoReply) as caught:
        await call
    return caught.value.cause, caught.value.maybe_sent


@pytest.mark.parametrize("status", [201, 400, 429, 503])
async def test_any_status_is_a_reply_without_its_hop_headers(upstream, mocked, status):
    headers = {"Retry-After": "7", "Keep-Alive": "timeout=5", "Connection": "X-Hop", "X-Hop": "1"}
    mocked.post(ORIGIN + "/send", status=status, body=b"\xff answer", headers=headers)
    reply = await upstream.call(ORIGIN, request(body=b"payload"), 30)
    assert (reply.status, reply.body, reply.headers["Retry-After"]) == (status, b"\xff answer", "7")
    assert set(reply.headers) == {"Content-Type", "Retry-After"}
    [[sent]] = mocked.requests.values()
    assert sent.kwargs["data"] == b"payload"
    assert sent.kwargs["headers"] == {"Authorization": "Bearer test"}


async def test_a_redirect_is_not_followed(upstream, mocked):
    mocked.post(ORIGIN + "/send", status=307, headers={"Location": ORIGIN + "/moved"})
    assert (await upstream.call(ORIGIN, request(), 30)).status == 307


@pytest.mark.parametrize(
    ("error", "cause"),
    [
        (TimeoutError("secret"), "timeout"),
        (aiohttp.ClientConnectorError(Mock(), OSError("secret")), "no_connection"),
        (aiohttp.ClientConnectorSSLError(Mock(), OSError("secret")), "tls_failed"),
        (aiohttp.ClientPayloadError("secret"), "connection_lost"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
async def test_an_error_becomes_a_fixed_word(upstream, mocked, error, cause):
    mocked.post(ORIGIN + "/send", exception=error)
    with pytest.raises(NoReply, match=f"^{cause}$"):
        await upstream.call(ORIGIN, request(), 30)


async def test_a_reply_may_be_as_large_as_the_limit_and_no_larger(upstream, mocked, monkeypatch):
    monkeypatch.setattr("sidecar.proxy.upstream.MAX_REPLY", 4)
    mocked.post(ORIGIN + "/send", body=b"four")
    mocked.post(ORIGIN + "/send", body=b"five!")
    assert (await upstream.call(ORIGIN, request(), 30)).body == b"four"
    assert await failure(upstream.call(ORIGIN, request(), 30)) == ("reply_too_large", True)


async def test_a_refused_connection_is_not_sent(upstream, box):
    await box.refuse_connections()
    assert await failure(upstream.call(box.url, request(), 30)) == ("no_connection", False)


async def test_a_failed_handshake_is_not_sent(upstream, box):
    url = box.url.replace("http:", "https:")
    assert await failure(upstream.call(url, request(), 30)) == ("tls_failed", False)


async def test_a_call_that_is_called_off_writes_nothing(upstream):
    async with vendor(OK) as (url, heads):
        with pytest.raises(CalledOff):
            await upstream.call(url, request(body=b"late"), 30, may_start=lambda: False)
        await upstream.call(url, request("GET"), 30)
    assert [head.split()[0] for head in heads] == [b"GET"]


@pytest.mark.parametrize(
    "answer", [b"", OK[:12], OK[:-1], b"nonsense\r\n\r\n"], ids=["none", "head", "body", "not_http"]
)
async def test_a_missing_or_broken_reply_is_maybe_sent(upstream, answer):
    async with vendor(answer) as (url, heads):
        assert await failure(upstream.call(url, request(), 30)) == ("connection_lost", True)
    assert len(heads) == 1


async def test_silence_is_maybe_sent(upstream):
    async with vendor(OK, None) as (url, _):
        await upstream.call(url, request(), 30)  # so that connecting takes none of the timeout
        assert await failure(upstream.call(url, request(), 0.3)) == ("timeout", True)


@pytest.mark.parametrize("method", ["GET", "PUT", "DELETE", "POST"])
async def test_nothing_is_sent_twice_when_a_kept_connection_drops(upstream, method):
    async with vendor(OK, b"", OK) as (url, heads):
        await upstream.call(url, request(method), 30)
        assert await failure(upstream.call(url, request(method), 30)) == ("connection_lost", True)
    assert len(heads) == 2


async def test_a_reply_is_not_inflated_and_its_cookies_are_not_kept(upstream):
    packed = gzip.compress(b"answer")
    head = "HTTP/1.1 200 OK\r\nContent-Encoding: gzip\r\nSet-Cookie: a=1\r\nSet-Cookie: b=2\r\n"
    answer = f"{head}Content-Length: {len(packed)}\r\n\r\n".encode() + packed
    async with vendor(answer, OK) as (url, heads):
        url = url.replace("127.0.0.1", "localhost")  # no jar keeps an address's cookies
        reply = await upstream.call(url, request(), 30)
        await upstream.call(url, request(), 30)
    assert (reply.body, reply.headers.getall("Set-Cookie")) == (packed, ["a=1", "b=2"])
    assert heads[1] == heads[0]
