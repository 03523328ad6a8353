"""Lends worker processes to runs. Workers are started on demand and retired when idle.

A new worker has no owner, and any run may take it. Once it has run an owner's program, it serves only that owner.

A worker that is not lent to a run is idle. An idle worker is either ready or still making its next isolate. A run takes
a ready worker if there is one. Otherwise it waits for whichever comes first: an idle worker that becomes ready, or a
worker that another run hands back. The pool starts a worker only when more runs are waiting than workers are coming.

With several owners most runs need a new worker, so where it can the pool then forks them from a process that has only
loaded the engine. That process costs memory, so it ends with the last of its workers, and none of those is kept idle.

A confined worker can load nothing, and the library's native parsers cost memory. So workers start without them, until
the first program that needs one. From then on every worker has that one's group.
"""

import asyncio
import contextlib
from collections import Counter
from collections.abc import Iterator
from functools import partial
from typing import Self

from callsheet_sandbox.admission import Admission
from callsheet_sandbox.forks import CAN_FORK, Forker
from callsheet_sandbox.mentions import Parsers
from callsheet_sandbox.process import Worker
from callsheet_sandbox.sandbox import Sandbox
from callsheet_sandbox.seam import PoolLimits, PoolStats, Protection

_IDLE_S = 10
_START_TIMEOUT_S = 30
_RESET_TIMEOUT_S = 3
_MAX_GROWTH_MB = 160  # The allocator keeps much of what a large run freed, so such a worker is replaced.
_MAX_FAILED_STARTS = 3
_CROWDED_FOR_S = 1
# When this many runs in a row have had to wait, they come faster than one worker can make isolates. The pool then
# starts one more worker than it needs, so that one can make its isolate while the other runs a program.
_WAITS_BEFORE_EXTRA_WORKER = 10
_PROTECTIONS = {"memory": "memory limit (RLIMIT_DATA)", "landlock": "Landlock", "seccomp": "seccomp"}


class NoWorker(Exception):
    """No worker could be started. The message says why."""


