"""The lasting log of runs: names, timings, sizes and codes. Never arguments, results or code."""

import json
import time
from collections import Counter
from dataclasses import dataclass, field, fields
from typing import Any, Literal

from callsheet.core.text import dumps
from callsheet.store.base import Change, Store

WriteStatus = Literal["applied", "failed", "unknown"]
State = Literal["running", "ok", "failed", "waiting", "paused", "crashed"]

UNNAMED = "(unknown tool)"  # A name that resolves to nothing is the program's text, so it is not logged.

_TTL_S = 30 * 86_400
_MAX_READ_ROWS = 1_000
_ROWS_PER_FIELD = 4


@dataclass(slots=True)
class Row:
    """One host call. Times are milliseconds since the run began."""

    name: str
    began_ms: float
    args_bytes: int
    sent_ms: float | None = None  # when it left the queue
    ended_ms: float | None = None
    result_bytes: int = 0
    code: str | None = None
    write: WriteStatus | None = None
    replayed: bool = False


@dataclass(slots=True)
class Summary:
    run: str
    caller: str
    process: str
    began_at: float  # seconds since the epoch
    read_only: bool
    code_bytes: int
    state: State = "running"
    duration_ms: float = 0
    code: str | None = None
    resumed: str | None = None  # the run whose record this one took over
    calls: int = 0
    writes: dict[str, int] = field(default_factory=dict)
    tool_bytes: int = 0
    agent_bytes: int = 0


class RunLog:
    """A run's part of the log, while the run goes on."""

    def __init__(self, summary: Summary) -> None:
        self.summary = summary
        self.open_calls = 0
        self._began = time.perf_counter()
        self._rows: list[Row] = []
        self._places: dict[int, int] = {}  # by the identity of a row
        self._writes: dict[int, Row] = {}
        self._changed_fields: set[int] = set()

    def now_ms(self) -> float:
        return round((time.perf_counter() - self._began) * 1000, 2)

    def begin(self, name: str, args_bytes: int) -> Row:
        row = Row(name, self.now_ms(), args_bytes)
        self.summary.calls += 1
        self.open_calls += 1
        self.touch(row)
        return row

    def end(self, row: Row, code: str | None, result_bytes: int = 0) -> None:
        row.ended_ms, row.code, row.result_bytes = self.now_ms(), code, result_bytes
        self.open_calls -= 1
        self.summary.tool_bytes += 0 if row.replayed else result_bytes
        self.touch(row)

    def touch(self, row: Row) -> None:
        """Note that a row has changed. Past the cap, only writes are kept."""
        if id(row) not in self._places:
            if len(self._rows) >= _MAX_READ_ROWS and row.write is None:
                return
            self._places[id(row)] = len(self._rows)
            self._rows.append(row)
        if row.write is not None:
            self._writes[id(row)] = row
        self._changed_fields.add(self._places[id(row)] // _ROWS_PER_FIELD)

    def progress(self) -> str:
        done = self.summary.calls - self.open_calls
        return f"{self.now_ms() / 1000:.1f} s: {done} calls done, {self.open_calls} under way"

    def write_counts(self) -> dict[str, int]:
        counts = Counter(map(counted_as, self._writes.values()))
        return {status: counts[status] for status in ("applied", "failed", "unknown", "replayed") if counts[status]}

    def take_change(self) -> Change:
        """What the store lacks. If committing it fails, call `forget_stored`."""
        if self.summary.state == "running":
            self.summary.duration_ms = self.now_ms()
        self.summary.writes = self.write_counts()
        changed = {"summary": dumps(as_dict(self.summary))}
        for number in self._changed_fields:
            rows = self._rows[number * _ROWS_PER_FIELD : (number + 1) * _ROWS_PER_FIELD]
            changed[f"calls:{number}"] = dumps([as_dict(row) for row in rows])
        self._changed_fields = set()
        return Change("log", self.summary.run, changed, _TTL_S)

    def forget_stored(self) -> None:
        self._changed_fields = {place // _ROWS_PER_FIELD for place in range(len(self._rows))}


def counted_as(row: Row) -> str | None:
    if not row.replayed or row.write == "unknown":
        return row.write
    return "replayed" if row.write == "applied" else None


_FIELD_NAMES = {kind: tuple(each.name for each in fields(kind)) for kind in (Row, Summary)}


def as_dict(item: Row | Summary) -> dict[str, Any]:
    return {name: getattr(item, name) for name in _FIELD_NAMES[type(item)]}


async def recent_runs(store: Store, limit: int) -> list[Summary]:
    """Newest first."""
    summaries = [Summary(**json.loads(text)) for _, text in await store.newest("log", "summary", limit)]
    await _mark_crashed(store, summaries)
    return sorted(summaries, key=lambda summary: -summary.began_at)


async def read_run(store: Store, run: str) -> tuple[Summary, list[Row]] | None:
    document = await store.read("log", run)
    if "summary" not in document:
        return None
    summary = Summary(**json.loads(document.pop("summary")))
    await _mark_crashed(store, [summary])
    numbers = sorted(int(name.removeprefix("calls:")) for name in document)
    return summary, [Row(**row) for number in numbers for row in json.loads(document[f"calls:{number}"])]


async def _mark_crashed(store: Store, summaries: list[Summary]) -> None:
    running = [summary for summary in summaries if summary.state == "running"]
    alive = {process: await store.is_alive(process) for process in {summary.process for summary in running}}
    for summary in running:
        if not alive[summary.process]:
            summary.state = "crashed"
