"""Slow limits, and moving the clock past them."""

from tests.harness.world import PREFIX, eventually

HOUR = 3600
# A caller's own FCM token would not last through a long wait.
OWN_FCM_TOKEN = '\n[routes.fcm.credentials]\ntoken = "test-token"\n'
HOURLY = '[limits.pace]\nrate = "1/h"\nper = ["sender"]\n'
PATIENT = '[classes.default]\nttl = "1000d"\n'


async def advance(world, seconds=0):
    """Moves the clock on, and returns once all that may go by then has gone."""

    async def landed():
        return not await world.redis.zcard(PREFIX + "leases")

    await eventually(landed)  # or the skip would lapse a lease
    await world.skip(seconds)
    gate = next(
        each.gate for each in reversed(world.sidecars) if each.gate.settings.server.dispatch
    )
    calls = None
    while calls != len(world.box.calls):
        calls = len(world.box.calls)
        for dispatcher in gate._dispatchers:
            await dispatcher.run_once()
        await eventually(landed)
    return world.texts


def assert_retry_after(reply, seconds):
    """The scripts' clock also runs by itself, so a slow machine takes a little off."""
    assert (reply.status, reply.result) == (429, "refused")
    assert seconds - 60 <= int(reply.headers["Retry-After"]) <= seconds
