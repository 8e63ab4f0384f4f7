"""The one place that calls a vendor with a send, and settles the result."""

import time
from dataclasses import dataclass
from typing import Literal

from sidecar import logs
from sidecar.config.settings import Route
from sidecar.delivery.ledger import Ledger
from sidecar.metrics import Metrics
from sidecar.proxy.upstream import CalledOff, NoReply, Upstream
from sidecar.store.errors import StoreDown
from sidecar.store.partition import VERDICT_NAMES, Partition
from sidecar.store.records import Grant, Settled, Settlement
from sidecar.store.sealing import CannotOpen
from sidecar.vendors.base import NotSent, Rejected, Reply, Request, Unknown, Verdict

# Redis cannot fence a vendor, so a grant that has waited is given back: sending on it late could
# break a limit, or double a send whose lease has lapsed.
_FRESH_ON_ARRIVAL = 1.0
_FRESH_AT_FIRST_BYTE = 6.0  # allows for connecting, and is well inside the lease

_Outcome = tuple[Verdict | Literal["unused"], Reply | None]


@dataclass(slots=True)
class Delivery:
    verdict: Verdict | Literal["unused"]
    reply: Reply | None  # the vendor's
    settled: Settled | None  # None until Redis is back


class Courier:
    def __init__(self, upstream: Upstream, ledger: Ledger, metrics: Metrics) -> None:
        self._upstream = upstream
        self._ledger = ledger
        self._metrics = metrics

    async def deliver(self, partition: Partition, route: Route, grant: Grant) -> Delivery:
        self._ledger.leases[partition.name].add((grant.send_id, grant.lease))
        try:
            verdict, reply = await self._attempt(partition, route, grant)
        except Exception:
            logs.bug("attempt_failed", send_id=grant.send_id)
            verdict, reply = Unknown("internal_error"), None
        direct = grant.request is not None
        settlement = Settlement(grant.send_id, grant.lease, verdict, reply, direct)
        return Delivery(verdict, reply, await self._ledger.record(partition, settlement))

    async def _attempt(self, partition: Partition, route: Route, grant: Grant) -> _Outcome:
        if time.monotonic() - grant.asked_at > _FRESH_ON_ARRIVAL:
            return "unused", None
        request = grant.request
        if request is None:
            try:
                request = route.adapter.aged(await partition.request_of(grant), grant.waited)
            except StoreDown:
                return "unused", None
            except CannotOpen:
                return Rejected("payload_damaged"), None
        return await self._call(route, request, grant)

    async def _call(self, route: Route, request: Request, grant: Grant) -> _Outcome:
        last_moment = grant.asked_at + min(grant.left, _FRESH_AT_FIRST_BYTE)
        started = time.monotonic()
        reply: Reply | None = None
        verdict: Verdict
        try:
            reply = await self._upstream.call(
                route.upstream, request, route.timeout, lambda: time.monotonic() < last_moment
            )
            verdict = route.adapter.judge(request, reply, time.time())
        except CalledOff:
            return "unused", None
        except NoReply as failure:
            verdict = Unknown(failure.cause) if failure.maybe_sent else NotSent(failure.cause)
        name = VERDICT_NAMES[type(verdict)]
        self._metrics.vendor_calls.labels(route.name, name).inc()
        self._metrics.vendor_time.labels(route.name).observe(time.monotonic() - started)
        logs.debug("vendor_call", send_id=grant.send_id, route=route.name, verdict=name)
        return verdict, reply
