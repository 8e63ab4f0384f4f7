"""Limits and dedupe in one sidecar's memory, for classes that still send while Redis is away."""

import asyncio
import math
from collections import Counter, OrderedDict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from sidecar.policy.buckets import Bucket
from sidecar.vendors.base import Reply

_REMEMBERED = 20_000  # buckets, and claims; past it the least recent are forgotten


@dataclass(slots=True)
class _Usage:
    leaks_until: float = -math.inf
    charges: list[tuple[float, int]] = field(default_factory=list)
    in_flight: int = 0


@dataclass(slots=True)
class Claim:
    send_id: str
    fingerprint: str | None
    ends: float = math.inf
    # The vendor's reply if it accepted, else None.
    reply: asyncio.Future[Reply | None] = field(default_factory=asyncio.Future)


class Solo:
    def __init__(self) -> None:
        self._usages: OrderedDict[Bucket, _Usage] = OrderedDict()
        self._claims: OrderedDict[str, Claim] = OrderedDict()

    @property
    def was_used(self) -> bool:
        return bool(self._claims)

    def claimant(self, key: str | None, now: float) -> Claim | None:
        claim = self._claims.get(key) if key else None
        return claim if claim and now < claim.ends else None

    def claim(self, key: str, claim: Claim) -> None:
        self._claims[key] = claim
        self._claims.move_to_end(key)
        if len(self._claims) > _REMEMBERED:
            self._claims.popitem(last=False)

    def wait(self, bucket: Bucket, cost: int, now: float) -> float:
        """How long until the cost fits: infinite if it never will, a guess for concurrency."""
        limit, usage = bucket[0], self._usages.get(bucket) or _Usage()
        if limit.kind == "concurrency":
            return 0 if usage.in_flight < limit.amount else 0.05
        if limit.kind == "rate":
            allowance = (limit.burst - min(cost, limit.burst)) * limit.period / limit.amount
            return max(usage.leaks_until - allowance - now, 0)
        spare = limit.amount - cost
        if spare < 0:
            return math.inf
        for at, charged in reversed(usage.charges):
            spare -= charged
            if spare < 0:
                return max(at + limit.period - now, 0)
        return 0

    @contextmanager
    def charged(self, costs: Counter[Bucket], now: float) -> Iterator[None]:
        usages = [self._charge(bucket, cost, now) for bucket, cost in costs.items()]
        try:
            yield
        finally:
            for usage in usages:
                usage.in_flight -= 1

    def _charge(self, bucket: Bucket, cost: int, now: float) -> _Usage:
        limit, usage = bucket[0], self._usages.setdefault(bucket, _Usage())
        self._usages.move_to_end(bucket)
        if len(self._usages) > _REMEMBERED:
            self._usages.popitem(last=False)
        usage.in_flight += 1
        if limit.kind == "rate":
            usage.leaks_until = max(usage.leaks_until, now) + cost * limit.period / limit.amount
        elif limit.kind == "quota":
            usage.charges.append((now, cost))
            while usage.charges[0][0] + limit.period <= now:
                del usage.charges[0]
        return usage
