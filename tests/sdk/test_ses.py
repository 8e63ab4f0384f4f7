from asyncio import to_thread
from email.message import EmailMessage
from email.utils import make_msgid
from hashlib import sha256

import pytest

from sidecar.sandbox import Fault
from sidecar.vendors.ids import parse_stand_in

SENDER = "shop@example.com"
PEOPLE = [f"{name}@example.com" for name in "abc"]
each_api = pytest.mark.parametrize("version", [1, 2])


@pytest.fixture
def driver_name():
    return "ses"


def send_raw(driver, version, attachment):
    message = EmailMessage()
    message["From"], message["To"], message["Cc"] = SENDER, *PEOPLE[:2]
    message["Message-ID"] = make_msgid(domain="example.com")
    message.set_content("Your invoice")
    message.add_attachment(attachment, maintype="application", subtype="pdf")
    raw = {"Data": message.as_bytes()}
    if version == 1:
        return driver.client_v1.send_raw_email(RawMessage=raw)["MessageId"]
    return driver.client.send_email(Content={"Raw": raw})["MessageId"]


def send_bulk(driver, version):
    entries = [{"Destination": {"ToAddresses": [to]}} for to in PEOPLE]
    entries[1]["ReplacementTags"] = [{"Name": "own", "Value": "tag"}]
    if version == 1:
        return driver.client_v1.send_bulk_templated_email(
            Source=SENDER, Template="t", DefaultTemplateData="{}", Destinations=entries
        )["Status"]
    return driver.client.send_bulk_email(
        FromEmailAddress=SENDER,
        DefaultContent={"Template": {"TemplateName": "t", "TemplateData": "{}"}},
        BulkEmailEntries=entries,
    )["BulkEmailEntryResults"]


@each_api
async def test_raw_mail_that_is_built_again_is_a_repeat(app, driver, box, version):
    await app.start()
    ids = [await to_thread(send_raw, driver, version, data) for data in (b"1", b"1", b"2")]
    assert ids[0] == ids[1] != ids[2]
    assert [call.recipients for call in box.calls] == [PEOPLE[:2]] * 2


@each_api
async def test_a_bulk_call_is_charged_for_each_recipient(app, driver, version):
    await app.start('[limits.daily]\nquota = "3/24h"')
    await to_thread(send_bulk, driver, version)
    await app.fails(driver.overloaded, "one more", "daily")


@each_api
async def test_a_queued_bulk_call_gets_an_id_for_each_entry(app, driver, world, box, version):
    await app.start('[limits.pace]\nrate = "6/h"', tag_callbacks=True)
    await app.send("first")
    results = await to_thread(send_bulk, driver, version)
    send_id, _ = parse_stand_in(results[0]["MessageId"])
    assert [parse_stand_in(r["MessageId"]) for r in results] == [(send_id, n) for n in range(3)]
    await world.skip(1200)
    await world.delivered(4)
    assert box.calls[1].body.count(send_id.encode()) == 2  # the default tags, and one entry's own


@each_api
async def test_only_throttled_entries_go_again(app, driver, world, box, version):
    await app.start()
    box.fail(Fault("throttle", to=PEOPLE[1]))
    results = await to_thread(send_bulk, driver, version)
    assert [result["Status"].lower() for result in results] == ["success"] * 3
    assert parse_stand_in(results[1]["MessageId"])[1] == 1
    await world.skip(600)
    await world.delivered(3)
    assert [call.recipients for call in box.calls] == [PEOPLE, [PEOPLE[1]]]


async def test_a_25_mb_attachment_arrives_whole(app, driver, world, box):
    await app.start('[limits.pace]\nrate = "6/h"\nunit = "requests"')
    sent = []
    driver.client.meta.events.register(
        "before-send", lambda request, **_: sent.append(request.body)
    )
    await app.send("first")
    await to_thread(send_raw, driver, 2, bytes(25_000_000))
    await world.skip(600)
    await world.delivered(3)
    assert sha256(box.calls[1].body).digest() == sha256(sent[1]).digest()
