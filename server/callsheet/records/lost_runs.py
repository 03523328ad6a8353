"""Finds an earlier run that a request or a write would repeat without the agent knowing of it.

The index that it reads is described in `record.py`. A lost run stops repeats until the agent has been told of it. That
is noted, in a document of its own, only once the envelope that says so has been delivered. So is the
delivery of a plan that has changed.
"""

import asyncio
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, Literal

from msgspec import Struct

from callsheet.records import jobs
from callsheet.records.entry import Key
from callsheet.records.record import (
    FAILED,
    LOST,
    RECORD_TTL_S,
    Record,
    index_changes,
    index_name,
    read_record,
)
from callsheet.records.servers import Comparison, compare
from callsheet.store.base import Change, Store
from callsheet_connectors import clock
from callsheet_connectors.connector import Connector

Kind = Literal["lost", "running", "failed"]

TELLING, TOLD = "telling", "told"

_RUNNING_COUNTS_AFTER_S = 5  # Sooner than this, an identical request is more likely meant than sent again.
_OTHER_REPLICA_WAIT_S = 0.75
_POLL_S = 0.02
_NOTES_WAIT_S = 5
_TOLD_TTL_S = 86_400


class Earlier(Struct, frozen=True):
    kind: Kind
    record: Record
    comparison: Comparison
    goes_on: bool = False  # It is a job that has not ended, and will not end with its gateway.

    @property
    def told_note(self) -> str:
        """Telling one project of a run does not spend the guard for another, whose `env` or folder differs."""
        return f"told:{self.record.run}:{self.kind}:{self.comparison.digest}"


def changed_plan_note(run: str) -> str:
    return f"told:{run}:plan_changed"


