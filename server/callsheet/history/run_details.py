"""All that can still be told of one run, from the log, the history and its record."""

import json
from collections.abc import Sequence
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from callsheet.core.text import dumps
from callsheet.history import chains, run_text
from callsheet.history.masking import Mask
from callsheet.history.payloads import Excerpt, RunError, write_field
from callsheet.records import approvals, cancels, job_documents
from callsheet.records.log_shapes import Decided, Row, Summary
from callsheet.records.record import code_of, fields_of
from callsheet.records.run_log import call_progress_of, decisions_of
from callsheet.records.stored import decode
from callsheet.rules.changes import FieldChange, changes_made
from callsheet.rules.epoch import chain_of
from callsheet.rules.plan import Approval
from callsheet.rules.settling import Settlement
from callsheet.rules.things import Thing
from callsheet.store.base import Store

Changes = tuple[FieldChange, ...]

_MAX_SHOWN = 1_048_576  # characters of a program, or of one write's arguments

_RUNS_WITH_DECISIONS = 10


class Account(Struct, frozen=True):
    summary: Summary
    standing: str
    rows: list[Row]
    chain: list[tuple[Summary, str]]  # oldest first, each with its standing
    program: Excerpt | None
    error: RunError | None
    progress: str  # what a server last said of a call that is under way
    words: list[Settlement]  # a person's, which no resume has applied
    decisions: list[Decided]  # its own, after those of the runs that led up to it
    can_be_decided: bool
    can_be_struck: bool  # It has a plan that nobody has decided, whether or not policy asks for that.
    can_be_stopped: bool
    is_stopping: bool
    has_record: bool  # that a resume could take over
    undone_by: str | None = None
    can_be_undone: bool = False  # Its chain has ended, and has checked writes on record.

    @property
    def successor(self) -> str | None:
        runs = [summary.run for summary, _ in self.chain]
        return next(iter(runs[runs.index(self.summary.run) + 1 :]), None)


async def account_of(store: Store, run: str, mask: Mask) -> Account | None:
    """Raises StoreError."""
    if (found := await run_text.one(store, run)) is None:
        return None
    summary, rows = found
    as_logged = replace(summary, state="waiting") if summary.state == "paused" else summary
    chain = [(each, await run_text.standing_of(store, each)) for each in await chains.chain_of(store, as_logged)]
    standing = next(standing for each, standing in chain if each.run == run)
    version, settled, closed = await fields_of(store, run, "version", "settled", "closed")
    has_things, undone_by = await store.get_many("record", chain_of(run) or "", ["has_things", "undone"])
    recorded_error = await store.get("record", chain_of(run) or "", f"error:{run}")
    kept_program, kept_error = await store.get_many("history", run, ["program", "error"])
    error_text, job = recorded_error or kept_error, await job_documents.read(store, run) if summary.is_job else None
    error = decode(error_text, RunError) if error_text else None
    unknown = {row.write_id for row in rows if row.write == "unknown"}
    words = decode(settled or "[]", list[Settlement])
    is_going = job.state != "ended" if job else standing == "running"
    has_written = any(each.writes.keys() & {"applied", "unknown"} for each, _ in chain)
    runs = [each.run for each, _ in chain]
    leading_up = runs[: runs.index(run) + 1]
    is_open, undecided, shown, verdict = await store.get_many(
        "approval", run, ["open", approvals.UNDECIDED, "shown", "verdict"]
    )
    return Account(
        summary,
        standing,
        rows,
        chain,
        _better(kept_program, await code_of(store, run), mask),
        error if error and error.code == summary.code else None,  # A job may have gone on since its error.
        mask(await call_progress_of(store, run)) if standing == "running" else "",
        [word for word in words if word.write_id in unknown],
        [decided for each in leading_up[-_RUNS_WITH_DECISIONS:] for decided in await decisions_of(store, each)],
        can_be_decided=any((is_open, undecided)),
        can_be_struck=shown is not None and verdict is None,
        can_be_stopped=is_going,
        is_stopping=is_going and await cancels.is_cancelled(store, run),
        has_record=version is not None and closed is None and undone_by is None,
        undone_by=undone_by,
        can_be_undone=bool(has_things and has_written) and not is_going and chain[-1][1] != "running",
    )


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
