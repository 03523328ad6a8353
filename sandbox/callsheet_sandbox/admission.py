"""Decides which runs may start. The queue is bounded in length and in time, and no owner can crowd out another."""

import asyncio
from collections import Counter

from callsheet_sandbox.seam import Overloaded, PoolLimits

_RETRY_AFTER_MS = 1000


class Admission:
    def __init__(self, limits: PoolLimits) -> None:
        self._limits = limits
        self._running: Counter[str] = Counter()
        self._waiting: list[tuple[str, asyncio.Future[bool]]] = []

    @property
    def running(self) -> int:
        return self._running.total()

    @property
    def queued(self) -> int:
        return len(self._waiting)

    async def enter(self, owner: str) -> None:
        """Raises Overloaded."""
        if self._has_room_for(owner):
            self._running[owner] += 1
            return
        if len(self._waiting) >= self._limits.max_queued_runs and not self._displace_for(owner):
            raise self._queue_is_full()
        place = owner, asyncio.get_running_loop().create_future()
        self._waiting.append(place)
        try:
            await asyncio.wait([place[1]], timeout=self._limits.queue_timeout_ms / 1000)
        except BaseException:
            if place[1].done() and place[1].result():
                self.leave(owner)
            raise
        finally:
            if not place[1].done():
                self._waiting.remove(place)
        if not place[1].done():
            raise self._overloaded(
                f"No place came free in {self._limits.queue_timeout_ms:,} ms (limits.queueTimeoutMs)"
            )
        if not place[1].result():
            raise self._queue_is_full()

    def leave(self, owner: str) -> None:
        self._running -= Counter([owner])
        if admissible := [place for place in self._waiting if self._has_room_for(place[0])]:
            place = min(admissible, key=lambda place: self._running[place[0]])
            self._waiting.remove(place)
            self._running[place[0]] += 1
            place[1].set_result(True)

    def _has_room_for(self, owner: str) -> bool:
        limits = self._limits
        return self.running < limits.max_concurrent_runs and self._running[owner] < limits.max_runs_per_owner

    def _displace_for(self, owner: str) -> bool:
        """Turn away the newest run of whoever holds most of the queue, if that is well over this owner's share."""
        counts = Counter(name for name, _ in self._waiting)
        for greediest, count in counts.most_common(1):
            if count > counts[owner] + 1:
                place = next(place for place in reversed(self._waiting) if place[0] == greediest)
                self._waiting.remove(place)
                place[1].set_result(False)
                return True
        return False

    def _queue_is_full(self) -> Overloaded:
        return self._overloaded(f"The queue of {self._limits.max_queued_runs} is full (limits.maxQueuedRuns)")

    def _overloaded(self, why: str) -> Overloaded:
        message = f"{why}, with {self.running} programs running (limits.maxConcurrentRuns). Nothing was run."
        return Overloaded(message, _RETRY_AFTER_MS)
