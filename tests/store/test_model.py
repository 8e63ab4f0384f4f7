"""Random configs and traffic through the scripts, each step checked against model.py.

Periods are hours, so that no key expires in real time while the scripts' clock stands still.
"""

import os
import random
from collections import Counter

import pytest
import tomli_w

from sidecar.vendors import noise
from sidecar.vendors.base import Accepted, Rejected
from tests.harness.world import PREFIX
from tests.store.frozen import frozen
from tests.store.model import SLACK, Buckets, Message

HOUR = 3600
SENDERS = ["+12025550100", "+12025550101", "+12025550102"]
RECIPIENTS = ["+13125550100", "+13125550101", "+13125550102", "+442079460000", "+442079460001"]
CLASSES = ["default", "urgent", "peer", "bulk"]
FIRST_WINDOW = 8


def random_limit(rng):
    kind = rng.choice(["rate", "rate", "rate", "quota", "concurrency"])
    dimensions = ["account", "sender", "recipient", "country", "tenant", "class"]
    limit = {
        "per": rng.sample(dimensions, rng.choice([0, 1, 1, 1, 2])),
        "over": rng.choice(["queue", "queue", "queue", "refuse"]),
    }
    if kind == "concurrency":
        limit["concurrency"] = rng.randint(1, 4)
    else:
        limit["unit"] = rng.choice(["requests", "messages", "segments"])
        limit[kind] = f"{rng.choice([1, 2, 3, 6])}/{rng.choice([1, 2])}h"
        limit |= {"burst": rng.choice([1, 1, 3])} if kind == "rate" else {}
    narrowings = {
        "classes": rng.sample(CLASSES, 2),
        "senders": rng.sample(SENDERS, 2),
        "countries": ["GB"],
        "except_countries": ["GB"],
    }
    name = rng.choice([*narrowings, *[None] * 6])
    return limit | ({name: narrowings[name]} if name else {})


def random_config(rng):
    classes = {
        name: {"priority": priority, "ttl": f"{rng.choice([2, 8, 100])}h"}
        for name, priority in zip(CLASSES, [0, 5, 0, -1], strict=True)
    }
    return tomli_w.dumps(
        {
            "routes": {"twilio": {"dedupe_window": "2h", "hold": "0s"}},
            "classes": classes,
            "limits": {f"l{n}": random_limit(rng) for n in range(rng.randint(1, 4))},
        }
    )


