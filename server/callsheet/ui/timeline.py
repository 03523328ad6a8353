"""Lays a run's calls out on one axis, in percent of the run."""

from collections.abc import Sequence

from msgspec import Struct

from callsheet.history.run_text import Times, result_of, times_of
from callsheet.records.log_shapes import Row, Summary

_MIN_WIDTH = 0.6
_PERSON_FROM_MS = 100  # A call that was approved in advance passes a person's gate in less.
_TONES = {
    "in flight": "running",
    "no answer yet": "running",
    "waits for a person": "waiting",
    "needed approval": "waiting",
    "denied by a person": "denied",
    "skipped": "denied",
    "conflict": "unknown",
    "planned": "planned",
    "no answer": "open",
    "ok": "ok",
}


class Bar(Struct, frozen=True):
    row: Row
    result: str
    kind: str  # the class that colours it
    times: Times
    start: float
    person: float
    queued: float
    width: float

    @property
    def has_waited_for_person(self) -> bool:
        return self.times.person_ms >= _PERSON_FROM_MS


def span_ms(summary: Summary, rows: Sequence[Row]) -> float:
    return max(summary.duration_ms, *(row.ended_ms or row.sent_ms or row.began_ms for row in rows), 1)


def bars(summary: Summary, rows: Sequence[Row], whole_ms: float) -> list[Bar]:
    scale = (100 - _MIN_WIDTH) / whole_ms
    laid = []
    for row in rows:
        times, result = times_of(row, summary), result_of(row, summary)
        start, person, queued = (round(ms * scale, 2) for ms in (row.began_ms, times.person_ms, times.queue_ms))
        if times.took_ms is None:
            person, width = max(person, _MIN_WIDTH), 0.0
        else:
            width = round(max(times.took_ms * scale, _MIN_WIDTH), 2)
        laid.append(Bar(row, result, _kind_of(row, result), times, start, person, queued, width))
    return laid


def _kind_of(row: Row, result: str) -> str:
    if row.replayed:
        return "replayed"
    if row.write == "unknown" and result != "in flight":
        return "unknown"
    return "write" if row.write == "applied" else _TONES.get(result, "failed")
