"""Listening sockets, with errors that name the setting."""

import errno
import socket

from sidecar.config.settings import Address
from sidecar.errors import Failure


def bind(address: Address, setting: str) -> socket.socket:
    family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
    try:
        return socket.create_server((address.host, address.port), family=family, backlog=1024)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise Failure(
                f"{setting}: {address} is already in use. Free that port, or pick another."
            ) from None
        raise Failure(f"{setting}: cannot listen on {address}: {error.strerror}") from None


def url_of(listening: socket.socket, scheme: str = "http") -> str:
    host, port = listening.getsockname()[:2]
    return f"{scheme}://{Address(host, port)}"
