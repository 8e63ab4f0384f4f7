import asyncio

import pytest

from sidecar.sandbox import Fault

pytestmark = pytest.mark.parametrize("driver_name", ["postmark"])


async def test_only_the_throttled_items_of_a_batch_go_again(app, driver, world, box):
    await app.start()
    box.fail(Fault("throttle", to="b@x.io"))
    batch = [driver.email(to, to) for to in ("a@x.io", "b@x.io", "no address")]
    results = await asyncio.to_thread(driver.client.emails.send_batch, *batch)
    assert [result["ErrorCode"] for result in results] == [0, 0, 300]
    assert results[0]["MessageID"] == box.delivered[0].id

    await world.skip(600)
    assert await world.delivered(2) == ["a@x.io", "b@x.io"]
    assert [call.recipients for call in box.calls] == [["a@x.io", "b@x.io"], ["b@x.io"]]


async def test_a_batch_is_charged_for_every_recipient(app, driver, box):
    await app.start('[limits.hourly_cap]\nquota = "3/h"')
    batch = [driver.email(["a@x.io", "b@x.io"], "both"), driver.email("c@x.io", "one")]
    await asyncio.to_thread(driver.client.emails.send_batch, *batch)
    await app.fails(driver.overloaded, "fourth", "hourly_cap")
    assert len(box.delivered) == 3
