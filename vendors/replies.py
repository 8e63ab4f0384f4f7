"""What vendors' replies have in common, to judge theirs and to word ours."""

import math
import re
from datetime import UTC
from email.utils import parsedate_to_datetime

import orjson
from multidict import CIMultiDict

from .base import Accepted, NotSent, Rejected, Reply, Throttled, Unauthorised, Unknown, Verdict

MAX_WAIT = 86_400.0

_SECONDS = re.compile(r"-?[0-9]+(\.[0-9]+)?")
_CODE = re.compile(r"[\w.-]{1,64}", re.ASCII)


def reply_with(
    status: int, content_type: str, body: bytes, retry_after: float | None = None
) -> Reply:
    headers = CIMultiDict({"Content-Type": content_type})
    if retry_after is not None:
        headers["Retry-After"] = str(whole_seconds(retry_after))
    return Reply(status, headers, body)


def json_reply(status: int, value: object, retry_after: float | None = None) -> Reply:
    return reply_with(status, "application/json", orjson.dumps(value), retry_after)


def whole_seconds(wait: float) -> int:
    """Rounded up, since a caller that comes back early is only refused again."""
    return max(1, math.ceil(wait)) if math.isfinite(wait) else int(MAX_WAIT)


def printable(message: str) -> str:
    """A message that may quote a path, whose bytes need not have been UTF-8."""
    return message.encode("utf-8", "replace").decode()


def retry_after(reply: Reply, now: float) -> float | None:
    """The wait in `Retry-After`, given as seconds or as a date: from 0 to MAX_WAIT."""
    text = reply.headers.get("Retry-After", "").strip()
    if _SECONDS.fullmatch(text):
        return None if text[0] == "-" else min(float(text), MAX_WAIT)
    moment = _http_date(text)
    return None if moment is None else _wait_until(moment, reply, now)


def reset_wait(reply: Reply, header: str, now: float) -> float | None:
    """The wait until the moment, in epoch seconds, that a rate-limit header names."""
    text = reply.headers.get(header, "").strip()
    return _wait_until(float(text), reply, now) if _SECONDS.fullmatch(text) else None


def _wait_until(moment: float, reply: Reply, now: float) -> float | None:
    # Date is cut to whole seconds, so it is the better clock only when ours is clearly off.
    vendor_now = _http_date(reply.headers.get("Date", ""))
    if vendor_now is not None and abs(vendor_now - now) > 2:
        now = vendor_now
    return min(moment - now, MAX_WAIT) if moment > now else None


def _http_date(text: str) -> float | None:
    try:
        moment = parsedate_to_datetime(text)
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    except (ValueError, OverflowError, IndexError):
        return None


def error_code(found: object, reply: Reply) -> str:
    """The vendor's code, else the status. Free text could name a recipient, and is logged."""
    is_code = isinstance(found, str | int) and _CODE.fullmatch(str(found))
    return str(found if is_code else reply.status)


def accepted(vendor_id: str) -> Accepted:
    return Accepted((vendor_id,) if vendor_id else ())


def failure(reply: Reply, code: str, now: float) -> Verdict:
    """What a status other than 2xx means, where the vendor has no rule of its own."""
    status = reply.status
    if status == 429:
        return Throttled("account", retry_after(reply, now), code)
    if status == 401:
        return Unauthorised(code)
    if status == 408:  # the server gave up before it had the whole request
        return NotSent(code, retry_after(reply, now))
    if 300 <= status < 500:
        return Rejected(code)
    return Unknown(code, retry_after(reply, now))
