"""Which headers belong to one hop, and so are not passed on."""

from collections.abc import Mapping

from multidict import CIMultiDict, istr

_HOP_BY_HOP = [
    istr(name)
    for name in (
        "Content-Length",
        "Expect",
        "Host",
        "Keep-Alive",
        "Proxy-Authenticate",
        "Proxy-Authorization",
        "Proxy-Connection",
        "TE",
        "Trailer",
        "Transfer-Encoding",
        "Upgrade",
    )
]


def end_to_end(headers: Mapping[str, str]) -> CIMultiDict[str]:
    kept = CIMultiDict(headers)
    for listed in kept.popall("Connection", ()):
        for name in listed.split(","):
            kept.popall(name.strip(), None)
    for name in _HOP_BY_HOP:
        kept.popall(name, None)
    return kept


def take_own(headers: CIMultiDict[str]) -> dict[str, str]:
    """Removes the Sendgate-* headers, and gives them by the rest of their names in lower case."""
    own = [name for name in headers if name[:9].lower() == "sendgate-"]
    return {name[9:].lower(): headers.pop(name).strip() for name in own}
