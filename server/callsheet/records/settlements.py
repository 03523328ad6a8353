"""A person's word on an unknown write. It waits on the record for the next resume, and the log keeps who gave it."""

from callsheet.core.problems import quoted
from callsheet.core.request import Settled
from callsheet.records.record import Record, read_record
from callsheet.records.run_log import attention_in_log, note_in_log
from callsheet.records.stored import encode
from callsheet.rules.entry import Entry
from callsheet.rules.settling import Settlement
from callsheet.store.base import Store
from callsheet_connectors import clock


class NothingToSettle(Exception):
    """The message says why, and what to do instead."""


async def unknown_write(store: Store, run: str, write_id: int) -> tuple[Record, Entry]:
    """Raises NothingToSettle or StoreError."""
    if (record := await read_record(store, run)) is None or not record.has_had(run):
        raise NothingToSettle(f"The record of run {quoted(run)} is gone, so it can be neither settled nor resumed.")
    if (successor := record.run) != run:
        raise NothingToSettle(f"Run {run} has been resumed as {successor}. If the write is unknown there, settle that.")
    if record.end is None and await store.is_alive(record.epoch.process):
        raise NothingToSettle(f"Run {run} has not ended. Stop it, or wait for its end.")
    if (entry := next((each for each in record.entries if each.write_id == write_id), None)) is None:
        raise NothingToSettle(f"Run {run} has no write {write_id}.")
    if entry.status not in ("unknown", "sending"):
        known = entry.status if entry.status in ("applied", "failed") else "not sent"
        raise NothingToSettle(f"Write {write_id} is known to be {known}, so there is nothing to settle.")
    return record, entry


async def settle(store: Store, run: str, write_id: int, status: Settled, *, by: str) -> None:
    """It replaces an earlier word on the same write. Raises NothingToSettle or StoreError."""
    record, entry = await unknown_write(store, run, write_id)
    word = Settlement(write_id, entry.name, status, by, clock.now())
    words = [*(each for each in record.settlements if each.write_id != write_id), word]
    on_record = record.listed.change({"settled": encode(words)}, settled=record.fields.get("settled"))
    in_log = [note_in_log(run, f"settled:{write_id}", encode(word))]
    if status == "failed":  # That leaves work to do, even if an earlier word had taken the run off the list.
        in_log.append(attention_in_log(run, is_needed=True))
    if not await store.commit([on_record, *in_log]):
        raise NothingToSettle(f"Run {run} was resumed or settled a moment ago, without this.")
