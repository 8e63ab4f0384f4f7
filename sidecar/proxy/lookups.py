"""Calls that send nothing. They pass through, with any stand-in id swapped for the real one."""

import time
from contextlib import suppress

from sidecar.config.settings import Route
from sidecar.gate import Gate
from sidecar.policy.entry import account_label
from sidecar.proxy import wording
from sidecar.proxy.upstream import NoReply
from sidecar.store.errors import StoreDown
from sidecar.store.partition import Partition
from sidecar.store.records import Stored
from sidecar.store.sealing import CannotOpen
from sidecar.vendors.base import Lookup, Reply, Request, Standing, Unreadable
from sidecar.vendors.ids import parse_stand_in

_IDS_A_CALL = 100


async def pass_through(gate: Gate, route: Route, request: Request) -> Reply:
    gate.metrics.passed.labels(route.name).inc()
    adapter = route.adapter
    lookup = adapter.lookup(request)
    try:
        known = await _standings(gate.store.of(route), route, lookup) if lookup else {}
        outgoing = adapter.with_real_ids(request, known) if known else request
        reply = None
        if outgoing:
            reply = await gate.upstream.call(route.upstream, outgoing, route.timeout)
    except StoreDown:
        return adapter.error(request, wording.store_down(), time.time())
    except NoReply as failure:
        return adapter.error(request, wording.no_reply(failure.cause), time.time())
    if reply and not known:
        return reply
    return adapter.answer_lookup(request, known, reply, time.time())


async def _standings(partition: Partition, route: Route, lookup: Lookup) -> dict[str, Standing]:
    stand_ins = [(text, found) for text in lookup.ids if (found := parse_stand_in(text))]
    account = account_label(partition.session.hasher, route, lookup.account)
    known = {}
    for start in range(0, len(stand_ins), _IDS_A_CALL):
        batch = stand_ins[start : start + _IDS_A_CALL]
        ids = [send_id for _, (send_id, _) in batch]
        records = await partition.show(ids, with_payloads=len(stand_ins) == 1)
        for (text, (_, index)), stored in zip(batch, records, strict=True):
            if stored and stored.account == account:
                known[text] = await _standing(partition, route, stored, index)
    return known


async def _standing(partition: Partition, route: Route, stored: Stored, index: int) -> Standing:
    fields = stored.fields
    created_at = fields["created_at"] / 1000
    if fields["status"] == "committed":
        vendor_ids = fields.get("vendor_ids", [])
        return Standing("sent", created_at, vendor_ids[index] if index < len(vendor_ids) else None)
    send = None
    if stored.sealed:
        with suppress(CannotOpen, Unreadable):
            send = route.adapter.read(await partition.request_of(stored))
    if fields["status"] in ("queued", "sending"):
        return Standing("waiting", created_at, send=send)
    return Standing("failed", created_at, reason=fields.get("reason"), send=send)
