"""Tells which processes on this machine still use a store.

Each holds a lock on a file of its own, which the kernel drops however the process ends. The lock is SQLite's, since
that is the one file lock that behaves the same on every platform, and across containers that share a folder.
"""

import contextlib
import os
import sqlite3
import time
from pathlib import Path

_SETTLED_S = 60  # a younger file may belong to a process that is about to lock it


class Presence:
    def __init__(self, folder: Path, process_id: str) -> None:
        self._folder = folder
        self._own_file = folder / process_id
        self._held: sqlite3.Connection | None = None

    def is_held_here(self) -> bool:
        """False again if the file has been deleted, as it is when somebody clears the state folder."""
        return self._held is not None and os.access(self._own_file, os.F_OK)

    def hold(self) -> None:
        if not self.is_held_here():
            self.release()
            self._folder.mkdir(mode=0o700, exist_ok=True)
            self._own_file.touch(mode=0o600)
            self._held = _lock(self._own_file)

    def is_held(self, process_id: str) -> bool:
        try:
            _lock(self._folder / process_id).close()
        except sqlite3.Error as error:
            return error.sqlite_errorcode == sqlite3.SQLITE_BUSY
        return False

    def sweep(self) -> None:
        for file in self._folder.glob("*"):
            with contextlib.suppress(OSError):
                if time.time() - file.stat().st_mtime > _SETTLED_S and not self.is_held(file.name):
                    file.unlink()

    def release(self) -> None:
        if self._held is not None:
            self._held.close()
            self._held = None
            with contextlib.suppress(OSError):
                self._own_file.unlink()


def _lock(file: Path) -> sqlite3.Connection:
    # The wait tells an owner, who never lets go, from another process that is only checking.
    uri = f"{file.absolute().as_uri()}?mode=rw"
    connection = sqlite3.connect(uri, uri=True, timeout=0.005, isolation_level=None, check_same_thread=False)
    try:
        connection.execute("PRAGMA journal_mode = OFF")
        connection.execute("BEGIN EXCLUSIVE")
    except sqlite3.Error:
        connection.close()
        raise
    return connection
