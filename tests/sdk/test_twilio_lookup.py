"""Fetching a stand-in sid through the Twilio SDK."""

import asyncio

import pytest
from twilio.base.exceptions import TwilioRestException

from tests.harness.clients import RECIPIENT


@pytest.fixture
def driver_name():
    return "twilio"


@pytest.fixture
async def sid(app):
    await app.start('[limits.pace]\nrate = "6/h"')
    await app.send("first")
    return await app.send("second")


async def fetch(driver, sid, account="ACtest"):
    return await asyncio.to_thread(driver.client.api.accounts(account).messages(sid).fetch)


async def test_while_queued(driver, sid, world):
    message = await fetch(driver, sid)
    assert (message.sid, message.status) == (sid, "queued")
    assert (message.to, message.body) == (RECIPIENT, "second")
    assert world.texts == ["first"]


async def test_after_sending_it_is_the_vendors_record(driver, sid, world, box):
    await world.skip(600)
    await world.events(2)
    message = await fetch(driver, sid)
    assert (message.sid, message.status) == (box.delivered[1].id, "delivered")
    assert message.body == "second"


async def test_after_expiry_it_has_failed(driver, sid, world):
    await world.skip(3601)
    assert (await world.events(2))[1]["reason"] == "expired"
    message = await fetch(driver, sid)
    assert (message.sid, message.status, message.error_code) == (sid, "failed", 30036)
    assert world.texts == ["first"]


async def test_another_account_does_not_find_it(driver, sid):
    with pytest.raises(TwilioRestException) as caught:
        await fetch(driver, sid, account="ACother")
    assert (caught.value.status, caught.value.code) == (404, 20404)
