"""A raw MIME message on its way to a fallback: taken apart for another vendor, or edited."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from email import message_from_bytes, policy
from email.errors import MessageError
from email.message import EmailMessage
from email.utils import formataddr

from ..base import CannotCarry
from ..common.addresses import normalise_email
from ..common.mime import HEADERS_END
from . import mail as carrying
from .mail import Draft, Moving

_POLICY = policy.default.clone(raise_on_defect=True)
_LONGEST_HEADER = 16_384  # the library's parser is slow on longer ones
_CONTAINERS = ("multipart/mixed", "multipart/alternative", "multipart/related")
_BODIES = {"text/plain": "text", "text/html": "html"}
_SPECIAL_PART = re.compile(r"(multipart|message)/.*|text/calendar|application/(x-)?(pkcs7|pgp)-.*")
# Every mail library writes these, and so does the vendor that builds the mail again.
_REBUILT = ("mime-version", "date", "content-type", "content-transfer-encoding")
_SIGNATURES = ("dkim-signature", "arc-message-signature")
_SIGNED_TYPE = re.compile(r"multipart/(signed|encrypted)|pkcs7-mime", re.IGNORECASE)
_HEADER = re.compile(r"^([!-9;-~]++)[ \t]*+:(.*+(?>\n[ \t].*+)*+)\n?", re.MULTILINE)


def read(data: bytes, envelope: list[str], sender: str, ignored: tuple[str, ...] = ()) -> Draft:
    """`envelope` and `sender` are the call's own, if it has them. `ignored` names headers."""
    draft = Draft()
    with parsing():
        message = message_from_bytes(data, policy=_POLICY)
        if any(len(v) > _LONGEST_HEADER for part in message.walk() for _, v in part.raw_items()):
            raise CannotCarry("its raw message has a header that is too long")
        _read_headers(draft, message, (*_REBUILT, *ignored))
        _read_parts(draft, message)
    if sender and normalise_email(sender) != normalise_email(draft.sender):
        raise CannotCarry("its envelope's sender is not the one in its From header")
    if envelope:
        in_headers = set(map(normalise_email, draft.to + draft.cc + draft.bcc))
        if not in_headers <= set(map(normalise_email, envelope)):
            raise CannotCarry("its headers name a recipient that its envelope does not")
        draft.bcc += [each for each in envelope if normalise_email(each) not in in_headers]
    return draft


@contextmanager
def parsing() -> Iterator[None]:
    try:
        yield
    # The library's header parser fails in all of these ways on malformed text.
    except (MessageError, ValueError, LookupError, AttributeError, TypeError, RecursionError):
        raise CannotCarry("its raw message is malformed") from None


def _read_headers(draft: Draft, message: EmailMessage, ignored: tuple[str, ...]) -> None:
    authors: list[str] = []
    lists = {"from": authors, "to": draft.to, "cc": draft.cc, "bcc": draft.bcc}
    for name, header in message.items():
        key = name.lower()
        if key in _SIGNATURES:
            raise CannotCarry("its raw message is signed")
        if "\ufffd" in header:  # the library's mark for bytes that it could not decode
            raise CannotCarry("its raw message has a header that is not valid in its charset")
        if key in lists:
            if any(group.display_name for group in header.groups):
                raise CannotCarry("its raw message names a group of recipients")
            lists[key] += [
                carrying.named(_utf8(each.display_name), _utf8(each.addr_spec))
                for each in header.addresses
            ]
        elif key == "subject":
            draft.subject = str(header)
        elif key not in ignored:
            draft.add_header(name, str(header))
    if len(authors) != 1:
        raise CannotCarry("its raw message does not have exactly one sender")
    draft.sender = authors[0]


def _utf8(text: str) -> str:
    """In an address, the library leaves bytes that are not ASCII escaped."""
    return text.encode(errors="surrogateescape").decode()


def _read_parts(draft: Draft, message: EmailMessage) -> None:
    bodies: dict[str, bool] = {}  # whether each is in a multipart/alternative
    files = []
    for part, parents in _leaves(message, ()):
        kind, data = part.get_content_type(), part.get_payload(decode=True)
        if _SPECIAL_PART.fullmatch(kind) or not isinstance(data, bytes):
            raise CannotCarry("its raw message has a signed, encrypted, calendar or nested part")
        is_body = kind in _BODIES and not part.is_attachment() and not part.get_filename()
        if is_body and kind not in bodies and not part.get_param("format"):
            bodies[kind] = "multipart/alternative" in parents
            setattr(draft, _BODIES[kind], data.decode(part.get_content_charset("utf-8")))
        elif is_body or parents[-1:] in ((), ("multipart/alternative",)):
            raise CannotCarry("its raw message has a body other than one text and one HTML")
        else:
            files.append((part, data))
    if len(bodies) > 1 and not all(bodies.values()):
        raise CannotCarry("its text and its HTML are not alternatives")
    for part, data in files:
        kind, charset = part.get_content_type(), part.get_content_charset()
        kind += f"; charset={charset}" if charset else ""
        content_id = str(part.get("Content-ID", "")).strip()
        draft.add_file(part.get_filename(), kind, data, content_id, not part.is_attachment())


def _leaves(
    part: EmailMessage, parents: tuple[str, ...]
) -> Iterator[tuple[EmailMessage, tuple[str, ...]]]:
    if part.get_content_type() not in _CONTAINERS:
        yield part, parents
        return
    for child in part.iter_parts():
        assert isinstance(child, EmailMessage)
        yield from _leaves(child, (*parents, part.get_content_type()))


def moved(data: bytes, sender: str, moving: Moving, drop: frozenset[str]) -> bytes:
    """With another From, and without the headers to drop. Every other byte stays as it was."""

    def edit(header: re.Match[str]) -> str:
        name, value = header[1], " ".join(header[2].split())
        if name.lower() == "from" and sender:
            new = carrying.new_sender(value, sender)
            line_end = "\r\n" if header[0].endswith("\r\n") else "\n"
            return f"{name}: {formataddr((new.name, new.address))}{line_end}"
        is_optional = name.lower().startswith("x-")
        return header[0] if not is_optional or moving.keeps(name, value, drop) else ""

    blank = HEADERS_END.search(data)
    end = blank.start() + 1 if blank else len(data)
    head = data[:end].decode(errors="surrogateescape")
    with parsing():
        edited = _HEADER.sub(edit, head)
    headers = {name.lower(): value for name, value in _HEADER.findall(head)}
    is_signed = headers.keys() & _SIGNATURES or _SIGNED_TYPE.search(headers.get("content-type", ""))
    if edited != head and is_signed:
        raise CannotCarry("its raw message is signed, so its headers cannot change")
    return edited.encode(errors="surrogateescape") + data[end:]
