"""All that can still be told of one run, from the log, the history and its record."""

import json
from collections.abc import Mapping, Sequence
from itertools import zip_longest
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from callsheet.core.problems import Problem
from callsheet.core.text import dumps
from callsheet.history import attention, chains, next_steps, run_text, stopping
from callsheet.history.attention import Item
from callsheet.history.events import Event, events_of
from callsheet.history.masking import Mask
from callsheet.history.payloads import (
    CallNote,
    Excerpt,
    RefusedCall,
    RunError,
    note_field,
    on_record,
    refused_field,
    write_field,
)
from callsheet.records import approvals, cancels, job_documents
from callsheet.records.log_shapes import Decided, Row, Stop, Summary
from callsheet.records.record import code_of, fields_of
from callsheet.records.run_log import Remarks, call_progress_of, read_summary, remarks_on
from callsheet.records.stored import decode
from callsheet.rules.changes import FieldChange, changes_made
from callsheet.rules.entry import Entry
from callsheet.rules.epoch import chain_of
from callsheet.rules.plan import Approval
from callsheet.rules.settling import Settlement
from callsheet.rules.things import Thing
from callsheet.rules.undo import Undoing
from callsheet.store.base import Store
from callsheet_connectors.outcomes import HttpReply, Reply

Changes = tuple[FieldChange, ...]

_MAX_SHOWN = 1_048_576  # characters of a program, or of one write's arguments
_MAX_SHOWN_ANSWER = 8_192
_RUNS_WITH_REMARKS = 20  # on each side of a run


class Stopped(Struct, frozen=True):
    """A stop, and the way past it."""

    stop: Stop
    message: str
    values: dict[str, Any]
    holds: bool  # It has not been dealt with.
    resume: str | None = None  # the run that its token goes with, if that can still be resumed
    to_finish: str | None = None  # the run that it repeats, if that can be resumed
    twin: str | None = None  # a run that it repeats, whose record has exactly its code and inputs

    @property
    def source(self) -> str | None:
        """The run from whose record an override can go on."""
        return self.resume or self.stop.undo or self.twin

    @property
    def can_be_overridden(self) -> bool:
        return self.holds and self.source is not None


class Account(Struct, frozen=True):
    summary: Summary  # Here, in `rows` and in `chain`, a write that has been settled counts as what was said of it.
    standing: str
    rows: list[Row]
    chain: list[tuple[Summary, str]]  # oldest first, each with its standing
    program: Excerpt | None
    error: RunError | None
    progress: str  # what a server last said of a call that is under way
    console: list[str]  # a job's lines
    settled: dict[int, Settlement]  # what has been said of the writes that it left unknown, by their ids
    words: list[Settlement]  # those of a person, which no resume has applied
    decisions: list[Decided]  # its own, after those of the runs that led up to it
    events: list[Event]  # of its whole chain
    item: Item | None  # what it leaves to deal with, if it is the last of its chain and has ended
    needs_attention: bool
    after_decision: str
    can_be_decided: bool
    can_be_struck: bool  # It has a plan that nobody has decided, whether or not policy asks for that.
    can_be_stopped: bool
    is_stopping: bool
    is_unattended: bool  # It is a job that waits for a replica to take it up.
    is_a_persons: bool  # A person set it off on the page, so no agent will go on with it.
    has_record: bool  # that a resume could take over
    can_be_resumed: bool
    closed_by: str | None = None
    undone_by: str | None = None
    undoes: str | None = None
    can_be_undone: bool = False  # Its chain has ended, and has checked writes on record.
    stopped: Stopped | None = None

    @property
    def successor(self) -> str | None:
        runs = [summary.run for summary, _ in self.chain]
        return next(iter(runs[runs.index(self.summary.run) + 1 :]), None)

    @property
    def shown_standing(self) -> str:
        return run_text.shown_standing(self.summary, self.standing)

    @property
    def can_go_on(self) -> bool:
        """Whether a resume, with nothing beside it, has something to do."""
        if self.is_a_persons and self.standing == "approved" and self.can_be_resumed:  # It was approved elsewhere.
            return True
        item, is_asking = self.item, self.can_be_struck or bool(self.after_decision)
        if item is None or not self.can_be_resumed or item.stop or item.in_doubt or is_asking:
            return False
        is_left = item.is_unfinished or (self.words and self.standing != "ok")
        return bool(is_left or self.summary.unmade_to_resend or any(word.status == "failed" for word in self.words))


