import orjson
import pytest

from sidecar.vendors.base import Accepted, Throttled, TooLarge, Unknown, Unreadable
from tests.vendors.samples.plivo import PLIVO
from tests.vendors.wire import NOW, identity, reply

adapter, FIELDS = PLIVO.adapter, PLIVO.fields


def test_the_python_sdks_defaults_and_spellings_change_nothing():
    extra = {"type": "sms", "method": "POST", "log": "true", "trackable": False}
    spelled = FIELDS | extra | {"dst": "1 (202) 555-0142<+12025550142", "src": 12025550100}
    assert identity(PLIVO.read(spelled)) == identity(PLIVO.read())


@pytest.mark.parametrize(
    ("kind", "prefix", "segments"), [("sms", "", 2), ("mms", "", 1), ("whatsapp", "whatsapp:", 1)]
)
def test_every_number_is_charged(kind, prefix, segments):
    send = PLIVO.read(FIELDS | {"dst": "12025550142<4512345678", "text": "a" * 161, "type": kind})
    assert [(each.address, each.segments) for each in send.recipients] == [
        (f"{prefix}+12025550142", segments),
        (f"{prefix}+4512345678", segments),
    ]


@pytest.mark.parametrize(
    ("dst", "error"),
    [("<", Unreadable), (["1"], Unreadable), ("<".join(map(str, range(1001))), TooLarge)],
    ids=["empty", "list", "too_many"],
)
def test_a_bad_dst(dst, error):
    with pytest.raises(error, match="dst"):
        PLIVO.read(FIELDS | {"dst": dst})


@pytest.mark.parametrize(
    ("status", "body", "verdict"),
    [
        (202, {"message_uuid": ["a", "b", "c"]}, Accepted(("a", "b", "c"))),
        (
            202,
            {"message_uuid": ["a", "c"], "invalid_number": ["12"]},
            Accepted(("a", "", "c"), code="invalid_number"),
        ),
        (429, {"error": "too many requests"}, Throttled("account", None, "429")),
        (500, {"error": "+12025550142"}, Unknown("500")),
    ],
)
def test_verdicts(status, body, verdict):
    request = PLIVO.request(FIELDS | {"dst": "12025550142<+12<12025550143"})
    assert adapter.judge(request, reply(status, body), NOW) == verdict


@pytest.mark.parametrize(("given", "waited", "left"), [(60, 10.5, 49), (60, 59, 5), (4, 1, 4)])
def test_ageing(given, waited, left):
    aged = adapter.aged(PLIVO.request(FIELDS | {"message_expiry": given}), waited)
    assert orjson.loads(aged.body) == FIELDS | {"message_expiry": left}
