"""Answering repeats, queueing and draining, each against the rate of direct sends."""

from statistics import median

from tests.bench.figures import Figure
from tests.bench.load import rig, spread, wrk
from tests.harness.world import PREFIX

ROUNDS, SECONDS = 3, 4


async def run():
    rates = {"direct": [], "repeats": [], "queueing": [], "drain": []}
    async with rig() as on:
        sidecar = await on.sidecar()
        steer = ("--route", "twilio", "--config", sidecar.config_path)
        await on.sends(sidecar, 64, 1)
        for _ in range(ROUNDS):
            rates["direct"].append((await on.sends(sidecar, 64, SECONDS)).rate)

            before = await on.events()
            rates["repeats"].append((await wrk(sidecar.url, 64, SECONDS, "repeat.lua")).rate)
            assert await on.events() - before <= 1, "a repeat was sent"

            before = await on.events()
            assert (await on.world.cli("pause", *steer))[0] == 0
            queued = await wrk(sidecar.url, 64, SECONDS)
            rates["queueing"].append(queued.rate)
            assert (await on.world.cli("resume", *steer))[0] == 0
            drained = await on.events() - before
            assert queued.requests <= drained <= queued.requests + 64
            rates["drain"].append(await _rate_of_last(on.world, drained))

    direct = median(rates["direct"])
    figures = []
    for name, target in (("direct", None), ("repeats", 1), ("queueing", 1), ("drain", 0.7)):
        figures += [
            Figure(name, median(rates[name]), "/s"),
            Figure(f"{name}: spread", spread(rates[name]), "%"),
        ]
        if target:
            ratio = median(rates[name]) / direct
            figures.append(Figure(f"{name} against direct", ratio, "times", at_least=target))
    return figures


async def _rate_of_last(world, count):
    """By the times in the events' ids."""
    entries = await world.redis.xrevrange(PREFIX + "events", count=count)
    last, first = (int(entry[0].split(b"-")[0]) for entry in (entries[0], entries[-1]))
    return count / (last - first) * 1000
