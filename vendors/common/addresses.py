"""One spelling for each address, for keys and limits. The vendor still gets the original.

Text that is not understood is kept as it is, so two addresses never become one.
"""

import re

from ..base import Recipient, TooLarge, Unreadable

MAX_MAILBOXES = 1000  # in one field; no vendor takes more
MAX_FIELD = 1 << 20  # characters

_LONGEST = 4096  # longer text is not parsed: a regex search blocks every other thread

_E164 = re.compile(r"\+[0-9]+")
_CHANNEL = re.compile(r"([A-Za-z]+):(.*)", re.DOTALL)
_SEPARATORS = re.compile(r"[\s().\-/\u2010-\u2015\u200e\u200f\u202a-\u202e]")
_DIGITS = re.compile(r"\+?[0-9]+")
# Ten digits or fewer could be a national number or a short code.
_SURELY_INTERNATIONAL = re.compile(r"[1-9][0-9]{10,14}")
_MAYBE_INTERNATIONAL = re.compile(r"[1-9][0-9]{6,14}")
_NAMED_MAILBOX = re.compile(r'(?>"(?>[^"\\]|\\.)*+"|[^"<>@])*+<([^<>]*)>', re.DOTALL)
_MAILBOX = re.compile(r'("[^"]*"|[^\s@<>,;"]+)@([^\s@<>,;"]+)')
_UP_TO_A_COMMA = re.compile(r'(?>"(?>[^"\\]++|\\.)*+"?|[^,"]++)++', re.DOTALL)


def normalise_phone(text: str, *, international: bool = False) -> str:
    """A plus and digits, after any channel prefix. No country code is ever added.

    Bare digits get a "+" only when there are too many for a national number, or when the
    vendor reads every number as `international`.
    """
    if len(text) > _LONGEST or _E164.fullmatch(text):
        return text
    number, prefix = text.strip(), ""
    if channel := _CHANNEL.fullmatch(number):
        number, prefix = channel[2], channel[1].lower() + ":"
    digits = _SEPARATORS.sub("", number)
    if not _DIGITS.fullmatch(digits):
        return prefix + number
    lacks_plus = _MAYBE_INTERNATIONAL if international else _SURELY_INTERNATIONAL
    return f"{prefix}+{digits}" if lacks_plus.fullmatch(digits) else prefix + digits


def normalise_email(text: str) -> str:
    """The bare address with its domain in lower case. The local part's case may matter."""
    text = text.strip()
    if len(text) > _LONGEST:
        return text
    named = _NAMED_MAILBOX.fullmatch(text)
    mailbox = _MAILBOX.fullmatch(named[1].strip() if named else text)
    return f"{mailbox[1]}@{mailbox[2].lower()}" if mailbox else text


def normalise_mailbox(text: str) -> str:
    """Like `normalise_email`, but keeps the display name, which the reader of the mail sees."""
    text = text.strip()
    address = normalise_email(text)
    name = text.rpartition("<")[0].strip() if address != text and text.endswith(">") else ""
    return f"{name} <{address}>" if name else address


def mailboxes(field: object) -> list[str]:
    """Each mailbox in a comma-separated text, or in a list of such texts, normalised."""
    if field is None:
        return []
    found: list[str] = []
    for text in field if isinstance(field, list) else [field]:
        if not isinstance(text, str):
            raise Unreadable("an address is not text")
        if len(text) > MAX_FIELD:
            raise TooLarge(f"an address field is longer than {MAX_FIELD} characters")
        for mailbox in _UP_TO_A_COMMA.finditer(text):
            if len(found) == MAX_MAILBOXES:
                raise TooLarge(f"a field names more than {MAX_MAILBOXES} addresses")
            found.append(normalise_mailbox(mailbox[0]))
    return list(filter(None, found))


def written_mailboxes(text: str) -> list[str]:
    """Each mailbox in a comma-separated text, as it is written there."""
    return [each for each in _UP_TO_A_COMMA.findall(text) if each.strip()]


def normalise_sender(text: str) -> str:
    """A phone number, email address, service id, short code or alphanumeric sender."""
    return normalise_email(text) if "@" in text else normalise_phone(text)


def phone_recipient(text: str, segments: int = 1, *, international: bool = False) -> Recipient:
    address = normalise_phone(text, international=international)
    return Recipient(address, "phone", segments, not international and "+" not in text)


def email_recipient(text: str) -> Recipient:
    return Recipient(normalise_email(text), "email")


def audience(name: str, *, of_phones: bool = False) -> Recipient:
    """Stands for recipients that only the vendor knows, such as a list. Phones are in `ZZ`."""
    return Recipient(f"audience/{name}", "phone" if of_phones else "device")


def device_recipient(token: str) -> Recipient:
    return Recipient(token, "device")
