"""A send of a class with `on_redis_down = "send"`, while Redis is away. Nothing is queued."""

import asyncio
import math
import time
from collections import Counter
from dataclasses import dataclass

from sidecar.gate import Gate
from sidecar.policy.buckets import Bucket, bucket_costs
from sidecar.policy.entry import Entry, Submission
from sidecar.policy.solo import Claim
from sidecar.proxy import wording
from sidecar.store.records import Refusal
from sidecar.vendors.base import Accepted, Problem, Reply, Request, Unknown


@dataclass(slots=True)
class Outcome:
    reply: Reply | Problem
    result: str
    send_id: str | None = None
    limit: str | None = None


async def repeat_of_solo_send(gate: Gate, entry: Entry) -> Outcome | None:
    """Asked before Redis is, since Redis never heard of what went while it was away."""
    while claim := gate.solo.claimant(entry.get("claim"), time.monotonic()):
        if claim.fingerprint != entry.get("fingerprint"):
            return Outcome(wording.conflict(claim.send_id), "refused", claim.send_id)
        reply = await asyncio.shield(claim.reply)
        if reply or claim.ends > time.monotonic():
            return Outcome(reply or wording.unknown_twin(claim.send_id), "duplicate", claim.send_id)
    return None


async def send_solo(gate: Gate, submission: Submission, request: Request, entry: Entry) -> Outcome:
    if repeat := await repeat_of_solo_send(gate, entry):
        return repeat
    claim, accepted, keeps_claim = Claim(entry["id"], entry.get("fingerprint")), None, False
    if "claim" in entry:
        gate.solo.claim(entry["claim"], claim)
    try:
        limits = [limit for limit in gate.settings.limits if limit.over != "observe"]
        costs = bucket_costs(limits, submission)
        if refusal := await _wait_for_room(gate, costs, min(entry["hold"], entry["ttl"]) / 1000):
            return Outcome(wording.refused(refusal), "refused", limit=refusal.limit)
        gate.metrics.failed_open.labels(submission.route.name, submission.class_name).inc()
        with gate.solo.charged(costs, time.monotonic()):
            verdict, reply = await gate.courier.call(submission.route, request, entry["id"])
        accepted = reply if isinstance(verdict, Accepted) else None
        keeps_claim = isinstance(verdict, Accepted | Unknown)
        return Outcome(reply or wording.no_reply(verdict.code), "sent" if accepted else "failed")
    finally:
        claim.ends = time.monotonic() + entry.get("window", 0) / 1000 if keeps_claim else 0
        claim.reply.set_result(accepted)


async def _wait_for_room(gate: Gate, costs: Counter[Bucket], patience: float) -> Refusal | None:
    give_up = time.monotonic() + patience
    while True:
        now, longest = time.monotonic(), 0.0
        for bucket, cost in costs.items():
            limit, wait = bucket[0], gate.solo.wait(bucket, cost, now)
            if wait == math.inf:
                return Refusal(limit.name, "blocked", None)
            if wait and (limit.over == "refuse" or now + wait > give_up):
                personal = limit.kind == "quota" and "recipient" in limit.per
                is_policy = personal and limit.over == "refuse"
                return Refusal(limit.name, "policy" if is_policy else "limit", wait)
            longest = max(longest, wait)
        if not longest:
            return None
        await asyncio.sleep(longest)
