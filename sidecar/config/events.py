"""The rules of `[events]`."""

import base64
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from .problems import Problem

_PREFIX = "whsec_"
_SHORTEST_KEY = 16
_RECIPE = 'Make one with: echo "whsec_$(openssl rand -base64 32)"'


def signing_key(secret: str) -> bytes:
    """The bytes that a Standard Webhooks secret stands for."""
    encoded = secret.removeprefix(_PREFIX).rstrip("=")
    with suppress(ValueError):
        key = base64.b64decode(encoded + "=" * (-len(encoded) % 4), validate=True)
        if secret.startswith(_PREFIX) and len(key) >= _SHORTEST_KEY:
            return key
    raise ValueError(f"must be {_PREFIX} and {_SHORTEST_KEY} or more bytes in base64. {_RECIPE}")


def event_problems(table: dict[str, Any]) -> Iterator[Problem]:
    if "webhook_url" in table and "webhook_secret" not in table:
        yield Problem(("events", "webhook_secret"), f"a webhook needs this. {_RECIPE}")
    if "webhook_secret" in table and "webhook_url" not in table:
        yield Problem(("events", "webhook_url"), "set it, or leave webhook_secret out.")
