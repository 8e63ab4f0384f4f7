import pytest

from sidecar.vendors.base import NotSent, Rejected, Throttled, Unauthorised, Unknown
from sidecar.vendors.replies import MAX_WAIT, error_code, failure, retry_after
from tests.vendors.wire import NOW, reply


@pytest.mark.parametrize(
    ("text", "wait"),
    [
        (" 7 ", 7),
        ("0", 0),
        ("1.5", 1.5),
        ("9" * 400, MAX_WAIT),
        ("Fri, 02 Jan 2026 03:04:35 GMT", 30),
        ("Fri Jan  2 03:04:35 2026", 30),
        ("Fri, 02 Jan 9999 03:04:35 GMT", MAX_WAIT),
        ("Fri, 02 Jan 2026 03:00:00 GMT", None),
        ("Fri, 99 Jan 2026 03:00:00 GMT", None),
        *((text, None) for text in ("", "-1", "nan", "inf", "soon")),
    ],
)
def test_retry_after(text, wait):
    assert retry_after(reply(429, headers={"Retry-After": text}), NOW) == wait


def test_a_date_is_read_on_the_vendors_clock_when_ours_is_off():
    headers = {
        "Retry-After": "Fri, 02 Jan 2026 03:04:35 GMT",
        "Date": "Fri, 02 Jan 2026 03:04:05 GMT",
    }
    assert retry_after(reply(429, headers=headers), NOW + 600) == 30


@pytest.mark.parametrize(
    ("status", "verdict"),
    [
        (301, Rejected("c")),
        (400, Rejected("c")),
        (401, Unauthorised("c")),
        (408, NotSent("c", 4)),
        (429, Throttled("account", 4, "c")),
        (503, Unknown("c", 4)),
    ],
)
def test_the_common_rule(status, verdict):
    assert failure(reply(status, headers={"Retry-After": "4"}), "c", NOW) == verdict


@pytest.mark.parametrize("found", ["no mailbox ann@example.com", {"a": 1}, None])
def test_free_text_is_never_a_code(found):
    assert error_code(found, reply(400)) == "400"
