"""Requests and replies as bytes, and a sample send for each vendor."""

from collections.abc import Callable
from dataclasses import dataclass
from urllib.parse import urlencode

import orjson
from multidict import CIMultiDict

from sidecar.vendors import adapter_class
from sidecar.vendors.base import Reply, Request

NOW = 1_767_323_045.0  # Fri, 02 Jan 2026 03:04:05 GMT


def encoded(body):
    return body if isinstance(body, bytes) else orjson.dumps(body)


def post(target, body=b"", headers=(), method="POST"):
    return Request(method, target, CIMultiDict(headers), encoded(body))


def reply(status, body=b"", headers=()):
    return Reply(status, CIMultiDict(headers), encoded(body))


def identity(send):
    """What the dedupe key is made from."""
    return send.account, orjson.dumps(send.fields, option=orjson.OPT_SORT_KEYS)


@dataclass
class Sample:
    """A valid send. A vendor listed in SAMPLES gets every test of test_every_vendor.py."""

    vendor: str
    path: str
    fields: dict
    encode: Callable[[dict], bytes] = orjson.dumps

    @property
    def adapter(self):
        return adapter_class(self.vendor)()

    def request(self, fields=None, headers=()):
        return post(self.path, self.encode(self.fields if fields is None else fields), headers)

    def read(self, fields=None, headers=()):
        return self.adapter.read(self.request(fields, headers))


def form(fields):
    return urlencode(fields, doseq=True).encode()


TWILIO = Sample(
    "twilio",
    "/2010-04-01/Accounts/ACtest/Messages.json",
    {"To": "+12025550142", "From": "+15005550006", "Body": "Your code is 1"},
    form,
)
FCM = Sample(
    "fcm",
    "/v1/projects/demo/messages:send",
    {"message": {"token": "device-1", "notification": {"title": "Hi", "body": "Your code is 1"}}},
)
SENDGRID = Sample(
    "sendgrid",
    "/v3/mail/send",
    {
        "personalizations": [{"to": [{"email": "Ann@example.com"}]}],
        "from": {"email": "shop@example.org"},
        "subject": "Hi",
        "content": [{"type": "text/plain", "value": "Your code is 1"}],
    },
)
SAMPLES = [TWILIO, FCM, SENDGRID]
