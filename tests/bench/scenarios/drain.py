"""Two sidecars drain a backlog close to the limit, and never above it."""

import math

from tests.bench.figures import Figure
from tests.bench.rig import (
    NO_DISPATCH,
    NO_HOLD,
    arrived_once,
    fresh_world,
    rate_limit,
    submit,
    two_sidecars,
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


async def drain(rate):
    toml = NO_HOLD + rate_limit(rate)
    async with fresh_world() as world:
        filler = await world.process(NO_DISPATCH + toml)
        texts = await submit([filler], rate * SECONDS)
        await filler.stop()
        direct = len(world.box.calls)
        assert direct < len(texts) / 2, "no backlog formed"
        sidecars = await two_sidecars(world, toml)
        starting = len(world.box.calls)
        await arrived_once(world, texts)
        calls = [await sidecar.metric("sendgate_vendor_calls_total") for sidecar in sidecars]
        assert all(calls), f"one sidecar did all the work: {calls}"
        times = [call.at for call in world.box.calls]
    steady = times[starting:]
    achieved = (len(steady) - 1) / (steady[-1] - steady[0])
    excess = worst_excess(times[direct:], rate)
    return [
        Figure(f"{rate}/s: share of the limit", 100 * achieved / rate, "%", at_least=95),
        Figure(f"{rate}/s: worst excess over burst + rate * t", excess * 1000, "ms", at_most=20),
    ]


async def run():
    return await drain(20) + await drain(500)
