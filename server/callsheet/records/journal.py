"""Keeps one run's record and log in the store, in step with what the run does.

The journal holds the whole record in memory, and each commit sends only what has changed. Every commit expects the
version that the one before it left. If the store has another, either a successor or a later leg has taken the record
over, and this run must stop, or the store has lost something, and the whole record is stored again. So a stored record
never has gaps.
"""

import asyncio
from collections.abc import Iterable, Mapping, Sequence
from copy import copy

from msgspec import Struct

from callsheet.records.codec import encode_facts, encode_head, encode_outcome
from callsheet.records.entry import Entry, Head, Key, Outcome, StoredOutcome
from callsheet.records.record import RECORD_TTL_S, index_changes
from callsheet.records.run_log import RunLog
from callsheet.records.servers import Server, encode_servers
from callsheet.store.base import Change, Store, StoreError
from callsheet_connectors import clock
from callsheet_connectors.large_json import LARGE_BYTES
from callsheet_connectors.outcomes import Reply
from callsheet_connectors.tasks import TaskOwner
from callsheet_connectors.turns import HEAVY_BYTES, ITEMS_PER_STEP, let_others_go, map_in_steps

_MAX_READ_BYTES = 64 * 2**20  # Reads past this are not kept, and a resumed run makes them again.
_MAX_WRITE_RESULT_BYTES = 64 * 2**20  # Past this only small results of writes are kept. The writes still are.
_MAX_TIMERS = 100_000
_SMALL_OUTCOME_BYTES = 16_384
_STEP_WAIT_S = 0.005


class Superseded(Exception):
    """Another run has taken this record over, having found this process dead."""


class Conflict(Exception):
    """One of the changes that were to go along with a commit found its document changed. Nothing was stored."""


class _Batch(Struct, frozen=True):
    """What one commit carries, so that it can be counted as stored, or put back."""

    numbers: set[int]
    field_names: set[str]
    payloads: dict[str, str | None]
    index_keys: set[Key]


