"""What SNS and SES share."""

from asyncio import to_thread
from datetime import UTC, datetime, timedelta

import pytest
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

from tests.sdk.recipes import run_recipe


@pytest.mark.parametrize("driver_name", ["sns", "ses"])
async def test_the_key_recipe(app, driver, world):
    await app.start(dedupe_window="0s")
    given = {"client": driver.client, "to": driver.recipients[0], "text": "keyed"}
    for key in "aab":
        driver.connect(app.gate.url)
        given |= {"client": driver.client, "key": key}
        await to_thread(run_recipe, driver.vendor, app.gate.url, "python-key.txt", **given)
    await app.send("plain")
    assert world.texts == ["keyed", "keyed", "plain"]


@pytest.mark.parametrize("driver_name", ["sns", "ses", "ses_v1"])
async def test_the_sdks_own_retry_is_a_repeat(app, driver, box):
    await app.start()
    attempts = []

    def retry_once(response, **_):
        attempts.append(response[0].headers["Sendgate-Result"])
        return 0 if len(attempts) == 1 else None

    for client in filter(None, (driver.client, driver.client_v1)):
        client.meta.events.register_first("needs-retry", retry_once)
    assert await app.send("once") == box.delivered[0].id
    assert (attempts, len(box.calls)) == (["sent", "duplicate"], 1)


@pytest.mark.parametrize("wrong", [None, "secret", "host", "service", "body", "age"])
async def test_the_sandbox_takes_only_a_good_signature(world, box, monkeypatch, wrong):
    body = b"Action=Publish&PhoneNumber=%2B12025550142&Message=1"
    url = "http://127.0.0.1:1/" if wrong == "host" else box.url + "/"
    request = AWSRequest("POST", url, {"Content-Type": "application/x-www-form-urlencoded"}, body)
    if wrong == "age":
        then = datetime.now(UTC) - timedelta(minutes=6)
        monkeypatch.setattr("botocore.auth.get_current_datetime", lambda: then)
    secret = "other" if wrong == "secret" else "test-secret-key"
    credentials = Credentials("test-access-key", secret, "session")
    SigV4Auth(credentials, "ses" if wrong == "service" else "sns", "eu-west-1").add_auth(request)
    body += b"2" if wrong == "body" else b""
    async with world.session.post(box.url, data=body, headers=dict(request.headers)) as answer:
        assert (answer.status, len(box.delivered)) == ((403, 0) if wrong else (200, 1))
