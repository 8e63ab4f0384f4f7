"""With 10,000 queued on one sender at 5/s, other senders and priority sends do not wait for it."""

import asyncio
import statistics
import time

from tests.bench.figures import Figure
from tests.bench.rig import NO_HOLD, fresh_world, rate_limit, submit, timed_sms, two_sidecars
from tests.harness.clients import SENDER, phone

RATE, BACKLOG, PROBES = 5, 10_000, 15
SLOT_MS, AT_ONCE_MS = 1000 / RATE, 50
CONFIG = NO_HOLD + rate_limit(RATE, per="sender") + "[classes.otp]\npriority = 10\n"


async def run():
    others, codes, ahead = [], [], []
    async with fresh_world() as world:
        sidecars = await two_sidecars(world, CONFIG)
        await submit(sidecars, BACKLOG + 500)
        for number in range(PROBES):
            sidecar = sidecars[number % 2]
            # Each probe falls at another point between two of the campaign's slots.
            await asyncio.sleep((1 + number / PROBES) / RATE)
            _, wait = await timed_sms(world, sidecar, f"other {number}", sender=phone(number))
            others.append(wait)
            before, asked = len(world.box.calls), time.time()
            _, wait = await timed_sms(world, sidecar, f"code {number}", base="twilio.otp")
            codes.append(wait)
            # A slot that was granted while the request was on its way is not the next one.
            ahead += [
                call
                for call in world.box.calls[before:]
                if call.text.startswith("campaign")
                and asked + AT_ONCE_MS / 1000 < call.at < asked + wait / 1000
            ]
        sent = sum(call.sender == SENDER for call in world.box.calls)
        assert PROBES * 2 <= sent <= 500, f"the campaign stood still or ran short: {sent} sent"
    return [
        Figure("another sender: median wait", statistics.median(others), "ms"),
        Figure("another sender: longest wait", max(others), "ms", at_most=AT_ONCE_MS),
        Figure("priority send: median wait", statistics.median(codes), "ms"),
        Figure("priority send: longest wait", max(codes), "ms", at_most=SLOT_MS + AT_ONCE_MS),
        Figure("campaign sends that took a priority send's slot", len(ahead), "sends", at_most=0),
    ]
