"""Puts events straight into the stream, where a test needs many or odd ones."""

import json
import time

from tests.harness.world import PREFIX

STREAM = PREFIX + "events"


async def add_events(world, count, stem="e", stream=STREAM, **fields):
    ids = [f"{stem}{number}" for number in range(count)]
    async with world.redis.pipeline(transaction=False) as pipeline:
        for event_id in ids:
            event = {"id": event_id, "status": "committed", "time": int(time.time() * 1000)}
            pipeline.xadd(stream, {"event": json.dumps(event | fields)})
        await pipeline.execute()
    return ids
