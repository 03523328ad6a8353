"""The lasting log of runs: names, timings, sizes and codes. Never arguments, results or code."""

import json
from collections import Counter
from collections.abc import Iterable

from msgspec.structs import replace

from callsheet.core.text import dumps
from callsheet.records.call_states import Status, write_status
from callsheet.records.codec import facts_json
from callsheet.records.log_codec import decode_row, decode_summary, encode_row, encode_summary
from callsheet.records.log_rows import UNNAMED, Row, Summary
from callsheet.store.base import Change, Store
from callsheet_connectors import clock

LOG_TTL_S = 30 * 86_400
_MAX_READ_ROWS = 1_000
_ROWS_PER_GROUP = 4
_MAX_TOOLS = 20
_PROGRESS_TTL_S = 600


class RunLog:
    """A run's part of the log, while the run goes on."""

    def __init__(self, summary: Summary) -> None:
        self.summary = summary
        self.open_calls = 0
        self.write_statuses: dict[int, str] = {}  # as the envelope counts them, by entry
        self.writes_spared_by_retry = 0
        self.latest_call_progress = ""  # as a server reported it; it is never stored in the log
        self._counts: Counter[str] = Counter()
        self._began = clock.monotonic()
        self._rows: list[Row] = []
        self._places: dict[int, int] = {}  # by the identity of a row
        self._answered: set[int] = set()  # by entry
        self._changed_groups: set[int] = set()
        self._names_seen = {UNNAMED}
        self._sending: set[int | None] = set()  # by entry
        self._is_link_stored = False
        self._stored_call_progress = ""

    @property
    def has_news(self) -> bool:
        return bool(self._changed_groups)

    def go_on_from(self, summary: Summary, rows: Iterable[Row], answered: Iterable[int]) -> None:
        """Take in what the earlier legs of a job logged, so that it has one log for life."""
        self.summary = replace(summary, process=self.summary.process, state="running", code=None)
        self._began = clock.monotonic() - (clock.now() - summary.began_at)
        self._rows, self._places = [], {}
        self._names_seen.update(summary.tools)
        self._answered = set(answered)
        for row in rows:
            if row.ended_ms is None:
                row.ended_ms, row.code = summary.duration_ms, "outcome_unknown" if row.write else "interrupted"
            if row.replayed and row.entry is not None:
                self._answered.add(row.entry)
                self.count_write(row.entry, row.write or "open", is_replayed=True)
            self._places[id(row)] = len(self._rows)
            self._rows.append(row)
        self.forget_stored()

    def now_ms(self) -> float:
        return round((clock.monotonic() - self._began) * 100_000) / 100

    def begin(self, entry: int | None, name: str, args_bytes: int) -> Row:
        row = Row(name, self.now_ms(), args_bytes, entry=entry)
        self.summary.calls += 1
        self.open_calls += 1
        self._touch(row)
        return row

    def end(self, row: Row, code: str | None, result_bytes: int = 0, *, is_answered: bool = True) -> None:
        row.ended_ms, row.code, row.result_bytes = self.now_ms(), code, result_bytes
        self.open_calls -= 1
        self.summary.tool_bytes += 0 if row.replayed else result_bytes
        if is_answered and row.entry is not None:
            self._answered.add(row.entry)
        self._touch(row)

    def has_answer_of(self, entry: int) -> bool:
        """A program that starts over is given its answers again, but each is logged once."""
        return entry in self._answered

    def follow(self, row: Row, status: Status) -> None:
        """Derive what the row and the counts say of a write from the state of its call."""
        row.write, row.is_planned = write_status(status), status == "planned"
        if status == "waiting":
            row.asked_ms = self.now_ms()
        elif row.asked_ms is not None and row.decided_ms is None:
            row.decided_ms = self.now_ms()
        if status == "sending":
            self._sending.add(row.entry)
        else:
            self._sending.discard(row.entry)
        if row.entry is not None:
            self.count_write(row.entry, status, is_replayed=row.replayed)
        self._touch(row)

    def count_write(self, entry: int, status: Status, *, is_replayed: bool = False) -> None:
        counted: str | None = write_status(status)
        if is_replayed and counted != "unknown":
            counted = "replayed" if counted == "applied" else None
        if (before := self.write_statuses.pop(entry, None)) is not None:
            self._counts[before] -= 1
        if counted is not None:
            self.write_statuses[entry] = counted
            self._counts[counted] += 1

    def write_counts(self) -> dict[str, int]:
        counts = {**self._counts, "replayed": self._counts["replayed"] + self.writes_spared_by_retry}
        return {status: counts[status] for status in ("applied", "failed", "unknown", "replayed") if counts.get(status)}

    def counts_of_answered_writes(self) -> dict[str, int]:
        """While a run lasts, a write that is still under way is not yet in doubt."""
        counts = self.write_counts()
        counts["unknown"] = counts.get("unknown", 0) - len(self._sending)
        return {status: count for status, count in counts.items() if count > 0}

    def progress(self) -> str:
        done = self.summary.calls - self.open_calls
        text = f"{self.now_ms() / 1000:.1f} s: {done} calls done, {self.open_calls} under way"
        text += f", {self._counts['applied']} writes applied" if self._counts["applied"] else ""
        return f"{text}. {self.latest_call_progress}" if self.latest_call_progress else text

    def take_changes(self) -> list[Change]:
        """What the store lacks. If committing it fails, call `forget_stored`."""
        if self.summary.state == "running":
            self.summary.duration_ms = self.now_ms()
        self.summary.writes = self.write_counts()
        self.summary.open_calls, self.summary.writes_in_flight = self.open_calls, len(self._sending)
        changed = {"summary": facts_json(encode_summary(self.summary))}
        for group in self._changed_groups:
            rows = self._rows[group * _ROWS_PER_GROUP : (group + 1) * _ROWS_PER_GROUP]
            changed[f"calls:{group}"] = facts_json([encode_row(row) for row in rows])
        self._changed_groups = set()
        changes = [Change("log", self.summary.run, changed, LOG_TTL_S)]
        if self.summary.resumed is not None and not self._is_link_stored:
            self._is_link_stored = True
            changes.append(note_in_log(self.summary.resumed, "successor", self.summary.run))
        call_progress = self.latest_call_progress if self.summary.state == "running" else ""
        if call_progress != self._stored_call_progress:
            self._stored_call_progress = call_progress
            text = dumps(call_progress) if call_progress else None
            changes.append(Change("job", _progress_key(self.summary.run), {"progress": text}, _PROGRESS_TTL_S))
        return changes

    def forget_stored(self) -> None:
        self._is_link_stored, self._stored_call_progress = False, ""
        self._changed_groups = {place // _ROWS_PER_GROUP for place in range(len(self._rows))}

    def _touch(self, row: Row) -> None:
        """Note that a row has changed. Past the cap, only writes are kept."""
        if row.name not in self._names_seen:
            self._note_tool(row.name)
        if id(row) not in self._places:
            if len(self._rows) >= _MAX_READ_ROWS and row.write is None:
                return
            self._places[id(row)] = len(self._rows)
            self._rows.append(row)
        self._changed_groups.add(self._places[id(row)] // _ROWS_PER_GROUP)

    def _note_tool(self, name: str) -> None:
        """Past the cap, a tool is listed only if it is the first of its connector, so that filters still find it."""
        self._names_seen.add(name)
        tools, connector = self.summary.tools, name.partition(".")[0]
        has_room = len(tools) < _MAX_TOOLS or not any(tool.startswith(f"{connector}.") for tool in tools)
        if has_room and not name.endswith("()"):
            tools.append(name)


def note_in_log(run: str, name: str, text: str) -> Change:
    """Adds a field to a run's part of the log, from outside that run."""
    return Change("log", run, {name: text}, LOG_TTL_S)


async def call_progress_of(store: Store, run: str) -> str:
    """What a server last reported of a call. It is the server's text, so it is kept briefly, and outside the log."""
    return str(json.loads(await store.get("job", _progress_key(run), "progress") or '""'))


def _progress_key(run: str) -> str:
    return f"progress:{run}"


async def recent_runs(store: Store, limit: int, before: str | None = None) -> list[Summary]:
    """The latest to enter the log first. A run enters it at its first write, after a second, or at its end."""
    summaries = [decode_summary(json.loads(text)) for _, text in await store.newest("log", "summary", limit, before)]
    await _mark_crashed(store, summaries)
    return summaries


async def read_summary(store: Store, run: str) -> Summary | None:
    if (text := await store.get("log", run, "summary")) is None:
        return None
    summary = decode_summary(json.loads(text))
    await _mark_crashed(store, [summary])
    return summary


async def read_run(store: Store, run: str) -> tuple[Summary, list[Row]] | None:
    document = await store.read("log", run)
    if "summary" not in document:
        return None
    summary = decode_summary(json.loads(document.pop("summary")))
    await _mark_crashed(store, [summary])
    numbers = sorted(int(name.removeprefix("calls:")) for name in document if name.startswith("calls:"))
    return summary, [decode_row(row) for number in numbers for row in json.loads(document[f"calls:{number}"])]


async def end_in_log(store: Store, run: str, code: str) -> None:
    """For a job that ends while no program of it is running."""
    if (text := await store.get("log", run, "summary")) is not None:
        summary = replace(decode_summary(json.loads(text)), state="failed", code=code)
        await store.commit([Change("log", run, {"summary": dumps(encode_summary(summary))}, LOG_TTL_S)])


async def _mark_crashed(store: Store, summaries: list[Summary]) -> None:
    running = [summary for summary in summaries if summary.state == "running"]
    alive = {process: await store.is_alive(process) for process in {summary.process for summary in running}}
    for summary in running:
        if not alive[summary.process]:
            summary.state = "crashed"
