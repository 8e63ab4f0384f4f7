"""The vendor allows 20/s, and the config says 100/s or nothing: 500 sends over two sidecars."""

import asyncio
import itertools
from contextlib import AsyncExitStack

from tests.bench.figures import Figure
from tests.bench.rig import NO_HOLD, arrived_once, fresh_world, rate_limit, submit, two_sidecars

ALLOWED, SENDS = 20, 500
VARIANTS = list(itertools.product((100, None), (1, 20), (None, 1)))


async def learn(world, sidecars, configured, burst, retry_after):
    world.box.limit("twilio", ALLOWED, burst, retry_after=retry_after)
    await arrived_once(world, await submit(sidecars, SENDS, callers=8))
    calls = world.box.calls
    throttled = sum(call.outcome == "throttled" for call in calls)
    assert throttled, "the vendor's limit was never met"
    ideal = (SENDS - burst) / ALLOWED
    name = f"{configured}/s" if configured else "no rate"
    name += f", vendor burst {burst}" + (f", Retry-After {retry_after}" if retry_after else "")
    return [
        Figure(f"{name}: throttled", 100 * throttled / len(calls), "%", under=10),
        Figure(f"{name}: drain", (calls[-1].at - calls[0].at) / ideal, "ideal", at_most=1.4),
    ]


async def run():
    async with AsyncExitStack() as stack:
        # Every process is up before any variant begins, since starting one takes a whole core.
        rigs = []
        for configured, *_ in VARIANTS:
            world = await stack.enter_async_context(fresh_world())
            toml = NO_HOLD + (rate_limit(configured) if configured else "")
            rigs.append((world, await two_sidecars(world, toml)))
        running = []
        async with asyncio.TaskGroup() as group:
            for rig, variant in zip(rigs, VARIANTS, strict=True):
                running.append(group.create_task(learn(*rig, *variant)))
                await asyncio.sleep(0.5)  # so that their opening bursts do not slow each other
    return [figure for task in running for figure in task.result()]