class Run:
    def __init__(self, store, rng):
        self.store, self.rng = store, rng
        self.buckets = Buckets(store.settings.limits)
        self.messages = []
        self.seen = Counter()

    def having(self, status):
        return [message for message in self.messages if message.status == status]

    def priority(self, message):
        return self.store.settings.classes[message.class_name].priority

    def random_message(self):
        rng = self.rng
        if self.messages and rng.random() < 0.2:
            earlier = rng.choice(self.messages[-12:])
            account, sender, recipients, text = earlier.content
            return Message(account, sender, "", rng.choice(CLASSES), recipients, 1, text)
        return Message(
            rng.choice(["ACone", "ACone", "ACtwo"]),
            rng.choice(SENDERS),
            rng.choice(["", "acme"]),
            rng.choice(CLASSES),
            tuple(rng.choices(RECIPIENTS, k=rng.choice([1, 1, 1, 1, 2]))),
            rng.choice([1, 1, 1, 2]),
            f"text {rng.random()}",
        )

    async def submit(self):
        message, now = self.random_message(), self.store.now
        entry = self.store.entry(
            message.text,
            message.recipients,
            message.sender,
            account=message.account,
            tenant=message.tenant,
            class_name=message.class_name,
            segments=message.segments,
        )
        message.id, message.deadline = entry["id"], now + entry["ttl"] / 1000
        admission = await self.store.admit(entry)
        self.seen[admission.result] += 1

        twins = [
            other
            for other in self.messages
            if other.content == message.content
            and (other.status in ("queued", "sending") or now < other.claimed_until)
        ]
        assert (admission.result == "duplicate") == bool(twins), "P2"
        if twins:
            assert [admission.answer.send_id] == [twin.id for twin in twins], "P2"
            return

        counted, paced = self.buckets.of(message, "refuse"), self.buckets.of(message, "queue")
        impossible = any(lim.kind == "quota" and n > lim.amount for (lim, _), n in paced.items())
        over_limit = admission.refusal is not None and admission.refusal.cause != "deadline"
        assert over_limit == (impossible or not self.buckets.fit(counted, now)), "P3"
        # It may also queue behind one of its lane that is ready, but not dispatched yet.
        in_lane = any(other.lane == message.lane for other in self.having("queued"))
        if not over_limit and not in_lane and admission.result != "send":
            assert not self.is_free(message), "P6: it waits, though nothing is in its way"
        if admission.refusal:
            return
        self.buckets.charge(message, counted, now)
        self.messages.append(message)
        message.status = "queued"
        if admission.result == "send":
            self.leave(message)

    def is_free(self, message):
        """It has room, and shares nothing with a waiting send that may have a right to go first."""
        costs = self.buckets.of(message, "queue")
        waiting = [other for other in self.having("queued") if other is not message]
        earlier = waiting
        if message in self.messages:
            earlier = [o for o in self.messages[: self.messages.index(message)] if o in waiting]
        return (
            self.buckets.fit(costs, self.store.now)
            and not self.window_is_full(message)
            and not any(self.blocks_line(other, message) for other in earlier)
            and not any(
                self.priority(other) >= self.priority(message)
                and other.line != message.line
                and costs.keys() & self.buckets.of(other, "queue").keys()
                for other in waiting
            )
        )

    def blocks_line(self, other, message):
        shared = self.buckets.of(other, "queue")
        shared = {b: cost for b, cost in shared.items() if "recipient" not in b[0].per}
        # A batch to several countries has its lane's other batches behind it.
        entangled = shared.keys() & self.buckets.of(message, "queue").keys() or (
            len(other.recipients) > 1 and len(message.recipients) > 1
        )
        return other.thread == message.thread or (other.lane == message.lane and entangled)

    def window_is_full(self, message):
        flying = [m for m in self.having("sending") if m.from_queue]
        return sum(m.account == message.account for m in flying) >= FIRST_WINDOW - 1

    def leave(self, message):
        now, costs = self.store.now, self.buckets.of(message, "queue")
        assert message.status == "queued", "P2: it left twice"
        assert now < message.deadline, "P7"
        assert self.buckets.fit(costs, now, SLACK), "P3"
        waiting = self.having("queued")
        assert message is next(m for m in waiting if m.thread == message.thread), "P6: order"
        # Against a newcomer only a class's first lanes are guarded, until the dispatcher runs.
        for other in waiting if message.from_queue else ():
            shares = costs.keys() & self.buckets.of(other, "queue").keys()
            crowded = not self.buckets.fit(costs + self.buckets.of(other, "queue"), now)
            if self.priority(other) > self.priority(message) and shares and crowded:
                assert not self.is_free(other), "P6: priority"
        self.buckets.charge(message, costs, now)
        message.status = "sending"

    async def dispatch(self):
        """A send whose guard has gone is looked at again within a second."""
        await self.claim_all()
        await self.wait(1)
        next_in = await self.claim_all()
        for message in self.having("queued"):
            assert not self.is_free(message), "P6: it waits, though nothing is in its way"
        return next_in

    async def claim_all(self):
        next_in = 0
        while next_in == 0:
            grants, next_in = await self.store.claim(most=self.rng.choice([1, 4, 32]))
            for grant in grants:
                message = next(m for m in self.messages if m.id == grant.send_id)
                message.from_queue = True
                self.seen["dispatched"] += 1
                self.leave(message)
        return next_in

    async def settle(self):
        for message in self.having("sending"):
            if self.rng.random() < 0.7:
                accepted = self.rng.random() < 0.85
                await self.store.settle(message.id, Accepted() if accepted else Rejected("21211"))
                self.buckets.release(message, refund=not accepted)
                message.status = "committed" if accepted else "failed"
                message.claimed_until = self.store.now + 2 * HOUR if accepted else 0

    async def wait(self, seconds=None):
        await self.store.advance(seconds or self.rng.choice([60, 600, 1200, 1800, HOUR]))
        await self.store.tend(reap=False)
        for message in self.having("queued"):
            if self.store.now >= message.deadline:
                self.seen["expired"] += 1
                self.buckets.release(message, refund=True)
                message.status = "failed"

    async def sleep_as_told(self):
        """Nothing may be ready before the moment at which the dispatcher is told to wake."""
        next_in = await self.dispatch()
        if next_in and next_in > 2:
            await self.wait(int(next_in) - 1)
            for message in self.having("queued"):
                assert not self.is_free(message), "it would have overslept"


async def play(world, seed):
    rng = random.Random(seed)
    await world.redis.flushall()
    async with frozen(world, random_config(rng)) as store:
        run = Run(store, rng)
        steps = [run.submit, run.dispatch, run.settle, run.wait, run.sleep_as_told]
        for step in rng.choices(steps, weights=[10, 4, 3, 2, 1], k=150):
            await step()
        await run.wait(200 * HOUR)
        while run.having("sending"):
            await run.settle()

    outcomes = [(e["send_id"], e["status"] == "committed") for e in await world.events()]
    expected = [(message.id, message.status == "committed") for message in run.messages]
    assert sorted(outcomes) == sorted(expected), "P4"
    for leftover in ("n:*", "o:*", "t:*", "x:*", "tally", "queues", "y:*", "leases", "b:*:c:*"):
        assert await world.redis.keys(PREFIX + leftover) == []
    return run.seen


@pytest.mark.parametrize("first_seed", range(0, 60, 20))
async def test_the_scripts_agree_with_the_model(world, first_seed, monkeypatch):
    # Ids and hashes break ties, so they are seeded too.
    monkeypatch.setattr(os, "urandom", random.Random(first_seed).randbytes)
    monkeypatch.setattr(noise, "_spare", [])
    seen = Counter()
    for seed in range(first_seed, first_seed + 20):
        try:
            seen += await play(world, seed)
        except AssertionError as failure:
            failure.add_note(f"seed {seed}")
            raise
    assert all(
        seen[kind] >= 10 for kind in ("send", "dispatched", "duplicate", "refused", "expired")
    )
