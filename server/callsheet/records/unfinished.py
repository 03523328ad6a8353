"""Finds the earlier chains that a request or a write would repeat. The index is described in `record.py`."""

import asyncio
from collections.abc import Callable, Mapping

from callsheet.core.policy import Caller
from callsheet.core.request import Settled
from callsheet.records import job_documents
from callsheet.records.accounts import accounts_of
from callsheet.records.deliveries import delivery_of
from callsheet.records.record import Listed, Record, in_index, index_name, may_lack_writes, read_record
from callsheet.records.stored import decode
from callsheet.rules.entry import Entry, Key
from callsheet.rules.epoch import End, Epoch, chain_of
from callsheet.rules.repeats import Chain, Latest, counts, standing_of
from callsheet.rules.servers import compare
from callsheet.store.base import Store
from callsheet_connectors import clock
from callsheet_connectors.connector import Connector

_OTHER_REPLICA_WAIT_S = 0.75
_POLL_S = 0.02
_OF_THE_LATEST = ("run", "epoch", "ended", "delivered", "lost", "unattended", "stored_at", "closed")


async def latest_of(store: Store, chain: str, *, waits: bool) -> Latest | None:
    """None if its record is gone or closed, or it may only read. Raises StoreError.

    With `waits`, a gateway that could be about to store a run's end, or what became of its envelope, gets a moment to.
    """
    give_up_at = clock.monotonic() + _OTHER_REPLICA_WAIT_S
    while True:
        latest, may_have_news = await _look_at(store, chain)
        if not (waits and may_have_news) or clock.monotonic() > give_up_at:
            return latest
        await asyncio.sleep(_POLL_S)


async def _look_at(store: Store, chain: str) -> tuple[Latest | None, bool]:
    run, epoch_text, ended, delivered, lost, unattended, stored_at, closed = await store.get_many(
        "record", chain, _OF_THE_LATEST
    )
    if run is None or epoch_text is None or closed is not None:
        return None, False
    epoch, delivery = decode(epoch_text, Epoch), delivery_of(delivered, lost)
    is_alive, is_elsewhere = await store.is_alive(epoch.process), epoch.process != store.process_id
    is_going = ended is None and is_alive and delivery != "delivered"  # The store may have had no end yet.
    code, began_at = decode(ended, End).code if ended else "interrupted", epoch.began_at
    may_have_news = delivery == "pending" and is_alive and (is_elsewhere or bool(unattended and ended))
    if epoch.is_job and (job := await job_documents.read(store, run)) is not None:
        if job.about.read_only:  # It can only plan, so nothing that it does could be repeated.
            return None, False
        is_going = job.state != "ended" and (job.about.endpoint is not None or await store.is_alive(job.process))
        code, began_at = job.result.code if job.state == "ended" and job.result else "interrupted", job.about.began_at
        may_have_news |= job.state == "running" and is_alive and is_elsewhere
    silent_for_s = clock.now() - float(stored_at or epoch.began_at)
    is_attended, is_resume = is_alive and not unattended, epoch.resumed_in > 1
    latest = Latest(run, delivery, is_going, epoch.is_job, code, is_attended, is_resume, began_at, silent_for_s)
    return latest, may_have_news


class UnfinishedChains:
    """Looks on behalf of one run, and remembers what it has read, since the same chains come up for each write."""

    def __init__(
        self,
        store: Store,
        caller: Caller,
        own: str,
        connectors: Mapping[str, Connector],
        stands: Callable[[Entry], bool],
    ) -> None:
        self._store, self._caller, self._own, self._connectors, self._stands = store, caller, own, connectors, stands
        self._records: dict[str, Record] = {}
        self._waited_for: set[str] = set()

    async def listed_under(self, key: Key) -> list[str]:
        """Raises StoreError."""
        listed = await self._store.read("unfinished", index_name(self._caller.name, key))
        return sorted(chain for chain in listed if chain != self._own)

    async def chain(self, name: str, key: Key, *, waits: bool = True, needs_end: bool = False) -> Chain | None:
        """None if it is a namesake's or on other servers, or with `needs_end` if it is simply still going.

        Raises StoreError.
        """
        latest = await latest_of(self._store, name, waits=waits and name not in self._waited_for)
        if waits:
            self._waited_for.add(name)
        if latest is not None and needs_end and standing_of(latest) == "going" and not latest.is_resume:
            return None
        if latest is None or (record := await self._record_of(name)) is None:
            await self._store.commit([in_index(self._caller.name, key, name, is_listed=False)])
            return None
        if record.run != latest.run:  # It was resumed between the two reads, so `latest` says nothing of this record.
            return await self.chain(name, key, waits=waits, needs_end=needs_end)
        comparison = compare(record.servers, self._connectors, await accounts_of(record.servers, self._connectors))
        if comparison.other_servers or not self._caller.owns(record.head) or f"lifted:{key[1]}" in record.fields:
            return None
        settled = {word.write_id: word.status for word in record.settlements}
        undone = record.undone_writes
        sent = (entry for entry in record.entries if self._stands(entry) and entry.write_id not in undone)
        writes = [write for write in (as_settled(e, settled) for e in sent) if counts(write, latest)]
        has_earlier_writes = any(map(record.epoch.inherits, writes))
        may_lack = (
            latest.code == "interrupted" and not latest.is_going and await may_lack_writes(self._store, record.run)
        )
        chain = Chain(latest, writes, has_earlier_writes, comparison.differences, "undone" in record.fields, may_lack)
        if not latest.is_going and standing_of(latest) != "going" and not chain.is_unfinished:
            version, lost = record.fields["version"], record.fields.get("lost")
            listed = record.listed
            await self._store.commit(
                [
                    listed.change({"run": record.run}, version=version, lost=lost),
                    *listed.in_index([key], is_listed=False),
                ]
            )
        return chain

    async def close(self, chain: Chain, by: str) -> bool:
        """It is being run again, so it can no longer be resumed. False if it just has been. Raises StoreError."""
        listed = self._listed(chain)
        return await self._store.commit([listed.change({"closed": by}), *listed.in_index(is_listed=False)])

    async def lift(self, chain: Chain, key: Key, by: str) -> None:
        """This one write of it is being made again. Raises StoreError."""
        listed = self._listed(chain)
        await self._store.commit([listed.change({f"lifted:{key[1]}": by}), *listed.in_index([key], is_listed=False)])

    def _listed(self, chain: Chain) -> Listed:
        return self._records[chain_of(chain.latest.run) or ""].listed

    async def _record_of(self, name: str) -> Record | None:
        known = self._records.get(name)
        if known is not None:
            version, settled = await self._store.get_many("record", name, ["version", "settled"])
            if (version, settled) == (known.fields["version"], known.fields.get("settled")):
                return known
        if (record := await read_record(self._store, name)) is not None:
            self._records[name] = record
        return record


def as_settled(entry: Entry, words: Mapping[int, Settled]) -> Entry:
    is_settled = entry.write_id in words and entry.write_status == "unknown"
    return entry.changed(status=words[entry.write_id or 0]) if is_settled else entry
