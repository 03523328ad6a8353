"""The lasting log of runs: names, timings, sizes and codes. Never arguments, results or code."""

import json
from collections.abc import Iterable

from callsheet.core.text import dumps
from callsheet.records.log_shapes import UNNAMED, Decided, Row, Summary
from callsheet.records.record import DAY_S, WRITES_LAST_S
from callsheet.records.stored import decode, encode
from callsheet.rules.entry import Entry
from callsheet.store.base import KEPT_UNTIL_FIELD, Change, Store
from callsheet_connectors import clock

LOG_TTL_S = 30 * DAY_S
_MAX_READ_ROWS = 1_000
_ROWS_PER_GROUP = 4
_MAX_TOOLS = 20
_PROGRESS_TTL_S = 600


class RunLog:
    """A run's part of the log, while the run goes on."""

    def __init__(self, summary: Summary) -> None:
        self.summary = summary
        self.latest_call_progress = ""  # as a server reported it; it is never stored in the log
        self._began = clock.monotonic()
        self._rows: list[Row] = []
        self._places: dict[int, int] = {}  # by the identity of a row
        self._answered: set[int] = set()  # by entry
        self._changed_groups: set[int] = set()
        self._names_seen = {UNNAMED}
        self._is_link_stored = self._is_kept = False
        self._stored_call_progress = ""

    @property
    def has_news(self) -> bool:
        return bool(self._changed_groups)

    def go_on_from(self, summary: Summary, rows: Iterable[Row], answered: Iterable[int]) -> None:
        """Take in what the earlier legs of a job logged, so that it has one log for life."""
        summary.process, summary.state, summary.code, summary.open_calls = self.summary.process, "running", None, 0
        self.summary = summary
        self._began = clock.monotonic() - (clock.now() - summary.began_at)
        self._rows, self._places = [], {}
        self._names_seen.update(summary.tools)
        self._answered = set(answered)
        for row in rows:
            if row.ended_ms is None:
                row.ended_ms, row.code = summary.duration_ms, "outcome_unknown" if row.write else "interrupted"
            if row.replayed and row.entry is not None:
                self._answered.add(row.entry)
            self._places[id(row)] = len(self._rows)
            self._rows.append(row)
        self.forget_stored()

    def now_ms(self) -> float:
        return round((clock.monotonic() - self._began) * 100_000) / 100

    def begin(self, entry: int | None, name: str, args_bytes: int) -> Row:
        row = Row(name, self.now_ms(), args_bytes, entry=entry)
        self.summary.calls += 1
        self.summary.open_calls += 1
        self._touch(row)
        return row

    def end(self, row: Row, code: str | None, result_bytes: int = 0, *, is_answered: bool = True) -> None:
        row.ended_ms, row.code, row.result_bytes = self.now_ms(), code, result_bytes
        self.summary.open_calls -= 1
        self.summary.tool_bytes += 0 if row.replayed else result_bytes
        if is_answered and row.entry is not None:
            self._answered.add(row.entry)
        self._touch(row)

    def has_answer_of(self, entry: int) -> bool:
        """A program that starts over is given its answers again, but each is logged once."""
        return entry in self._answered

    def follow(self, row: Row, entry: Entry) -> None:
        """Have the row say what its entry does."""
        row.write, row.write_id, row.is_planned = entry.write_status, entry.write_id, entry.status == "planned"
        if entry.status == "waiting":
            row.asked_ms = self.now_ms()
        elif row.asked_ms is not None and row.decided_ms is None:
            row.decided_ms = self.now_ms()
        self._touch(row)

    def progress(self, applied: int) -> str:
        done = self.summary.calls - self.summary.open_calls
        text = f"{self.now_ms() / 1000:.1f} s: {done} calls done, {self.summary.open_calls} under way"
        text += f", {applied} writes applied" if applied else ""
        return f"{text}. {self.latest_call_progress}" if self.latest_call_progress else text

    def take_changes(self, writes: dict[str, int], writes_in_flight: int = 0) -> list[Change]:
        """What the store lacks. If committing it fails, call `forget_stored`."""
        summary = self.summary
        if summary.state == "running":
            summary.duration_ms = self.now_ms()
        summary.writes, summary.writes_in_flight = writes, writes_in_flight
        changed = {"summary": encode(summary)}
        if writes and (not self._is_kept or summary.state != "running"):
            self._is_kept, changed[KEPT_UNTIL_FIELD] = True, f"{clock.now() + WRITES_LAST_S:.0f}"
        for group in sorted(self._changed_groups):
            changed[f"calls:{group}"] = encode(self._rows[group * _ROWS_PER_GROUP : (group + 1) * _ROWS_PER_GROUP])
        self._changed_groups = set()
        changes = [Change("log", summary.run, changed, LOG_TTL_S)]
        if summary.resumed is not None and not self._is_link_stored:
            self._is_link_stored = True
            changes.append(note_in_log(summary.resumed, "successor", summary.run))
        call_progress = self.latest_call_progress if summary.state == "running" else ""
        if call_progress != self._stored_call_progress:
            self._stored_call_progress = call_progress
            text = dumps(call_progress) if call_progress else None
            changes.append(Change("job", _progress_key(summary.run), {"progress": text}, _PROGRESS_TTL_S))
        return changes

    def forget_stored(self) -> None:
        self._is_link_stored, self._is_kept, self._stored_call_progress = False, False, ""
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


def decision_in_log(run: str, decided: Decided) -> Change:
    return note_in_log(run, f"decision:{decided.at:.6f}", encode(decided))


async def decisions_of(store: Store, run: str) -> list[Decided]:
    """Oldest first. Raises StoreError."""
    document = await store.read("log", run)
    return [decode(text, Decided) for name, text in sorted(document.items()) if name.startswith("decision:")]


async def call_progress_of(store: Store, run: str) -> str:
    """What a server last reported of a call. It is the server's text, so it is kept briefly, and outside the log."""
    return str(json.loads(await store.get("job", _progress_key(run), "progress") or '""'))


def _progress_key(run: str) -> str:
    return f"progress:{run}"


async def recent_runs(store: Store, limit: int, before: str | None = None) -> list[Summary]:
    """The latest to enter the log first. A run enters it at its first write, after a second, or at its end."""
    summaries = [decode(text, Summary) for _, text in await store.newest("log", "summary", limit, before)]
    await _mark_crashed(store, summaries)
    return summaries


async def read_summary(store: Store, run: str) -> Summary | None:
    if (text := await store.get("log", run, "summary")) is None:
        return None
    summary = decode(text, Summary)
    await _mark_crashed(store, [summary])
    return summary


async def read_run(store: Store, run: str) -> tuple[Summary, list[Row]] | None:
    document = await store.read("log", run)
    if "summary" not in document:
        return None
    summary = decode(document["summary"], Summary)
    await _mark_crashed(store, [summary])
    numbers = sorted(int(name.removeprefix("calls:")) for name in document if name.startswith("calls:"))
    return summary, [row for number in numbers for row in decode(document[f"calls:{number}"], list[Row])]


async def end_in_log(store: Store, run: str, code: str) -> None:
    """For a job that ends while no program of it is running."""
    if (text := await store.get("log", run, "summary")) is not None:
        summary = decode(text, Summary)
        summary.state, summary.code = "failed", code
        await store.commit([note_in_log(run, "summary", encode(summary))])


async def _mark_crashed(store: Store, summaries: list[Summary]) -> None:
    running = [summary for summary in summaries if summary.state == "running"]
    alive = {process: await store.is_alive(process) for process in sorted({summary.process for summary in running})}
    for summary in running:
        if not alive[summary.process]:
            summary.state = "crashed"
