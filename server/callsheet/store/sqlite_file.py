"""The SQLite file itself: how it is opened and laid out, and what its errors mean to a person."""

import contextlib
import sqlite3
from collections.abc import Iterator
from pathlib import Path

from callsheet.store.base import FORMAT_VERSION, StoreError, newer_format

_SCHEMA = (
    """CREATE TABLE documents (
        id INTEGER PRIMARY KEY, space TEXT NOT NULL, key TEXT NOT NULL, expires_at REAL NOT NULL, UNIQUE (space, key)
    )""",
    "CREATE INDEX documents_by_age ON documents (space, id)",
    """CREATE TABLE fields (
        document INTEGER NOT NULL REFERENCES documents ON DELETE CASCADE,
        name TEXT NOT NULL, value TEXT NOT NULL, UNIQUE (document, name)
    )""",
    f"PRAGMA user_version = {FORMAT_VERSION}",
)


class SqliteFile:
    def __init__(self, path: Path, quota_bytes: int) -> None:
        self.path = path
        self.quota_bytes = quota_bytes

    def connect(self) -> sqlite3.Connection:
        """A connection that never waits for a lock. The file and its tables are created if they are missing."""
        self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        # `touch` can open and close the file, and closing any descriptor drops all of this process's locks on it.
        if not self.path.exists():
            self.path.touch(mode=0o600)
        db = sqlite3.connect(self.path, timeout=0, isolation_level=None, check_same_thread=False)
        try:
            is_new = self._checked_format(db) == 0
            self._configure(db)
            if is_new:
                self._create_tables(db)
        except BaseException:
            db.close()
            raise
        return db

    @contextlib.contextmanager
    def transaction(self, db: sqlite3.Connection) -> Iterator[int]:
        """Hold the write lock, and commit unless an exception leaves the block. Yields the file's format."""
        db.execute("BEGIN IMMEDIATE")
        with db:
            # A newer Callsheet may have migrated the file since it was opened.
            yield self._checked_format(db)

    def full(self) -> StoreError:
        return StoreError(
            f"The store at {self.path} is full: the disk has no room, or it has reached limits.maxStoreMb.",
            "Free some disk space or raise limits.maxStoreMb. Records and kept values expire after an hour.",
            passing=True,
        )

    def explain(self, error: sqlite3.Error | OSError) -> StoreError:
        if is_full(error):
            return self.full()
        if is_locked(error):
            return StoreError(f"The store at {self.path} is locked by another process.", "Try again.", passing=True)
        if _primary_code(error) in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR):
            fix = "Move that file away, and Callsheet starts a new one. Sign-ins and run records stay in the old file."
            return StoreError(f"The store at {self.path} is damaged ({error}).", fix, passing=False)
        reason = error.strerror if isinstance(error, OSError) else error
        fix = "Check the folder's permissions and free space, or point CALLSHEET_HOME at another folder."
        return StoreError(f"The store at {self.path} cannot be used ({reason}).", fix, passing=False)

    def _checked_format(self, db: sqlite3.Connection) -> int:
        """The file's format, which is 0 while it has no tables. Raises StoreError if it is newer than ours."""
        version = _pragma(db, "user_version")
        if version > FORMAT_VERSION:
            raise newer_format(str(self.path), version)
        return version

    def _configure(self, db: sqlite3.Connection) -> None:
        db.execute("PRAGMA journal_mode = WAL")
        # A checkpoint syncs the disk, so the store chooses when one happens and keeps it off the event loop.
        db.execute("PRAGMA wal_autocheckpoint = 0")
        db.execute("PRAGMA synchronous = NORMAL")
        db.execute("PRAGMA foreign_keys = ON")
        db.execute("PRAGMA secure_delete = ON")
        db.execute(f"PRAGMA max_page_count = {self.quota_bytes // _pragma(db, 'page_size')}")

    def _create_tables(self, db: sqlite3.Connection) -> None:
        with self.transaction(db) as version:
            # Another process may have created them before this one got the lock.
            if version == 0:
                for statement in _SCHEMA:
                    db.execute(statement)


def used_bytes(db: sqlite3.Connection) -> int:
    used_pages = _pragma(db, "page_count") - _pragma(db, "freelist_count")
    return used_pages * _pragma(db, "page_size")


def is_locked(error: Exception) -> bool:
    return _primary_code(error) in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED)


def is_full(error: Exception) -> bool:
    return _primary_code(error) == sqlite3.SQLITE_FULL


def _primary_code(error: Exception) -> int:
    """The low byte of SQLite's error code names the kind of error. An error that is not SQLite's gives 0."""
    return int(getattr(error, "sqlite_errorcode", 0)) & 0xFF


def _pragma(db: sqlite3.Connection, name: str) -> int:
    return int(db.execute(f"PRAGMA {name}").fetchone()[0])
