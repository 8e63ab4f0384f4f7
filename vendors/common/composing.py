"""What every `Adapter.compose` shares. Errors use the names that a job file gives its fields."""

import dataclasses
import hashlib
import re
from base64 import b64encode
from collections.abc import Callable, Iterable
from dataclasses import MISSING, dataclass
from typing import Any
from urllib.parse import quote, urlencode

import orjson
from multidict import CIMultiDict

from ..base import Attachment, CannotCompose, Message, Request
from .addresses import normalise_phone

Fields = dict[str, Any]

EMAIL = ("from", "subject", "text", "html", "attach")
SMS = ("from", "text")
PUSH = ("subject", "text")
# What an adapter may declare that it `carries`, each with its value when it is not given.
OPTIONAL_FIELDS: dict[str, Any] = {
    each.name: each.default for each in dataclasses.fields(Message) if each.default is not MISSING
}
EMAIL_CARRIES = frozenset(("more_to", "cc", "bcc", "reply_to", "headers", "attachments", "inline"))

_USER_AGENT = "sendgate"
_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f\x85\u2028\u2029]")
_HEADER_NAME = re.compile(r"[!-9;-~]+")
_DIVIDER = re.compile(r"[,;<>|]")
_PART = r'[^\s@<>,;:"()\\\[\]]+'
_ADDRESS = re.compile(f"{_PART}@{_PART}")
_NAMED = re.compile(r'(?:"((?>[^"\\]|\\.)*+)"\s*+|([^"<>@]*+))<([^<>]*+)>')


def check(message: Message, takes: tuple[str, ...], addressing: tuple[str, ...] = ()) -> None:
    """Raises CannotCompose unless the vendor can take the message.

    `takes` lists the job's fields that the vendor supports. `addressing` lists the params that
    would name another recipient.
    """
    fields = job_fields(message)
    for name, value in fields.items():
        if value and name not in takes:
            raise CannotCompose(f"there is no place for {name}")
    if not message.to.strip():
        raise CannotCompose("to is missing")
    lines = {"to": message.to, "from": message.sender}
    if takes == EMAIL or "@" in message.to:  # only an email's subject becomes a header
        lines["subject"] = message.subject
    if message.attachment:
        lines["the attachment's name"] = message.attachment.name
    carried = (*message.attachments, *message.inline)
    lines["an attachment"] = "".join(f.name + f.content_type + f.content_id for f in carried)
    lines["an address"] = "".join(message.more_to + message.cc + message.bcc + message.reply_to)
    lines["a header"] = "".join(value for _, value in message.headers)
    if not all(_HEADER_NAME.fullmatch(name) for name, _ in message.headers):
        raise CannotCompose("a header's name is not printable ASCII without a colon")
    for name, line in lines.items():
        if _CONTROL.search(line):
            raise CannotCompose(f"{name} holds a line break or a control character")
    refuse_addressing(message.params, addressing)
    # This refuses text that cannot be encoded, for forms and paths as well as for JSON.
    to_json([*lines.values(), message.subject, message.text, message.html, message.params])


def refuse_addressing(params: object, addressing: tuple[str, ...]) -> None:
    # Several vendors read names in any letter case.
    written = {name.lower() for name in params} if isinstance(params, dict) else ()
    for name in addressing:
        if name.lower() in written:
            raise CannotCompose(f"params may not set {name}: a job has one recipient, its to")


def require(message: Message, field: str, *params: str) -> None:
    """Raises CannotCompose without `field`, which may be "a or b", or one of `params`."""
    fields = job_fields(message)
    if any(fields[name] for name in field.split(" or ")):
        return
    if not any(message.params.get(name) for name in params):
        instead = f", or else one of these params: {', '.join(params)}" if params else ""
        raise CannotCompose(f"the send needs {field}{instead}")


def refuse_with_template(message: Message, template: str, *fields: str) -> None:
    """Raises CannotCompose for any of `fields`: with a template, the vendor would drop it."""
    for name in fields:
        if job_fields(message)[name]:
            raise CannotCompose(f"there is no place for {name} beside the template in {template}")


def job_fields(message: Message) -> dict[str, object]:
    values = (message.sender, message.subject, message.text, message.html, message.attachment)
    return dict(zip(EMAIL, values, strict=True))


def one_address(message: Message) -> str:
    """The phone number or device, refused if a vendor could split it into a list."""
    if _DIVIDER.search(message.to):
        raise CannotCompose("to must be one recipient, without any of , ; < > |")
    return message.to.strip()


def phone(message: Message) -> str:
    return normalise_phone(one_address(message))


@dataclass(frozen=True, slots=True)
class Mailbox:
    name: str
    address: str

    def __str__(self) -> str:
        return f"{_quoted(self.name)} <{self.address}>" if self.name else self.address


