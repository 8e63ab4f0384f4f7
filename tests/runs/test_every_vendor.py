"""One job for each vendor, judged by what the sandbox received."""

import base64
import hashlib
import json
from email import message_from_bytes, policy

import pytest
import tomli_w

from sidecar.runs.contracts import Document, JobError
from sidecar.runs.jobs import DocumentSpec, Job, SendSpec
from sidecar.runs.sender import GateSender
from sidecar.sandbox.stand_ins import vonage
from sidecar.sandbox.stand_ins.google_oauth import service_account
from sidecar.vendors import vendor_names
from tests.sdk.drivers.apns import trusted_key
from tests.sdk.drivers.vonage_messages import key_pair

TEXT = 'Счёт "1" & to=+12025550199\r\n--x 🧾'
PDF = b"%PDF-1.7\r\n--\r\n" + bytes(range(256)) * 40 + b"\r\n"
NAME = 'Rechnung "ü"; 1.pdf'
APP = "6f1c2a34-5b6d-4e7f-8a9b-0c1d2e3f4a5b"
PHONE, OURS = "+12025550142", "+15005550006"

TOKEN = {"token": "secret"}
AWS = {"region": "eu-west-1", "access_key": "test-access-key", "secret_key": "test-secret-key"}
ACME = {
    "channel": "sms",
    "path": "/2010-04-01/Accounts/*/Messages.json",
    "format": "form",
    "recipient": "To",
    "sender": "From",
    "text": "Body",
    "id": "sid",
    "auth_value": "Basic {token}",
}
TEXTERS = {
    "twilio": TOKEN | {"account": "ACtest"},
    "vonage": TOKEN | {"account": "key"},
    "plivo": TOKEN | {"account": "MAtest"},
    "telnyx": TOKEN,
    "sns": AWS,
    "generic": {"account": "ACtest", "token": base64.b64encode(b"ACtest:secret").decode()},
}
PUSHERS = {
    "fcm": (TOKEN | {"account": "shop"}, "device/1:a", "shop"),
    "expo": (TOKEN, "ExponentPushToken[a]", ""),
    "onesignal": (TOKEN | {"account": APP}, "0c1d2e3f-5b6d-4e7f-8a9b-6f1c2a344a5b", APP),
}


def in_json(*path, name, content):
    def files(call):
        found = json.loads(call.body)
        for step in path:
            found = found[step]
        return [(each[name], base64.b64decode(each[content], validate=True)) for each in found]

    return files


def in_multipart(call):
    head = f"Content-Type: {call.headers['Content-Type']}\r\n\r\n".encode()
    parts = message_from_bytes(head + call.body, policy=policy.HTTP).iter_parts()
    return [(p.get_filename(), p.get_payload(decode=True)) for p in parts if p.get_filename()]


MAILERS = {
    "sendgrid": (TOKEN, in_json("attachments", name="filename", content="content")),
    "resend": (TOKEN, in_json("attachments", name="filename", content="content")),
    "postmark": (TOKEN, in_json("Attachments", name="Name", content="Content")),
    "ses": (
        AWS,
        in_json("Content", "Simple", "Attachments", name="FileName", content="RawContent"),
    ),
    "mailgun": (TOKEN, in_multipart),
}


@pytest.fixture
def deliver(world):
    async def run(vendor, credentials, **fields):
        route = {"vendor": vendor, "credentials": credentials}
        if vendor == "generic":
            route["generic"] = ACME
        sidecar = await world.sidecar(tomli_w.dumps({"routes": {"out": route}}))
        spec = SendSpec("out", **{"text": TEXT} | fields)
        job = Job("job-1", DocumentSpec("file://out/a.pdf", source="a.pdf"), spec)
        sender = GateSender(sidecar.gate, "run", "run")
        sender.check(job)
        document = Document(PDF, hashlib.sha256(PDF).hexdigest())
        sent = await sender.send(job, "key-1", 0, document, None)
        (delivery,) = world.box.delivered
        assert len(world.box.calls) == 1
        assert sent.vendor_id == delivery.id
        return delivery

    return run


def test_no_vendor_is_left_out():
    assert {*TEXTERS, *PUSHERS, *MAILERS, "apns"} == set(vendor_names())


@pytest.mark.parametrize("vendor", TEXTERS)
async def test_a_text_arrives(deliver, vendor):
    got = await deliver(vendor, TEXTERS[vendor], to=PHONE, sender=OURS)
    assert (got.to, got.sender.lstrip("+"), got.text) == (PHONE, OURS[1:], TEXT)
    assert got.call.credential == TEXTERS[vendor].get("access_key", "secret")


async def test_a_vonage_application_sends_through_the_messages_api(deliver, monkeypatch):
    private, public = key_pair("application")
    monkeypatch.setitem(vonage.stand_in.public_keys, "jobs", public)
    got = await deliver("vonage", {"key": private, "application_id": "jobs"}, to=PHONE, sender=OURS)
    assert (got.call.target, got.to, got.text) == ("/v1/messages", PHONE, TEXT)


@pytest.mark.parametrize("vendor", PUSHERS)
async def test_a_push_arrives(deliver, vendor):
    credentials, device, account = PUSHERS[vendor]
    got = await deliver(vendor, credentials, to=device, subject="Invoice")
    assert (got.to, got.sender, got.text, got.call.credential) == (device, account, TEXT, "secret")
    assert b'"Invoice"' in got.call.body


async def test_an_apns_push_arrives(deliver):
    credentials = {"key": trusted_key("JOBSKEY000"), "key_id": "JOBSKEY000", "team_id": "TEAM"}
    got = await deliver("apns", credentials, to="a1" * 32, sender="com.example.app")
    assert (got.to, got.sender, got.text) == ("a1" * 32, "com.example.app", TEXT)
    assert got.call.headers["apns-push-type"] == "alert"


@pytest.mark.parametrize(("named", "project"), [({}, "test-project"), ({"account": "b"}, "b")])
async def test_fcm_finds_its_project(deliver, box, tmp_path, named, project):
    (tmp_path / "google.json").write_text(json.dumps(service_account(box.url)), "utf-8-sig")
    got = await deliver("fcm", {"service_account_file": "google.json"} | named, to="device")
    assert got.call.target == f"/v1/projects/{project}/messages:send"
    assert got.call.credential.startswith("ya29.")


async def test_fcm_without_a_project_says_what_to_set(deliver, box):
    with pytest.raises(JobError, match=r"SEND-INVALID: fcm: .*credentials\.account"):
        await deliver("fcm", TOKEN, to="device")
    assert not box.calls


@pytest.mark.parametrize("vendor", MAILERS)
async def test_a_mail_arrives_with_its_attachment(deliver, vendor):
    credentials, files = MAILERS[vendor]
    got = await deliver(
        vendor,
        credentials,
        to="Müller, Jo <jo@example.com>",
        sender="Shop, Inc. <shop@example.org>",
        subject="Invoice",
        html="<p>Hello</p>",
        attach=NAME,
    )
    assert (got.to, got.sender, got.text) == ("jo@example.com", "shop@example.org", TEXT)
    assert files(got.call) == [(NAME, PDF)]
    assert b"<p>Hello</p>" in got.call.body
    assert b"Invoice" in got.call.body