class Calls(Struct, frozen=True):
    """What is still kept of some of a run's calls."""

    arguments: dict[int, Excerpt]  # by write
    changes: dict[int, Changes]  # by write
    notes: dict[int, CallNote]  # by entry
    refused: list[RefusedCall]
    last_rows: dict[int | None, Row]  # by entry, which has several if its program started over

    def note_of(self, row: Row) -> CallNote:
        if row.entry is not None and self.last_rows[row.entry] is not row:
            return CallNote("The program started over here." * (row.code == "cancelled"))
        return self.notes.get(-1 if row.entry is None else row.entry) or CallNote()

    def stopped_by(self, stop: Stop) -> list[tuple[str, Excerpt]]:
        """The tools and arguments of the writes that this stop kept back."""
        token = "" if stop.reason == "repeat" else stop.token
        kept_back = (
            (entry, note)
            for entry, note in self.notes.items()
            if (note.token, bool(note.message)) == (token, bool(token))
        )
        return [
            (row.name, note.args)
            for entry, note in kept_back
            if note.args and not (row := self.last_rows[entry]).is_skipped
        ]

    def arguments_of(self, row: Row) -> Excerpt | None:
        return (self.arguments.get(row.write_id or 0) if row.write else None) or self.note_of(row).args

    def changes_of(self, row: Row) -> Changes | None:
        return self.changes.get(row.write_id or 0) if row.write else None


async def calls_of(store: Store, account: Account, rows: Sequence[Row], mask: Mask) -> Calls:
    """Raises StoreError."""
    arguments, changes = await arguments_of(store, account, rows, mask), await changes_of(store, account, rows, mask)
    notes, refused = await notes_of(store, account, rows), await refused_of(store, account)
    return Calls(arguments, changes, notes, refused, {row.entry: row for row in account.rows})


async def account_of(store: Store, run: str, mask: Mask) -> Account | None:
    """Raises StoreError."""
    if (found := await run_text.one(store, run)) is None:
        return None
    summary, rows = found
    as_logged = replace(summary, state="waiting") if summary.state == "paused" else summary
    logged = await chains.chain_of(store, as_logged)
    standings = [await run_text.standing_of(store, each) for each in logged]
    place = next(place for place, each in enumerate(logged) if each.run == run)
    standing, is_last, first = standings[place], place == len(logged) - 1, max(place - _RUNS_WITH_REMARKS, 0)
    remarks = {each.run: await remarks_on(store, each.run) for each in logged[first : place + _RUNS_WITH_REMARKS]}
    unknown = {row.write_id for row in rows if row.write == "unknown"}
    settled = {word.write_id: word for word in _words_from(logged[place:], remarks) if word.write_id in unknown}
    version, closed, wants_plan = await fields_of(store, run, "version", "closed", "wants_plan")
    has_things, undone_by, undoing, recorded_error = await store.get_many(
        "record", chain_of(run) or "", ["has_things", "undone", "undoing", f"error:{run}"]
    )
    kept_program, kept_error = await store.get_many("history", run, ["program", "error"])
    error_text, job = recorded_error or kept_error, await job_documents.read(store, run) if summary.is_job else None
    error = decode(error_text, RunError) if error_text else None
    is_going, code = await stopping.can_go_on(store, job, standing == "running"), await code_of(store, run)
    has_written = any(each.writes.keys() & {"applied", "unknown"} for each in logged)
    has_record = version is not None and closed is None and undone_by is None
    item = await attention.item_for(store, as_logged) if is_last else None
    is_open, undecided, shown, verdict = await store.get_many(
        "approval", run, ["open", approvals.UNDECIDED, "shown", "verdict"]
    )
    account = Account(
        run_text.with_words(summary, list(settled.values())),
        standing,
        [_as_settled(row, settled) for row in rows],
        [
            (run_text.with_words(each, _words_from(logged[at:], remarks)), standings[at])
            for at, each in enumerate(logged)
        ],
        _better(kept_program, code, mask),
        error if error and error.code == summary.code else None,  # A job may have gone on since its error.
        mask(await call_progress_of(store, run)) if standing == "running" else "",
        [mask(line) for line in job.progress.logs] if job else [],
        settled,
        [word for word in remarks[run].words if word.write_id in unknown and is_last and has_record],
        [decided for each in logged[first : place + 1] for decided in remarks[each.run].decisions],
        events_of(logged, remarks),
        item,
        needs_attention=bool(item and item.kinds) and await attention.is_listed(store, run),
        after_decision=await next_steps.after_decision(store, run) if verdict and has_record else "",
        can_be_decided=any((is_open, undecided)),
        can_be_struck=shown is not None and verdict is None,
        can_be_stopped=is_going,
        is_stopping=is_going and await cancels.is_cancelled(store, run),
        is_unattended=is_going and job is not None and not (job.process and await store.is_alive(job.process)),
        is_a_persons=remarks[run].is_a_persons,
        has_record=has_record,
        can_be_resumed=has_record and code is not None and wants_plan is None and not is_going,
        closed_by=closed,
        undone_by=undone_by,
        undoes=undoing and decode(undoing, Undoing).run,
        can_be_undone=bool(has_things and has_written) and not is_going and standings[-1] != "running",
    )
    return replace(account, stopped=summary.stop and await _stopped(store, account, summary.stop))


