"""Workers, started on demand and retired when idle. One that has run an owner's program serves only that owner."""

import asyncio
import contextlib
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
        self._leased: dict[Sandbox, tuple[Worker, str]] = {}
        self._retiring: asyncio.TimerHandle | None = None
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
            worker = await self._take(owner)
        except BaseException:
            self._admission.leave(owner)
            raise
        worker.owner = owner
        sandbox = Sandbox(worker, self._limits, on_slow=self._keep_a_spare)
        self._leased[sandbox] = worker, owner
        return sandbox

    async def release(self, sandbox: Sandbox) -> None:
        """This takes a fraction of a second at most, whatever the guest is doing."""
        worker, owner = self._leased.pop(sandbox)
        is_reusable = False
        try:
            is_reusable = await sandbox.close()
        finally:
            if is_reusable:
                worker.reset()
                worker.ready.add_done_callback(lambda _: self._replace_if_swollen(worker))
                self._idle.append(worker)
            else:
                worker.kill()
                self._keep_a_spare()
            self._retire_idle()
            self._admission.leave(owner)

    async def _take(self, owner: str | None) -> Worker:
        for _ in range(_ATTEMPTS):
            worker = self._pick(owner)
            self._waits_in_a_row = 0 if worker.ready.done() or worker.owner is None else self._waits_in_a_row + 1
            if self._waits_in_a_row == _WAITS_BEFORE_SPARE:
                self._keep_a_spare()
            if not worker.ready.done():
                worker.hurry()
                timeout_s = _START_TIMEOUT_S if worker.owner is None else _RESET_TIMEOUT_S
                try:
                    await asyncio.wait([worker.ready, worker.ended], timeout=timeout_s, return_when="FIRST_COMPLETED")
                except BaseException:
                    self._idle.append(worker)
                    raise
            if worker.ready.done() and not worker.ended.done() and not worker.was_killed:
                return worker
            worker.kill()
        raise NoWorker(f"The sandbox {worker.ending}.")

    def _pick(self, owner: str | None) -> Worker:
        self._idle = [worker for worker in self._idle if not worker.ended.done() and not worker.was_killed]
        if usable := [worker for worker in reversed(self._idle) if worker.owner in (owner, None)]:
            # A worker that is making its next isolate is ready long before one that is still loading.
            worker = max(usable, key=lambda worker: (worker.ready.done(), worker.owner is not None))
            self._idle.remove(worker)
            return worker
        if self._idle and len(self._workers) > self._limits.max_concurrent_runs:
            self._idle.pop(0).kill()
        try:
            return self._start()
        except OSError as error:
            raise NoWorker(f"The sandbox could not start ({error.strerror}).") from None

    def _start(self) -> Worker:
        worker = Worker(self._limits)
        self._workers.add(worker)
        worker.ended.add_done_callback(lambda _: self._forget(worker))
        return worker

    def _forget(self, worker: Worker) -> None:
        self._workers.discard(worker)
        if worker in self._idle:
            self._idle.remove(worker)

    def _keep_a_spare(self) -> None:
        """Called when a worker is lost or may be about to be, so that the next run need not wait for a new one."""
        if not self._idle and not self._is_closed:
            with contextlib.suppress(OSError):
                self._idle.append(self._start())

    def _replace_if_swollen(self, worker: Worker) -> None:
        if worker.grown_mb > _MAX_GROWTH_MB and worker in self._idle:
            self._idle.remove(worker)
            worker.kill()
            self._keep_a_spare()

    def _retire_idle(self, is_due: bool = False) -> None:
        """All but the most recently used, once they have had nothing to do for a while."""
        loop = asyncio.get_running_loop()
        if is_due:
            self._retiring = None
            for worker in self._idle[:-1]:
                if loop.time() - worker.idle_since >= self._idle_s:
                    self._idle.remove(worker)
                    worker.kill()
        if self._retiring is None and len(self._idle) > 1 and not self._is_closed:
            self._retiring = loop.call_later(self._idle_s / 4, self._retire_idle, True)
