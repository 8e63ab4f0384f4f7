"""A run store for tests and trials. It ends with its process, so `crash_safe` refuses it."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from sidecar.runs.state import Checkpoint, DeadJob, Held, LeaseLost, Save, ShardsChanged, Writer


@dataclass(slots=True)
class _Progress:
    checkpoint: Checkpoint = field(default_factory=Checkpoint)
    token: str | None = None
    until: float = 0


class MemoryRunStore:
    durable = False

    def __init__(self) -> None:
        self.events: list[dict[str, Any]] = []
        self._runs: dict[str, list[_Progress]] = {}
        self._marks: set[str] = set()
        self._dead: dict[str, dict[int, DeadJob]] = {}

    async def acquire(self, writer: Writer) -> Checkpoint | Held:
        count = writer.shard.count
        shards = self._runs.setdefault(writer.run_id, [_Progress() for _ in range(count)])
        if len(shards) != count:
            raise ShardsChanged(writer.run_id, len(shards))
        progress = shards[writer.shard.index - 1]
        if progress.token not in (None, writer.token) and progress.until > time.monotonic():
            return Held(progress.until)
        progress.token = writer.token
        return self._renewed(writer).checkpoint

    async def renew(self, writer: Writer) -> None:
        self._renewed(writer)

    async def marked(self, keys: Sequence[str]) -> set[str]:
        return self._marks.intersection(keys)

    async def save(self, writer: Writer, save: Save) -> None:
        progress = self._renewed(writer)
        before = progress.checkpoint
        if save.offset <= before.offset:
            return
        outcomes = [each for each in save.outcomes if each.offset > before.offset]
        dead = {each.offset: each.dead for each in outcomes if each.dead}
        self._dead.setdefault(writer.run_id, {}).update(dead)
        self._marks.update(each.key for each in outcomes if each.status == "committed")
        self.events += [each.event for each in outcomes if each.event]
        progress.checkpoint = Checkpoint(save.offset, save.digest, before.dead_letters + len(dead))

    async def release(self, writer: Writer, finished: bool) -> None:
        progress = self._runs[writer.run_id][writer.shard.index - 1]
        if progress.token == writer.token:
            progress.token = None

    async def dead_letters(self, run_id: str, after: int = 0, limit: int = 100) -> list[DeadJob]:
        dead = self._dead.get(run_id, {})
        return [dead[offset] for offset in sorted(dead) if offset > after][:limit]

    def _renewed(self, writer: Writer) -> _Progress:
        progress = self._runs[writer.run_id][writer.shard.index - 1]
        if progress.token != writer.token:
            raise LeaseLost(writer.run_id)
        progress.until = time.monotonic() + writer.lease
        return progress
