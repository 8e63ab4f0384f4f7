"""One Retry-After stops two sidecars at 50/s until it is over, and then the rate comes back."""

import asyncio
import math

from sidecar.sandbox import Fault
from tests.bench.figures import Figure
from tests.bench.rig import NO_HOLD, arrived_once, fresh_world, rate_limit, submit, two_sidecars

RATE, SENDS, WAIT = 50, 700, 3
# A call that left before the throttle reached Redis cannot be called back.
IN_FLIGHT = 0.02


def back_to_rate(times):
    """When the first second's worth of calls at 95% of the rate began."""
    spans = zip(times, times[RATE:], strict=False)
    return next((first for first, last in spans if last - first <= 1 / 0.95), math.inf)


async def cool_down(as_date):
    async with fresh_world() as world:
        texts = await submit(await two_sidecars(world, NO_HOLD + rate_limit(RATE)), SENDS)
        await world.delivered(len(world.texts) + RATE)
        world.box.fail(Fault("throttle", retry_after=WAIT, as_date=as_date))
        await arrived_once(world, texts)
        (throttled,) = (call.at for call in world.box.calls if call.outcome == "throttled")
        later = [call.at for call in world.box.calls if call.at > throttled + IN_FLIGHT]
    # A date has whole seconds, and the sandbox rounds it up.
    over = math.ceil(throttled + WAIT) if as_date else throttled + WAIT
    name = "date" if as_date else "seconds"
    return [
        Figure(
            f"{name}: calls during the wait", sum(at < over for at in later), "calls", at_most=0
        ),
        Figure(f"{name}: first call after it", (later[0] - over) * 1000, "ms", at_most=100),
        Figure(f"{name}: back to 95% of the rate", back_to_rate(later) - over, "s", at_most=5),
    ]


async def run():
    seconds, date = await asyncio.gather(cool_down(as_date=False), cool_down(as_date=True))
    return seconds + date
