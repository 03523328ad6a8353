"""An event loop on virtual time. When nothing is ready, its time jumps to the next timer.

Every callback belongs to the process in whose context it was scheduled. Those of a dead process are dropped, so that
its tasks stop where they are and no `finally` runs, as after SIGKILL. Those of a frozen one wait until it thaws.
"""

import asyncio
import contextlib
import contextvars
import sys
from collections.abc import Callable, Coroutine
from heapq import heappop, heappush
from random import Random
from typing import Any, TypeVar

T = TypeVar("T")

_EPOCH_S = 1_800_000_000
_START_S = 1_000.0
_PASS_S = 2e-6  # Each pass over the ready callbacks takes this long, so that a busy wait for the clock ends.
_MAX_PASSES = 1_000_000


class Endless(Exception):
    """The work waits for something that cannot happen, or never stops."""


class Process:
    """A group of tasks and timers that can be killed or frozen together."""

    def __init__(self) -> None:
        self.is_dead = False
        self.frozen_until = 0.0
        self.context = contextvars.Context()
        self.context.run(_process.set, self)

    def spawn(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        return asyncio.get_running_loop().create_task(work, context=self.context.copy())


_process: contextvars.ContextVar[Process | None] = contextvars.ContextVar("process", default=None)


class _Handle:
    """It stands for both of asyncio's handles, which cost several times more to make, to order and to run."""

    __slots__ = ("args", "callback", "context", "due_at")

    def __init__(
        self, callback: Callable[..., object], args: Any, context: contextvars.Context | None, due_at: float
    ) -> None:
        self.callback: Callable[..., object] | None = callback
        self.args, self.due_at = args, due_at
        self.context = contextvars.copy_context() if context is None else context

    def cancel(self) -> None:
        self.callback = None

    def cancelled(self) -> bool:
        return self.callback is None

    def when(self) -> float:
        return self.due_at


class VirtualLoop(asyncio.BaseEventLoop):
    """It has timers, futures and tasks. It has no sockets, threads or signals, and none of its base's state."""

    def __init__(self) -> None:
        self._now = _START_S
        self._due: list[_Handle] = []
        self._timers: list[tuple[float, int, _Handle]] = []
        self._timers_made = 0
        self._errors: list[BaseException | str] = []
        # Freeing a task that has not ended would run its `finally` blocks, so all are held for as long as the loop is.
        self._tasks: list[tuple[asyncio.Task[Any], Process | None]] = []

    def run(self, work: Coroutine[Any, Any, T]) -> T:
        """Other tasks are left as they are when the work ends. Raises Endless."""
        task: asyncio.Task[T] = self.create_task(work, context=contextvars.Context())
        hooks = sys.get_asyncgen_hooks()
        sys.set_asyncgen_hooks(finalizer=lambda _: None)  # A gateway that is left open is freed without being closed.
        asyncio._set_running_loop(self)
        try:
            for _ in range(_MAX_PASSES):
                if task.done():
                    return task.result()
                self._run_pass()
        finally:
            asyncio._set_running_loop(None)
            sys.set_asyncgen_hooks(*hooks)
        raise Endless(f"the event loop was still busy after {_MAX_PASSES:,} passes")

    def skip(self, duration_s: float) -> None:
        """Move the time on as if every machine had been asleep, which spares all the polling in between."""
        self._now += duration_s

    def unhandled_errors(self) -> list[BaseException | str]:
        """Those of callbacks, and those of live processes' tasks that nobody has looked at."""
        unseen = (task for task, owner in self._tasks if task._log_traceback and not (owner and owner.is_dead))
        return [*self._errors, *(error for task in unseen if (error := task.exception()) is not None)]

    def close(self) -> None:
        """End the tasks that are left. Their `finally` blocks would otherwise run in the middle of a later job."""
        for task, _ in self._tasks:
            work: Any = task.get_coro()
            while not task.done() and work.cr_frame is not None:
                with contextlib.suppress(Exception, asyncio.CancelledError):
                    work.close()
        self._tasks, self._due, self._timers = [], [], []

    def _run_pass(self) -> None:
        ready, timers = self._due, self._timers
        now = self._now + _PASS_S
        if not ready:
            while timers and timers[0][2].callback is None:
                heappop(timers)
            if not timers:
                raise Endless("every task waits, and no timer is set")
            if timers[0][0] > now:
                now = timers[0][0]
        while timers and timers[0][0] <= now:
            ready.append(heappop(timers)[2])
        self._now, self._due = now, []
        for handle in ready:
            callback, context = handle.callback, handle.context
            owner = context.get(_process)
            if callback is not None and owner is not None and owner.frozen_until > now:
                self._timers_made += 1
                heappush(timers, (owner.frozen_until, self._timers_made, handle))
            elif callback is not None and (owner is None or not owner.is_dead):
                try:
                    context.run(callback, *handle.args)
                except (Exception, asyncio.CancelledError) as error:
                    self._errors.append(error)

    def time(self) -> float:
        return self._now

    def call_soon(self, callback: Any, *args: Any, context: Any = None) -> Any:  # type: ignore[override]
        self._due.append(handle := _Handle(callback, args, context, 0))
        return handle

    def call_later(self, delay: float, callback: Any, *args: Any, context: Any = None) -> Any:  # type: ignore[override]
        when = self._now + delay
        self._timers_made += 1
        heappush(self._timers, (when, self._timers_made, handle := _Handle(callback, args, context, when)))
        return handle

    def call_at(self, when: float, callback: Any, *args: Any, context: Any = None) -> Any:  # type: ignore[override]
        self._timers_made += 1
        heappush(self._timers, (when, self._timers_made, handle := _Handle(callback, args, context, when)))
        return handle

    def create_future(self) -> asyncio.Future[Any]:
        return asyncio.Future(loop=self)

    def create_task(self, coro: Any, **options: Any) -> asyncio.Task[Any]:
        task: asyncio.Task[Any] = asyncio.Task(coro, loop=self, **options)
        context = options.get("context")
        self._tasks.append((task, _process.get() if context is None else context.get(_process)))
        return task

    def call_exception_handler(self, context: dict[str, Any]) -> None:
        self._errors.append(context.get("exception") or context["message"])

    def __del__(self) -> None:
        """There is nothing to release."""

    def get_debug(self) -> bool:
        return False

    def is_running(self) -> bool:
        return True

    def is_closed(self) -> bool:
        return False


class VirtualSource:
    """The gateway's clock and ids."""

    def __init__(self, loop: VirtualLoop, random: Random) -> None:
        self._loop, self._random = loop, random

    def now(self) -> float:
        return _EPOCH_S + self._loop.time()

    def monotonic(self) -> float:
        return self._loop.time()

    def new_id(self, size_bytes: int) -> str:
        return self._random.randbytes(size_bytes).hex()