def _as_settled(row: Row, settled: Mapping[int, Settlement]) -> Row:
    word = settled.get(row.write_id or 0) if row.write == "unknown" else None
    return replace(row, write=word.status) if word else row


def _words_from(runs: Sequence[Summary], remarks: Mapping[str, Remarks]) -> list[Settlement]:
    """The first word on each write since the first of these runs. What a resume took counts, not what waited."""
    words: dict[int, Settlement] = {}
    for each, following in zip_longest(runs, runs[1:]):
        waiting = remarks[each.run].words if each.run in remarks else []
        for word in following.settled if following else waiting:
            words.setdefault(word.write_id, word)
    return list(words.values())


async def _stopped(store: Store, account: Account, stop: Stop) -> Stopped:
    async def if_resumable(run: str | None) -> str | None:
        version, *barred = await fields_of(store, run or "", "version", "closed", "undone", "wants_plan")
        summary = await read_summary(store, run) if run and version and not any(barred) else None
        return run if summary is not None and summary.state != "running" else None

    error, is_own = account.error, account.can_be_resumed and stop.resume is None
    return Stopped(
        stop,
        error.message if error else stop.message,
        error.values if error else {},
        account.item is not None and account.item.stop is not None,
        account.summary.run if is_own else await if_resumable(stop.resume),
        await if_resumable(stop.repeats[0]) if stop.repeats else None,
        None if account.summary.read_only else await _twin_of(store, stop),
    )


async def _twin_of(store: Store, stop: Stop) -> str | None:
    for run in stop.repeats:
        digest, code = await fields_of(store, run, f"run:{run}", f"code:{stop.request_digest}")
        if code is not None and digest == stop.request_digest:
            return run
    return None


def conflict_in(account: Account, note: CallNote) -> Stopped | None:
    """For a conflict that the program caught."""
    if not note.token or (account.stopped and account.stopped.stop.token == note.token):
        return None
    resume = account.summary.run if account.can_be_resumed else None
    return Stopped(Stop("conflict", note.token), note.message, note.values, resume is not None, resume)


async def notes_of(store: Store, account: Account, rows: Sequence[Row]) -> dict[int, CallNote]:
    """Why the calls among these rows failed, and the arguments of those that were not sent, by entry.

    They were masked when they were kept. Raises StoreError.
    """
    entries = [row.entry for row in rows if row.entry is not None and (row.code or row.is_skipped)]
    texts = await _kept(store, account.summary.run, [note_field(entry) for entry in entries])
    return {entry: decode(text, CallNote) for entry, text in zip(entries, texts, strict=True) if text}


def answer_to(write: Entry, mask: Mask) -> str:
    """What came back for a write that is in doubt, if anything did."""
    outcome = write.outcome.value() if write.outcome else ""
    if isinstance(outcome, HttpReply):
        outcome = f"HTTP {outcome.status}: {outcome.body_json}"
    elif isinstance(outcome, Reply):
        texts = [block["text"] for block in outcome.result.get("content") or () if "text" in block]
        outcome = "\n".join(map(str, texts)) or dumps(outcome.result)
    text, is_whole = mask.start_of(outcome.message if isinstance(outcome, Problem) else outcome, _MAX_SHOWN_ANSWER)
    return text + "…" * (not is_whole)


async def refused_of(store: Store, account: Account) -> list[RefusedCall]:
    """The calls that a person struck or denied in the plans that its chain has taken over. Raises StoreError."""
    refused = []
    for summary, _ in account.chain[-_RUNS_WITH_REMARKS:]:
        decided_in = [summary.run] * summary.is_job + ([summary.resumed] if summary.resumed else [])
        for text in filter(None, await _kept(store, summary.run, list(map(refused_field, decided_in)))):
            refused += decode(text, list[RefusedCall])
    return refused