class LostRuns:
    """What all the runs of one gateway share."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self._notes: defaultdict[str, set[asyncio.Future[Any]]] = defaultdict(set)

    def wait_first_for(self, caller: str, noting: asyncio.Future[Any]) -> None:
        """A client can send its next request before what became of the last one is in the store."""

        def noted(_: object) -> None:
            self._notes[caller].discard(noting)
            if not self._notes[caller]:
                del self._notes[caller]

        self._notes[caller].add(noting)
        noting.add_done_callback(noted)

    async def wait_for_notes(self, caller: str) -> None:
        if caller in self._notes:
            await asyncio.wait(self._notes[caller], timeout=_NOTES_WAIT_S)

    async def was_failure_delivered(self, record: Record) -> bool:
        """For a run that wrote. Its replica may need a moment to note the delivery. Raises StoreError."""
        await self.wait_for_notes(record.head.caller)
        if not record.index_keys:
            return False
        name = index_name(record.head.caller, min(record.index_keys))
        return await _value_once_not(self.store, name, record.run, record.head.process) == FAILED

    async def was_changed_plan_delivered(self, record: Record) -> bool:
        """For a run that ended with `plan_changed`. Its replica may need a moment to note that. Raises StoreError."""
        job = await jobs.read(self.store, record.run) if record.is_of_a_job else None
        if job is not None and (job.result is None or job.result.code != "plan_changed"):
            return False  # The agent knows of the job, but the job's own answer never had that plan.
        await self.wait_for_notes(record.head.caller)
        return await _value_once_not(self.store, changed_plan_note(record.run), "told", None, TELLING) == TOLD

    async def is_marked_lost(self, run: str) -> bool:
        """Raises StoreError."""
        if (record := await read_record(self.store, run)) is None or "request" not in record.fields:
            return False
        return await self.store.get("undelivered", index_name(record.head.caller, record.request_key), run) == LOST

    async def mark_lost(self, run: str) -> None:
        """Raises StoreError."""
        await self.mark(run, LOST)

    async def mark(self, run: str, value: str | None) -> None:
        """Say in the index what became of the envelope of a run of any replica. Raises StoreError."""
        if (record := await read_record(self.store, run)) is not None:
            mark = Change("record", run, {}, RECORD_TTL_S, expect={"successor": None}, gives_way=False)
            await self.store.commit([*index_changes(record.head.caller, run, record.index_keys, value), mark])

    async def set_told(self, note: str, value: str | None, along: Sequence[Change] = ()) -> None:
        """Raises StoreError."""
        await self.store.commit([Change("undelivered", note, {"told": value}, _TOLD_TTL_S), *along])


class Lookout:
    """Looks on behalf of one run, and remembers what it has read, since the same runs come up for each write."""

    def __init__(self, lost_runs: LostRuns, caller: str, own_run: str, connectors: Mapping[str, Connector]) -> None:
        self._lost_runs, self._store = lost_runs, lost_runs.store
        self._caller, self._own_run, self._connectors = caller, own_run, connectors
        self._records: dict[str, tuple[Record, set[Key]] | None] = {}
        self._waited_for: set[str] = set()
        self._has_waited_for_notes = False

    async def find(self, key: Key, *, is_request: bool) -> Earlier | None:
        """A run that must stop this one, or else one that it repeats knowingly. Raises StoreError."""
        if not self._has_waited_for_notes:
            await self._lost_runs.wait_for_notes(self._caller)
            self._has_waited_for_notes = True
        known: Earlier | None = None
        for run, value in (await self._store.read("undelivered", index_name(self._caller, key))).items():
            if run == self._own_run or (kind := await self._kind_of(run, key, value, is_request)) is None:
                continue
            if (earlier := await self._confirmed(kind, run, key)) is None:
                continue
            if kind != "failed" and not await self._was_told(earlier):
                return earlier
            if kind != "running":
                if known is not None and value == FAILED:
                    await self._unlist(run, key)  # One such run is enough for a warning, and the list stays short.
                known = known or Earlier("failed", earlier.record, earlier.comparison)
        return known

    async def _kind_of(self, run: str, key: Key, value: str | None, is_request: bool) -> Kind | None:
        is_elsewhere = value not in (LOST, FAILED, self._store.process_id)
        if is_elsewhere and run not in self._waited_for and await self._confirmed("running", run, key):
            self._waited_for.add(run)
            value = await self._value_after_a_moment(run, key, value)
        if value is None or value == FAILED:
            return None if value is None else "failed"
        if value == LOST or not await self._store.is_alive(value):
            return "lost"
        if not is_request:
            return None
        began_at, later_leg = await self._store.get_many("record", run, ["began_at", "leg"])
        is_old = began_at and clock.now() - float(began_at) >= _RUNNING_COUNTS_AFTER_S
        return "running" if is_old or later_leg else None  # The id of a job that was taken up may never have arrived.

    async def _value_after_a_moment(self, run: str, key: Key, process: str | None) -> str | None:
        """The client may just have hung up on that run, which its own replica needs a moment to notice and store."""
        if process is None or not await self._store.is_alive(process):
            return process
        value = await _value_once_not(self._store, index_name(self._caller, key), run, process)
        del self._records[run]  # It may have written more meanwhile.
        return value

    async def _confirmed(self, kind: Kind, run: str, key: Key) -> Earlier | None:
        """The index lists a write before it is sent, so only the record says whether it may have happened."""
        cached = self._records.get(run)
        if run not in self._records or (cached is not None and cached[0].end is None and kind != "running"):
            record = await read_record(self._store, run)
            cached = self._records[run] = None if record is None else (record, record.index_keys)
        if cached is None or key not in cached[1]:
            if cached is None or cached[0].end is not None or "successor" in cached[0].fields:
                await self._unlist(run, key)
            return None
        record = cached[0]
        goes_on = record.is_of_a_job and kind != "failed" and await self._goes_on(run)
        may_write_unseen = goes_on and (kind == "lost" or "leg" in record.fields)
        comparison = compare(record.servers, self._connectors)
        if comparison.other_servers or not (record.has_written or may_write_unseen):
            return None
        return Earlier(kind, record, comparison, goes_on)

    async def _goes_on(self, run: str) -> bool:
        if (job := await jobs.read(self._store, run)) is None or job.state == "ended":
            return False
        return job.about.endpoint is not None or await self._store.is_alive(job.process)

    async def _was_told(self, earlier: Earlier) -> bool:
        """Another run's envelope may be on its way to say so. If that is not soon known to have arrived, it has not."""
        return await _value_once_not(self._store, earlier.told_note, "told", TELLING) == TOLD

    async def _unlist(self, run: str, key: Key) -> None:
        await self._store.commit(index_changes(self._caller, run, [key], None))


async def _value_once_not(store: Store, name: str, field: str, *passing: str | None) -> str | None:
    """A value of the index. While it is one of these, another replica gets a moment to change it. Raises StoreError."""
    give_up_at = clock.monotonic() + _OTHER_REPLICA_WAIT_S
    while (value := await store.get("undelivered", name, field)) in passing and clock.monotonic() < give_up_at:
        await asyncio.sleep(_POLL_S)
    return value
