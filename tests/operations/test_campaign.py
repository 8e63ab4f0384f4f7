"""An operator stops a runaway campaign, while login codes keep going out."""

import asyncio
import itertools
import signal
from collections import Counter

import pytest

from tests.harness.clients import phone
from tests.harness.world import PREFIX, eventually

SIZE = 10_000
CONFIG = """
[classes.login]
priority = 10
match.text = "^code"

[classes.campaign]
hold = "0s"

[limits.campaign]
classes = ["campaign"]
rate = "{rate}"
"""


class Campaign:
    def __init__(self, world, sidecar):
        self.world, self.sidecar = world, sidecar
        self.logins = []
        self.over = False

    @property
    def delivered(self):
        return [each for each in self.world.box.delivered if each.text.startswith("offer")]

    async def offer(self):
        numbers, ids = iter(range(SIZE)), {}

        async def caller():
            for number in numbers:
                text = f"offer {number}"
                reply = await self.sidecar.sms(text, phone(number), base="twilio.campaign")
                assert reply.status == 201, reply.body
                ids[reply.id] = text

        await asyncio.gather(*(caller() for _ in range(64)))
        return ids

    async def log_in_until_over(self):
        while not self.over:
            number = len(self.logins)
            self.logins.append(await self.sidecar.sms(f"code {number}", phone(SIZE + number)))
            await asyncio.sleep(0.02)

    async def more_logins(self, count):
        wanted = len(self.logins) + count
        await self.world.box.until(lambda: len(self.logins) >= wanted, timeout=60)

    async def operate(self, *words):
        status, output, errors = await self.world.cli(*words, "--config", self.sidecar.config_path)
        assert status == 0, errors
        return output

    async def reload(self, rate, count):
        self.world.config(CONFIG.format(rate=rate), path=self.sidecar.config_path)
        self.sidecar.process.send_signal(signal.SIGHUP)
        await self.sidecar.logged("reloaded", count)

    async def landed(self):
        async def no_leases():
            return not await self.world.redis.zcard(PREFIX + "leases")

        await eventually(no_leases)
        return len(self.delivered)


@pytest.mark.timeout(180)
async def test_pause_lower_purge_and_replay_while_login_codes_flow(world):
    campaign = Campaign(world, await world.process(CONFIG.format(rate="20/s")))
    logging_in = asyncio.create_task(campaign.log_in_until_over())
    try:
        texts = await campaign.offer()
        assert len(texts) == SIZE

        await campaign.operate("pause", "--class", "campaign")
        at_pause = await campaign.landed()
        await campaign.more_logins(30)
        assert 0 < len(campaign.delivered) == at_pause

        await campaign.reload("2/s", 1)
        await campaign.more_logins(10)
        assert len(campaign.delivered) == at_pause
        await campaign.operate("resume", "--class", "campaign")
        await world.box.until(lambda: len(campaign.delivered) >= at_pause + 7, timeout=60)
        slowed = campaign.delivered[at_pause:]
        # Six turns take 3 s at the new rate, and would take 0.3 s at the old one.
        assert slowed[6].at - slowed[0].at > 1.5

        await campaign.operate("purge", "--class", "campaign", "--yes")
        at_purge = await campaign.landed()
        events = await world.events()
        purged = [each["send_id"] for each in events if each.get("reason") == "purged"]
        sent = [each.text for each in campaign.delivered]
        assert Counter(itertools.chain(sent, map(texts.get, purged))) == Counter(texts.values())
        await campaign.reload("200/s", 2)
        await campaign.more_logins(30)
        assert len(campaign.delivered) == at_purge

        chosen = purged[:100]
        await campaign.operate("dead-letters", "replay", "--include", "purged", *chosen)
        await world.box.until(lambda: len(campaign.delivered) >= at_purge + 100, timeout=60)
        await campaign.more_logins(10)
        replayed = [each.text for each in campaign.delivered[at_purge:]]
        assert sorted(replayed) == sorted(texts[send_id] for send_id in chosen)
    finally:
        campaign.over = True
        await logging_in

    assert {(reply.status, reply.result) for reply in campaign.logins} == {(201, "sent")}
    codes = [text for text in world.texts if text.startswith("code")]
    assert codes == [f"code {number}" for number in range(len(campaign.logins))]
    assert not [line for line in campaign.sidecar.logs if line.get("level") == "error"]
