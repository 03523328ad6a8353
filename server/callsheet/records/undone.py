"""The record of a chain that is being undone: finding it, closing it to resumes, and noting which writes are undone."""

from collections.abc import Collection

from callsheet.core.policy import Caller
from callsheet.core.problems import RunEnded
from callsheet.records.claim import no_record
from callsheet.records.live_runs import LiveRuns
from callsheet.records.record import WRITES_LAST_S, Record, read_record
from callsheet.records.stored import encode
from callsheet.records.unfinished import as_settled, latest_of
from callsheet.rules.entry import Entry
from callsheet.rules.epoch import chain_of
from callsheet.rules.stops import cannot_resume
from callsheet.store.base import Change, Store


async def record_to_undo(store: Store, live: LiveRuns, caller: Caller, run: str) -> Record:
    """Any run of a chain stands for all of it. Raises RunEnded or StoreError."""
    await live.store_what_is_left_of(run)
    record = await read_record(store, run, with_things=True)
    if record is None or not caller.owns(record.head) or not record.has_had(run):
        raise no_record(run)
    latest = await latest_of(store, record.chain, waits=False)
    is_unended = record.end is None or "listening" in record.fields
    if (latest is not None and latest.is_going) or (is_unended and await store.is_alive(record.epoch.process)):
        message = f"Run {record.run} has not ended, so it cannot be undone yet."
        raise RunEnded(cannot_resume("not_ended", message, "Wait for it to end, or cancel it, and send this again."))
    return record


def writes_of(record: Record) -> list[Entry]:
    """Its applied and unknown writes."""
    words = {word.write_id: word.status for word in record.settlements}
    entries = (as_settled(entry, words) for entry in record.entries if entry.write_status)
    return [entry for entry in entries if entry.may_have_happened]


async def close(store: Store, run: str, by: str) -> None:
    """Before an undo's first write. Raises RunEnded if the chain has gone on since, or StoreError."""
    chain = chain_of(run) or ""
    if await store.commit([Change("record", chain, {"undone": by}, WRITES_LAST_S, {"run": run})]):
        return
    if (latest := await store.get("record", chain, "run")) is not None:
        message = f"Run {run} has been resumed since this undo was planned, by run {latest}. Nothing was undone."
        hint = f'Call execute_read_code with undo: "{latest}" for a new plan.'
        raise RunEnded(cannot_resume("already_resumed", message, hint, successor=latest))


async def note(store: Store, run: str, by: str, write_ids: Collection[int]) -> None:
    """Raises StoreError."""
    fields = {f"undid:{by}": encode(list(write_ids))}
    await store.commit([Change("record", chain_of(run) or "", fields, WRITES_LAST_S, {"run": run})])
