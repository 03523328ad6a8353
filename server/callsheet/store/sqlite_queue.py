"""Runs work on one SQLite connection, in order, without ever making the event loop wait.

Quick work runs in place, on the event loop, because a trip to a thread would cost several times more than the work.
Everything else goes to the queue's own thread: opening the file, waiting for a lock, and slow work. The connection is
never used from both at once, since work runs in place only while the thread has nothing left to do.
"""

import asyncio
import contextlib
import sqlite3
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

from callsheet.store.base import StoreError
from callsheet.store.sqlite_file import SqliteFile, is_locked

T = TypeVar("T")
Work = Callable[[sqlite3.Connection], T]

_LOCK_WAIT_S = 5
_LOCK_POLL_S = 0.002


class SqliteQueue:
    """Work must be safe to run again after an `sqlite3.Error`, as a query or a transaction is."""

    def __init__(self, file: SqliteFile) -> None:
        self._file = file
        self._connection: sqlite3.Connection | None = None
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="store")
        self._last_submitted: Future[Any] | None = None

    async def run_quick(self, work: Work[T]) -> T:
        thread_is_idle = self._last_submitted is not None and self._last_submitted.done()
        if thread_is_idle and self._connection is not None:
            # After an error the thread tries again, and there it can wait for a lock or explain the error.
            with contextlib.suppress(sqlite3.Error):
                return work(self._connection)
        return await self.run_on_thread(work)

    async def run_on_thread(self, work: Work[T]) -> T:
        self._last_submitted = self._thread.submit(self._run_waiting_for_locks, work)
        # Without the shield, a cancel would mark queued work as done, and the thread would look idle while it is busy.
        outcome: T | StoreError = await asyncio.shield(asyncio.wrap_future(self._last_submitted))
        if isinstance(outcome, StoreError):
            raise outcome
        return outcome

    async def close(self, last_step: Callable[[], None]) -> None:
        """Finish the queued work, close the connection, and run `last_step` on the thread."""
        loop = asyncio.get_running_loop()
        await loop.run_in_executor(self._thread, self._disconnect)
        await loop.run_in_executor(self._thread, last_step)
        self._thread.shutdown()

    def _run_waiting_for_locks(self, work: Work[T]) -> T | StoreError:
        """An error is returned, not raised, so that asyncio does not log it when its caller has been cancelled."""
        give_up_at = time.monotonic() + _LOCK_WAIT_S
        while True:
            try:
                if self._connection is None:
                    self._connection = self._file.connect()
                return work(self._connection)
            except StoreError as error:
                return error
            except (sqlite3.Error, OSError) as error:
                can_wait = is_locked(error) and time.monotonic() <= give_up_at
                if not can_wait:
                    # The next use opens the file afresh, in case it has been mended or moved.
                    self._disconnect()
                    return self._file.explain(error)
            time.sleep(_LOCK_POLL_S)

    def _disconnect(self) -> None:
        if self._connection is not None:
            self._connection.close()
            self._connection = None
