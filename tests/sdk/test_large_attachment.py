"""A 25 MB file, as multipart through Mailgun's SDK and as base64 through Resend's."""

import asyncio
import base64
import random
from hashlib import sha256

import pytest
import requests
import resend

from sidecar.sandbox import Fault


def through_mailgun(driver, text, file):
    driver.send("ann@example.com", text, files=[("attachment", ("big.bin", file))])


def through_resend(driver, text, file):
    attachment = {"filename": "big.bin", "content": base64.b64encode(file).decode()}
    resend.Emails.send(driver.email("ann@example.com", text) | {"attachments": [attachment]})


@pytest.fixture
def written(monkeypatch):
    """The size and digest of each body that an SDK wrote."""
    bodies, send = [], requests.Session.send

    def recording(session, request, **options):
        bodies.append(fingerprint(request.body))
        return send(session, request, **options)

    monkeypatch.setattr(requests.Session, "send", recording)
    return bodies


def fingerprint(body):
    return len(body), sha256(body).hexdigest()


@pytest.mark.parametrize(
    ("driver_name", "send"), [("mailgun", through_mailgun), ("resend", through_resend)]
)
async def test_it_passes_unchanged_while_other_routes_answer(
    app, driver, world, box, send, written
):
    await app.start(f'[limits.slow_pace]\nroutes = ["{driver.route}"]\nrate = "6/h"')
    file = random.Random(0).randbytes(25_000_000)

    async def another_route_answers_during(text, stall):
        await box.until(lambda: any(call.text == text for call in box.calls), timeout=90)
        assert (await app.gate.sms(f"during {text}")).result == "sent"
        stall.release()

    stall = box.fail(Fault("stall", vendor=driver.vendor))
    await asyncio.gather(
        asyncio.to_thread(send, driver, "direct", file),
        another_route_answers_during("direct", stall),
    )
    await asyncio.to_thread(send, driver, "queued", file)
    assert len(box.calls) == 2

    stall = box.fail(Fault("stall", vendor=driver.vendor))
    await world.skip(1200)
    await another_route_answers_during("queued", stall)
    assert await world.delivered(4) == ["during direct", "direct", "during queued", "queued"]
    arrived = [fingerprint(call.body) for call in box.calls if call.vendor == driver.vendor]
    assert arrived == written
    assert all(size > len(file) for size, _ in arrived)
