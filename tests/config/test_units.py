import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sidecar.config import units

MEANINGS = [
    (units.parse_duration, 5400, ["1h30m", "1h 30m", "1.5H", "90 min", "1 hour and 30 minutes"]),
    (units.parse_duration, 0.5, ["500ms", ".5s", " 0.5\u00a0sec "]),
    (units.parse_duration, 0, [0, "0", "0s"]),
    (units.parse_rate, (10, 1), ["10/s", "10/sec", "10 per second", "10 / S", "10 a second"]),
    (units.parse_rate, (100, 900), ["100/15m", "100 per 15 minutes", "100 every 15min"]),
    (units.parse_rate, (10_000, 86400), ["10,000/day", "10_000/d", "10k/24h"]),
    (units.parse_rate, (0, 1), [0, "0"]),
    (units.parse_size, 2**20, ["1MiB", "1024 kib", 1048576]),
    (units.parse_size, 1_500_000, ["1.5MB", "1,500 kB"]),
]
MISTAKES = [
    (units.parse_duration, ["10", 10, "", "-1s", "1h30", "1,5s", "0,500s", "11000d", True, "1mo"]),
    (units.parse_rate, ["10", "10/", "/s", "10/0s", "-1/s", "1,5/s", "inf/s", "5/month", ["1/s"]]),
    (units.parse_size, ["1M", "big", 0, -1, "9" * 500, float("nan")]),
]


@pytest.mark.parametrize(("parse", "meaning", "spellings"), MEANINGS)
def test_spellings(parse, meaning, spellings):
    assert [parse(spelling) for spelling in spellings] == [meaning] * len(spellings)


@pytest.mark.parametrize(("parse", "value"), [(p, v) for p, values in MISTAKES for v in values])
def test_mistakes_say_what_to_write(parse, value):
    with pytest.raises(ValueError, match=r"Write it like|out of range|longer than"):
        parse(value)


@settings(derandomize=True, deadline=None, database=None)
@given(st.integers(1, 10**11), st.integers(1, 10**9))
def test_wording_reads_back_as_the_same_value(milliseconds, amount):
    seconds = milliseconds / 1000
    assert units.parse_duration(units.format_duration(seconds)) == seconds
    assert units.parse_rate(units.format_rate(amount, seconds)) == (amount, seconds)
    assert units.parse_size(units.format_size(amount)) == amount
