"""Keeps one epoch's record and log in the store, in step with what the run does.

The journal holds the whole record in memory, and each commit sends only what has changed. Every commit expects the
version that the one before it left. If the store has another, either a later epoch has claimed the record, and this one
must stop, or the store has lost something, and the whole record is stored again. So a stored record never has gaps.

A commit that has a write as `sending` is also synced to the disk. The next commit does not wait for that, but a flush
does. Such a commit fails once the run has been cancelled, through whichever gateway.

A caller whose share of the store is full can begin nothing, but what it has begun still gets its outcome and end.
"""

import asyncio
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import partial

from callsheet.core.outcomes import KeptOutcome, Outcome, size_of_outcome
from callsheet.records import cancels
from callsheet.records.record import DAY_S, WRITES_LAST_S, Listed, Record, request_keys, write_keys
from callsheet.records.run_log import RunLog
from callsheet.records.stored import encode
from callsheet.rules import receipts
from callsheet.rules.entry import Entry, Key
from callsheet.rules.epoch import Epoch, Head, chain_of
from callsheet.rules.servers import Server
from callsheet.store.base import Change, GivesWay, Store, StoreError
from callsheet_connectors import clock
from callsheet_connectors.tasks import TaskOwner
from callsheet_connectors.turns import take_in_steps

Fields = dict[str, str | None]

_MAX_READ_BYTES = 64 * 2**20  # Reads past this are not kept, and a resumed run makes them again.
_MAX_WRITE_RESULT_BYTES = 64 * 2**20  # Past this only small results of writes are kept. The writes still are.
_MAX_THING_BYTES = 128 * 2**20  # Past this, a write whose thing is large goes unchecked.
_MAX_TIMERS = 100_000
_SMALL_OUTCOME_BYTES = 16_384
_STEP_WAIT_S = 0.005
# Each epoch sets the first four anew, and others than the holder set the rest.
_NOT_CARRIED = {"head", "epoch", "run", "version", "delivered", "lost", "settled", "closed", "undone", "gone_back"}


class Superseded(Exception):
    """A later epoch has claimed this record."""


class Conflict(Exception):
    """A commit found a cancel, or a change to a document that it claims or goes along with. Nothing was stored."""


