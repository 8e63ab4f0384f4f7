"""What makes two requests the same send."""

from collections.abc import Sequence
from typing import Any

import orjson

from sidecar.config.settings import Handling, Route
from sidecar.vendors.base import Send

_WINDOW_BY_CHANNEL = {"sms": 600.0, "email": 600.0, "push": 10.0}


def dedupe_window(route: Route, handling: Handling, send: Send) -> float:
    if handling.dedupe_window is not None:
        return handling.dedupe_window
    if send.dedupe_window is not None:
        return send.dedupe_window
    return _WINDOW_BY_CHANNEL[route.adapter.channel]


def dedupe_fields(route: Route, send: Send) -> Any:
    fields: Any = send.fields
    for path in route.ignore_fields:
        fields = _without(fields, path.split("."))
    return fields


def canonical(route: Route, send: Send) -> bytes:
    return orjson.dumps(dedupe_fields(route, send), option=orjson.OPT_SORT_KEYS)


def _without(value: Any, path: Sequence[str]) -> Any:
    """A copy that lacks the path. It runs through lists, and a name may hold dots."""
    if isinstance(value, list):
        return [_without(item, path) for item in value]
    if not isinstance(value, dict):
        return value
    kept = dict(value)
    kept.pop(".".join(path), None)
    for split in range(1, len(path)):
        name = ".".join(path[:split])
        if name in kept:
            kept[name] = _without(kept[name], path[split:])
            # Or a send with only ignored metadata would differ from one with none.
            if kept[name] == {}:
                del kept[name]
    return kept
