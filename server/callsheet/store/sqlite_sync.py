"""Puts SQLite's commits on the disk, with one sync for all who wait.

A commit is only written to the write-ahead log, which is quick enough for the event loop. To sync that log afterwards
is what `synchronous = FULL` would do, except that here no lock is held meanwhile, and other commits go on. If a
checkpoint has moved the commit to the main file in between, SQLite has synced that file itself.
"""

import asyncio
import contextlib
import os
import sys
from concurrent.futures import Future, ThreadPoolExecutor

from callsheet.store.base import StoreError
from callsheet.store.sqlite_file import SqliteFile

_SYNC_WAIT_S = 30


class SqliteSync:
    def __init__(self, file: SqliteFile) -> None:
        self._file = file
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="store-sync")
        self._latest: Future[StoreError | None] | None = None
        self._is_closed = False

    async def wait(self) -> None:
        """Raises StoreError."""
        if self._is_closed:
            raise self._file.closed()
        # A sync that has begun may have missed the caller's commit. One that still waits for its turn cannot.
        if self._latest is None or self._latest.running() or self._latest.done():
            self._latest = self._thread.submit(self._sync_log)
        try:
            async with asyncio.timeout(_SYNC_WAIT_S):
                failure = await asyncio.shield(asyncio.wrap_future(self._latest))
        except TimeoutError:
            cause = f"The disk of the store at {self._file.path} does not answer."
            failure = StoreError(cause, "Check the disk, and try again.", passing=True)
        if failure is not None:
            raise failure

    def close(self) -> None:
        self._is_closed = True
        self._thread.shutdown(wait=False)

    def _sync_log(self) -> StoreError | None:
        try:
            # SQLite has no lock on this file, so closing a descriptor of it drops none.
            descriptor = os.open(f"{self._file.path}-wal", os.O_RDWR)
            try:
                sync_to_disk(descriptor)
            finally:
                os.close(descriptor)
        except FileNotFoundError:
            return None  # The last connection to close has moved the log into the main file, and synced that.
        except OSError as error:
            return self._file.explain(error)
        return None


def sync_to_disk(descriptor: int) -> None:
    if sys.platform == "darwin":
        import fcntl

        # There, fsync leaves the data in the drive's cache. Some file systems offer nothing better.
        with contextlib.suppress(OSError):
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
            return
    getattr(os, "fdatasync", os.fsync)(descriptor)
