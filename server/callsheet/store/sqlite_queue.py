"""Runs work on one SQLite connection, in order, without ever making the event loop wait.

Quick work runs in place, on the event loop, because a trip to a thread would cost several times more than the work.
Everything else goes to the queue's own thread: opening the file, waiting for a lock, and slow work. The connection is
never used from both at once, since work runs in place only while the thread has nothing left to do.
"""

import asyncio
import math
import sqlite3
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

from callsheet.store.base import StoreError
from callsheet.store.sqlite_file import Opened, SqliteFile, is_locked

T = TypeVar("T")
Work = Callable[[sqlite3.Connection], T]

_LOCK_WAIT_S = 5
_LOCK_WAIT_AT_CLOSE_S = 0.5
_LOCK_POLL_S = 0.002


class SqliteQueue:
    """Work must be safe to run again after an `sqlite3.Error`, as a query or a transaction is."""

    def __init__(self, file: SqliteFile) -> None:
        self._file = file
        self._opened: Opened | None = None
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="store")
        self._last_submitted: Future[Any] | None = None
        self._stop_waiting_at = math.inf
        self._is_closed = False

    @property
    def is_busy(self) -> bool:
        return self._last_submitted is not None and not self._last_submitted.done()

    async def run_quick(self, work: Work[T], *, on_thread: Work[T] | None = None) -> T:
        """Run `work` in place. If that is not possible or it fails, run `on_thread`, or else `work`, on the thread."""
        if not self.is_busy and self._opened is not None and self._file.is_current(self._opened):
            try:
                return work(self._opened.db)
            except sqlite3.Error:
                pass  # The thread tries again, and explains the error if it recurs.
        return await self.run_on_thread(on_thread or work)

    async def run_on_thread(self, work: Work[T]) -> T:
        if self._is_closed:
            raise self._file.closed()
        # The wait counts from now, so that queued work does not wait its full time in turn.
        give_up_at = time.monotonic() + _LOCK_WAIT_S
        self._last_submitted = self._thread.submit(self._run_waiting_for_locks, work, give_up_at)
        # Without the shield, a cancel would mark queued work as done, and the thread would look idle while it is busy.
        outcome: T | StoreError = await asyncio.shield(asyncio.wrap_future(self._last_submitted))
        if isinstance(outcome, StoreError):
            raise outcome
        return outcome

    async def close(self) -> None:
        """Finish the queued work, which now waits only briefly for a lock, and close the connection."""
        if self._is_closed:
            return
        self._is_closed = True
        self._stop_waiting_at = time.monotonic() + _LOCK_WAIT_AT_CLOSE_S
        self._last_submitted = self._thread.submit(self._disconnect)
        self._thread.shutdown(wait=False)
        await asyncio.shield(asyncio.wrap_future(self._last_submitted))

    def _run_waiting_for_locks(self, work: Work[T], give_up_at: float) -> T | StoreError:
        """An error is returned, not raised, so that asyncio does not log it when its caller has been cancelled."""
        while True:
            try:
                return work(self._connection())
            except StoreError as error:
                return error
            except (sqlite3.Error, OSError) as error:
                if not is_locked(error):
                    # The next use opens the file afresh, in case it has been mended.
                    self._disconnect()
                    return self._file.explain(error)
                if time.monotonic() > min(give_up_at, self._stop_waiting_at):
                    return self._file.explain(error)
            time.sleep(_LOCK_POLL_S)

    def _connection(self) -> sqlite3.Connection:
        if self._opened is not None and not self._file.is_current(self._opened):
            self._disconnect()
        if self._opened is None:
            self._opened = self._file.open()
        return self._opened.db

    def _disconnect(self) -> None:
        if self._opened is not None:
            opened, self._opened = self._opened, None
            self._file.close(opened)
