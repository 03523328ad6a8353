"""Workers, started on demand and retired when idle. One that has run an owner's program serves only that owner."""

import asyncio
import contextlib
from collections import Counter
from typing import Self

from callsheet_sandbox.admission import Admission
from callsheet_sandbox.process import Worker
from callsheet_sandbox.sandbox import Sandbox
from callsheet_sandbox.seam import PoolLimits, PoolStats, Protection

_IDLE_S = 10
_START_TIMEOUT_S = 30
_RESET_TIMEOUT_S = 3
_MAX_GROWTH_MB = 160  # The allocator keeps much of what a large run freed.
_ATTEMPTS = 3
_WAITS_BEFORE_SPARE = 10  # When runs come faster than one worker makes isolates, two take turns.
_PROTECTIONS = {"memory": "memory limit (RLIMIT_DATA)", "landlock": "Landlock", "seccomp": "seccomp"}


class NoWorker(Exception):
    """No worker could be started. The message says why."""


class Pool:
    def __init__(self, limits: PoolLimits, *, idle_s: float = _IDLE_S) -> None:
        self._limits, self._idle_s = limits, idle_s
        self._admission = Admission(limits)
        self._workers: set[Worker] = set()
        self._idle: list[Worker] = []  # the most recently used last
        self._retiring: asyncio.TimerHandle | None = None
        self._wanted: Counter[str | None] = Counter()  # by runs that are admitted and have no worker yet
        self._handed_back: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._waits_in_a_row = 0
        self._is_closed = False

    async def __aenter__(self) -> Self:
        self._keep_a_spare()
        return self

    async def __aexit__(self, *exception: object) -> None:
        self._is_closed = True
        if self._retiring is not None:
            self._retiring.cancel()
        for worker in self._workers:
            worker.kill()
        if self._workers:
            await asyncio.wait([worker.ended for worker in self._workers], timeout=1)

    def stats(self) -> PoolStats:
        return PoolStats(self._admission.running, self._admission.queued, len(self._workers))

    async def protections(self) -> list[Protection]:
        """Raises NoWorker."""
        worker = await self._take(None)
        self._idle.append(worker)
        reasons = worker.protections
        return [Protection(name, reasons[key] is None, reasons[key] or "") for key, name in _PROTECTIONS.items()]

    async def acquire(self, owner: str) -> Sandbox:
        """A sandbox, which must be released. Raises Overloaded or NoWorker."""
        await self._admission.enter(owner)
        try:
            worker = await self._take_for(owner)
        except BaseException:
            self._admission.leave(owner)
            raise
        return Sandbox(worker, self._limits, on_slow=self._keep_a_spare, another=lambda: self._take_for(owner))

    async def release(self, sandbox: Sandbox) -> None:
        """This takes a fraction of a second at most, whatever the guest is doing."""
        worker, is_reusable = sandbox.worker, False
        assert worker.owner is not None
        try:
            is_reusable = await sandbox.close()
        finally:
            if is_reusable:
                worker.reset()
                worker.ready.add_done_callback(lambda _: self._replace_if_swollen(worker))
                self._idle.append(worker)
                self._handed_back.set_result(None)
                self._handed_back = asyncio.get_running_loop().create_future()
            else:
                worker.kill()
                self._keep_a_spare()
            self._retire_idle()
            self._admission.leave(worker.owner)

    async def _take_for(self, owner: str) -> Worker:
        worker = await self._take(owner)
        worker.owner = owner
        return worker

    async def _take(self, owner: str | None) -> Worker:
        if (worker := self._take_ready(owner)) is not None:
            self._waits_in_a_row = 0
            return worker
        self._waits_in_a_row += 1
        self._wanted[owner] += 1
        try:
            return await self._wait_for_worker(owner)
        finally:
            self._wanted -= Counter([owner])

    def _usable(self, owner: str | None) -> list[Worker]:
        return [
            each for each in self._idle if each.owner in (owner, None) and not each.was_killed and not each.ended.done()
        ]

    def _take_ready(self, owner: str | None) -> Worker | None:
        ready = [worker for worker in reversed(self._usable(owner)) if worker.ready.done()]
        worker = max(ready, key=lambda worker: worker.owner is not None, default=None)
        if worker is not None:
            self._idle.remove(worker)
        return worker

    async def _wait_for_worker(self, owner: str | None) -> Worker:
        """Whichever is ready first: one that is starting, or one that another run hands back in the meantime."""
        loop, failures = asyncio.get_running_loop(), 0
        while (taken := self._take_ready(owner)) is None:
            coming = self._usable(owner)
            if len(coming) < self._wanted[owner] + (self._waits_in_a_row == _WAITS_BEFORE_SPARE):
                coming.append(self._start())
            for worker in coming:
                worker.hurry()
            news = [self._handed_back, *(event for worker in coming for event in (worker.ready, worker.ended))]
            await asyncio.wait(news, timeout=1, return_when=asyncio.FIRST_COMPLETED)
            for worker in (worker for worker in coming if not worker.ready.done()):
                if loop.time() - worker.idle_since > (_START_TIMEOUT_S if worker.owner is None else _RESET_TIMEOUT_S):
                    worker.kill()
                has_failed = worker.owner is None and (worker.was_killed or worker.ended.done())
                if has_failed and (failures := failures + 1) == _ATTEMPTS:
                    raise NoWorker(f"The sandbox {worker.ending}.")
        return taken

    def _start(self) -> Worker:
        """Raises NoWorker. At the cap, the owner who has been away longest gives up a worker."""
        unwanted = [worker for worker in self._idle if worker.owner is not None and not self._wanted[worker.owner]]
        if unwanted and len(self._workers) > self._limits.max_concurrent_runs:
            self._retire(unwanted[0])
        try:
            worker = Worker(self._limits)
        except OSError as error:
            raise NoWorker(f"The sandbox could not start ({error.strerror}).") from None
        self._workers.add(worker)
        self._idle.insert(0, worker)
        worker.ended.add_done_callback(lambda _: self._forget(worker))
        return worker

    def _retire(self, worker: Worker) -> None:
        self._idle.remove(worker)
        worker.kill()

    def _forget(self, worker: Worker) -> None:
        self._workers.discard(worker)
        if worker in self._idle:
            self._idle.remove(worker)

    def _keep_a_spare(self) -> None:
        """Called when a worker is lost or may be about to be, so that the next run need not wait for a new one."""
        if not self._idle and not self._is_closed:
            with contextlib.suppress(NoWorker):
                self._start()

    def _replace_if_swollen(self, worker: Worker) -> None:
        if worker.grown_mb > _MAX_GROWTH_MB and worker in self._idle:
            self._retire(worker)
            self._keep_a_spare()

    def _retire_idle(self, is_due: bool = False) -> None:
        """All but the most recently used, once they have had nothing to do for a while."""
        loop = asyncio.get_running_loop()
        if is_due:
            self._retiring = None
            for worker in self._idle[:-1]:
                if loop.time() - worker.idle_since >= self._idle_s:
                    self._retire(worker)
        if self._retiring is None and len(self._idle) > 1 and not self._is_closed:
            self._retiring = loop.call_later(self._idle_s / 4, self._retire_idle, True)
