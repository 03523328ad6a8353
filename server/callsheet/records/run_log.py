"""The lasting log of runs: names, timings, sizes and codes. Never arguments, results or code."""

import json
import time
from collections import Counter

from callsheet.core.text import dumps
from callsheet.records.call_states import Status, write_status
from callsheet.records.log_codec import decode_row, decode_summary, encode_row, encode_summary
from callsheet.records.log_rows import Row, Summary
from callsheet.store.base import Change, Store

_TTL_S = 30 * 86_400
_MAX_READ_ROWS = 1_000
_ROWS_PER_FIELD = 4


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

    def follow(self, row: Row, status: Status) -> None:
        """Derive what the row says of a write from the state of its call."""
        row.write = write_status(status)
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
        changed = {"summary": dumps(encode_summary(self.summary))}
        for number in self._changed_fields:
            rows = self._rows[number * _ROWS_PER_FIELD : (number + 1) * _ROWS_PER_FIELD]
            changed[f"calls:{number}"] = dumps([encode_row(row) for row in rows])
        self._changed_fields = set()
        return Change("log", self.summary.run, changed, _TTL_S)

    def forget_stored(self) -> None:
        self._changed_fields = {place // _ROWS_PER_FIELD for place in range(len(self._rows))}


def counted_as(row: Row) -> str | None:
    if not row.replayed or row.write == "unknown":
        return row.write
    return "replayed" if row.write == "applied" else None


async def recent_runs(store: Store, limit: int) -> list[Summary]:
    """Newest first."""
    summaries = [decode_summary(json.loads(text)) for _, text in await store.newest("log", "summary", limit)]
    await _mark_crashed(store, summaries)
    return sorted(summaries, key=lambda summary: -summary.began_at)


async def read_run(store: Store, run: str) -> tuple[Summary, list[Row]] | None:
    document = await store.read("log", run)
    if "summary" not in document:
        return None
    summary = decode_summary(json.loads(document.pop("summary")))
    await _mark_crashed(store, [summary])
    numbers = sorted(int(name.removeprefix("calls:")) for name in document)
    return summary, [decode_row(row) for number in numbers for row in json.loads(document[f"calls:{number}"])]


async def _mark_crashed(store: Store, summaries: list[Summary]) -> None:
    running = [summary for summary in summaries if summary.state == "running"]
    alive = {process: await store.is_alive(process) for process in {summary.process for summary in running}}
    for summary in running:
        if not alive[summary.process]:
            summary.state = "crashed"
