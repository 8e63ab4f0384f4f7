"""A run's memory does not grow with its file."""

import asyncio
import json
import os
import sys

from tests.bench.figures import Figure
from tests.bench.rig import fresh_world
from tests.harness.runs import Runs, stored

SMALL, LARGE = 10_000, 100_000
# A small parent of its own: a child's peak starts at the size of the process that forked it.
MEASURED = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


async def peak_mib(count):
    async with fresh_world() as world:
        runs = Runs(world)
        runs.write(map(stored, range(count)))
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-c", MEASURED, sys.executable, "-m", "sidecar", "run", runs.file),
            *("--run-id", "night", "--json", "--config", runs.config),
            env=os.environ | world.environ,
            stdout=asyncio.subprocess.PIPE,
        )
        summary, peak = (await process.communicate())[0].splitlines()
        assert json.loads(summary)["commit_receipts"] == len(runs.objects()) == count
    return int(peak) / (2**20 if sys.platform == "darwin" else 2**10)


async def run():
    small, large = await peak_mib(SMALL), await peak_mib(LARGE)
    return [
        Figure(f"peak memory, {SMALL:,} jobs", small, "MiB"),
        Figure(f"peak memory, {LARGE:,} jobs", large, "MiB"),
        Figure("the larger over the smaller", large / small, "x", at_most=1.2),
    ]
