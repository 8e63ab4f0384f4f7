"""A vendor closes connections idle for 100 ms, and sends are 90 to 110 ms apart."""

import asyncio
import random
from collections import Counter

from sidecar.sandbox import Sandbox
from tests.bench.figures import Figure
from tests.bench.rig import fresh_world
from tests.harness.clients import phone

SENDS = 400


async def run():
    gaps, texts = random.Random(4), [f"text {number}" for number in range(SENDS)]
    async with Sandbox(keepalive=0.1) as box, fresh_world() as world:
        sidecar = await world.process(f'routes.twilio.upstream = "{box.url}"')
        for number, text in enumerate(texts):
            await sidecar.sms(text, phone(number))
            await asyncio.sleep(gaps.uniform(0.09, 0.11))
        reasons = Counter(event.get("reason") for event in await world.events(SENDS))
        arrived = Counter(delivery.text for delivery in box.delivered)
    unknown = reasons["outcome_unknown"]
    assert len(arrived) + unknown >= SENDS, "a send was lost"
    return [
        Figure(f"duplicates in {SENDS} sends", arrived.total() - len(arrived), "", at_most=0),
        Figure("unknown outcomes", 100 * unknown / SENDS, "%", under=1),
    ]
