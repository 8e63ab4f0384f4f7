"""A vendor that is described in the config file alone."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import orjson

from . import editing, reading, replies
from .addresses import device_recipient, email_recipient, normalise_sender, phone_recipient
from .base import (
    Adapter,
    Channel,
    Problem,
    Recipient,
    Rejected,
    Reply,
    Request,
    Scope,
    Send,
    Throttled,
    Unreadable,
    Verdict,
)
from .ids import item_uuid
from .segments import count_segments

_PLACEHOLDER = re.compile(r"\{(id|message|status)\}")


@dataclass(frozen=True, slots=True)
class Description:
    """The keys of `[routes.<name>.generic]`. A field is named by its dotted path."""

    channel: Channel
    path: str
    method: Literal["post", "put", "get"]
    format: Literal["json", "form"]
    recipient: str
    separator: str | None
    sender: str | None
    text: tuple[str, ...]
    id: str | None
    auth_header: str
    auth_value: str
    throttle_status: tuple[int, ...]
    throttle_text: re.Pattern[str] | None
    throttle_scope: Scope
    reject_text: re.Pattern[str] | None
    stand_in_status: int
    stand_in_body: str
    error_body: str


class Generic(Adapter):
    upstream = ""
    account_per_upstream = True

    def __init__(self, description: Description) -> None:
        self._is = description
        self.channel = description.channel
        parts = map(re.escape, description.path.rstrip("/").split("*"))
        self._path = re.compile("[^/]*".join(parts) + "/?", re.IGNORECASE)

    def read(self, request: Request) -> Send | None:
        path = reading.plain_path(request)
        if request.method.lower() != self._is.method or not self._path.fullmatch(path):
            return None
        query = reading.read_query(request)
        if self._is.method == "get":
            fields, query = dict[str, Any](query), {}
        elif self._is.format == "form":
            fields = dict(reading.read_form(request, self._inflation_limit))
        else:
            body = reading.read_json(request, self._inflation_limit)
            fields = body if isinstance(body, dict) else {"*": body}
        text = "\n".join(
            str(box[at]) for name in self._is.text for box, at in _places(fields, name)
        )
        recipients = self._take_recipients(fields, text)
        senders = [str(box[at]) for box, at in _places(fields, self._is.sender or "")]
        credential = request.headers.get(self._is.auth_header, "")
        return Send(
            account=credential,
            credential=credential,
            sender=normalise_sender(senders[0]) if senders else "",
            recipients=recipients,
            fields=reading.with_context(fields, query=query, path=path),
            text=text,
        )

    @property
    def _inflation_limit(self) -> int:
        return reading.MAX_INFLATED_EMAIL if self.channel == "email" else reading.MAX_INFLATED

    def _take_recipients(self, fields: dict[str, Any], text: str) -> list[Recipient]:
        """Also writes their normalised spelling into the fields."""
        recipients, segments = [], count_segments(text) if self.channel == "sms" else 1
        for box, at in list(_places(fields, self._is.recipient)):
            written = str(box[at])
            parts = written.split(self._is.separator) if self._is.separator else [written]
            found = [self._recipient(part.strip(), segments) for part in parts if part.strip()]
            if self.channel == "sms":  # an email's display name is part of the send
                box[at] = [recipient.address for recipient in found]
            recipients += found
        if not recipients:
            raise Unreadable("the recipient is missing")
        return recipients

    def _recipient(self, address: str, segments: int) -> Recipient:
        if self.channel == "sms":
            return phone_recipient(address, segments)
        return email_recipient(address) if self.channel == "email" else device_recipient(address)

    def judge(self, request: Request, reply: Reply, now: float) -> Verdict:
        text, code = reading.reply_body(reply).decode("utf-8", "replace"), str(reply.status)
        throttle_text, reject_text = self._is.throttle_text, self._is.reject_text
        if reply.status in self._is.throttle_status or (
            throttle_text and throttle_text.search(text)
        ):
            return Throttled(self._is.throttle_scope, replies.retry_after(reply, now), code)
        if not 200 <= reply.status < 300:
            return replies.failure(reply, code, now)
        if reject_text and reject_text.search(text):
            return Rejected(code)
        ids = _places(reading.reply_json(reply), self._is.id or "")
        return replies.accepted(next((str(box[at]) for box, at in ids), ""))

    def stand_in(self, request: Request, send: Send, send_id: str, now: float) -> Reply:
        return _filled(self._is.stand_in_status, self._is.stand_in_body, id=item_uuid(send_id))

    def error(self, request: Request, problem: Problem, now: float) -> Reply:
        status = problem.status
        if status == 429:
            status = next((each for each in self._is.throttle_status if each >= 400), 429)
        message = replies.printable(problem.message)
        return _filled(
            status, self._is.error_body, problem.retry_after, message=message, status=str(status)
        )

    def authorised(self, request: Request, account: str, token: str) -> Request:
        value = self._is.auth_value.replace("{token}", token)
        return editing.with_header(request, self._is.auth_header, value)


def _places(value: Any, path: str) -> Iterator[tuple[Any, Any]]:
    """Each (container, key) that holds text or a number at the path, going through any list."""
    return _walk({"": value}, "", path.split(".")) if path else iter(())


def _walk(box: Any, at: Any, path: Sequence[str]) -> Iterator[tuple[Any, Any]]:
    value = box[at]
    if isinstance(value, list):
        for index in range(len(value)):
            yield from _walk(value, index, path)
    elif isinstance(value, dict) and path:
        if "*" in value:  # a body that is a list
            yield from _walk(value, "*", path)
        for split in range(1, len(path) + 1):  # a name may hold dots
            if (name := ".".join(path[:split])) in value:
                yield from _walk(value, name, path[split:])
    elif not path and type(value) in (str, int):
        yield box, at


def _filled(
    status: int, template: str, retry_after: float | None = None, /, **values: str
) -> Reply:
    is_json = template.lstrip().startswith(("{", "[")) and not _PLACEHOLDER.match(template.lstrip())

    def fill(found: re.Match[str]) -> str:
        text = values.get(found[1], found[0])
        return orjson.dumps(text).decode()[1:-1] if is_json else text

    content_type = "application/json" if is_json else "text/plain; charset=utf-8"
    body = _PLACEHOLDER.sub(fill, template).encode()
    return replies.reply_with(status, content_type, body, retry_after)


ADAPTER = Generic
