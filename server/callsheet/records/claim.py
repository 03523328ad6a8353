"""Finds a record that is fit to be claimed, and claims it. Of several that try at once, only one succeeds."""

import asyncio
from collections.abc import Collection, Sequence
from contextlib import suppress

from callsheet.core.policy import Caller
from callsheet.core.problems import RunEnded, quoted
from callsheet.records.journal import Conflict, Journal, Superseded
from callsheet.records.live_runs import LiveRuns
from callsheet.records.record import Record, may_lack_writes, read_record
from callsheet.records.stored import encode
from callsheet.rules.epoch import End
from callsheet.rules.stops import cannot_resume, incomplete_token, record_incomplete
from callsheet.store.base import Change, Store, StoreError
from callsheet_connectors import clock
from callsheet_connectors.tasks import TaskOwner

_POLL_S = 0.05
_END_WAIT_S = 4  # A run that was cancelled, or whose store has just come back, is on record as ended within this.
_SILENT_AFTER_S = 30
_READ_AND_FINISH = "read what the run's writes did, and send a new program that makes only those that are missing."


async def resumable(store: Store, live: LiveRuns, caller: Caller, run: str, tokens: Collection[str]) -> Record:
    """That of an ended run which nothing has resumed, with every late answer that can still come.

    The caller bounds the wait for those answers. Raises RunEnded if the run cannot be resumed, or StoreError.
    """
    began_at = clock.monotonic()
    while True:
        await live.store_what_is_left_of(run)
        was_running_here, waited_s = run in live.running, clock.monotonic() - began_at
        record = await read_record(store, run, with_reads=True)
        if record is None or not caller.owns(record.head) or not record.has_had(run):
            raise no_record(run)
        if "closed" in record.fields:
            message = f"Run {run} cannot be resumed, because run {record.fields['closed']} has made it all again."
            raise RunEnded(cannot_resume("closed", message, "If that run did not finish, resume it instead."))
        if "undone" in record.fields:
            message = f"Run {run} cannot be resumed, because run {record.fields['undone']} has undone its writes."
            raise RunEnded(cannot_resume("undone", message, "To do the work again, send its code without `resume`."))
        silent_for_s = clock.now() - float(record.fields.get("stored_at", clock.now()))
        is_complete = record.end is not None and ("listening" not in record.fields or silent_for_s > _SILENT_AFTER_S)
        if record.run != run:
            has_only_claimed = record.end is None and "stored_at" not in record.fields
            if not has_only_claimed or waited_s > _END_WAIT_S / 2:  # Such a claim may yet be given back.
                raise _already_resumed(run, record.run)
        elif is_complete or "gone_back" in record.fields or not await store.is_alive(record.epoch.process):
            return _unless_incomplete(record, tokens) if await may_lack_writes(store, run) else record
        elif record.epoch.process == store.process_id and not was_running_here:
            # If it has an end, only late answers were lost, and those writes stay unknown.
            return record if record.end else _unless_incomplete(record, tokens)
        elif record.end is None and waited_s > _END_WAIT_S:
            raise _not_ended(run, silent_for_s)
        await _wait_for_change(store, record)


async def claim(journal: Journal, record: Record, along: Sequence[Change], live: LiveRuns, owner: TaskOwner) -> bool:
    """Commit the claim that the journal has prepared. False if the record has changed. Raises StoreError."""

    async def give_back() -> None:
        """Nobody has been told of this run, so the earlier one must be the one to resume again."""
        if await journal.has_claim_landed():
            marks = {name: record.fields.get(name) for name in ("delivered", "lost", "unattended", "stored_at")}
            journal.set_fields(marks, run=record.run, ended=encode(record.end or End("interrupted")))
            with suppress(Superseded, Conflict):
                await journal.flush()

    try:
        await journal.flush(along)
    except (Superseded, Conflict):
        return False
    except (StoreError, asyncio.CancelledError):  # It may have been stored although its reply never came.
        owner.spawn(live.keep_trying(give_back, record.run), is_optional=True)
        raise
    return True


def _unless_incomplete(record: Record, tokens: Collection[str]) -> Record:
    if (token := incomplete_token(record.fields["version"])) not in tokens:
        raise RunEnded(record_incomplete(record.run, token))
    return record


async def _wait_for_change(store: Store, record: Record) -> None:
    for _ in range(10):
        await asyncio.sleep(_POLL_S)
        if await store.get("record", record.chain, "version") != record.fields["version"]:
            return


def no_record(run: str) -> RunEnded:
    message = (
        f"There is no record of run {quoted(run)}. A record belongs to its caller, and lasts seven days, or a day if "
        "nothing was written. That of a run that succeeded can go sooner, and a store that restarts without saving "
        "loses them all."
    )
    hint = f"Check the id against the envelope's `run`. If the record is gone, {_READ_AND_FINISH}"
    return RunEnded(cannot_resume("no_record", message, hint))


def _already_resumed(run: str, latest: str) -> RunEnded:
    message, hint = f"Run {run} has already been resumed, by run {latest}.", f'To go on, pass resume: "{latest}".'
    return RunEnded(cannot_resume("already_resumed", message, hint, successor=latest), run=latest)


def _not_ended(run: str, silent_for_s: float) -> RunEnded:
    if silent_for_s <= _SILENT_AFTER_S:
        problem = cannot_resume("not_ended", f"Run {run} has not ended.", "Wait for it to end, then resume it.")
        return RunEnded(problem, run=run)
    message = (
        f"Run {run} is not on record as ended, and its gateway, which is alive, has stored nothing of it for "
        f"{silent_for_s:.0f} s. Either that gateway cannot reach the store, or the store has lost the run's end."
    )
    hint = f"Resume it again in a minute. If this repeats, the record may lack writes: {_READ_AND_FINISH}"
    return RunEnded(cannot_resume("not_ended", message, hint))
