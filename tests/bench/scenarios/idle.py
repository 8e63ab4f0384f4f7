"""An idle sidecar uses next to no CPU, and wakes at once for work that another one queued."""

import asyncio
import statistics
import time

from tests.bench.figures import Figure
from tests.bench.machine import cpu_seconds
from tests.bench.rig import NO_DISPATCH, NO_HOLD, arrived_once, fresh_world, rate_limit

SECONDS, RATE, PROBES = 10, 20, 15


async def cpu_percent(pid):
    before = cpu_seconds(pid)
    await asyncio.sleep(SECONDS)
    return 100 * (cpu_seconds(pid) - before) / SECONDS


async def wake(world, filler, number):
    """Of two sends the second is queued. Gives both texts, and how late that one arrived."""
    await asyncio.sleep(0.3)
    started = time.time()
    texts = [f"first {number}", f"second {number}"]
    replies = await asyncio.gather(*map(filler.sms, texts))
    assert sorted(reply.result for reply in replies) == ["queued", "sent"], replies
    await world.delivered(2 * (number + 1))
    return texts, (world.box.delivered[-1].at - started - 1 / RATE) * 1000


async def run():
    toml = NO_HOLD + rate_limit(RATE)
    async with fresh_world() as world:
        sleeper, filler = await asyncio.gather(
            world.process(toml), world.process(NO_DISPATCH + toml)
        )
        redis_pid = (await world.redis.info("server"))["process_id"]
        sidecar, redis = await asyncio.gather(*map(cpu_percent, (sleeper.process.pid, redis_pid)))
        texts, delays = zip(*[await wake(world, filler, n) for n in range(PROBES)], strict=True)
        await arrived_once(world, [text for pair in texts for text in pair])
    return [
        Figure("idle sidecar: share of one core", sidecar, "%", under=0.5),
        Figure("its Redis: share of one core", redis, "%"),
        Figure("queued by another: median time past its slot", statistics.median(delays), "ms"),
        Figure("queued by another: longest time past its slot", max(delays), "ms", at_most=50),
    ]
