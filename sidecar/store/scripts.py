"""Loads the Lua scripts, splicing in each `--! include NAME` once."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from hashlib import sha1
from importlib.resources import files

_INCLUDE = re.compile(r"^--! include (\w+)\n", re.MULTILINE)


@dataclass(frozen=True, slots=True)
class Script:
    source: str
    sha: str


def read_packaged(path: str) -> str:
    return files("sidecar").joinpath("lua", f"{path}.lua").read_text(encoding="utf-8")


class Scripts(dict[str, Script]):
    """Scripts by name. Tests pass a `read` that swaps one file, such as the clock."""

    def __init__(self, read: Callable[[str], str] = read_packaged) -> None:
        self._read = read

    def __missing__(self, name: str) -> Script:
        source = self._spliced((name,), set())
        script = Script(source, sha1(source.encode(), usedforsecurity=False).hexdigest())
        self[name] = script
        return script

    def _spliced(self, chain: tuple[str, ...], done: set[str]) -> str:
        def include(found: re.Match[str]) -> str:
            path = f"include/{found[1]}"
            if path in chain:
                raise ValueError(f"Lua includes form a cycle: {' -> '.join((*chain, path))}")
            if path in done:
                return ""
            done.add(path)
            return self._spliced((*chain, path), done)

        return _INCLUDE.sub(include, self._read(chain[-1]))
