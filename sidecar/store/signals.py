"""Hears the messages of lua/include/signals.lua."""

import asyncio
import time
from collections import OrderedDict
from collections.abc import Callable
from contextlib import suppress

import orjson

from sidecar.store.errors import StoreDown
from sidecar.store.session import Session

_REMEMBERED = 4096
_RECONNECT_AFTER = 0.25


class Signals:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._waiters: dict[str, set[asyncio.Future[None]]] = {}
        # A signal can overtake the reply that tells a caller which send to wait for.
        self._moved_at: OrderedDict[str, float] = OrderedDict()
        self.on_work: Callable[[float], None] = lambda _: None
        self.subscribed = asyncio.Event()

    async def listen(self) -> None:
        while True:
            with suppress(StoreDown):
                async for message in self._session.link.messages(f"{self._session.prefix}signals"):
                    self._hear(message)
            await asyncio.sleep(_RECONNECT_AFTER)

    def _hear(self, message: bytes | None) -> None:
        if message is None:  # anything may have happened while nobody listened
            self.subscribed.set()
            self._act(0, list(self._waiters))
        else:
            signal = orjson.loads(message)
            self._act(signal.get("work_in"), signal.get("moved"))

    def _act(self, work_in: float | None, moved: list[str] | None) -> None:
        if work_in is not None:
            self.on_work(work_in / 1000)
        for send_id in moved or ():
            self._moved_at[send_id] = time.monotonic()
            self._moved_at.move_to_end(send_id)
            if len(self._moved_at) > _REMEMBERED:
                self._moved_at.popitem(last=False)
            for waiter in self._waiters.get(send_id, ()):
                if not waiter.done():
                    waiter.set_result(None)

    async def moved(self, send_id: str, since: float, within: float) -> None:
        """Returns once a watched send has moved after `since` (monotonic), or `within` is over."""
        if self._moved_at.get(send_id, 0) >= since:
            return
        waiter: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        waiters = self._waiters.setdefault(send_id, set())
        waiters.add(waiter)
        try:
            await asyncio.wait([waiter], timeout=within)
        finally:
            waiters.remove(waiter)
            if not waiters:
                del self._waiters[send_id]
