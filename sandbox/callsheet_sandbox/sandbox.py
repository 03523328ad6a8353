"""One isolate for one run."""

import asyncio
import json
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractContextManager, suppress
from typing import Protocol

from callsheet_sandbox import mentions
from callsheet_sandbox.explain import CodeLines, out_of_memory
from callsheet_sandbox.full_collections import postpone_full_collections
from callsheet_sandbox.process import Worker
from callsheet_sandbox.reports import LARGE_REPORT_BYTES, read_large_step, read_step
from callsheet_sandbox.seam import (
    Answer,
    Clock,
    Failed,
    Names,
    PoolLimits,
    PoolStats,
    Program,
    Protection,
    SavedCode,
    Step,
    Thrown,
)
from callsheet_sandbox.wire import MALFORMED, SEPARATOR, Kind, allowance_mb

_CHECK_EVERY_S = 0.05
_CHECKS_BEFORE_SLOW = 4
_RESTING_MB = 80  # more than an idle worker has resident
_ROUND_GRACE_S = 0.03
_EXIT_WAIT_S = 0.3
_NOTICE_OF_DEATH_S = 0.1


class Sandbox:
    """A crash or a blown memory limit is a `Failed` outcome, never an exception.

    The host enforces its deadline by cancelling `start` or `deliver` and releasing the sandbox.
    """

    def __init__(
        self,
        worker: Worker,
        limits: PoolLimits,
        *,
        on_slow: Callable[[], None],
        another: Callable[[mentions.Parsers], Awaitable[Worker]],
    ) -> None:
        """`another` gives a worker in this one's place, and is told which parsers that must have."""
        self._loop = asyncio.get_running_loop()
        self.logs: list[str] = []  # complete once it has been released, however the run ended
        self.logs_dropped = 0  # at least
        self._limits, self._on_slow, self._another = limits, on_slow, another
        self._lines = CodeLines("")
        self._log_room = 4 * limits.max_log_bytes + 64
        # It is set while the guest runs, even if nobody waits any more. A large report comes through it unread.
        self._round: asyncio.Future[Step | bytes] | None = None
        self._rested: asyncio.Future[None] | None = None
        self._check: asyncio.TimerHandle | None = None
        self.lost: asyncio.Future[Failed] = self._loop.create_future()  # if the worker dies
        self._has_started = False
        self._attach(worker)

    def _attach(self, worker: Worker) -> None:
        self.worker = worker
        self._death: Failed | None = None
        self._is_spoilt = self._is_too_large = False
        worker.on_frame = self._on_frame
        worker.ended.add_done_callback(self._on_ended)

    def _exchange_worker(self, worker: Worker) -> None:
        self.worker.on_frame = None
        self.worker.ended.remove_done_callback(self._on_ended)
        self.worker.kill()
        self._attach(worker)

    async def start(self, program: Program) -> Step:
        """Raises NoWorker."""
        self._lines = CodeLines(program.code)
        clock = {"now": program.clock.now_ms, "remaining": program.clock.remaining_ms}
        retry = {"mentionsRetry": mentions.may_retry(program.code)}
        library = mentions.library_names(program.code, program.inputs_json) | program.saved_library
        parsers = mentions.parsers_for(library)
        if parsers not in self.worker.parsers:
            self._exchange_worker(await self._another(parsers))
        needs = {"maxRequests": program.max_requests, "usesLibrary": bool(library)}
        needs["usesFileFormats"] = mentions.Parsers.FILE_FORMATS in parsers
        head = json.dumps({"seed": program.seed, **needs, **clock, **retry})
        parts = head.encode(), program.inputs_json.encode(), program.code.encode("utf-8", "surrogatepass")
        began = self._loop.time()
        step = await self._play(Kind.START, SEPARATOR.join(parts), program.names)
        self._has_started = True
        is_early = self._death is not None and self._loop.time() - began < _NOTICE_OF_DEATH_S
        if is_early and not (self.logs or self.worker.was_killed or self.worker.ran_out_of_memory):
            # It may have died while idle. Nothing that a program does in its first round has left the worker.
            self._attach(await self._another(parsers))
            return await self._play(Kind.START, SEPARATOR.join(parts), program.names)
        self._report_death()
        return step

    async def deliver(self, answers: Sequence[Answer], clock: Clock, names: Names) -> Step:
        """Settle these in order, then drain microtasks once."""
        listed, values = [], []
        for answer in answers:
            if answer.runs is not None:
                self._load(answer.runs)
            listed.append(f"[{answer.id},{_kind_of(answer)},{int(answer.effect)}]")
            values.append(answer.value_json.encode())
        time = f'"now":{clock.now_ms},"remaining":{clock.remaining_ms}'
        replay = f'"draws":[{clock.draws[0]},{clock.draws[1]}]'
        head = f'{{{time},{replay},"answers":[{",".join(listed)}]}}'
        body = SEPARATOR.join([head.encode(), *values, b""])
        return await self._play(Kind.DELIVER, body, names)

    def _load(self, saved: SavedCode) -> None:
        if saved.address not in self._lines.of_saved and self._death is None:
            self._lines.of_saved[saved.address] = CodeLines(saved.code)
            self.worker.send(Kind.LOAD, f"{saved.address}\x1e{saved.code}".encode("utf-8", "surrogatepass"))

    async def close(self) -> bool:
        """Whether the worker can run another program. If it cannot, it is killed."""
        worker = self.worker
        try:
            if self._round is not None:
                self._rested = self._loop.create_future()
                await asyncio.wait([self._rested], timeout=_ROUND_GRACE_S)
            if self._round is None and not self._is_spoilt:
                return True
            worker.kill()
            await asyncio.wait([worker.ended], timeout=_EXIT_WAIT_S)  # for the lines that are still in the pipe
            return False
        finally:
            if self._check is not None:
                self._check.cancel()
            worker.on_frame = None
            worker.ended.remove_done_callback(self._on_ended)

    async def _play(self, kind: Kind, body: bytes, names: Names) -> Step:
        if self._death is not None:
            return Step(outcome=self._death)
        if self.worker.names_version != names.version:
            self.worker.names_version = names.version
            self.worker.send(Kind.NAMES, names.names_json.encode())
        self.worker.send(kind, body)
        self._round = self._loop.create_future()
        if self._check is None:
            self._check = self._loop.call_later(_CHECK_EVERY_S, self._check_on_round, self._round, 1)
        report = await self._round
        return await self._read_large(report) if isinstance(report, bytes) else report

    async def _read_large(self, body: bytes) -> Step:
        postpone_full_collections()
        try:
            step = await read_large_step(body, self._limits, self._lines)
        except MALFORMED:
            self.worker.kill()
            return Step(outcome=crashed("The sandbox sent a report that cannot be read."))
        self._is_spoilt = _spoils_the_worker(step) or self._death is not None
        return step

    def _check_on_round(self, watched: asyncio.Future[Step | bytes], checks: int) -> None:
        """Where the kernel sets no limit, this is what stops typed arrays from filling the machine."""
        self._check = None
        if self._round is None:
            return
        if self._round is not watched:
            checks = 0
        elif _resident_mb(self.worker.pid) > _RESTING_MB + allowance_mb(self._limits.memory_mb):
            self._is_too_large = True
            self.worker.kill()
        elif checks == _CHECKS_BEFORE_SLOW:
            self._on_slow()
        self._check = self._loop.call_later(_CHECK_EVERY_S, self._check_on_round, self._round, checks + 1)

    def _on_frame(self, kind: int, body: bytes) -> None:
        if kind == Kind.REPORT and self._round is not None:
            self._end_round(body if len(body) >= LARGE_REPORT_BYTES else read_step(body, self._limits, self._lines))
        elif kind == Kind.LOG and len(body) < self._log_room:
            self._log_room -= len(body) + 1
            self.logs.append(body.decode("utf-8", "surrogatepass"))
        elif kind == Kind.DROPPED:
            self.logs_dropped = int(body[:15])
        else:
            raise ValueError("The worker spoke out of turn.")

    def _end_round(self, report: Step | bytes) -> None:
        if isinstance(report, bytes) or _spoils_the_worker(report):  # A report that is unread could say either.
            self._is_spoilt = True
        waiting, self._round = self._round, None
        if waiting is not None and not waiting.done():
            waiting.set_result(report)
        if self._rested is not None and not self._rested.done():
            self._rested.set_result(None)

    def _on_ended(self, _: object) -> None:
        if self._is_too_large or self.worker.ran_out_of_memory:
            failed = out_of_memory(self._limits)
        else:
            failed = crashed(f"The sandbox {self.worker.ending}.")
        self._death = failed
        self._report_death()
        self._end_round(Step(outcome=failed))

    def _report_death(self) -> None:
        """`lost` is one future for the whole run, so that whoever watches it also hears of a replacement's death."""
        if self._death is not None and self._has_started and not self.lost.done():
            self.lost.set_result(self._death)


