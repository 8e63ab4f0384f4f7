"""Looks for the run's credential, text and recipients where they must never be."""

import base64
from urllib.parse import quote, quote_plus

from tests.faults.run.workload import RECIPIENT_STEM, TEXT_STEM, TOKEN

SECRETS = {"credential": TOKEN, "text": TEXT_STEM, "recipient": RECIPIENT_STEM}


def _base64_forms(plain):
    """At each of three alignments, the characters that its neighbours do not change."""
    for skipped in range(3):
        whole_groups = plain[skipped:][: (len(plain) - skipped) // 3 * 3]
        yield base64.b64encode(whole_groups)
        yield base64.urlsafe_b64encode(whole_groups)


def forms(secret):
    spellings = {secret, quote(secret), quote(secret, safe=""), quote_plus(secret)}
    plain = {spelling.encode() for spelling in spellings}
    found = plain | {form for spelling in plain for form in _base64_forms(spelling)}
    return found | {form.replace(b"/", rb"\/") for form in found}  # as Lua writes JSON


def leaks(place, content):
    return [
        f"{place} holds a {name}, as {form.decode()}"
        for name, secret in SECRETS.items()
        for form in sorted(forms(secret))
        if form in content
    ]