class Journal:
    """Entries gather in memory. The record exists from the first write on, so a run that only reads stores none."""

    def __init__(self, store: Store, background: TaskOwner, log: RunLog, head: Head, *, keeps: bool) -> None:
        self.head = head
        self.keeps = keeps  # False if the run can neither write nor wait for approval
        self.is_open = False
        self.is_superseded = False
        self.ttl_s = RECORD_TTL_S
        self.entries: dict[int, Entry] = {}
        self.servers: dict[str, Server] = {}
        self.request_key: Key | None = None
        self.is_of_a_job = False
        self.run = log.summary.run
        self._store, self._background, self._log = store, background, log
        self._fields: dict[str, str | None] = {"head": encode_head(head)}
        self._changed_fields = {"head"}
        self._changed_entries: set[int] = set()
        self._stored_payloads: dict[str, str] = {}
        self._index_value: str | None = head.process
        self._indexed: set[Key] = set()
        self._stored_version: str | None = None
        self._must_store_whole = False
        self._leg = 0
        self._commits = self._read_bytes = self._write_result_bytes = self._timers = self._last_write_id = 0
        self._large_entries: list[Entry] = []  # whose outcomes have yet to be encoded
        self._one_commit_at_a_time = asyncio.Lock()
        self._awaiting_step: asyncio.TimerHandle | None = None
        self._is_flush_due = False  # A flush has been asked for, and has not yet taken what it will store.

    @property
    def has_been_stored(self) -> bool:
        return self._stored_version is not None

    @property
    def is_flushing(self) -> bool:
        return self._one_commit_at_a_time.locked()

    def note(self, entry: Entry) -> None:
        """Take in a new or changed entry."""
        if not self.keeps:
            return
        if entry.is_timer and entry.number not in self.entries:
            if self._timers >= _MAX_TIMERS:
                return
            self._timers += 1
        self._last_write_id = max(self._last_write_id, entry.write_id or 0)
        self.entries[entry.number] = entry
        self._changed_entries.add(entry.number)

    def note_outcome(self, entry: Entry, outcome: Outcome) -> None:
        entry.answered_at_ms = clock.now_ms()
        size = _size_of(outcome)
        if entry.is_write:
            self._write_result_bytes += size
            has_room = size <= _SMALL_OUTCOME_BYTES or self._write_result_bytes <= _MAX_WRITE_RESULT_BYTES
        else:
            self._read_bytes += size
            has_room = self._read_bytes <= _MAX_READ_BYTES
        if self.keeps and has_room:
            entry.outcome = outcome
            if size >= LARGE_BYTES:
                self._large_entries.append(entry)
        self.note(entry)

    def note_server(self, name: str, server: Server) -> None:
        if self.keeps and self.servers.get(name) != server:
            self.servers[name] = server
            self.set_fields({"servers": encode_servers(self.servers)})

    def new_write_id(self) -> int:
        self._last_write_id += 1
        return self._last_write_id

    def forget(self, entries: Iterable[Entry]) -> None:
        for entry in entries:
            self.entries.pop(entry.number, None)
            self._changed_entries.add(entry.number)

    def set_fields(self, fields: Mapping[str, str | None]) -> None:
        self._fields |= fields
        self._changed_fields.update(fields)

    def go_on_in_place(self, stored_fields: Mapping[str, str]) -> None:
        """Make the next commit replace a job's record, if it is unchanged. Its earlier leg can then store no more."""
        self._leg = int(stored_fields.get("leg", 0)) + 1
        self._stored_version, self._must_store_whole = stored_fields["version"], True
        self.set_fields({"leg": str(self._leg)})

    def open(self) -> None:
        """From now on, flushes store the record as well as the log."""
        self.is_open = True

    async def flush(self, along: Sequence[Change] = ()) -> None:
        """Store all that has been noted, with these changes or not at all. Raises StoreError, Superseded or Conflict.

        Writes that wait here together share one commit. A cancel does not abandon it, so commits stay in order.
        """
        self._is_flush_due = True
        failure = await asyncio.shield(self._background.spawn(self._flush_or_fail(along)))
        if failure is not None:
            raise failure

    async def wait_for_commit(self) -> None:
        """Until the commit that is under way, if any, has been answered."""
        async with self._one_commit_at_a_time:
            return

    def flush_soon(self, delay_s: float = 0) -> None:
        """If the store fails, its error is logged, and the next flush carries what this one could not."""

        async def flush() -> None:
            await asyncio.sleep(delay_s)
            if isinstance(failure := await self._flush_or_fail(()), StoreError):
                raise failure

        self._background.spawn(flush())

    def flush_after_next_step(self) -> None:
        """The program's next step may make a write, which can share the commit. A slow step is not waited for."""
        if self._awaiting_step is None:
            self._awaiting_step = asyncio.get_running_loop().call_later(_STEP_WAIT_S, self.step_taken)

    def step_taken(self) -> None:
        if self._awaiting_step is not None:
            self._awaiting_step.cancel()
            self._awaiting_step = None
            asyncio.get_running_loop().call_soon(self._flush_unless_due)  # after the step's calls have begun

    def touch(self) -> None:
        """Have the next flush store the record even if nothing has changed, which keeps it from expiring."""
        self.set_fields({"stored_at": str(round(clock.now()))})

    async def list_as(self, value: str | None, along: Sequence[Change] = (), *, gives_way: bool = False) -> bool:
        """Say in the lost-run guard's index what became of the envelope. Gives False if a condition has failed.

        Raises StoreError.
        """
        async with self._one_commit_at_a_time:
            self._index_value = value
            if self._indexed:
                changes = index_changes(self.head.caller, self.run, self._indexed, value)
                mark = Change("record", self.run, {}, self.ttl_s, expect={"successor": None}, gives_way=gives_way)
                return await self._store.commit([*changes, mark, *along])
        return True

    def _flush_unless_due(self) -> None:
        if not self._is_flush_due:
            self.flush_soon()

    async def _flush_or_fail(self, along: Sequence[Change]) -> StoreError | Superseded | Conflict | None:
        async with self._one_commit_at_a_time:
            self._is_flush_due = False
            try:
                await self._commit_making_room(along)
            except (StoreError, Superseded, Conflict) as failure:
                return failure
        return None

    async def _commit_making_room(self, along: Sequence[Change]) -> None:
        try:
            await self._commit_mending_gaps(along)
        except StoreError as error:
            if not (error.is_full and self._drop_large_outcomes()):
                raise
            await self._commit_mending_gaps(along)

    async def _commit_mending_gaps(self, along: Sequence[Change]) -> None:
        if await self._commit(along):
            return
        version, successor, leg = await self._store.get_many("record", self.run, ["version", "successor", "leg"])
        is_of_a_later_leg = int(leg or 0) > self._leg
        is_claim_outrun = self._commits == 1 and self._stored_version is not None and version != self._stored_version
        if successor is not None or is_of_a_later_leg:
            self.is_superseded = True
            raise Superseded
        if is_claim_outrun:
            raise Conflict
        if version == self._stored_version:
            raise Conflict
        # The store has lost commits, or the reply to a commit was lost and it has one more than we knew of.
        self._stored_version, self._must_store_whole = version, True
        if not await self._commit(along):
            raise Conflict

    async def _commit(self, along: Sequence[Change]) -> bool:
        has_news = self._changed_entries or self._changed_fields or self._must_store_whole or self._log.has_news
        if self.is_open and not (has_news or along):
            return True
        if self._log.summary.state == "running" or self.is_open:
            await self._store.announce()
        if self.is_open:
            await self._encode_outcomes_in_steps()
        batch = self._take_batch() if self.is_open else None
        changes = [*along, *self._log.take_changes()]
        is_stored = False
        try:
            if batch is not None:
                changes += await self._changes_of(batch)
            is_stored = await self._store.commit(changes)
        finally:
            if not is_stored:
                self._put_back(batch)
        if is_stored and batch is not None:
            self._count_as_stored(batch)
        return is_stored

    async def _encode_outcomes_in_steps(self) -> None:
        """Taking a batch encodes whatever is left, but without a pause for other runs."""
        if len(self._changed_entries) > ITEMS_PER_STEP:
            changed = [self.entries[number] for number in self._changed_entries if number in self.entries]
            large = {entry.number for entry in self._large_entries}
            await map_in_steps(_stored_outcome_of, [entry for entry in changed if entry.number not in large])
        while self._large_entries:
            if (text := _stored_outcome_of(self._large_entries.pop())) is not None:
                await (let_others_go() if len(text) >= HEAVY_BYTES else asyncio.sleep(0))

    def _take_batch(self) -> _Batch:
        if self._must_store_whole:
            self._changed_entries, self._changed_fields = set(self.entries), set(self._fields)
            self._stored_payloads, self._indexed = {}, set()
        numbers, field_names = self._changed_entries, self._changed_fields
        self._changed_entries, self._changed_fields = set(), set()
        entries = [self.entries[number] for number in numbers if number in self.entries]
        keys = {entry.key for entry in entries if entry.may_have_happened}
        if (keys or (self.is_of_a_job and self.keeps)) and self.request_key is not None:
            keys.add(self.request_key)
        return _Batch(numbers, field_names, self._changed_payloads(numbers), keys - self._indexed)

    def _changed_payloads(self, numbers: Iterable[int]) -> dict[str, str | None]:
        payloads: dict[str, str | None] = {}
        for number in numbers:
            args_json = outcome_text = None
            if (entry := self.entries.get(number)) is not None:
                args_json, outcome_text = entry.args_json or None, _stored_outcome_of(entry)
            for name, text in ((f"args:{number}", args_json), (f"outcome:{number}", outcome_text)):
                if text != self._stored_payloads.get(name):
                    payloads[name] = text
        return payloads

    async def _changes_of(self, batch: _Batch) -> list[Change]:
        self._commits += 1
        fields = {name: self._fields[name] for name in batch.field_names} | batch.payloads
        fields["version"] = f"{self._leg}.{self._commits}"
        entries = [self.entries[number] for number in batch.numbers if number in self.entries]
        if len(entries) > ITEMS_PER_STEP:  # The run goes on during the pauses, and must not change what is stored.
            entries = list(map(copy, entries))
        fields |= {f"entry:{number}": None for number in batch.numbers if number not in self.entries}
        fields.update(await map_in_steps(lambda entry: (f"entry:{entry.number}", encode_facts(entry)), entries))
        expected = {"version": self._stored_version, "successor": None}
        record = Change("record", self.run, fields, self.ttl_s, expect=expected, replace=self._must_store_whole)
        return [record, *index_changes(self.head.caller, self.run, batch.index_keys, self._index_value)]

    def _count_as_stored(self, batch: _Batch) -> None:
        self._stored_version, self._must_store_whole = f"{self._leg}.{self._commits}", False
        self._indexed |= batch.index_keys
        for name, text in batch.payloads.items():
            if text is None:
                del self._stored_payloads[name]
            else:
                self._stored_payloads[name] = text

    def _put_back(self, batch: _Batch | None) -> None:
        self._log.forget_stored()
        if batch is not None:
            self._changed_entries |= batch.numbers
            self._changed_fields |= batch.field_names

    def _drop_large_outcomes(self) -> bool:
        """That a write happened matters more than any result. Without its result, a read is only made again."""
        unstored = [
            self.entries[number]
            for number in self._changed_entries
            if number in self.entries and f"outcome:{number}" not in self._stored_payloads
        ]
        large = [entry for entry in unstored if entry.outcome and _size_of(entry.outcome) > _SMALL_OUTCOME_BYTES]
        for entry in large:
            entry.outcome = None
        return self.is_open and bool(large)


def _stored_outcome_of(entry: Entry) -> str | None:
    """The entry keeps its outcome in this form from now on."""
    if entry.outcome is None:
        return None
    entry.outcome = encode_outcome(entry.outcome)
    return entry.outcome.text


def _size_of(outcome: Outcome | StoredOutcome) -> int:
    if isinstance(outcome, Reply):
        return outcome.size_bytes
    if isinstance(outcome, StoredOutcome):
        return len(outcome.text)
    return len(outcome) if isinstance(outcome, str) else len(outcome.message)
