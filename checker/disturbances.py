"""The faults that reach beyond one job: killed processes and store outages. They happen one at a time."""

import asyncio
import time
from collections import Counter
from collections.abc import Callable

from checker.clients import Spawn
from checker.faults import Disturbance
from checker.gateways import Gateways
from checker.generator import Job
from checker.stores import Store


class Disturbances:
    def __init__(
        self,
        gateways: Gateways,
        store: Store,
        crash_server: Callable[[], None],
        tell: Callable[[str], None],
        spawn: Spawn,
    ) -> None:
        self.counts: Counter[str] = Counter()
        self._gateways, self._store, self._crash_server = gateways, store, crash_server
        self._tell, self._spawn = tell, spawn
        self._one_at_a_time = asyncio.Lock()
        self._calm_until = 0.0
        self._last_ended_at = 0.0

    def keep_calm(self, duration_s: float) -> bool:
        """Put off the next disturbance for this long. False if one has already been asked for."""
        if self._one_at_a_time.locked():
            return False
        self._calm_until = max(self._calm_until, time.monotonic() + duration_s)
        return True

    def any_since(self, moment: float) -> bool:
        return self._one_at_a_time.locked() or self._last_ended_at > moment

    async def begin(self, kind: Disturbance, job: Job) -> None:
        """Returns when the disturbance has begun. The recovery goes on in the background."""
        has_begun = asyncio.Event()
        self._spawn(self._disturb(kind, job, has_begun))
        await has_begun.wait()

    async def _disturb(self, kind: Disturbance, job: Job, has_begun: asyncio.Event) -> None:
        async with self._one_at_a_time:
            await asyncio.sleep(self._calm_until - time.monotonic())
            self.counts[kind] += 1
            self._tell(f"{kind} (job {job.seed})")
            has_begun.set()
            match kind:
                case "kill workers":
                    self._gateways.serving(job).kill_workers()
                case "kill gateway":
                    await self._gateways.serving(job).kill_and_restart()
                case "kill server":
                    self._crash_server()
                case "short store outage":
                    await self._store.short_outage()
                case "long store outage":
                    await self._store.long_outage()
            self._tell(f"{kind} is over")
            self._last_ended_at = time.monotonic()
