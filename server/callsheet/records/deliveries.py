"""What became of the envelope of a chain's latest run. For a job it is the answer with its id that counts.

It is pending until the record has `delivered` or `lost`. Neither field is ever taken off, and `lost` wins, so it moves
only one way, in whatever order the commits land. A chain leaves the index only on condition that it is not lost.
"""

from collections.abc import Sequence

from callsheet.records import cancels, log_tags
from callsheet.records.record import Listed, Record, read_record
from callsheet.records.run_log import attention_in_log
from callsheet.rules.repeats import Delivery
from callsheet.store.base import Change, GivesWay, Space, Store

# These say when a chain's reads, its things and its log give way.
_OF_A_FINISHED_CHAIN = GivesWay.FIRST, GivesWay.OLD_VALUES, GivesWay.LAST
_OF_AN_UNFINISHED_CHAIN = GivesWay.UNFINISHED_READS, GivesWay.NEVER, GivesWay.NEVER


def delivery_of(delivered: str | None, lost: str | None) -> Delivery:
    return "lost" if lost else "delivered" if delivered else "pending"


async def note_lost(store: Store, listed: Listed) -> None:
    """Raises StoreError."""
    marks = _marks(listed, is_finished=False)
    lost = listed.change({"lost": "1"}, gives_way=GivesWay.NEVER)
    await store.commit([lost, *marks, attention_in_log(listed.run, is_needed=True), *listed.in_index(is_listed=True)])


async def note_delivered(store: Store, listed: Listed, *, is_finished: bool, cancel_key: str | None = None) -> None:
    """On replicas a delivery counts only if no replica has heard of a cancel. Raises StoreError."""
    changes = [listed.change({"delivered": "1"}, gives_way=GivesWay.LAST if is_finished else None, lost=None)]
    if is_finished:
        changes += [*_marks(listed, is_finished=True), *listed.in_index(is_listed=False)]
        if await store.get("log", listed.run, log_tags.LEFTOVERS) is None:
            changes.append(attention_in_log(listed.run, is_needed=False))
    if cancel_key is not None:
        changes.append(cancels.unless_cancelled(cancel_key, listed.run))
    if not await store.commit(changes) and cancel_key is not None:
        await note_lost(store, listed)  # The replica that took the cancel may have found no record yet.


async def note_for(store: Store, run: str, *, is_delivered: bool, has_succeeded: bool = False) -> None:
    """For a run that may be another gateway's. Raises StoreError."""
    if (record := await read_record(store, run)) is None or record.run != run:
        return
    if is_delivered:
        await note_delivered(store, record.listed, is_finished=has_succeeded and not _has_doubts(record))
    else:
        await note_lost(store, record.listed)


def _has_doubts(record: Record) -> bool:
    return any(entry.write_status == "unknown" for entry in record.entries)


def _marks(listed: Listed, *, is_finished: bool) -> Sequence[Change]:
    ranks = _OF_A_FINISHED_CHAIN if is_finished else _OF_AN_UNFINISHED_CHAIN
    keys: dict[Space, str] = {"reads": listed.chain, "things": listed.chain, "log": listed.run}
    return [
        Change(space, key, {}, None, gives_way=rank) for (space, key), rank in zip(keys.items(), ranks, strict=True)
    ]
