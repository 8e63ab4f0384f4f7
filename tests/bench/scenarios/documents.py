"""Invoices flow through `sendgate run` to a folder nearly as fast as bare Typst makes them."""

import asyncio
import json
import os
import sys
import time
from pathlib import Path

from tests.bench.figures import Figure
from tests.bench.rig import fresh_world

EXAMPLE = Path(__file__).parents[3] / "examples/invoices"
JOBS_PER_CORE = 600

# The same template, data and PDF options, with nothing stored.
BARE = """
import json, sys, typst
template, jobs, share, shares = sys.argv[1:]
compiler = typst.Compiler(template, ignore_system_fonts=True)
for line in open(jobs).readlines()[int(share)::int(shares)]:
    inputs = {"data": json.dumps(json.loads(line)["document"]["data"])}
    assert compiler.compile(sys_inputs=inputs, timestamp=0, pdf_standards="a-2b")
"""


def write_jobs(path, count):
    example = json.loads((EXAMPLE / "jobs.jsonl").read_bytes().splitlines()[0])["document"]
    with path.open("w") as file:
        for number in range(count):
            # Each differs in its heading and its rows, or Typst would reuse the last layout.
            items = [item | {"quantity": number + 1} for item in example["data"]["items"]]
            data = example["data"] | {"number": f"INV-{number}", "items": items}
            document = example | {"data": data, "target": f"file://out/{number}.pdf"}
            print(json.dumps({"job_id": str(number), "document": document}), file=file)


async def bare(jobs, share, shares):
    arguments = (EXAMPLE / "templates/invoice.typ", jobs, str(share), str(shares))
    process = await asyncio.create_subprocess_exec(
        sys.executable, "-c", BARE, *arguments, env=os.environ | {"RAYON_NUM_THREADS": "1"}
    )
    assert await process.wait() == 0


async def run():
    cores = len(os.sched_getaffinity(0))
    count = JOBS_PER_CORE * cores
    async with fresh_world() as world:
        jobs = world.folder / "jobs.jsonl"
        write_jobs(jobs, count)
        config = world.config(
            f"documents.templates = '{EXAMPLE / 'templates'}'\nstores.out.url = 'file://out'\n"
        )
        started = time.monotonic()
        await asyncio.gather(*(bare(jobs, share, cores) for share in range(cores)))
        between = time.monotonic()
        status, _, errors = await world.cli("run", jobs, "--run-id", "bench", "--config", config)
        ended = time.monotonic()
        assert status == 0, errors
        assert len({path.read_bytes() for path in world.folder.glob("out/*.pdf")}) == count
    alone, through = count / (between - started), count / (ended - between)
    return [
        Figure(f"bare Typst in {cores} processes, with their start", alone, "/s"),
        Figure("sendgate run, with its start", through, "/s"),
        Figure("share of bare Typst", 100 * through / alone, "%", at_least=70),
    ]
