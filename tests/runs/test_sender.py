import asyncio

from tests.harness.runs import Runs, sms
from tests.harness.world import PREFIX, eventually


async def test_a_slow_limit_bounds_the_backlog_and_proxy_traffic_goes_first(world, box):
    runs = Runs(world)
    limit = 'limits.pace.rate = "2/s"'
    runs.configure(f"{limit}\nruns = {{ max_outstanding = 16, checkpoint_interval = 1 }}")
    runs.write(map(sms, range(500)))
    sidecar = await world.sidecar(limit)

    def queued():
        return world.redis.zcard(PREFIX + "j:1/1:night")

    async with runs.started("--window-size", "1"):
        await eventually(queued)
        await world.delivered(2)
        assert (await sidecar.sms("login code")).status == 201
        before = len(box.delivered)
        await box.until(lambda: "login code" in world.texts)
        assert world.texts.index("login code") <= before + 1
        assert 8 < await queued() <= 17


async def test_refused_credentials_end_the_run_and_it_resumes(world, box):
    runs = Runs(world)
    runs.write(map(sms, range(20)))
    box.revoke("test-token")
    _, errors = await asyncio.wait_for(runs.run(expect=1), 90)
    assert "credentials" in errors
    assert not box.delivered
    world.environ["TWILIO_TOKEN"] = "mended-token"
    await runs.run()
    assert sorted(world.texts) == sorted(f"bill {n}" for n in range(20))
