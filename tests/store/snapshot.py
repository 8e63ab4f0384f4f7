"""A Redis's content as JSON, so that later releases can be shown to open what this one stored.

`python -m tests.store.snapshot NAME` writes snapshots/NAME.json. Released ones never change.
"""

import asyncio
import base64
import json
import sys
import tempfile
from pathlib import Path

from sidecar.sandbox import Fault, Sandbox
from tests.harness.pacing import advance
from tests.harness.servers import RedisServer
from tests.harness.world import World

FOLDER = Path(__file__).parent / "snapshots"
CONFIG = """
routes.twilio = { ttl = "100h", hold = "0s", dedupe_window = "100h" }
routes.sendgrid = { ttl = "100h", hold = "0s" }
limits.pace = { rate = "1/h", per = ["sender"], routes = ["twilio", "sendgrid"] }
limits.person = { rate = "1/2h", per = ["recipient"], routes = ["twilio"] }
limits.cap = { quota = "6/100h", routes = ["twilio"] }
limits.slots = { concurrency = 5 }
"""
LARGE = "0123456789" * 6600  # just enough to be stored in chunks
_READ = {
    b"string": ("GET",),
    b"hash": ("HGETALL",),
    b"set": ("SMEMBERS",),
    b"zset": ("ZRANGE", 0, -1, "WITHSCORES"),
    b"stream": ("XRANGE", "-", "+"),
}


def _written(value):
    if isinstance(value, list):
        return [_written(each) for each in value]
    text = value.decode("latin-1")
    return (
        text if text.isascii() and text.isprintable() else {"b64": base64.b64encode(value).decode()}
    )


def _read(value):
    return base64.b64decode(value["b64"]) if isinstance(value, dict) else value


async def dump(redis):
    redis.response_callbacks.clear()
    keys = {}
    for key in sorted(await redis.keys("sg:*")):
        kind = await redis.type(key)
        command, *options = _READ[kind]
        keys[key.decode()] = [
            kind.decode(),
            _written(await redis.execute_command(command, key, *options)),
        ]
    return keys


async def restore(redis, keys):
    """Without expiry times: the scripts' clock is set back to the snapshot's instead."""
    for key, (kind, value) in keys.items():
        if kind == "string":
            await redis.set(key, _read(value))
        elif kind == "stream":
            for entry_id, fields in value:
                await redis.execute_command("XADD", key, entry_id, *map(_read, fields))
        else:
            command = {"hash": "HSET", "set": "SADD", "zset": "ZADD"}[kind]
            await redis.execute_command(
                command, key, *map(_read, value[:: -1 if kind == "zset" else 1])
            )


async def _scene(world, box):
    """One send in each state, and one key of each kind."""
    gate = await world.sidecar(CONFIG)
    ids = {"committed": (await gate.sms("committed", headers={"Idempotency-Key": "k"})).id}
    box.fail(Fault("error"))
    ids["unknown"] = (await gate.sms("unknown", "+12025550143", "+12025550101")).id
    ids["parked"] = (await gate.sms("parked")).id
    ids["queued"] = (await gate.sms("queued", "+12025550144")).id
    await gate.email("first")
    ids["chunked"] = (await gate.email(LARGE)).id
    box.fail(Fault("throttle", retry_after=100))
    ids["throttled"] = (await gate.push("throttled")).id
    await advance(world)
    box.fail(Fault("stall"))
    sending = asyncio.create_task(gate.sms("in flight", "+12025550145", "+12025550102"))
    await box.until(lambda: box.calls[-1].text == "in flight")
    seconds, _ = await world.redis.time()
    snapshot = {"time": seconds, "ids": ids, "keys": await dump(world.redis)}
    box.repair()
    await sending
    return snapshot


async def _write(name):
    with tempfile.TemporaryDirectory() as folder, RedisServer(Path(folder)) as server:
        async with Sandbox() as box, World(Path(folder), box, server.url) as world:
            snapshot = await _scene(world, box)
    (FOLDER / f"{name}.json").write_text(json.dumps(snapshot, indent=1) + "\n")


if __name__ == "__main__":
    asyncio.run(_write(sys.argv[1]))
