"""A sidecar's memory over ten minutes of sends."""

from tests.bench.figures import Figure
from tests.bench.load import rig, wrk
from tests.bench.machine import resident_mb

PACED = 'limits.pace.rate = "300/s"\nroutes.twilio.dedupe_window = "1m"\n'


async def run():
    async with rig() as on:
        sidecar = await on.sidecar(PACED, retention="1m")
        sizes, sends = [], 0
        for _ in range(10):
            sends += (await wrk(sidecar.url, 64, 60)).requests
            sizes.append(resident_mb(sidecar.process.pid))
    return [
        Figure("sends", sends, "", at_least=100_000),
        Figure("memory after a minute", sizes[0], "MB"),
        Figure("most after that, against it", max(sizes) / sizes[0], "times", at_most=1.05),
    ]
