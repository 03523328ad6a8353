"""Work that no request waits for, but that shutdown does."""

import asyncio
import logging
from collections.abc import Coroutine
from typing import Any, TypeVar

from callsheet.store.base import StoreError

logger = logging.getLogger(__name__)

T = TypeVar("T")


class Background:
    def __init__(self) -> None:
        self._tasks: set[asyncio.Task[Any]] = set()
        self._optional: set[asyncio.Task[Any]] = set()
        self._last_complaint = ""

    def spawn(self, work: Coroutine[Any, Any, T], *, is_optional: bool = False) -> asyncio.Task[T]:
        """Shutdown cancels optional work at once."""
        task = asyncio.create_task(work)
        self._tasks.add(task)
        if is_optional:
            self._optional.add(task)
        task.add_done_callback(self._ended)
        return task

    async def close(self, timeout_s: float) -> None:
        """Wait for the work, and for the work that it starts; then cancel what is left."""
        loop = asyncio.get_running_loop()
        give_up_at = loop.time() + timeout_s
        for task in self._optional:
            task.cancel()
        while self._tasks and loop.time() < give_up_at:
            await asyncio.wait(self._tasks, timeout=give_up_at - loop.time())
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def _ended(self, task: asyncio.Task[Any]) -> None:
        self._tasks.discard(task)
        self._optional.discard(task)
        error = None if task.cancelled() else task.exception()
        if error is None:
            return
        complaint = f"{error} {error.fix}" if isinstance(error, StoreError) else describe_bug(error)
        if complaint != self._last_complaint:  # A store that is down fails the same way for every run.
            self._last_complaint = complaint
            logger.warning("%s", complaint)


def describe_bug(error: BaseException) -> str:
    """Where an unexpected exception came from, without its text, which may quote a payload or a secret."""
    place, frames = "", error.__traceback__
    while frames is not None:
        module = frames.tb_frame.f_globals.get("__name__", "")
        if module.startswith("callsheet"):
            place = f" in {module}:{frames.tb_lineno}"
        frames = frames.tb_next
    return f"Callsheet met an unexpected {type(error).__name__}{place}."
