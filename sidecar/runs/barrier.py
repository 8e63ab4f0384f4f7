"""Gathers outcomes in source order, and saves them together with the checkpoint."""

import inspect
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from sidecar.events.shape import published
from sidecar.runs.flights import Flight, Unsaved
from sidecar.runs.outcomes import outcome_of
from sidecar.runs.reading import Position
from sidecar.runs.state import Outcome, RunStore, Save, Writer
from sidecar.runs.summary import Summary
from sidecar.runs.work import Parts

Emitter = Callable[[dict[str, Any]], Awaitable[None] | None]

# One save is one script call, during which Redis serves nobody else.
_MOST_JOBS, _MOST_DEAD_TEXT = 10_000, 4 << 20


@dataclass(frozen=True, slots=True)
class Saving:
    store: RunStore
    interval: int
    emitter: Emitter | None
    skipped_events: bool


class Barrier:
    def __init__(self, saving: Saving, parts: Parts, writer: Writer, summary: Summary) -> None:
        self._saving = saving
        self._parts = parts
        self._writer = writer
        self._summary = summary
        self._outcomes: list[Outcome] = []
        self._emitted = 0
        self._dead_text = 0
        self._reached = Position(0, "", None)
        self.unsaved = Unsaved()
        self.broken = False

    @property
    def is_due(self) -> bool:
        full = len(self._outcomes) >= min(self._saving.interval, _MOST_JOBS)
        return full or self._dead_text >= _MOST_DEAD_TEXT

    def finalise(self, flight: Flight) -> None:
        summary, now = self._summary, self._parts.clock.now()
        outcome = outcome_of(flight, summary.run_id, now, self._saving.skipped_events)
        self._outcomes.append(outcome)
        self._reached = flight.position
        summary.commit_receipts += flight.receipt is not None
        summary.committed += outcome.status == "committed"
        summary.skipped_by_idempotency += outcome.status == "skipped"
        if outcome.dead:
            summary.dead_lettered += 1
            summary.dead_lettered_total += 1
            self._dead_text += len(outcome.dead.written) + len(outcome.dead.detail)
        self._parts.probe("finalised", flight.offset)

    def reach(self, position: Position) -> None:
        """The input may end in jobs of other shards."""
        self._reached = position

    async def save(self) -> None:
        """If it is cancelled half way, the next call saves the same outcomes again, harmlessly."""
        reached, probe = self._reached, self._parts.probe
        if reached.offset <= self._summary.final_committed_offset:
            return
        try:
            await self._emit()
            probe("saving", reached.offset)
            save = Save(
                reached.offset, reached.digest, tuple(self._outcomes), reached.fraction_read
            )
            await self._saving.store.save(self._writer, save)
            self._outcomes, self._emitted, self._dead_text = [], 0, 0
            self.unsaved.forget(reached.offset)
            self._summary.checkpoint_saves += 1
            self._summary.final_committed_offset = reached.offset
            probe("saved", reached.offset)
            if self._parts.sender:
                await self._parts.sender.release(reached.offset)
            probe("released", reached.offset)
        except Exception:
            self.broken = True
            raise

    async def _emit(self) -> None:
        """Before the save, so that a crash can repeat a callback but never lose one."""
        if not (emitter := self._saving.emitter):
            return
        for outcome in self._outcomes[self._emitted :]:
            if outcome.event and inspect.isawaitable(result := emitter(published(outcome.event))):
                await result
            self._emitted += 1
