"""The vendors' own SDKs make requests that we can read, and parse the replies that we word."""

import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import firebase_admin
import pytest
from firebase_admin import credentials, exceptions, messaging
from google.auth.credentials import AnonymousCredentials
from multidict import CIMultiDict
from python_http_client.exceptions import ForbiddenError, TooManyRequestsError
from sendgrid import SendGridAPIClient
from sendgrid.helpers.mail import Mail
from twilio.base.exceptions import TwilioRestException
from twilio.rest import Client

from sidecar.vendors.base import Problem, Request, Standing
from sidecar.vendors.ids import new_send_id
from tests.vendors.samples.fcm import FCM
from tests.vendors.samples.sendgrid import SENDGRID
from tests.vendors.samples.twilio import TWILIO
from tests.vendors.wire import NOW

SEND_ID = new_send_id()


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        request = Request(self.command, self.path, CIMultiDict(self.headers.items()), body)
        reply = self.server.answer(request)
        self.send_response_only(reply.status)
        for name, value in (*reply.headers.items(), ("Content-Length", len(reply.body))):
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(reply.body)

    do_GET = do_POST


class Gate(HTTPServer):
    """Answers as sendgate would: with `problem` if one is set, else a stand-in or `standing`."""

    adapter = problem = standing = send = None

    @property
    def url(self):
        return f"http://127.0.0.1:{self.server_port}"

    def answer(self, request):
        if self.problem:
            return self.adapter.error(request, self.problem, NOW)
        if lookup := self.adapter.lookup(request):
            return self.adapter.answer_lookup(request, {lookup.ids[0]: self.standing}, None, NOW)
        self.send = self.adapter.read(request)
        return self.adapter.stand_in(request, self.send, SEND_ID, NOW)


@pytest.fixture
def gate(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with Gate(("127.0.0.1", 0), Handler) as server:
        thread = threading.Thread(target=server.serve_forever, args=(0.01,))
        thread.start()
        yield server
        server.shutdown()
        thread.join()


@pytest.fixture
def twilio(gate):
    gate.adapter = TWILIO.adapter
    client = Client("ACtest", "test-token")
    client.edge = client.region = None
    client.api.base_url = gate.url
    return client.messages


@pytest.fixture
def push(gate, monkeypatch):
    class Anonymous(credentials.Base):
        def get_credential(self):
            return AnonymousCredentials()

    gate.adapter = FCM.adapter
    url = gate.url + "/v1/projects/{0}/messages:send"
    monkeypatch.setattr(messaging._MessagingService, "FCM_URL", url)
    app = firebase_admin.initialize_app(Anonymous(), {"projectId": "demo"}, name=SEND_ID)
    message = messaging.Message(
        topic="news",
        android=messaging.AndroidConfig(ttl=3.5),
        fcm_options=messaging.FCMOptions("promo"),
    )
    yield lambda: messaging.send(message, app=app)
    firebase_admin.delete_app(app)


@pytest.fixture
def mail(gate):
    gate.adapter = SENDGRID.adapter
    message = Mail("Shop <shop@example.org>", "Ann@Example.com", "Hi", "Hello")
    return lambda: SendGridAPIClient(api_key="test-key", host=gate.url).send(message)


def test_twilio_parses_a_stand_in_and_its_look_ups(gate, twilio):
    message = twilio.create(to="+12025550142", from_="+15005550006", body="é 😀", media_url=["a"])
    assert (message.sid, message.status, message.body) == ("SM" + SEND_ID, "queued", "é 😀")
    assert (message.to, message.from_, message.num_media) == ("+12025550142", "+15005550006", "1")
    assert message.date_created.timestamp() == NOW

    gate.standing = Standing("waiting", NOW, send=gate.send)
    assert message.fetch().status == "queued"
    gate.standing = Standing("failed", NOW, reason="expired")
    failed = message.fetch()
    assert (failed.sid, failed.status, failed.error_code) == (message.sid, "failed", 30036)


@pytest.mark.parametrize("status", [403, 409, 429, 503])
def test_twilio_parses_an_error(gate, twilio, status):
    gate.problem = Problem(status, "the reason", 1)
    with pytest.raises(TwilioRestException, match="the reason") as caught:
        twilio.create(to="+12025550142", from_="+15005550006", body="a")
    assert (caught.value.status, caught.value.code) == (status, 20000 + status)


def test_firebase_parses_a_stand_in(gate, push):
    assert push() == f"projects/demo/messages/{SEND_ID}"
    assert (gate.send.ttl, gate.send.tags) == (3.5, ("promo",))


@pytest.mark.parametrize(
    ("status", "error"),
    [
        (403, exceptions.PermissionDeniedError),
        (409, exceptions.AlreadyExistsError),
        (422, exceptions.FailedPreconditionError),
        (429, messaging.QuotaExceededError),
        (502, exceptions.UnavailableError),
    ],
)
def test_firebase_parses_an_error(gate, push, status, error):
    gate.problem = Problem(status, "the reason")
    with pytest.raises(error, match="the reason"):
        push()


def test_sendgrid_parses_a_stand_in(gate, mail):
    answer = mail()
    assert (answer.status_code, answer.headers["X-Message-Id"]) == (202, SEND_ID)
    assert (gate.send.sender, gate.send.text) == ("shop@example.org", "Hi\nHello")
    assert gate.send.recipients[0].address == "Ann@example.com"


@pytest.mark.parametrize(("status", "error"), [(403, ForbiddenError), (429, TooManyRequestsError)])
def test_sendgrid_parses_an_error(gate, mail, status, error):
    gate.problem = Problem(status, "the reason", 1.5)
    with pytest.raises(error) as caught:
        mail()
    assert caught.value.to_dict["errors"][0]["message"] == "the reason"
    assert caught.value.headers["Retry-After"] == "2"
