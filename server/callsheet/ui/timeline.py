"""Lays a run's calls out on one axis, in percent of the run."""

from dataclasses import dataclass

from callsheet.records.log_rows import Row, Summary

_MIN_WIDTH = 0.6


@dataclass(frozen=True, slots=True)
class Bar:
    row: Row
    kind: str  # ok, write, failed, unknown, replayed or open
    start: float
    waited: float  # for a connection, a free slot, the record or a person
    width: float
    took_ms: float
    waited_ms: float


def span_ms(summary: Summary, rows: list[Row]) -> float:
    return max(summary.duration_ms, *(row.ended_ms or row.sent_ms or row.began_ms for row in rows), 1)


def bars(summary: Summary, rows: list[Row]) -> list[Bar]:
    whole_ms = span_ms(summary, rows)
    scale = (100 - _MIN_WIDTH) / whole_ms
    laid = []
    for row in rows:
        ended_ms = whole_ms if row.ended_ms is None else row.ended_ms
        sent_ms = row.began_ms if row.sent_ms is None else row.sent_ms
        took_ms, waited_ms = ended_ms - sent_ms, sent_ms - row.began_ms
        sizes = (round(each, 2) for each in (row.began_ms * scale, waited_ms * scale, max(took_ms * scale, _MIN_WIDTH)))
        start, waited, width = sizes
        laid.append(Bar(row, _kind_of(row), start, waited, width, took_ms, waited_ms))
    return laid


def _kind_of(row: Row) -> str:
    if row.replayed:
        return "replayed"
    if row.write == "unknown" or row.code == "approval_required":
        return "unknown"
    if row.ended_ms is None:
        return "open"
    return "failed" if row.code else "write" if row.write else "ok"
