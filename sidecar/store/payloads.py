"""Requests and replies as bytes to seal: a first line, header lines, a blank line, the body."""

from multidict import CIMultiDict

from sidecar.vendors.base import Reply, Request


def pack_request(request: Request) -> bytes:
    return _pack(f"{request.method} {request.target}", request.headers, request.body)


def unpack_request(packed: bytes) -> Request:
    first, headers, body = _unpack(packed)
    method, _, target = first.partition(" ")
    return Request(method, target, headers, body)


def pack_reply(reply: Reply) -> bytes:
    return _pack(str(reply.status), reply.headers, reply.body)


def unpack_reply(packed: bytes) -> Reply:
    first, headers, body = _unpack(packed)
    return Reply(int(first), headers, body)


def _pack(first: str, headers: CIMultiDict[str], body: bytes) -> bytes:
    head = "\n".join([first, *map(":".join, headers.items()), "\n"])
    return head.encode("utf-8", "surrogateescape") + body


def _unpack(packed: bytes) -> tuple[str, CIMultiDict[str], bytes]:
    head, _, body = packed.partition(b"\n\n")
    first, *lines = head.decode("utf-8", "surrogateescape").split("\n")
    return first, CIMultiDict(line.partition(":")[::2] for line in lines), body
