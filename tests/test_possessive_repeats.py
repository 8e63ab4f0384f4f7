"""Before Python 3.11.5, `(?:…)*+` can keep text from a failed try. `(?>…)*+` never does.

Debian 12 has 3.11.2. The source is checked, since a later Python would hide the fault.
"""

import ast
import re
from pathlib import Path

ROOT = Path(__file__).parents[1]
# An escape or a character class, to be skipped; a group's start; a group's end, and its repeat.
_TOKEN = re.compile(r"\\.|\[(?:\\.|[^\]\\])+\]|(\((?:\?>)?)|(\)(?:(?:[*+?]|\{[\d,]+\})\+)?)")


def repeats_a_plain_group(pattern):
    starts = []
    for start, end in _TOKEN.findall(pattern):
        if start:
            starts.append(start)
        elif end and starts and starts.pop() == "(" and end != ")":
            return True
    return False


def as_text(literal):
    return literal if isinstance(literal, str) else literal.decode("latin-1")


def test_only_atomic_groups_are_repeated_possessively():
    assert repeats_a_plain_group(r"(?>(?:\r?\n[ )])*+)")
    assert not repeats_a_plain_group(r"(?>\r?\n(?:[ )]))*+")
    assert not [
        f"{path.name}:{node.lineno}"
        for path in [*ROOT.glob("sidecar/**/*.py"), *ROOT.glob("vendors/**/*.py")]
        for node in ast.walk(ast.parse(path.read_bytes()))
        if isinstance(node, ast.Constant) and isinstance(node.value, str | bytes)
        if repeats_a_plain_group(as_text(node.value))
    ]
