"""Finds the records of earlier runs: one to resume, or one whose envelope was lost."""

import asyncio
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

from callsheet.core.problems import Problem, RunEnded, quoted
from callsheet.records.codec import decode_entries, decode_head
from callsheet.records.entry import Entry, Head, Key
from callsheet.records.journal import LOST, RECORD_TTL_S, undelivered_key
from callsheet.store.base import Change, Store

_SETTLING_WAIT_S = 5


@dataclass(frozen=True, slots=True)
class Record:
    """An ended run that nothing has resumed yet."""

    run: str
    head: Head
    entries: list[Entry]
    fields: dict[str, str]

    def handed_to(self, successor: str) -> list[Change]:
        """Changes that only one run can commit. The payloads move to the successor's record."""
        stub = {"head": self.fields["head"], "successor": successor}
        unchanged = {"version": self.fields["version"], "successor": None}
        return [Change("record", self.run, stub, RECORD_TTL_S, expect=unchanged, replace=True), *self.unlisted()]

    def unlisted(self) -> list[Change]:
        keys = {undelivered_key(self.head.caller, entry.key) for entry in self.entries if entry.is_write}
        return [Change("undelivered", key, {self.run: None}, RECORD_TTL_S) for key in keys]


class Records:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._settling: defaultdict[str, set[asyncio.Future[Any]]] = defaultdict(set)

    def wait_first_for(self, caller: str, work: asyncio.Future[Any]) -> None:
        """A client can cancel a run and send it again at once, before the first is on record as lost."""

        def settled(_: object) -> None:
            self._settling[caller].discard(work)
            if not self._settling[caller]:
                del self._settling[caller]

        self._settling[caller].add(work)
        work.add_done_callback(settled)

    async def resumable(self, caller: str, run: str) -> Record:
        """Raises RunEnded if the run cannot be resumed, or StoreError."""
        await self._settled(caller)
        fields = await self._store.read("record", run) if run.isascii() and len(run) <= 64 else {}
        head = decode_head(fields["head"]) if "head" in fields else None
        if head is None or head.caller != caller:
            raise _cannot_resume(
                f"There is no record of run {quoted(run)}. Records last an hour, and belong to their caller.",
                "Check the id against the envelope's `run`. If the record has expired, read what the run's writes "
                "did before you make any of them again.",
            )
        if successor := fields.get("successor"):
            raise _cannot_resume(
                f"Run {run} has already been resumed, by run {successor}.",
                f'To go on from there, pass resume: "{successor}".',
                successor=successor,
            )
        if "ended" not in fields and await self._store.is_alive(head.process):
            raise _cannot_resume(f"Run {run} has not ended.", "Wait for it to end, then resume it.")
        return Record(run, head, decode_entries(fields), fields)

    async def report_lost(self, caller: str, key: Key, own_run: str) -> str | None:
        """A run that made this write and whose envelope never arrived. Each is reported once. Raises StoreError."""
        await self._settled(caller)
        listing = undelivered_key(caller, key)
        for run, holder in (await self._store.read("undelivered", listing)).items():
            if run == own_run or (holder != LOST and await self._store.is_alive(holder)):
                continue
            fields = await self._store.read("record", run)
            entries = decode_entries(fields) if "head" in fields else []
            once = Change("undelivered", listing, {run: None}, RECORD_TTL_S, expect={run: holder})
            if not any(entry.key == key and entry.may_have_happened for entry in entries):
                await self._store.commit([once])
            elif await self._store.commit(
                [once, *Record(run, decode_head(fields["head"]), entries, fields).unlisted()]
            ):
                return run
        return None

    async def _settled(self, caller: str) -> None:
        if caller in self._settling:
            await asyncio.wait(self._settling[caller], timeout=_SETTLING_WAIT_S)


def _cannot_resume(message: str, hint: str, **details: str) -> RunEnded:
    return RunEnded(Problem("resume_failed", message, hints=(hint,), details=details))
