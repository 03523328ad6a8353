"""The one kind of owner for work that runs in the background. Every error of its tasks reaches `on_error`."""

import asyncio
import logging
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

from callsheet_connectors.countdown import Countdown

T = TypeVar("T")


class TaskOwner:
    """Holds its tasks until they end. A failure that is expected should be a task's result, and not an exception."""

    def __init__(self, on_error: Callable[[BaseException], None]) -> None:
        self._on_error = on_error
        self._tasks: dict[asyncio.Task[Any], None] = {}  # in the order begun
        self._optional: set[asyncio.Task[Any]] = set()

    def __len__(self) -> int:
        return len(self._tasks)

    def spawn(self, work: Coroutine[Any, Any, T], *, is_optional: bool = False) -> asyncio.Task[T]:
        """Start some work. `close` cancels optional work at once, and gives the rest time to finish."""
        task = asyncio.create_task(work)
        self._tasks[task] = None
        if is_optional:
            self._optional.add(task)
        task.add_done_callback(self._task_ended)
        return task

    async def wait(self, timeout_s: float) -> None:
        """Wait for the tasks, and for the tasks that they start, but no longer than this."""
        if not self._tasks or timeout_s <= 0:
            return
        time_is_up: asyncio.Future[Any] = asyncio.get_running_loop().create_future()
        countdown = Countdown(timeout_s, lambda: time_is_up.set_result(None))
        countdown.start()
        try:
            while self._tasks and not time_is_up.done():
                await asyncio.wait([next(iter(self._tasks)), time_is_up], return_when=asyncio.FIRST_COMPLETED)
        finally:
            countdown.stop()

    async def wait_for_all(self) -> None:
        while self._tasks:
            await asyncio.wait(self._tasks)

    def cancel(self) -> None:
        for task in self._tasks:
            task.cancel()

    async def close(self, timeout_s: float) -> None:
        """Wait for the tasks that are not optional, and then cancel whatever is left."""
        for task in self._optional:
            task.cancel()
        await self.wait(timeout_s)
        self.cancel()
        if self._tasks:
            await asyncio.wait(self._tasks)

    def _task_ended(self, task: asyncio.Task[Any]) -> None:
        del self._tasks[task]
        self._optional.discard(task)
        if not task.cancelled() and (error := task.exception()) is not None:
            self._on_error(error)


def log_error_type(logger: logging.Logger, activity: str) -> Callable[[BaseException], None]:
    """An `on_error` that logs an error's type alone, because a library's message may quote a URL or a header."""
    return lambda error: logger.error("%s failed with an unexpected %s.", activity, type(error).__name__)
