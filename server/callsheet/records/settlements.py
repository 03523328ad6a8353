"""A person's word on an unknown write. It waits on the record for the next resume, and the log keeps who gave it."""

import json
from collections.abc import Mapping

from callsheet.core.problems import quoted
from callsheet.core.request import Settled
from callsheet.core.text import dumps
from callsheet.records import jobs
from callsheet.records.entry import Entry
from callsheet.records.log_codec import decode_settlement, encode_settlement
from callsheet.records.log_rows import Settlement
from callsheet.records.record import RECORD_TTL_S, Record, read_record
from callsheet.records.run_log import note_in_log
from callsheet.store.base import Change, Store
from callsheet_connectors import clock

_PREFIX = "settled:"


class NothingToSettle(Exception):
    """The message says why, and what to do instead."""


def among(fields: Mapping[str, str]) -> list[Settlement]:
    """Those in a record, or in a run's part of the log."""
    found = [decode_settlement(json.loads(text)) for name, text in fields.items() if name.startswith(_PREFIX)]
    return sorted(found, key=lambda settlement: settlement.at)


async def unknown_write(store: Store, run: str, write_id: int) -> tuple[Record, Entry]:
    """Raises NothingToSettle or StoreError."""
    if (record := await read_record(store, run)) is None:
        raise NothingToSettle(f"The record of run {quoted(run)} is gone, so it can be neither settled nor resumed.")
    if successor := record.fields.get("successor"):
        raise NothingToSettle(f"Run {run} has been resumed as {successor}. If the write is unknown there, settle that.")
    if record.end is None and await store.is_alive(record.head.process):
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
    name = f"{_PREFIX}{write_id}"
    word = dumps(encode_settlement(Settlement(write_id, entry.name, status, by, clock.now())))
    lasts_a_day = await jobs.read(store, run) or await store.get("approval", run, "shown")
    ttl_s = jobs.JOB_TTL_S if lasts_a_day else RECORD_TTL_S
    unchanged = {"head": record.fields["head"], "successor": None}
    on_record = Change("record", run, {name: word}, ttl_s, expect=unchanged, gives_way=False)
    if not await store.commit([on_record, note_in_log(run, name, word)]):
        raise NothingToSettle(f"Run {run} was resumed a moment ago, without this.")