async def _kept(store: Store, run: str, names: Sequence[str]) -> list[str | None]:
    if not names:
        return []
    recorded = await store.get_many("record", chain_of(run) or "", [on_record(name, run) for name in names])
    return [one or other for one, other in zip(recorded, await store.get_many("history", run, names), strict=True)]


async def plan_of(store: Store, run: str, mask: Mask) -> Approval | None:
    """The calls that a run plans or waits on, until another run takes them over. Raises StoreError."""
    if (approval := await approvals.read(store, run)) is None:
        return None
    calls = tuple(
        replace(
            call,
            args_json=_masked_json(call.args_json, mask),
            changes=call.changes and _masked_changes(call.changes, mask),
        )
        for call in approval.calls
    )
    cannot = tuple(replace(each, why=mask(each.why)) for each in approval.cannot)
    return replace(approval, calls=calls, partial=approval.partial and mask(approval.partial), cannot=cannot)


def _masked_json(text: str, mask: Mask) -> str:
    """If a secret stood outside any string, what is left is no longer JSON, and becomes one string."""
    if (masked := mask(text)) != text:
        try:
            json.loads(masked)
        except ValueError:
            return dumps(masked)
    return masked


async def arguments_of(store: Store, account: Account, rows: Sequence[Row], mask: Mask) -> dict[int, Excerpt]:
    """Those of the sent writes among these rows, by the write's id. Raises StoreError.

    A write is in the history of the run that sent it, and in the record of the last run of its chain.
    """
    writes = {row.write_id: row for row in rows if row.write and row.write_id}
    runs = [summary.run for summary, _ in account.chain]
    kept: dict[int, str] = {}
    for run in reversed(runs[: runs.index(account.summary.run) + 1]):
        if not (lacking := [write_id for write_id in writes if write_id not in kept]):
            break
        texts = await store.get_many("history", run, [write_field(write_id) for write_id in lacking])
        kept |= {write_id: text for write_id, text in zip(lacking, texts, strict=True) if text}
    recorded = await _recorded_arguments(store, runs[-1], list(writes.values()))
    found = {write_id: _better(kept.get(write_id), recorded.get(write_id), mask) for write_id in writes}
    return {write_id: excerpt for write_id, excerpt in found.items() if excerpt}


async def changes_of(store: Store, account: Account, rows: Sequence[Row], mask: Mask) -> dict[int, Changes]:
    """What the checked writes among these rows changed, by id, while their record lasts. Raises StoreError."""
    chain, writes = chain_of(account.summary.run) or "", [row for row in rows if row.write in ("applied", "unknown")]
    things = await store.get_many("things", chain, [f"thing:{row.entry}" for row in writes])
    checked = {row.write_id: (row, decode(text, Thing)) for row, text in zip(writes, things, strict=True) if text}
    found = {}
    for write_id, args_json in (await _recorded_arguments(store, chain, [row for row, _ in checked.values()])).items():
        if write_id is not None and (changes := changes_made(checked[write_id][1], json.loads(args_json))) is not None:
            found[write_id] = _masked_changes(changes, mask)
    return found


def _masked_changes(changes: Changes, mask: Mask) -> Changes:
    def masked(value: Any) -> Any:
        return json.loads(_masked_json(dumps(value), mask))

    return tuple(replace(each, old=masked(each.old), new=masked(each.new), diff=mask(each.diff)) for each in changes)


async def _recorded_arguments(store: Store, run: str, rows: Sequence[Row]) -> dict[int | None, str]:
    """Only the fields that are needed are read, since a record can hold many megabytes of results."""
    names = [f"{kind}:{row.entry}" for row in rows for kind in ("entry", "args")]
    texts = await store.get_many("record", chain_of(run) or "", names)
    found = {}
    for row, facts_text, args_json in zip(rows, texts[::2], texts[1::2], strict=True):
        facts = json.loads(facts_text or "{}")
        if args_json and (facts.get("write_id"), facts.get("name")) == (row.write_id, row.name):
            found[row.write_id] = args_json
    return found


def _better(kept: str | None, recorded: str | None, mask: Mask) -> Excerpt | None:
    """The history comes first, because it was masked by the gateway that knew the run's own secrets."""
    excerpt = decode(kept, Excerpt) if kept else None
    if recorded and not (excerpt and excerpt.is_whole):
        return Excerpt(*mask.start_of(recorded, _MAX_SHOWN))
    return excerpt