class Pool:
    def __init__(self, limits: PoolLimits, *, idle_s: float = _IDLE_S) -> None:
        self._limits, self._idle_s = limits, idle_s
        self._admission = Admission(limits)
        self._workers: set[Worker] = set()
        self._idle: list[Worker] = []  # The most recently used worker is last.
        self._idle_check: asyncio.TimerHandle | None = None
        self._waiting_runs: Counter[str | None] = Counter()  # These runs are admitted and have no worker yet.
        self._handed_back: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._slot_owners: dict[Sandbox, str] = {}  # for the runs that took a slot
        self._set_aside: Counter[Sandbox] = Counter()  # with how many waits each is in
        self._without_slot: set[Sandbox] = set()
        self._waits_in_a_row = 0
        self._parsers = Parsers(0)
        self._forker: Forker | None = None
        self._crowded_until = 0.0  # Workers are being retired to make room for other owners'.
        self._is_closed = False

    async def __aenter__(self) -> Self:
        self._keep_a_spare()
        return self

    async def __aexit__(self, *exception: object) -> None:
        self._is_closed = True
        if self._idle_check is not None:
            self._idle_check.cancel()
        for worker in self._workers:
            worker.kill()
        if self._workers:
            await asyncio.wait([worker.ended for worker in self._workers], timeout=1)
        self._close_forker()

    def set_limits(self, limits: PoolLimits) -> None:
        """A run keeps the limits that it began with. Workers that were set up with other ones are replaced."""
        self._limits = limits
        self._admission.set_limits(limits)
        self._replace_outdated()

    def stats(self) -> PoolStats:
        return PoolStats(self._admission.running, self._admission.queued, len(self._workers))

    async def protections(self) -> list[Protection]:
        """Ask a worker that has run no program which of the system's protections it has. Raises NoWorker."""
        worker = await self._take(None)
        self._idle.append(worker)
        why_missing = worker.protections
        return [
            Protection(name, why_missing[key] is None, why_missing[key] or "") for key, name in _PROTECTIONS.items()
        ]

    async def acquire(self, owner: str, *, takes_slot: bool = True) -> Sandbox:
        """Give a sandbox, which the caller must release. Raises Overloaded or NoWorker.

        Work that takes no slot is not queued, so the caller must bound it. It may keep its worker for long.
        """
        if takes_slot:
            await self._admission.enter(owner)
        try:
            worker = await self._take_for(owner)
        except BaseException:
            if takes_slot:
                self._admission.leave(owner)
            raise
        sandbox = Sandbox(worker, worker.limits, on_slow=self._keep_a_spare, another=partial(self._take_for, owner))
        if takes_slot:
            self._slot_owners[sandbox] = owner
        else:
            self._without_slot.add(sandbox)
            self._keep_a_spare()
        return sandbox

    @contextlib.contextmanager
    def set_aside(self, sandbox: Sandbox) -> Iterator[bool]:
        """Lend its slot to others meanwhile, if it has one. Gives False if its owner has too many set aside."""
        owner = self._slot_owners.get(sandbox)
        if owner is None or not (sandbox in self._set_aside or self._admission.set_aside(owner)):
            yield owner is None
            return
        self._set_aside[sandbox] += 1
        try:
            yield True
        finally:
            if self._set_aside[sandbox] == 1:
                self._admission.take_back(owner)
            self._set_aside -= Counter([sandbox])

    async def release(self, sandbox: Sandbox) -> None:
        """Take a sandbox back. This takes a fraction of a second at most, whatever the guest is doing."""
        worker = sandbox.worker
        is_reusable = False
        try:
            is_reusable = await sandbox.close()
        finally:
            if is_reusable and not self._is_outdated(worker):
                self._hand_back(worker)
            else:
                worker.kill()
                self._keep_a_spare()
            self._schedule_idle_check()
            self._without_slot.discard(sandbox)
            if (owner := self._slot_owners.pop(sandbox, None)) is not None:
                if self._set_aside.pop(sandbox, 0):
                    self._admission.take_back(owner)
                self._admission.leave(owner)

    # Finding a worker for a run.

    async def _take_for(self, owner: str, parsers: Parsers | None = None) -> Worker:
        if parsers and parsers not in self._parsers:
            self._parsers |= parsers
            self._replace_outdated()
        worker = await self._take(owner)
        worker.owner = owner
        return worker

    async def _take(self, owner: str | None) -> Worker:
        if (worker := self._take_ready(owner)) is not None:
            self._waits_in_a_row = 0
            return worker
        self._waits_in_a_row += 1
        self._waiting_runs[owner] += 1
        try:
            return await self._wait_for_worker(owner)
        finally:
            self._waiting_runs -= Counter([owner])  # This also forgets an owner whose count reaches zero.

    def _idle_workers_for(self, owner: str | None) -> list[Worker]:
        return [worker for worker in self._idle if worker.owner in (owner, None) and not _is_lost(worker)]

    def _take_ready(self, owner: str | None) -> Worker | None:
        """Prefer the owner's own worker, which leaves a new one for other owners, and then the most recently used."""
        ready = [worker for worker in self._idle_workers_for(owner) if worker.ready.done()]
        if not ready:
            return None
        owned = [worker for worker in ready if worker.owner is not None]
        worker = (owned or ready)[-1]
        self._idle.remove(worker)
        return worker

    async def _wait_for_worker(self, owner: str | None) -> Worker:
        """Raises NoWorker."""
        failed_starts = 0
        while (taken := self._take_ready(owner)) is None:
            coming = self._idle_workers_for(owner)
            if self._needs_another_worker(owner):
                coming.append(self._start(may_fork=not failed_starts))
            await self._wait_for_change(coming)
            for worker in coming:
                if worker.ready.done():
                    continue
                if _is_overdue(worker):
                    worker.kill()
                is_new = worker.owner is None
                if is_new and _is_lost(worker) and not self._is_outdated(worker):
                    failed_starts += 1
                    if failed_starts == _MAX_FAILED_STARTS:
                        raise NoWorker(f"The sandbox {worker.ending}.")
        return taken

    def _needs_another_worker(self, owner: str | None) -> bool:
        """The runs that no worker of their own owner is coming for all wait for the same new ones."""
        coming = Counter(worker.owner for worker in self._idle if not _is_lost(worker))
        new = coming.pop(None, 0)
        extra = Counter([owner] if self._waits_in_a_row == _WAITS_BEFORE_EXTRA_WORKER else [])
        unserved = self._waiting_runs + extra - coming
        return owner in unserved and unserved.total() > new

    async def _wait_for_change(self, coming: list[Worker]) -> None:
        """Return when one of these workers is ready or has ended, when a run hands a worker back, or in a second."""
        changes: list[asyncio.Future[None]] = [self._handed_back]
        for worker in coming:
            worker.hurry()
            changes += [worker.ready, worker.ended]
        await asyncio.wait(changes, timeout=1, return_when=asyncio.FIRST_COMPLETED)

    def _hand_back(self, worker: Worker) -> None:
        """Make the worker idle, and wake every run that is waiting for one."""
        worker.reset(may_be_retired=asyncio.get_running_loop().time() < self._crowded_until)
        worker.ready.add_done_callback(lambda _: self._replace_if_too_large(worker))
        self._idle.append(worker)
        self._handed_back.set_result(None)
        self._handed_back = asyncio.get_running_loop().create_future()

    # Starting workers.

    def _start(self, *, may_fork: bool = True) -> Worker:
        """Raises NoWorker."""
        if len(self._workers) - len(self._without_slot) - len(self._set_aside) > self._limits.max_concurrent_runs:
            self._retire_least_recently_used()
        try:
            worker = (self._forked() if may_fork else None) or Worker(self._limits, self._parsers)
        except OSError as error:
            raise NoWorker(f"The sandbox could not start ({error.strerror}).") from None
        self._workers.add(worker)
        self._idle.insert(0, worker)
        worker.ended.add_done_callback(lambda _: self._forget(worker))
        return worker

    def _forked(self) -> Worker | None:
        owners = {worker.owner for worker in self._workers}.union(self._waiting_runs) - {None}
        if self._forker is not None and not self._forker.is_alive:
            self._close_forker()
        if CAN_FORK and (self._forker is not None or len(owners) > 1):
            with contextlib.suppress(OSError):
                self._forker = self._forker or Forker()
                self._schedule_idle_check()
                return Worker(self._limits, self._parsers, self._forker)
        return None

    def _close_forker(self) -> None:
        if self._forker is not None:
            self._forker.close()
            self._forker = None

    def _keep_a_spare(self, *, may_fork: bool = True) -> None:
        """Start a worker when one is lost or may be about to be, so that the next run need not wait for a new one."""
        if not self._idle and not self._is_closed:
            with contextlib.suppress(NoWorker):  # The next run meets the same error, and reports it.
                self._start(may_fork=may_fork)

    # Retiring workers.

    def _is_outdated(self, worker: Worker) -> bool:
        return _setup_of(worker.limits) != _setup_of(self._limits) or worker.parsers != self._parsers

    def _replace_outdated(self) -> None:
        if outdated := [worker for worker in self._idle if self._is_outdated(worker)]:
            for worker in outdated:
                self._retire(worker)
            self._keep_a_spare()

    def _retire(self, worker: Worker) -> None:
        self._idle.remove(worker)
        worker.kill()

    def _forget(self, worker: Worker) -> None:
        self._workers.discard(worker)
        if worker in self._idle:
            self._idle.remove(worker)

    def _retire_least_recently_used(self) -> None:
        """Make room for a new worker. A worker that a waiting run could take is spared."""
        for worker in self._idle:
            if worker.owner is not None and not self._waiting_runs[worker.owner]:
                self._retire(worker)
                self._crowded_until = asyncio.get_running_loop().time() + _CROWDED_FOR_S
                return

    def _replace_if_too_large(self, worker: Worker) -> None:
        if worker.grown_mb > _MAX_GROWTH_MB and worker in self._idle:
            self._retire(worker)
            self._keep_a_spare()

    def _schedule_idle_check(self) -> None:
        if self._idle_check is None and (len(self._idle) > 1 or self._forker is not None) and not self._is_closed:
            self._idle_check = asyncio.get_running_loop().call_later(self._idle_s / 4, self._retire_long_idle)

    def _retire_long_idle(self) -> None:
        """Retire the workers that have had nothing to do for a while. The latest used that is no fork stays."""
        self._idle_check = None
        now = asyncio.get_running_loop().time()
        spared = [worker for worker in self._idle if not worker.is_forked][-1:]
        for worker in list(self._idle):
            if worker not in spared and now - worker.idle_since >= self._idle_s:
                self._retire(worker)
        if self._forker is not None and not any(each.is_forked and not _is_lost(each) for each in self._workers):
            self._close_forker()
            self._keep_a_spare(may_fork=False)
        self._schedule_idle_check()


def _setup_of(limits: PoolLimits) -> tuple[int, int, int]:
    return limits.memory_mb, limits.max_value_bytes, limits.max_log_bytes


def _is_lost(worker: Worker) -> bool:
    return worker.was_killed or worker.ended.done()


def _is_overdue(worker: Worker) -> bool:
    """Whether a worker has taken too long to become ready. A new one has to load the engine first."""
    allowed_s = _START_TIMEOUT_S if worker.owner is None else _RESET_TIMEOUT_S
    return asyncio.get_running_loop().time() - worker.idle_since > allowed_s