def mailbox(text: str, field: str) -> Mailbox:
    """Empty text gives an empty mailbox."""
    name, address = "", text.strip()
    if named := _NAMED.fullmatch(address):
        name = re.sub(r"\\(.)", r"\1", named[1]) if named[1] else (named[2] or "").strip()
        address = named[3].strip()
    if text and not _ADDRESS.fullmatch(address):
        raise CannotCompose(f"{field} must be one address: a@example.com or Name <a@example.com>")
    return Mailbox(name, address)


def mailbox_text(text: str, field: str) -> str:
    """The mailbox with its name in quotes, so that a comma in the name cannot split it."""
    return str(mailbox(text, field))


def mailbox_texts(texts: Iterable[str], field: str) -> list[str]:
    return [mailbox_text(each, field) for each in texts]


def all_to(message: Message) -> tuple[str, ...]:
    return (message.to, *message.more_to)


def header_object(message: Message) -> dict[str, str]:
    """For a vendor that takes headers as a JSON object."""
    if len({name.lower() for name, _ in message.headers}) < len(message.headers):
        raise CannotCompose("there is no place for two headers of one name")
    return dict(message.headers)


def files(message: Message) -> list[Attachment]:
    """The inline ones are those with a `content_id`."""
    return [*filter(None, [message.attachment]), *message.attachments, *message.inline]


def base64(attachment: Attachment) -> str:
    return b64encode(attachment.data).decode()


def attachments(
    message: Message,
    name: str,
    kind: str,
    content: str,
    inline: Callable[[str], Fields] = lambda content_id: {"content_id": content_id},
) -> list[Fields]:
    """The files as JSON, under the vendor's names. `inline` gives what an inline one has more."""
    return [
        {name: file.name, kind: file.content_type, content: base64(file)}
        | (inline(file.content_id) if file.content_id else {})
        for file in files(message)
    ]


def path_segment(text: str, field: str) -> str:
    """The text, escaped as one segment of a URL's path."""
    if not text.strip("."):
        raise CannotCompose(f"{field} is missing")
    return quote(text, safe="")


def non_empty(fields: Fields) -> Fields:
    return {name: value for name, value in fields.items() if value}


def with_params(made: Fields, params: Fields) -> Fields:
    """Objects are merged and lists joined, so that a param never drops the job's attachment."""
    merged = dict(made)
    spellings = {name.lower(): name for name in merged}
    for name, value in params.items():
        if (spelling := spellings.get(name.lower(), name)) != name:
            raise CannotCompose(f"in params, {spelling} must be written in that letter case")
        old = merged.get(name)
        if isinstance(old, dict) and isinstance(value, dict):
            merged[name] = with_params(old, value)
        elif isinstance(old, list) and isinstance(value, list):
            merged[name] = old + value
        elif isinstance(old, dict | list):
            kind = "an object" if isinstance(old, dict) else "a list"
            raise CannotCompose(f"in params, {name} must be {kind}")
        else:
            merged[name] = value
    return merged


def form_pairs(fields: Fields) -> list[tuple[str, str]]:
    """A list repeats its name, null leaves it out, and any other value but text is JSON."""
    return [
        (name, item if isinstance(item, str) else to_json(item).decode())
        for name, value in fields.items()
        for item in (value if isinstance(value, list) else [value])
        if item is not None
    ]


def to_json(value: object) -> bytes:
    try:
        return orjson.dumps(value)
    except TypeError:
        raise CannotCompose("a value is too large or too deep for JSON, or not Unicode") from None


def post(target: str, content_type: str, body: bytes) -> Request:
    headers = {"Content-Type": content_type, "User-Agent": _USER_AGENT}
    return Request("POST", target, CIMultiDict(headers), body)


def post_json(target: str, made: Fields, params: Fields) -> Request:
    request = post(target, "application/json", to_json(with_params(non_empty(made), params)))
    request.headers["Accept"] = "application/json"
    return request


def post_form(target: str, made: Fields, params: Fields) -> Request:
    body = urlencode(form_pairs(with_params(non_empty(made), params))).encode()
    return post(target, "application/x-www-form-urlencoded", body)


def post_multipart(target: str, fields: Fields, named: list[tuple[str, Attachment]]) -> Request:
    parts = [_part(f"name={_quoted(name)}", value.encode()) for name, value in form_pairs(fields)]
    for file_field, file in named:
        head = f"name={_quoted(file_field)}; filename={_quoted(file.name)}"
        parts.append(_part(f"{head}\r\nContent-Type: {file.content_type}", file.data))
    # The boundary is the content's hash, so it cannot occur in the content.
    boundary = hashlib.sha256(b"".join(parts)).hexdigest()
    line = f"--{boundary}".encode()
    body = b"".join(line + part for part in parts) + line + b"--\r\n"
    return post(target, f"multipart/form-data; boundary={boundary}", body)


def _part(head: str, content: bytes) -> bytes:
    return f"\r\nContent-Disposition: form-data; {head}\r\n\r\n".encode() + content + b"\r\n"


def _quoted(name: str) -> str:
    if _CONTROL.search(name):
        raise CannotCompose("a name holds a line break or a control character")
    return '"' + re.sub(r'(["\\])', r"\\\1", name) + '"'
