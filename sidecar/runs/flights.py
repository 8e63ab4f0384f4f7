"""A job from when it is begun until it is checkpointed, and what it must wait for."""

import asyncio
from collections import deque
from dataclasses import dataclass, field

from sidecar.runs.contracts import Document, JobError, Receipt, Sent
from sidecar.runs.jobs import BadLine, DocumentSpec, Job
from sidecar.runs.reading import Position, Read
from sidecar.runs.state import Status


@dataclass(slots=True)
class Signals:
    """All that later jobs keep of an earlier one, so that no chain of jobs stays in memory."""

    ended: asyncio.Event = field(default_factory=asyncio.Event)
    left_target: asyncio.Event = field(default_factory=asyncio.Event)
    status: Status | None = None
    overwrites: bool = False


@dataclass(slots=True)
class Flight:
    item: Job | BadLine
    key: str
    position: Position
    signals: Signals = field(default_factory=Signals)
    same_key: Signals | None = None
    same_target: Signals | None = None
    # Set once every earlier job is checkpointed, for a job that has to wait for that.
    all_clear: asyncio.Event | None = None
    attempts: int = 0
    document: Document | None = None
    receipt: Receipt | None = None
    sent: Sent | None = None
    error: JobError | None = None

    @property
    def offset(self) -> int:
        return self.position.offset

    @property
    def spec(self) -> DocumentSpec | None:
        return self.item.document if isinstance(self.item, Job) else None

    def end(self, status: Status) -> None:
        self.document = None
        self.signals.status = status
        self.signals.ended.set()

    def fail(self, error: JobError) -> None:
        self.error = JobError(error.code, error.message, error.detail)  # no frames, so no bytes
        self.end("dead_lettered")


class Unsaved:
    """The latest job of each key and of each target that the store does not know of yet."""

    def __init__(self) -> None:
        self._keys: dict[str, Signals] = {}
        self._targets: dict[str, Signals] = {}
        self._entries: deque[tuple[int, str, str | None, Signals]] = deque()

    def begin(self, read: Read) -> Flight:
        flight = Flight(read.item, read.key, read.position)
        if isinstance(read.item, BadLine):
            return flight
        flight.same_key = self._keys.get(read.key)
        self._keys[read.key] = flight.signals
        if spec := flight.spec:
            flight.signals.overwrites = spec.overwrite
            before = flight.same_target = self._targets.get(spec.target)
            self._targets[spec.target] = flight.signals
            if before and spec.overwrite and not before.overwrites:
                # Done again after a crash, the earlier job would take these bytes for a conflict.
                flight.all_clear = asyncio.Event()
        self._entries.append(
            (flight.offset, read.key, spec.target if spec else None, flight.signals)
        )
        return flight

    def forget(self, offset: int) -> None:
        while self._entries and self._entries[0][0] <= offset:
            _, key, target, signals = self._entries.popleft()
            if self._keys.get(key) is signals:
                del self._keys[key]
            if target is not None and self._targets.get(target) is signals:
                del self._targets[target]
