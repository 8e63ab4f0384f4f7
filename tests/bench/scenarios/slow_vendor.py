"""One process in front of a vendor that takes 500 ms a call."""

from tests.bench.figures import Figure
from tests.bench.load import rig


async def run():
    async with rig("slow_vendor.conf") as on:
        load = await on.sends(await on.sidecar(), 700, 10)
    assert load.median_ms >= 500
    return [Figure("sends, 700 connections", load.rate, "/s", at_least=1000)]
