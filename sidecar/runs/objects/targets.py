"""Which targets may be written. No I/O."""

import re
from collections.abc import Mapping

from sidecar.runs.contracts import JobError
from sidecar.runs.objects.client import Store

_TARGET = re.compile(r"([A-Za-z][A-Za-z0-9+.-]{0,30})://([^/]*)/?(.*)", re.DOTALL)
# Azure allows 63 with a hierarchical namespace, and counts the account and the container.
_MAX_SEGMENTS = 60
_FAULTS = [
    (re.compile(pattern), fault)
    for pattern, fault in [
        (r"\A\Z", "is empty"),
        (r"\A/", "starts with a slash"),
        (r"://", "has a scheme in it"),
        (r":", "has a colon"),
        (r"\.\.", 'has ".."'),
        (r"\\", "has a backslash"),
        (r"[\x00-\x1f\x7f-\x9f]", "has a control character"),
        (r"[\ud800-\udfff]", "is not valid Unicode"),
        (r"//|/\Z", "has an empty segment"),
        (r"(\A|/)\.(/|\Z)", 'has a "." segment'),
    ]
]


def refusal(message: str, target: str) -> JobError:
    """A target can name a customer, so it stays out of the message."""
    return JobError("SPEC-COMMIT-400", message, detail=f"target: {target[:1200]!r}")


def locate(target: str, stores: Mapping[str, Store]) -> tuple[Store, str]:
    """The target's store, and its key there."""
    parts = _TARGET.fullmatch(target)
    if parts is None:
        raise refusal("the target must look like scheme://store/key", target)
    scheme, name, key = parts.groups()
    store = stores.get(name)
    if store is None:
        listed = ", ".join(f"{each.scheme}://{known}" for known, each in stores.items())
        raise refusal(f"the target's store is not in [stores]. Listed: {listed or 'none'}", target)
    if scheme.lower() != store.scheme:
        raise refusal(f"a target in this store must start with {store.scheme}://{name}/", target)
    if fault := _fault_of(key, store):
        raise refusal(f"the target's key {fault}", target)
    return store, key


def _fault_of(key: str, store: Store) -> str | None:
    encoded = key.encode(errors="replace")
    if len(encoded) > store.max_key_bytes:
        return f"is longer than {store.max_key_bytes} bytes"
    segments = encoded.split(b"/")
    if len(segments) > _MAX_SEGMENTS:
        return f"has more than {_MAX_SEGMENTS} segments"
    if max(map(len, segments)) > store.max_segment_bytes:
        return f"has a segment longer than {store.max_segment_bytes} bytes"
    return next((fault for pattern, fault in _FAULTS if pattern.search(key)), None)
