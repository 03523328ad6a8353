"""The faults that reach beyond one job: killed processes and store outages. They happen one at a time."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable

from callsheet_connectors import clock
from checker.actors.client import Spawn
from checker.programs.faults import Disturbance
from checker.programs.generator import Job


class Disturbances:
    def __init__(
        self, disturb: Callable[[Disturbance, Job], Awaitable[None]], tell: Callable[[str], None], spawn: Spawn
    ) -> None:
        """`disturb` begins a disturbance, and what it gives is done once the system has recovered."""
        self.counts: Counter[str] = Counter()
        self._disturb, self._tell, self._spawn = disturb, tell, spawn
        self._one_at_a_time = asyncio.Lock()
        self._unfinished = 0
        self._calm_until = 0.0
        self._last_ended_at = 0.0

    @property
    def calm_left_s(self) -> float:
        return max(self._calm_until - clock.monotonic(), 0)

    def keep_calm(self, duration_s: float) -> bool:
        """Put off the next disturbance for this long. False if one has already been asked for."""
        if self._unfinished:
            return False
        self._calm_until = max(self._calm_until, clock.monotonic() + duration_s)
        return True

    def any_since(self, moment: float) -> bool:
        return bool(self._unfinished) or self._last_ended_at > moment

    async def begin(self, kind: Disturbance, job: Job) -> None:
        """Returns when the disturbance has begun. The recovery goes on in the background."""
        has_begun = asyncio.Event()

        async def in_turn() -> None:
            async with self._one_at_a_time:
                await asyncio.sleep(self.calm_left_s)
                has_begun.set()
                await self._recover(kind, self._strike(kind, job))

        self._unfinished += 1
        self._spawn(in_turn())
        await has_begun.wait()

    def begin_at_once(self, kind: Disturbance, job: Job) -> bool:
        """Strike before anything else can happen. False if another has been asked for, or calm was promised."""
        if self._unfinished or self.calm_left_s:
            return False

        async def recover(recovery: Awaitable[None]) -> None:
            async with self._one_at_a_time:
                await self._recover(kind, recovery)

        self._unfinished += 1
        self._spawn(recover(self._strike(kind, job)))
        return True

    def _strike(self, kind: Disturbance, job: Job) -> Awaitable[None]:
        self.counts[kind] += 1
        self._tell(f"{kind} (job {job.seed})")
        return self._disturb(kind, job)

    async def _recover(self, kind: Disturbance, recovery: Awaitable[None]) -> None:
        await recovery
        self._tell(f"{kind} is over")
        self._last_ended_at = clock.monotonic()
        self._unfinished -= 1
