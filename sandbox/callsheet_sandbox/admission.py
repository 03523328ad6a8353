"""Decides which runs may start. The queue is bounded in length and in time, and no owner can crowd out another.

A run starts at once if both the pool and its owner are under their limits. Otherwise it waits in the queue. When a run
ends, its place goes to the waiting run whose owner has the fewest running; among equals, the oldest goes first. When
the queue is full, a newcomer takes the place of the newest run of an owner who holds much more of the queue.

A run that waits for a person is set aside, and has no place meanwhile. An owner can have as many of those as may run at
once. Such a run goes on without queueing, even over the limits, since it may be in the middle of a write.
"""

import asyncio
from collections import Counter
from enum import Enum, auto

from msgspec import Struct

from callsheet_sandbox.seam import Overloaded, PoolLimits

_RETRY_AFTER_MS = 1000


class _Decision(Enum):
    ADMITTED = auto()
    DISPLACED = auto()


class _WaitingRun(Struct, frozen=True, eq=False):
    owner: str
    decision: asyncio.Future[_Decision]


class Admission:
    def __init__(self, limits: PoolLimits) -> None:
        self._limits = limits
        self._running: Counter[str] = Counter()
        self._set_aside: Counter[str] = Counter()
        self._queue: list[_WaitingRun] = []  # The oldest is first.

    @property
    def running(self) -> int:
        return self._running.total()

    @property
    def queued(self) -> int:
        return len(self._queue)

    async def enter(self, owner: str) -> None:
        """Wait until a run of this owner may start. The caller must `leave` afterwards. Raises Overloaded."""
        if self._has_room_for(owner):
            self._running[owner] += 1
            return
        if len(self._queue) >= self._limits.max_queued_runs:
            self._make_room_in_queue(owner)
        decision = await self._wait_in_queue(owner)
        if decision is None:
            raise self._waited_too_long()
        if decision is _Decision.DISPLACED:
            raise self._queue_is_full()

    def leave(self, owner: str) -> None:
        """Give the place of a run that has ended to a waiting run."""
        self._running -= Counter([owner])  # Subtracting a Counter also forgets an owner whose count reaches zero.
        self._admit_waiting_runs()

    def set_aside(self, owner: str) -> bool:
        """Gives False if this owner has too many. Otherwise the caller must `take_back` before it leaves."""
        if self._set_aside[owner] >= self._limits.max_concurrent_runs:
            return False
        self._set_aside[owner] += 1
        self.leave(owner)
        return True

    def take_back(self, owner: str) -> None:
        self._set_aside -= Counter([owner])
        self._running[owner] += 1

    def set_limits(self, limits: PoolLimits) -> None:
        """Runs that are over a lowered limit go on."""
        self._limits = limits
        self._admit_waiting_runs()

    def _admit_waiting_runs(self) -> None:
        while admissible := [run for run in self._queue if self._has_room_for(run.owner)]:
            chosen = min(admissible, key=lambda run: self._running[run.owner])
            self._running[chosen.owner] += 1
            self._decide(chosen, _Decision.ADMITTED)

    def _has_room_for(self, owner: str) -> bool:
        pool_has_room = self.running < self._limits.max_concurrent_runs
        return pool_has_room and self._running[owner] < self._limits.max_runs_per_owner

    async def _wait_in_queue(self, owner: str) -> _Decision | None:
        """Gives None if nothing was decided within the queue's time limit."""
        run = _WaitingRun(owner, asyncio.get_running_loop().create_future())
        self._queue.append(run)
        try:
            await asyncio.wait([run.decision], timeout=self._limits.queue_timeout_ms / 1000)
        except BaseException:
            # A run can be admitted and cancelled in the same turn of the loop. Its caller will never call `leave`.
            if run.decision.done() and run.decision.result() is _Decision.ADMITTED:
                self.leave(owner)
            raise
        finally:
            if not run.decision.done():
                self._queue.remove(run)
        return run.decision.result() if run.decision.done() else None

    def _make_room_in_queue(self, newcomer: str) -> None:
        """Turn away the newest run of the owner who holds most of the queue. Raises Overloaded if that is unfair."""
        shares = Counter(run.owner for run in self._queue)
        largest_holder = max(shares, key=lambda owner: shares[owner], default=newcomer)
        # With a lead of only one, the two owners would swap positions and go on displacing each other.
        if shares[largest_holder] <= shares[newcomer] + 1:
            raise self._queue_is_full()
        newest = next(run for run in reversed(self._queue) if run.owner == largest_holder)
        self._decide(newest, _Decision.DISPLACED)

    def _decide(self, run: _WaitingRun, decision: _Decision) -> None:
        self._queue.remove(run)
        run.decision.set_result(decision)

    def _waited_too_long(self) -> Overloaded:
        return self._overloaded(f"No place came free in {self._limits.queue_timeout_ms:,} ms (limits.queueTimeoutMs)")

    def _queue_is_full(self) -> Overloaded:
        return self._overloaded(f"The queue of {self._limits.max_queued_runs} is full (limits.maxQueuedRuns)")

    def _overloaded(self, why: str) -> Overloaded:
        message = f"{why}, with {self.running} programs running (limits.maxConcurrentRuns). Nothing was run."
        return Overloaded(message, _RETRY_AFTER_MS)
