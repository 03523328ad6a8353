"""The lasting log of runs: names, timings, sizes and codes. Never arguments, results or code."""

import json
from collections.abc import Iterable, Sequence
from typing import TypeVar

from msgspec import Struct

from callsheet.core.text import dumps
from callsheet.records import log_tags
from callsheet.records.log_shapes import UNNAMED, Act, Decided, Row, Stop, Summary
from callsheet.records.record import DAY_S, WRITES_LAST_S
from callsheet.records.stored import decode, encode
from callsheet.rules.entry import Entry
from callsheet.rules.settling import Settlement
from callsheet.store.base import KEPT_UNTIL_FIELD, Change, Store
from callsheet_connectors import clock

LOG_TTL_S = 30 * DAY_S
_MAX_READ_ROWS = 1_000
_ROWS_PER_GROUP = 4
_MAX_TOOLS = 20
_PROGRESS_TTL_S = 600

Remark = TypeVar("Remark", Decided, Settlement, Act)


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
        self._tags: set[str] = set()  # all that the store may have
        self._stored_tags: set[str] = set()  # those that it has for certain

    @property
    def has_news(self) -> bool:
        return bool(self._changed_groups)

    def go_on_from(self, summary: Summary, rows: Iterable[Row], answered: Iterable[int]) -> None:
        """Take in what the earlier legs of a job logged, so that it has one log for life."""
        self._tags |= log_tags.of_summary(summary) | log_tags.OF_THE_LAST_RUN
        summary.stop = summary.unmade = None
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
        summary.is_tagged, tags = True, log_tags.of_summary(summary)
        changed = {"summary": encode(summary), **log_tags.changed(tags - self._stored_tags, self._tags - tags)}
        self._tags, self._stored_tags = self._tags | tags, tags
        if writes and (not self._is_kept or summary.state != "running"):
            self._is_kept, changed[KEPT_UNTIL_FIELD] = True, f"{clock.now() + WRITES_LAST_S:.0f}"
        for group in sorted(self._changed_groups):
            changed[f"calls:{group}"] = encode(self._rows[group * _ROWS_PER_GROUP : (group + 1) * _ROWS_PER_GROUP])
        self._changed_groups = set()
        changes = [Change("log", summary.run, changed, LOG_TTL_S)]
        if summary.resumed is not None and not self._is_link_stored:
            self._is_link_stored = True
            link = {"successor": summary.run, **log_tags.changed(off=log_tags.OF_THE_LAST_RUN)}
            changes.append(Change("log", summary.resumed, link, LOG_TTL_S))
        call_progress = self.latest_call_progress if summary.state == "running" else ""
        if call_progress != self._stored_call_progress:
            self._stored_call_progress = call_progress
            text = dumps(call_progress) if call_progress else None
            changes.append(Change("job", _progress_key(summary.run), {"progress": text}, _PROGRESS_TTL_S))
        return changes

    def forget_stored(self) -> None:
        self._is_link_stored, self._is_kept, self._stored_call_progress = False, False, ""
        self._stored_tags = set()
        self._changed_groups = {place // _ROWS_PER_GROUP for place in range(len(self._rows))}

    def note_connector(self, name: str) -> None:
        """For a call that names no known tool, as when its connector is down."""
        if (unnamed := f"{name}.{UNNAMED}") not in self._names_seen:
            self._note_tool(unnamed)

    def note_program(self, name: str) -> None:
        if name not in self.summary.programs and len(self.summary.programs) < _MAX_TOOLS:
            self.summary.programs.append(name)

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
    fields = {f"decision:{decided.at:.6f}": encode(decided), **log_tags.changed(log_tags.of_decision(decided))}
    return Change("log", run, fields, LOG_TTL_S)


def act_in_log(run: str, act: Act) -> Change:
    return note_in_log(run, f"act:{act.at:.6f}", encode(act))


def attention_in_log(run: str, *, is_needed: bool) -> Change:
    return Change("log", run, {log_tags.ATTENTION: "1" if is_needed else None}, LOG_TTL_S)


class Remarks(Struct, frozen=True):
    """What people have said of a run, or done about it, each oldest first."""

    decisions: list[Decided]
    words: list[Settlement]
    acts: list[Act]

    @property
    def is_a_persons(self) -> bool:
        """Whether a person set the run off on the page."""
        return any(act.what == "began" for act in self.acts)


async def remarks_on(store: Store, run: str) -> Remarks:
    """Raises StoreError."""
    document = await store.read("log", run)

    def all_of(prefix: str, kind: type[Remark]) -> list[Remark]:
        found = (decode(text, kind) for name, text in document.items() if name.startswith(prefix))
        return sorted(found, key=lambda each: each.at)

    return Remarks(all_of("decision:", Decided), all_of("settled:", Settlement), all_of("act:", Act))


async def decisions_of(store: Store, run: str) -> list[Decided]:
    """Oldest first. Raises StoreError."""
    return (await remarks_on(store, run)).decisions


async def call_progress_of(store: Store, run: str) -> str:
    """What a server last reported of a call. It is the server's text, so it is kept briefly, and outside the log."""
    return str(json.loads(await store.get("job", _progress_key(run), "progress") or '""'))


def _progress_key(run: str) -> str:
    return f"progress:{run}"


async def recent_runs(store: Store, limit: int, before: str | None = None, tags: Sequence[str] = ()) -> list[Summary]:
    """The latest to enter the log first. A run enters it at its first write, after a second, or at its end."""
    if tags:
        found = await store.tagged("log", "summary", tags, limit, before)
    else:
        found = await store.newest("log", "summary", limit, before)
    summaries = [decode(text, Summary) for _, text in found]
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


async def end_in_log(store: Store, run: str, code: str, stop: Stop | None = None) -> None:
    """For a job that ends while no program of it is running."""
    if (text := await store.get("log", run, "summary")) is not None:
        summary = decode(text, Summary)
        earlier = log_tags.of_summary(summary)
        summary.state, summary.code, summary.stop = "failed", code, stop
        tags = log_tags.of_summary(summary)
        fields = {"summary": encode(summary), **log_tags.changed(tags - earlier, earlier - tags)}
        await store.commit([Change("log", run, fields, LOG_TTL_S)])


async def _mark_crashed(store: Store, summaries: list[Summary]) -> None:
    running = [summary for summary in summaries if summary.state == "running"]
    alive = {process: await store.is_alive(process) for process in sorted({summary.process for summary in running})}
    for summary in running:
        if not alive[summary.process]:
            summary.state = "crashed"
