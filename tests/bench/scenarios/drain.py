"""Two sidecars, and then eight, drain a backlog close to the limit, and never above it."""

import asyncio
import math

from tests.bench.figures import Figure
from tests.bench.rig import (
    NO_DISPATCH,
    NO_HOLD,
    arrived_once,
    fresh_world,
    rate_limit,
    submit,
)

SECONDS = 10


def worst_excess(times, rate):
    """The least slack, in seconds, with which every span t holds at most 1 + rate * t arrivals."""
    worst, latest = 0, -math.inf
    for number, at in enumerate(times):
        lateness = at - number / rate
        latest = max(latest, lateness)
        worst = max(worst, latest - lateness)
    return worst


async def drain(rate, count=2, seconds=SECONDS, share=95):
    toml = NO_HOLD + rate_limit(rate)
    async with fresh_world() as world:
        filler = await world.process(NO_DISPATCH + toml)
        texts = await submit([filler], rate * seconds)
        await filler.stop()
        direct = len(world.box.calls)
        assert direct < len(texts) / 2, "no backlog formed"
        sidecars = await asyncio.gather(*(world.process(toml) for _ in range(count)))
        starting = len(world.box.calls)
        await arrived_once(world, texts)
        calls = [await sidecar.metric("sendgate_vendor_calls_total") for sidecar in sidecars]
        assert all(calls), f"one sidecar did all the work: {calls}"
        times = [call.at for call in world.box.calls]
    steady = times[starting:]
    achieved = (len(steady) - 1) / (steady[-1] - steady[0])
    excess = worst_excess(times[direct:], rate)
    name = f"{count} sidecars at {rate}/s"
    return [
        Figure(f"{name}: share of the limit", 100 * achieved / rate, "%", at_least=share),
        Figure(f"{name}: worst excess", excess * 1000, "ms", at_most=20 if count == 2 else None),
    ]


async def run():
    return await drain(20) + await drain(500) + await drain(100, count=8, seconds=25, share=98)
