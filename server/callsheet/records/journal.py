"""Keeps one run's record and log in the store, in step with what the run does."""

import asyncio
import hashlib
import json
from collections.abc import Iterable, Mapping, Sequence

from callsheet.records.codec import encode_facts, encode_head, encode_outcome
from callsheet.records.entry import TIMER, Entry, Head, Key, Outcome
from callsheet.records.run_log import RunLog
from callsheet.store.base import Change, Store, StoreError
from callsheet_connectors.outcomes import Reply
from callsheet_connectors.tasks import TaskOwner

RECORD_TTL_S = 3_600
LOST = "lost"

_MAX_READ_BYTES = 64 * 2**20  # Reads past this are not kept, and a resumed run makes them again.
_STEP_WAIT_S = 0.005
_MAX_TIMERS = 100_000
_SMALL_OUTCOME_BYTES = 16_384


class Superseded(Exception):
    """Another run has taken this record over, having found this process dead."""


def undelivered_key(caller: str, key: Key) -> str:
    """Names the document that lists the runs which made this write and whose envelope has not reached the caller."""
    return hashlib.blake2b(json.dumps([caller, *key]).encode(), digest_size=16).hexdigest()


class Journal:
    """Entries gather in memory. The record exists from the first write on, so a run that only reads stores none."""

    def __init__(self, store: Store, background: TaskOwner, log: RunLog, head: Head, *, keeps: bool) -> None:
        self.head = head
        self.keeps = keeps  # False if the run can neither write nor wait for approval
        self.is_open = False
        self.entries: dict[int, Entry] = {}
        self._store, self._background, self._log = store, background, log
        self._run = log.summary.run
        self._changed: set[int] = set()
        self._fields: dict[str, str] = {"head": encode_head(head)}  # not yet stored
        self._stored_payloads: set[str] = set()
        self._listed: set[Key] = set()  # as undelivered
        self._version = 0
        self._read_bytes = 0
        self._timers = 0
        self._flushing = asyncio.Lock()
        self._shortly: asyncio.TimerHandle | None = None

    def note(self, entry: Entry) -> None:
        """Take in a new or changed entry."""
        if not self.keeps:
            return
        if entry.name == TIMER and entry.number not in self.entries:
            if self._timers >= _MAX_TIMERS:
                return
            self._timers += 1
        self.entries[entry.number] = entry
        self._changed.add(entry.number)

    def note_outcome(self, entry: Entry, outcome: Outcome) -> None:
        if not entry.is_write:
            self._read_bytes += _size_of(outcome)
        if self.keeps and (entry.is_write or self._read_bytes <= _MAX_READ_BYTES):
            entry.outcome = outcome
        self.note(entry)

    def forget(self, entries: Iterable[Entry]) -> None:
        for entry in entries:
            self.entries.pop(entry.number, None)
            self._changed.add(entry.number)

    def open(self, fields: Mapping[str, str] | None = None) -> None:
        """From now on, flushes store the record too, with these fields."""
        self.is_open = True
        self._fields |= fields or {}

    async def flush(self, along: Sequence[Change] = ()) -> None:
        """Store all that has been noted, with these changes or not at all. Raises StoreError or Superseded.

        Writes that wait here together share one commit. A cancel does not abandon it, so commits stay in order.
        """
        failure = await asyncio.shield(self._background.spawn(self._flush_or_fail(along)))
        if failure is not None:
            raise failure

    def flush_soon(self, delay_s: float = 0) -> None:
        async def flush() -> None:
            await asyncio.sleep(delay_s)
            if isinstance(failure := await self._flush_or_fail(()), StoreError):
                raise failure

        self._background.spawn(flush())

    def flush_shortly(self) -> None:
        """After the program's next step, whose write can share the commit; sooner if that step is slow in coming."""
        self._shortly = self._shortly or asyncio.get_running_loop().call_later(_STEP_WAIT_S, self.step_taken)

    def step_taken(self) -> None:
        if self._shortly is not None:
            self._shortly.cancel()
            self._shortly = None
            self.flush_soon()

    async def set_delivered(self, delivered: bool) -> None:
        """Say whether the run's envelope reached its caller."""
        async with self._flushing:
            keys = self._listed if delivered else {e.key for e in self.entries.values() if e.may_have_happened}
            if keys:
                await self._store.commit([self._listing(key, None if delivered else LOST) for key in keys])

    async def _flush_or_fail(self, along: Sequence[Change]) -> StoreError | Superseded | None:
        async with self._flushing:
            try:
                try:
                    await self._commit(along)
                except StoreError:
                    if not self._drop_large_outcomes():
                        raise
                    await self._commit(along)
            except (StoreError, Superseded) as failure:
                return failure
        return None

    async def _commit(self, along: Sequence[Change]) -> None:
        if self.is_open and not (self._changed or self._fields or along):
            return
        if self._log.summary.state == "running":
            await self._store.announce()
        changed, fields = (self._changed, self._fields) if self.is_open else (set(), {})
        changes, payloads, listed = [self._log.take_change(), *along], {}, set()
        if self.is_open:
            self._changed, self._fields = set(), {}
            entries = [self.entries[number] for number in changed if number in self.entries]
            payloads = self._new_payloads(entries)
            listed = {entry.key for entry in entries if entry.may_have_happened} - self._listed
            changes += [
                self._record(changed, fields | payloads),
                *(self._listing(k, self.head.process) for k in listed),
            ]
        try:
            if not await self._store.commit(changes):
                raise Superseded
        except BaseException:
            self._changed |= changed
            self._fields = fields | self._fields
            self._log.forget_stored()
            raise
        self._stored_payloads.update(payloads)
        self._listed |= listed

    def _new_payloads(self, entries: Iterable[Entry]) -> dict[str, str]:
        payloads = {}
        for entry in entries:
            if entry.args_json and (name := f"args:{entry.number}") not in self._stored_payloads:
                payloads[name] = entry.args_json
            if entry.outcome is not None and (name := f"outcome:{entry.number}") not in self._stored_payloads:
                payloads[name] = encode_outcome(entry.outcome)
        return payloads

    def _record(self, changed: Iterable[int], more: Mapping[str, str]) -> Change:
        self._version += 1
        fields: dict[str, str | None] = {"version": str(self._version), **more}
        for number in changed:
            if number in self.entries:
                fields[f"entry:{number}"] = encode_facts(self.entries[number])
            else:
                fields |= dict.fromkeys((f"entry:{number}", f"outcome:{number}"))
        return Change("record", self._run, fields, RECORD_TTL_S, expect={"successor": None})

    def _listing(self, key: Key, holder: str | None) -> Change:
        return Change("undelivered", undelivered_key(self.head.caller, key), {self._run: holder}, RECORD_TTL_S)

    def _drop_large_outcomes(self) -> bool:
        """That a write happened matters more than any result. Without its result, a read is only made again."""
        unstored = (self.entries.get(n) for n in self._changed if f"outcome:{n}" not in self._stored_payloads)
        large = [e for e in unstored if e and e.outcome is not None and _size_of(e.outcome) > _SMALL_OUTCOME_BYTES]
        for entry in large:
            entry.outcome = None
        return self.is_open and bool(large)


def _size_of(outcome: Outcome) -> int:
    if isinstance(outcome, Reply):
        return outcome.size_bytes
    return len(outcome) if isinstance(outcome, str) else len(outcome.message)
