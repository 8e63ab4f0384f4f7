"""One typed function for each script in a send's life. Only these know the scripts' arguments."""

import random
import time
import uuid
from collections import Counter
from contextlib import suppress
from typing import Any

from sidecar.policy.entry import Entry
from sidecar.store import chunks, payloads
from sidecar.store.batching import Batcher
from sidecar.store.errors import StoreDown
from sidecar.store.records import (
    Admission,
    Answer,
    Grant,
    Refusal,
    Settled,
    Settlement,
    Stored,
    Upkeep,
)
from sidecar.store.sealing import CannotOpen
from sidecar.store.session import Response, Session, listed
from sidecar.store.signals import Signals
from sidecar.vendors import base
from sidecar.vendors.base import Reply, Request

VERDICT_NAMES: dict[type, str] = {
    base.Accepted: "accepted",
    base.Rejected: "rejected",
    base.Unauthorised: "unauthorised",
    base.Throttled: "throttled",
    base.NotSent: "not_sent",
    base.Unknown: "unknown",
}


class Partition:
    def __init__(self, session: Session) -> None:
        self.session = session
        self.name = session.name
        self.signals = Signals(session)
        self._sidecar_id = uuid.uuid4().hex
        self._admissions = Batcher(self._admit_batch)
        self._settlements = Batcher(self._settle_batch)
        self._questions = Batcher(self._answer_batch)

    async def admit(self, entry: Entry, request: Request) -> Admission:
        sealed = await self._seal(entry, request)
        weight = 1 + len(entry["targets"]) // 4
        admission = await self._admissions.submit((entry, sealed), weight)
        if sealed is None and admission.result in ("refused", "conflict"):
            with suppress(StoreDown):  # it expires anyway
                await self.session.link.command("UNLINK", self._payload_key(entry["id"]))
        return admission

    async def _seal(self, entry: Entry, request: Request) -> bytes | None:
        """The sealed payload, or None if it is large and has gone ahead in chunks."""
        keyring = self.session.keyring
        sealed = keyring.seal(payloads.pack_request(request), entry["id"])
        entry["key_id"], entry["bytes"] = keyring.ids[0], len(sealed)
        if len(sealed) <= chunks.INLINE_LIMIT:
            return sealed
        entry["chunked"] = True
        await chunks.upload(self.session.link, self._payload_key(entry["id"]), sealed)
        return None

    async def _admit_batch(self, batch: list[tuple[Entry, bytes | None]]) -> list[Admission]:
        blobs: list[bytes] = []
        for entry, sealed in batch:
            if sealed is not None:
                blobs.append(sealed)
                entry["blob"] = len(blobs)
        asked_at = time.monotonic()
        response = await self.session.call("admit", {"entries": [e for e, _ in batch]}, blobs)
        return [self._admission(raw, response, asked_at) for raw in response.items]

    def _admission(self, raw: dict[str, Any], response: Response, asked_at: float) -> Admission:
        admission = Admission(raw["result"], asked_at, over=tuple(raw.get("over", ())))
        if "answer" in raw:
            admission.answer = self._answer(raw, response)
        elif "cause" in raw:
            wait = raw["wait"] / 1000 if "wait" in raw else None
            admission.refusal = Refusal(raw["limit"], raw["cause"], wait)
        else:
            admission.twin_id = raw.get("id")
        return admission

    async def claim(
        self, token: str, asked_at: float, most: int, reserved: int
    ) -> tuple[list[Grant], float | None]:
        """The sends whose turn has come, and how soon there may be more."""
        args = {"sidecar": self._sidecar_id, "token": token, "most": most, "reserved": reserved}
        response = await self.session.call("claim", args)
        grants = [
            Grant(
                raw["id"],
                raw["lease"],
                raw["route"],
                raw["class"],
                asked_at,
                raw["left"] / 1000,
                raw["waited"] / 1000,
                raw["payload"],
                response.blobs[raw["blob"]] if "blob" in raw else None,
            )
            for raw in listed(response.result["grants"])
        ]
        next_in = response.result.get("next_in")
        return grants, None if next_in is None else next_in / 1000

    async def request_of(self, stored: Grant | Stored) -> Request:
        """A stored send's request. Raises CannotOpen if it is gone or under another key."""
        sealed = stored.sealed or await chunks.download(
            self.session.link, self._payload_key(stored.payload_id)
        )
        return payloads.unpack_request(self.session.keyring.open(sealed, stored.payload_id))

    async def settle(self, settlement: Settlement) -> Settled:
        return await self._settlements.submit(settlement)

    async def _settle_batch(self, batch: list[Settlement]) -> list[Settled]:
        results, blobs = [], []
        for settlement in batch:
            result = _result(settlement)
            if settlement.reply is not None:
                packed = payloads.pack_reply(settlement.reply)
                blobs.append(self.session.keyring.seal(packed, f"reply {settlement.send_id}"))
                result["reply"] = len(blobs)
            results.append(result)
        args = {"results": results, "jitter": random.random()}
        response = await self.session.call("settle", args, blobs)
        return [
            Settled(
                raw["status"],
                raw.get("reason"),
                self._answer(raw, response) if "answer" in raw else None,
            )
            for raw in response.items
        ]

    async def answer(self, send_id: str, takes_stand_in: bool) -> Answer:
        return await self._questions.submit({"id": send_id, "stand_in": takes_stand_in})

    async def _answer_batch(self, questions: list[dict[str, object]]) -> list[Answer]:
        response = await self.session.call("answer", {"questions": questions})
        return [self._answer(raw, response) for raw in response.items]

    def _answer(self, raw: dict[str, Any], response: Response) -> Answer:
        reply: Reply | None = None
        if "reply" in raw:
            with suppress(CannotOpen):
                sealed = response.blobs[raw["reply"]]
                reply = payloads.unpack_reply(
                    self.session.keyring.open(sealed, f"reply {raw['id']}")
                )
        return Answer(
            raw["answer"],
            raw["id"],
            raw.get("limit"),
            raw.get("turn_in", 0) / 1000,
            raw.get("wait", 0) / 1000,
            raw.get("created", 0) / 1000,
            raw.get("status"),
            raw.get("reason"),
            raw.get("error"),
            reply,
        )

    async def tend(self, renew: list[tuple[str, int]], reap: bool) -> Upkeep:
        args = {"renew": renew, "reap": reap, "jitter": random.random()}
        raw = (await self.session.call("tend", args)).result
        depths: Counter[tuple[str, str]] = Counter()
        for queue in listed(raw["queues"]):
            depths[queue["route"], queue["class"]] += queue["depth"]
        return Upkeep(raw["more"], depths, raw["dead_letters"])

    async def show(self, ids: list[str], *, with_payloads: bool = False) -> list[Stored | None]:
        """Sends by sendgate's id or the vendor's."""
        response = await self.session.call("show", {"ids": ids, "payloads": with_payloads})
        return [stored_from(raw, response) if raw else None for raw in response.items]

    def _payload_key(self, payload_id: str) -> str:
        return f"{self.session.prefix}p:{payload_id}"


def stored_from(raw: dict[str, Any], response: Response) -> Stored:
    sealed = response.blobs[raw.pop("blob")] if "blob" in raw else None
    return Stored(raw, raw.pop("account"), raw.pop("payload"), sealed)


def _result(settlement: Settlement) -> dict[str, Any]:
    verdict = settlement.verdict
    result: dict[str, Any] = {
        "id": settlement.send_id,
        "lease": settlement.lease,
        "direct": settlement.direct,
        "verdict": verdict if isinstance(verdict, str) else VERDICT_NAMES[type(verdict)],
    }
    if isinstance(verdict, base.Accepted):
        if verdict.ids:
            result["vendor_ids"] = verdict.ids
    elif not isinstance(verdict, str):
        result["error"] = f"{result['verdict']}: {verdict.code}"
    if isinstance(verdict, base.Throttled):
        result |= {"scope": verdict.scope, "may_be_wider": verdict.may_be_wider}
    if isinstance(verdict, base.Throttled | base.NotSent | base.Unknown) and verdict.wait:
        result["wait"] = verdict.wait * 1000
    return result
