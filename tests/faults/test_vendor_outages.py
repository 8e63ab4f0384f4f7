"""A backlog must outlive a vendor's bad day."""

import asyncio
from collections import Counter

import pytest

from sidecar.sandbox import Fault
from tests.harness.clients import phone
from tests.harness.pacing import advance

BACKLOG = 5000
PATIENT = 'routes.twilio = { hold = "0s", ttl = "100h" }\n'


async def backlog(world, count, **fields):
    """Queues sends behind a limit, then gives a sidecar that has no limit to hold them."""
    held = await world.sidecar(PATIENT + 'server.dispatch = false\nlimits.pace.rate = "1/min"')
    await held.sms("takes the slot")
    texts = [f"queued {n}" for n in range(count)]
    replies = await asyncio.gather(*(held.sms(t, phone(n), **fields) for n, t in enumerate(texts)))
    assert {reply.result for reply in replies} == {"queued"}
    await held.stop()
    world.sidecars.clear()
    world.box.forget()
    return texts


async def reasons(world, count):
    return Counter(event.get("reason") for event in await world.events(count))


@pytest.mark.parametrize("outage", ["refused", "error", "reset"])
async def test_an_outage_costs_a_handful(world, box, outage):
    count = BACKLOG if outage == "error" else BACKLOG // 10
    await backlog(world, count)
    if outage == "refused":
        await box.refuse_connections()
    else:
        box.fail(Fault(outage, times=None))
    await world.sidecar(PATIENT)
    for _ in range(3):
        await advance(world, 60)
    box.repair()
    await box.accept_connections()
    await world.skip(60)

    ended = await reasons(world, count + 1)
    lost = ended.pop("outcome_unknown", 0)
    assert lost <= (0 if outage == "refused" else 16)  # the first window of 8, and the probes
    assert ended == {None: count + 1 - lost}
    assert len(world.texts) == len(set(world.texts)) == count - lost


async def test_a_revoked_credential_costs_nothing_and_stops_no_other(world, box):
    texts = await backlog(world, BACKLOG, token="revoked")
    box.revoke("revoked")
    gate = await world.sidecar(PATIENT)
    for _ in range(3):
        await advance(world, 60)
    assert (await gate.sms("another credential", phone(0))).result == "sent"
    assert len(box.calls) < 25
    box.repair()
    await world.skip(60)
    assert await reasons(world, BACKLOG + 2) == {None: BACKLOG + 2}
    assert sorted(world.texts) == sorted([*texts, "another credential"])


async def test_a_vendor_that_fails_a_third_of_its_calls_opens_the_breaker(world, box):
    gate = await world.sidecar('routes.twilio.hold = "0s"')
    for number in range(90):
        if number % 3 == 0:  # never two in a row
            box.fail(Fault("error"))
        if (reply := await gate.sms()).result == "queued":
            break
    assert reply.limit == "breaker"
