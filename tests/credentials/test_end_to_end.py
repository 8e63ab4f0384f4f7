import asyncio
import json
import tomllib

import tomli_w

from sidecar.sandbox.stand_ins.google_oauth import service_account
from sidecar.store.sealing import Keyring
from tests.harness.clients import basic
from tests.harness.world import Process, eventually

TWILIO = '[routes.twilio]\nhold = "0s"\ncredentials = {account = "ACtest", token_file = "token"}\n'
HOURLY = '[limits.pace]\nrate = "1/30m"\n'


def credentials_used(box):
    return [delivery.call.credential for delivery in box.delivered]


async def test_queued_sends_leave_under_the_rotated_token(world, box, tmp_path):
    (tmp_path / "token").write_text("old-token\n")
    gate = await world.sidecar(TWILIO + HOURLY)
    assert [(await gate.sms(text)).result for text in ("one", "two")] == ["sent", "queued"]
    (tmp_path / "token").write_text("new-token\n")
    box.revoke("old-token")
    assert (await gate.sms("one", token="another-callers")).result == "duplicate"
    await world.skip(1800)
    assert await world.delivered(2) == ["one", "two"]
    assert credentials_used(box) == ["old-token", "new-token"]


async def test_a_send_waits_out_a_revoked_token(world, box, tmp_path):
    (tmp_path / "token").write_text("old-token")
    gate = await world.sidecar(TWILIO + 'ttl = "7d"\n' + HOURLY)
    await gate.sms("one")
    assert (await gate.sms("two")).result == "queued"
    box.revoke("old-token")
    await world.skip(1800)
    await box.until(lambda: any(call.outcome == "unauthorised" for call in box.calls))
    (tmp_path / "token").write_text("new-token")

    async def delivered():
        await world.skip(60)
        return len(box.delivered) == 2

    await eventually(delivered)
    assert credentials_used(box) == ["old-token", "new-token"]


async def test_fcm_sends_share_one_minted_token(world, box, tmp_path):
    (tmp_path / "google.json").write_text(json.dumps(service_account(box.url)))
    gate = await world.sidecar('[routes.fcm.credentials]\nservice_account_file = "google.json"')
    replies = await asyncio.gather(*(gate.push(to=f"device-{n}") for n in range(8)))
    assert [reply.result for reply in replies] == ["sent"] * 8
    (token,) = set(credentials_used(box))
    assert token.startswith("ya29.")


async def test_no_secret_is_stored_even_under_the_seal(world, box, tmp_path, monkeypatch):
    sealed, encrypt = [], Keyring.seal

    def watch(self, data, *rest):
        sealed.append(bytes(data))
        return encrypt(self, data, *rest)

    monkeypatch.setattr(Keyring, "seal", watch)
    (tmp_path / "token").write_text("routes-secret")
    gate = await world.sidecar(TWILIO + HOURLY)
    replies = [await gate.sms(text, token="callers-secret") for text in ("one", "waiting")]
    assert [reply.result for reply in replies] == ["sent", "queued"]
    assert credentials_used(box) == ["routes-secret"]
    await world.redis.config_set("rdbcompression", "no")
    dumps = [await world.redis.dump(key) or b"" for key in await world.redis.keys()]
    stored = b"".join(sealed + dumps)
    assert b"waiting" in stored
    for secret in ("routes-secret", "callers-secret"):
        assert secret.encode() not in stored
        assert basic("ACtest", secret).encode() not in stored


async def test_a_twilio_sidecar_imports_no_other_vendors_library(world, box):
    path = world.config('[routes.twilio.credentials]\naccount = "ACtest"\ntoken = "routes"')
    config = tomllib.loads(path.read_text())
    path.write_text(tomli_w.dumps(config | {"routes": {"twilio": config["routes"]["twilio"]}}))
    process = await world.spawn("serve", "--config", path, environ={"PYTHONPROFILEIMPORTTIME": "1"})
    gate = Process(world.session, process, path)
    try:
        await gate.ready()
        assert (await gate.sms()).result == "sent"
    finally:
        await gate.stop()
    assert credentials_used(box) == ["routes"]
    lines = [line["event"] for line in gate.logs if line["event"].startswith("import time:")]
    imported = {line.split("|")[-1].strip().split(".")[0] for line in lines}
    assert "aiohttp" in imported
    heavy = "boto3 botocore google firebase_admin requests jwt h2 hpack httpx httpcore"
    assert imported & set(heavy.split()) == set()