def _spoils_the_worker(step: Step) -> bool:
    return isinstance(step.outcome, Failed) and step.outcome.code in ("memory_exceeded", "sandbox_crashed")


def _kind_of(answer: Answer) -> int:
    """As rounds.js numbers them."""
    return 3 if answer.runs is not None else 2 if answer.is_stand_in else int(answer.failed)


def crashed(message: str) -> Failed:
    return Failed(
        "sandbox_crashed",
        Thrown(message, hint="The next run gets a new sandbox. If this repeats, run `callsheet doctor`."),
    )


def _resident_mb(pid: int) -> float:
    import psutil  # Most runs never get here.

    with suppress(psutil.Error):
        return psutil.Process(pid).memory_info().rss / 2**20
    return 0


class SandboxPool(Protocol):
    """Where a gateway gets its sandboxes. `pool.Pool` has the real one, and says what each method does."""

    async def acquire(self, owner: str, *, takes_slot: bool = True) -> Sandbox: ...

    def set_aside(self, sandbox: Sandbox) -> AbstractContextManager[bool]: ...

    async def release(self, sandbox: Sandbox) -> None: ...

    async def protections(self) -> list[Protection]: ...

    def set_limits(self, limits: PoolLimits) -> None: ...

    def stats(self) -> PoolStats: ...
