"""Finds the record of an earlier run, once it is fit to be resumed."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable

from msgspec.structs import replace

from callsheet.core.problems import Problem, RunEnded, quoted
from callsheet.records.record import Record, read_record
from callsheet.store.base import Store, StoreError
from callsheet_connectors import clock

Step = Callable[[], Awaitable[object]]

_POLL_S = 0.05
_END_WAIT_S = 4  # A run that was cancelled, or whose store has just come back, is on record as ended within this.
_RETRY_EVERY_S = 0.5
_SILENT_AFTER_S = 30
_MAX_CHAIN = 1_000


class Records:
    def __init__(self, store: Store) -> None:
        self.running: Counter[str] = Counter()  # in this process, until each run or leg has stored its end
        self.ended_runs = 0
        self._store = store
        self._unstored: dict[str, Step] = {}

    def note_ended(self, run: str) -> None:
        self.ended_runs += 1
        self.running[run] -= 1
        if not self.running[run]:
            del self.running[run]

    async def keep_trying(self, step: Step, run: str | None = None) -> None:
        """Repeat a step until the store takes it, however long that is. Resuming `run` here tries the step first."""
        if run is not None:
            self._unstored[run] = step
        try:
            while True:
                try:
                    await step()
                except StoreError:
                    await asyncio.sleep(_RETRY_EVERY_S)
                else:
                    return
        finally:
            if run is not None and self._unstored.get(run) is step:
                del self._unstored[run]

    async def resumable(self, caller: str, run: str) -> Record:
        """An ended run that nothing has resumed, with every late answer that can still come.

        The caller bounds the wait for those answers. Raises RunEnded if the run cannot be resumed, or StoreError.
        """
        give_up_at = clock.monotonic() + _END_WAIT_S
        while True:
            if run in self._unstored:
                await self._unstored[run]()
            was_running_here = run in self.running
            record = await self._own_record(caller, run)
            if successor := record.fields.get("successor"):
                run = await self._successor_to_resume(record, successor, give_up_at)
                continue
            is_complete = record.end is not None and "listening" not in record.fields
            if is_complete or not await self._store.is_alive(record.head.process):
                return record
            if record.head.process == self._store.process_id and not was_running_here:
                if record.end is not None:
                    return record  # Only late answers were lost, and those writes stay unknown.
                raise _lost_commits(run)
            if record.end is None and clock.monotonic() > give_up_at:
                raise _not_ended(record)
            if record.end is not None and _silent_for_s(record) > _SILENT_AFTER_S:
                return record
            await self._wait_for_change(record)

    async def _own_record(self, caller: str, run: str) -> Record:
        record = await read_record(self._store, run)
        if record is None or record.head.caller != caller:
            raise _cannot_resume(
                f"There is no record of run {quoted(run)}. Records last an hour and belong to their caller. That of "
                "a run that succeeded can go sooner, and a store that restarts without saving loses them all.",
                "Check the id against the envelope's `run`. If the record is gone, read what the run's writes did, "
                "and send a new program that makes only those that are missing.",
            )
        return record

    async def _successor_to_resume(self, record: Record, successor: str, give_up_at: float) -> str:
        """A successor that never began is resumed in its place, since the agent was never told of it."""
        run, latest = record.run, successor
        for _ in range(_MAX_CHAIN):
            if (following := await self._store.get("record", latest, "successor")) is None:
                break
            latest = following
        while (newest := await read_record(self._store, latest)) is not None:
            if newest.end is not None and newest.end.never_began:
                return latest
            is_only_claimed = newest.end is None and "stored_at" not in newest.fields
            if not is_only_claimed or clock.monotonic() > give_up_at - _END_WAIT_S / 2:
                break
            await asyncio.sleep(_POLL_S)
        refusal = _cannot_resume(
            f"Run {run} has already been resumed, by run {successor}.",
            f'To go on from there, pass resume: "{latest}".',
        )
        raise RunEnded(replace(refusal.problem, details={"successor": successor}), run=latest)

    async def _wait_for_change(self, record: Record) -> None:
        for _ in range(10):
            await asyncio.sleep(_POLL_S)
            if await self._store.get("record", record.run, "version") != record.fields["version"]:
                return


def _silent_for_s(record: Record) -> float:
    return clock.now() - float(record.fields.get("stored_at", clock.now()))


def _not_ended(record: Record) -> RunEnded:
    if (silent_s := _silent_for_s(record)) > _SILENT_AFTER_S:
        return _cannot_resume(
            f"Run {record.run} is not on record as ended, and its gateway, which is alive, has stored nothing of it "
            f"for {silent_s:.0f} s. Either that gateway cannot reach the store, or the store has lost the run's end.",
            "Resume it again in a minute. If this repeats, the record may lack writes: read what the run did, and "
            "send a new program that makes only those that are missing.",
        )
    problem = Problem(
        "resume_failed", f"Run {record.run} has not ended.", hints=("Wait for it to end, then resume it.",)
    )
    return RunEnded(problem, run=record.run)


def _lost_commits(run: str) -> RunEnded:
    return _cannot_resume(
        f"The store has lost the latest part of the record of run {run}, so it may lack writes that were made.",
        "Do not send the program again. Read what its writes did, and send a new one that makes only those that "
        "are missing.",
    )


def _cannot_resume(message: str, hint: str) -> RunEnded:
    return RunEnded(Problem("resume_failed", message, hints=(hint,)))
