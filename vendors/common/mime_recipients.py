"""Takes people out of a raw MIME message's own headers. Every other byte stays as it was."""

import re
from email.utils import getaddresses

from .addresses import written_mailboxes
from .mime import HEADERS_END
from .removing import CannotRemove, Out

_ADDRESSING = re.compile(
    r"^((?:resent-)?(?:to|cc|bcc)[ \t]*:)([^\r\n]*+(?>\r?\n[ \t][^\r\n]*+)*+)(\r?\n|\Z)",
    re.IGNORECASE | re.MULTILINE,
)
_SIGNATURE = re.compile(r"^(?:dkim|arc-message)-signature[ \t]*:", re.IGNORECASE | re.MULTILINE)
_QUOTED = re.compile(r'"(?>[^"\\]|\\.)*+"', re.DOTALL)


def without(message: bytes, out: Out) -> bytes:
    """Raises CannotRemove."""
    blank = HEADERS_END.search(message)
    end = blank.start() + 1 if blank else len(message)
    head = message[:end].decode(errors="surrogateescape")
    edited = _ADDRESSING.sub(lambda header: _header_without(header, out), head)
    if edited != head and _SIGNATURE.search(head):
        raise CannotRemove("the signature may cover the header")
    return edited.encode(errors="surrogateescape") + message[end:]


def _header_without(header: re.Match[str], out: Out) -> str:
    name, value, line_end = header.groups()
    written = written_mailboxes(value)
    kept = [each for each in written if not _names(each, out)]
    if kept == written and not _names(value, out):
        return header[0]
    # In a group or a comment, a comma need not end a mailbox.
    is_plain = all(_is_one_mailbox(each) for each in written)
    if not is_plain:
        raise CannotRemove("the header is not a plain list of mailboxes")
    return f"{name} {','.join(kept).strip()}{line_end}" if kept else ""


def _addresses(text: str) -> list[str]:
    return [address for _, address in getaddresses([" ".join(text.split())]) if address]


def _names(text: str, out: Out) -> bool:
    return out.has_mailbox(text) or any(map(out.has_mailbox, _addresses(text)))


def _is_one_mailbox(text: str) -> bool:
    bare = _QUOTED.sub("", text)
    is_whole = bare.count("(") == bare.count(")") and not {":", ";"} & set(bare)
    return is_whole and len(_addresses(text)) == 1
