"""What a vendor's answer leaves to be done: batch items to send again, and dead tokens to name."""

import time

from sidecar.config.settings import Route
from sidecar.policy.entry import targets_of
from sidecar.policy.hashing import Hasher
from sidecar.store.records import Child, Grant, Settlement
from sidecar.vendors.base import Accepted, Rejected, Request
from sidecar.vendors.ids import item_uuid, new_send_id


def add_remainders(
    settlement: Settlement, route: Route, grant: Grant, request: Request, hasher: Hasher
) -> None:
    """`request` is the stored one, before it was aged or signed."""
    adapter, verdict = route.adapter, settlement.verdict
    if isinstance(verdict, Accepted | Rejected) and verdict.dead_tokens:
        send = adapter.read(request)
        addresses = [recipient.address for recipient in send.recipients] if send else []
        dead = set(verdict.dead_tokens)
        settlement.dead_items = [item for item, to in enumerate(addresses) if to in dead]
    if not isinstance(verdict, Accepted) or not verdict.again or not settlement.reply:
        return
    rest = adapter.subset(request, verdict.again)
    send = adapter.read(rest) if rest else None
    if not rest or not send:
        return
    settlement.again_targets = targets_of(hasher, send.recipients)
    # A caller that takes no stand-in sees the vendor's own word on each item, and acts on it.
    if grant.takes_stand_in:
        child_id = new_send_id()
        settlement.child = Child(child_id, adapter.keyed(rest, item_uuid(child_id)) or rest)
        settlement.reply = adapter.with_stand_ins(
            request, settlement.reply, verdict.again, grant.send_id, time.time()
        )
