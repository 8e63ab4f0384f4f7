"""Where a recipient is: a phone number's country, an email address's domain."""

import phonenumbers

from sidecar.vendors.base import Recipient

UNKNOWN_COUNTRY = "ZZ"


def country_of(recipient: Recipient) -> str:
    """The ISO 3166 code of a phone, and "" for any other kind of recipient."""
    if recipient.kind != "phone":
        return ""
    number = parse_phone(recipient.address)
    if number is None or number.country_code is None:
        return UNKNOWN_COUNTRY
    # A number in no known range, such as a test number, goes to its calling code's main country.
    country = phonenumbers.region_code_for_number(
        number
    ) or phonenumbers.region_code_for_country_code(number.country_code)
    return country if country.isalpha() else UNKNOWN_COUNTRY


def parse_phone(address: str) -> phonenumbers.PhoneNumber | None:
    try:
        return phonenumbers.parse(address.rpartition(":")[2])
    except phonenumbers.NumberParseException:
        return None


def domain_of(recipient: Recipient) -> str:
    return recipient.address.rpartition("@")[2] if recipient.kind == "email" else ""
