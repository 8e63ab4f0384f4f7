"""From a job that has ended to its event and its dead letter."""

import re
from dataclasses import asdict
from typing import Any

from sidecar.runs.flights import Flight
from sidecar.runs.identity import content_of
from sidecar.runs.state import DeadJob, Outcome

_LONGEST_MESSAGE = 300
_PRIVATE = re.compile(r"[^\s@]+@[^\s@]+|\+\d[\d ().-]{5,}\d|\b\d{10,15}\b|(?<=\?)\S+=\S+")


def outcome_of(flight: Flight, run_id: str, now: float, skipped_events: bool) -> Outcome:
    status, item, error = flight.signals.status, flight.item, flight.error
    assert status
    event = _event(flight, run_id, now) if skipped_events or status != "skipped" else None
    dead = None
    if error:
        written = item.written or content_of(item)
        dead = DeadJob(
            flight.offset, item.line, item.job_id, error.code, error.message, error.detail, written
        )
    return Outcome(flight.offset, flight.key, status, event, dead)


def _event(flight: Flight, run_id: str, now: float) -> dict[str, Any]:
    status, error, sent = flight.signals.status, flight.error, flight.sent
    key = _valid(flight.key)
    fields = {
        "id": f"{run_id}:{flight.offset}:{key}:{status}",
        "status": status,
        "run_id": run_id,
        "offset": flight.offset,
        "line": flight.item.line,
        "job_id": _valid(flight.item.job_id),
        "idempotency_key": key,
        "receipt": flight.receipt and asdict(flight.receipt),
        "send": sent and _present({"id": sent.send_id, "vendor_id": sent.vendor_id}),
        "error_code": error and error.code,
        "message": error and _scrubbed(error.message),
        "attempts": flight.attempts,
        "time": int(now * 1000),
    }
    return _present(fields)


def _present(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}


def _scrubbed(message: str) -> str:
    """A host's engine or sender may quote an address, a number or a signed link."""
    one_line = " ".join(_valid(message[: _LONGEST_MESSAGE * 2]).split())
    return _PRIVATE.sub("[hidden]", one_line)[:_LONGEST_MESSAGE]


def _valid(text: str) -> str:
    """JSON can spell half of a surrogate pair, which UTF-8 cannot."""
    return text.encode(errors="backslashreplace").decode()