class Journal:
    """Entries gather in memory until the record is opened, so a run that only reads stores none."""

    def __init__(self, store: Store, background: TaskOwner, log: RunLog, head: Head, epoch: Epoch) -> None:
        self.run, self.head, self.epoch = log.summary.run, head, epoch
        self.chain = chain_of(self.run) or self.run
        self.entries: dict[int, Entry] = {}
        self.servers: dict[str, Server] = {}
        self.fields: Fields = {}
        self.is_open = self.is_superseded = False
        self.is_announced = False  # Other runs can find it by its request, although it may not have written.
        self.sent: Counter[str] = Counter()  # the sent writes by their receipts' status, and those `sending`
        self._store, self._background, self._log = store, background, log
        self._changed_fields: set[str] = set()
        self._changed_entries: set[int] = set()
        self._stored_entries: dict[int, Entry | None] = {}
        self._in_doubt: set[int] = set()  # entries of which the store may have any earlier state
        self._listed: set[Key] = set()
        self._is_listed_with_writes = False
        self._mark = f"{epoch.number}.{clock.new_id(4)}."
        self._version: str | None = None  # that the store is thought to have
        self._cleared_by_claim: Fields = {}
        self._expected_by_claim: Fields = {}
        self._commits = self._timers = self._last_id = self._thing_bytes = 0
        self._kept_bytes = {True: 0, False: 0}  # by whether they are writes' results
        self._one_commit_at_a_time = asyncio.Lock()
        self._awaiting_step: asyncio.TimerHandle | None = None
        self._is_flush_due = False  # A flush has been asked for, and has not yet taken what it will store.
        self._syncing: asyncio.Task[StoreError | None] | None = None  # for the latest commit with a write to send
        self._end_refused: StoreError | None = None

    def claim(self, record: Record, cleared: Iterable[str], expected: Fields) -> None:
        """Go on from this record. The next commit takes it over, if it is unchanged and has the expected fields."""
        self.is_open, self.servers, self._version = True, dict(record.servers), record.fields["version"]
        self.fields = {name: text for name, text in record.fields.items() if _is_carried(name)}
        self._cleared_by_claim, self._expected_by_claim = dict.fromkeys(cleared), {"run": record.run, **expected}
        self.fields |= {name: None for name in self._cleared_by_claim if name in self.fields}
        self._last_id = int(record.fields.get("last_id", 0))
        for entry in record.entries:
            self.put(entry)
        self._stored_entries, self._changed_entries = {**self.entries}, set()

    @property
    def has_been_stored(self) -> bool:
        return self._version is not None and self._version.startswith(self._mark)

    @property
    def is_flushing(self) -> bool:
        return self._one_commit_at_a_time.locked()

    @property
    def listed(self) -> Listed:
        return Listed(self.run, self.chain, self.head.caller, self._listed, self._lasts_s)

    @property
    def _lasts_s(self) -> int:
        return WRITES_LAST_S if any(self.sent.values()) else DAY_S

    def write_counts(self) -> dict[str, int]:
        """As the log shows them. A write that is on its way counts as unknown, which a crash would leave it as."""
        return receipts.in_order(self.sent)

    def put(self, entry: Entry) -> None:
        """Take in a new or changed entry."""
        if (old := self.entries.get(entry.number)) is None and entry.is_timer:
            if self._timers >= _MAX_TIMERS:
                return
            self._timers += 1
        self._count(old, -1)
        self._count(entry, 1)
        self.entries[entry.number] = entry
        if entry.thing is not None:
            self.set_fields(has_things="1")
        self._changed_entries.add(entry.number)

    def forget(self, number: int) -> None:
        self._count(self.entries.pop(number, None), -1)
        self._changed_entries.add(number)

    def kept(self, outcome: Outcome, *, is_write: bool) -> KeptOutcome | None:
        """None if the record has no room for it."""
        size = size_of_outcome(outcome)
        self._kept_bytes[is_write] += size
        if is_write:
            has_room = size <= _SMALL_OUTCOME_BYTES or self._kept_bytes[True] <= _MAX_WRITE_RESULT_BYTES
        else:
            has_room = self._kept_bytes[False] <= _MAX_READ_BYTES
        return KeptOutcome(outcome) if has_room else None

    def has_room_for_a_thing(self, size: int) -> bool:
        self._thing_bytes += size
        return size <= _SMALL_OUTCOME_BYTES or self._thing_bytes <= _MAX_THING_BYTES

    def note_server(self, name: str, server: Server) -> None:
        if self.servers.get(name) != server:
            self.servers[name] = server
            self.set_fields(servers=encode(self.servers))

    def new_write_id(self) -> int:
        self._last_id += 1
        self.set_fields(last_id=str(self._last_id))
        return self._last_id

    def set_fields(self, fields: Mapping[str, str | None] | None = None, /, **more: str | None) -> None:
        for name, text in (more if fields is None else {**fields, **more}).items():
            if self.fields.get(name) != text:
                self.fields[name] = text
                self._changed_fields.add(name)

    def touch(self) -> None:
        """Have the next flush store the record even if nothing has changed, which keeps it from expiring."""
        self.set_fields(stored_at=f"{clock.now():.3f}")

    async def flush(self, along: Sequence[Change] = ()) -> None:
        """Store all that has been noted, with these changes or not at all. Raises StoreError, Superseded or Conflict.

        Writes that wait here together share a commit and a sync. A cancel abandons neither, so commits stay in order.
        """
        self._is_flush_due = True
        if (failure := await asyncio.shield(self._background.spawn(self._flush_or_fail(along)))) is not None:
            raise failure
        if self._syncing and self.sent["sending"] and (failure := await asyncio.shield(self._syncing)) is not None:
            raise failure

    async def wait_for_commit(self) -> None:
        """Until the commit that is under way, if any, has been answered."""
        async with self._one_commit_at_a_time:
            return

    async def has_claim_landed(self) -> bool:
        """For a claim whose reply never came. Raises StoreError."""
        await self.wait_for_commit()
        return (await self._store.get("record", self.chain, "version") or "").startswith(self._mark)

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

    def _count(self, entry: Entry | None, step: int) -> None:
        if entry is not None and (entry.write_status is not None or entry.conflict):
            self.sent[receipts.status_of(entry, self.epoch) or "earlier"] += step
            self.sent["sending"] += step * (entry.status == "sending")

    def _flush_unless_due(self) -> None:
        if not self._is_flush_due:
            self.flush_soon()

    async def _flush_or_fail(self, along: Sequence[Change]) -> StoreError | Superseded | Conflict | None:
        async with self._one_commit_at_a_time:
            self._is_flush_due = False
            if self._end_refused is not None and any(change.caller for change in along):
                return self._end_refused  # These changes would speak of a plan that the record no longer has.
            try:
                try:
                    await self._commit_shedding_large_outcomes(along)
                except StoreError as error:
                    if not error.is_full:
                        raise
                    await self._commit_the_least(along)
            except (StoreError, Superseded, Conflict) as failure:
                return failure
        return None

    async def _sync_or_fail(self) -> StoreError | None:
        try:
            await self._store.sync()
        except StoreError as failure:
            # After a failed sync the system may have thrown the data away, so it must be written again.
            self._changed_entries |= {number for number, entry in self.entries.items() if entry.status == "sending"}
            return failure
        return None

    async def _commit_shedding_large_outcomes(self, along: Sequence[Change]) -> None:
        try:
            await self._commit_mending_gaps(along)
        except StoreError as error:
            if not (error.is_full and self._drop_large_outcomes()):
                raise
            await self._commit_mending_gaps(along)

    async def _commit_the_least(self, along: Sequence[Change]) -> None:
        """For when room has run out. It may exceed the caller's share, unless it begins a record, a write or a plan."""
        self._drop_reads_and_unsent_arguments()
        try:
            await self._commit_mending_gaps(along, is_the_least=True)
        except StoreError as refusal:
            if refusal.is_full and self.fields.get("ended"):
                self._end_refused = refusal
                self._give_up_what_was_begun()
            raise

    async def _commit_mending_gaps(self, along: Sequence[Change], *, is_the_least: bool = False) -> None:
        if await self._commit(along, is_the_least):
            return
        version = await self._store.get("record", self.chain, "version")
        is_own = version is not None and version.startswith(self._mark)
        if version is not None and not is_own and int(version.partition(".")[0]) >= self.epoch.number:
            self.is_superseded = True
            raise Superseded
        if version == self._version or (self._expected_by_claim and not is_own):
            raise Conflict
        # The store has lost commits, or the reply to a commit was lost and it has one more than we knew of.
        self._version, self._listed, self._expected_by_claim = version, set(), {}
        self._changed_entries |= self._stored_entries.keys()
        self._changed_fields |= self.fields.keys()
        self._in_doubt = set(self._changed_entries)
        if not await self._commit(along, is_the_least):
            raise Conflict

    async def _commit(self, along: Sequence[Change], is_the_least: bool) -> bool:
        numbers, names = set[int](), set[str]()
        if self.is_open and not (self._changed_entries or self._changed_fields or self._log.has_news or along):
            return True
        if self._log.summary.state == "running" or self.is_open or self.is_announced:
            await self._store.announce()
            self.set_fields(store_life=await self._store.life() or None)
        has_record = self.is_open or self.is_announced  # The record may have been opened during that wait.
        if has_record:
            names, self._changed_fields = self._changed_fields, names
        if self.is_open:
            numbers, self._changed_entries = self._changed_entries, numbers
        entries = {number: self.entries.get(number) for number in sorted(numbers)}
        fields = {name: self.fields[name] for name in sorted(names)}
        changes = [*along, *self._log.take_changes(self.write_counts(), self.sent["sending"])]
        has_writes = self._lasts_s > DAY_S
        begins_a_write = any(entry and entry.status == "sending" and self._begins(n) for n, entry in entries.items())
        keys, is_stored = self._keys_to_list(entries.values()) if has_record else set(), False
        try:
            if has_record:
                may_exceed_share = is_the_least and self.has_been_stored and not any(map(self._begins, numbers))
                changes += await self._changes_of(fields, entries, may_exceed_share)
                changes += self.listed.in_index(keys, is_listed=True)
                changes += [cancels.unless_stopped(self.run)] * begins_a_write
            is_stored = await self._store.commit(changes)
        finally:
            if not is_stored:
                self._log.forget_stored()
                self._changed_entries |= numbers
                self._changed_fields |= names
        if is_stored and has_record:
            self._version, self._expected_by_claim = f"{self._mark}{self._commits}", {}
            self._listed |= keys
            self._is_listed_with_writes = has_writes
            self._stored_entries |= entries
            self._in_doubt.clear()
            if any(entry and entry.status == "sending" for entry in entries.values()):
                self._syncing = self._background.spawn(self._sync_or_fail())
        return is_stored

    def _begins(self, number: int) -> bool:
        """Whether the store has yet to hear that this call is about to be sent, or is planned."""
        entry, old = self.entries.get(number), self._stored_entries.get(number)
        if entry is None or entry.status not in ("sending", "planned"):
            return False
        return old is None or (old.status, old.digest) != (entry.status, entry.digest)

    def _keys_to_list(self, changed: Iterable[Entry | None]) -> set[Key]:
        """A claim lists the record anew, which renews its place in the index.

        So does its first write. Until then another run may have found it idle, and have taken it off.
        """
        if self._listed and (self._is_listed_with_writes or self._lasts_s == DAY_S):
            return write_keys(filter(None, changed)) - self._listed
        keys = write_keys(self.entries.values())
        return keys | request_keys(self.fields) if self.is_announced or self._lasts_s > DAY_S else keys

    async def _changes_of(
        self, fields: Fields, entries: Mapping[int, Entry | None], may_exceed_share: bool
    ) -> list[Change]:
        self._commits += 1
        reads: Fields = {}
        things: Fields = {}
        if not self.has_been_stored:
            own = {"head": encode(self.head), "epoch": encode(self.epoch), "run": self.run}
            fields = self._cleared_by_claim | own | fields
        await take_in_steps(self._encode(number, entry, fields, reads, things) for number, entry in entries.items())
        if "stored_at" in fields and (self._kept_bytes[False] or self.epoch.number > 1):
            reads["renewed"] = "1"
        if "stored_at" in fields and self.fields.get("has_things"):
            things["renewed"] = "1"
        fields["version"] = f"{self._mark}{self._commits}"
        expected = {"version": self._version, **self._expected_by_claim}
        change = partial(Change, ttl_s=self._lasts_s, caller=self.head.caller, may_exceed_share=may_exceed_share)
        changes = [change("record", self.chain, fields, expect=expected, gives_way=GivesWay.NEVER)]
        if reads:
            changes.append(change("reads", self.chain, reads, gives_way=GivesWay.UNFINISHED_READS))
        if things:
            changes.append(change("things", self.chain, things, gives_way=GivesWay.NEVER))
        return changes

    def _encode(self, number: int, entry: Entry | None, fields: Fields, reads: Fields, things: Fields) -> int:
        """Arguments, outcomes and things are sent only if the store may not have them."""
        old, name = self._stored_entries.get(number), f"outcome:{number}"
        args_json, outcome = (entry.args_json, entry.outcome) if entry else ("", None)
        fields[f"entry:{number}"] = encode(entry.changed(args_json="", outcome=None, thing=None)) if entry else None
        thing, is_in_doubt = entry.thing if entry else None, number in self._in_doubt and self.fields.get("has_things")
        if is_in_doubt or thing is not (old.thing if old else None):
            things[f"thing:{number}"] = encode(thing) if thing else None
        if number in self._in_doubt or args_json != (old.args_json if old else ""):
            fields[f"args:{number}"] = args_json or None
        if number in self._in_doubt or (old and old.outcome and old.outcome is not outcome):
            fields[name] = reads[name] = None
        if entry and outcome and (number in self._in_doubt or not old or old.outcome is not outcome):
            (fields if entry.is_write else reads)[name] = outcome.text()
        return number

    def _drop_large_outcomes(self) -> bool:
        """That a write happened matters more than any result. Without its result, a read is only made again."""
        changed = (self.entries.get(number) for number in self._changed_entries)
        large = [entry for entry in changed if entry and entry.outcome and entry.outcome.size > _SMALL_OUTCOME_BYTES]
        unstored = [e for e in large if not (old := self._stored_entries.get(e.number)) or old.outcome is not e.outcome]
        for entry in unstored:
            self.put(entry.changed(outcome=None))
        return self.is_open and bool(unstored)

    def _drop_reads_and_unsent_arguments(self) -> None:
        """Otherwise a program that goes on reading, or trying writes that are refused, could exceed any share."""
        self.set_fields({name: None for name in self._changed_fields if name.startswith(("note:", "refused:"))})
        for entry in [self.entries[number] for number in self._changed_entries if number in self.entries]:
            old = self._stored_entries.get(entry.number)
            if not entry.is_write and entry.outcome and not (old and old.outcome is entry.outcome):
                self.put(entry.changed(outcome=None))
            elif entry.status in ("refused", "open") and entry.args_json != (old.args_json if old else ""):
                self.put(entry.changed(args_json=""))

    def _give_up_what_was_begun(self) -> None:
        """Every other run's first write waits for this run's end to be stored, so that must not wait for room."""
        if not self.has_been_stored:
            self.is_open = self.is_announced = False  # Nothing has been sent, so the log is enough.
        elif planned := [number for number, entry in self.entries.items() if entry.status == "planned"]:
            for number in planned:
                self.forget(number)
            self.set_fields(plan=None, wants_plan="1")  # A resume must not send what was only to be planned.


def _is_carried(name: str) -> bool:
    return name not in _NOT_CARRIED and not name.startswith("lifted:")
