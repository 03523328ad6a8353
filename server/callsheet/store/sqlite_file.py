"""The SQLite file itself: how it is opened, laid out and migrated, and what its errors mean to a person."""

import contextlib
import sqlite3
from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct

from callsheet.store.base import FORMAT_VERSION, StoreError, newer_format
from callsheet.store.sqlite_migration import migrate_documents

# The statements that lead to each format from the one before it. A new file goes through all of them.
_MIGRATIONS = {
    1: (
        """CREATE TABLE documents (
            id INTEGER PRIMARY KEY, space TEXT NOT NULL, key TEXT NOT NULL, expires_at REAL NOT NULL,
            UNIQUE (space, key)
        )""",
        "CREATE INDEX documents_by_age ON documents (space, id)",
        """CREATE TABLE fields (
            document INTEGER NOT NULL REFERENCES documents ON DELETE CASCADE,
            name TEXT NOT NULL, value TEXT NOT NULL, UNIQUE (document, name)
        )""",
    ),
    2: (
        "ALTER TABLE documents ADD COLUMN gives_way INTEGER NOT NULL DEFAULT 0",
        "CREATE INDEX documents_that_give_way ON documents (id) WHERE gives_way",
    ),
    3: (
        "DROP INDEX documents_that_give_way",
        "CREATE INDEX documents_that_give_way ON documents (gives_way, id) WHERE gives_way",
        "ALTER TABLE documents ADD COLUMN owner TEXT",
        "ALTER TABLE documents ADD COLUMN bytes INTEGER NOT NULL DEFAULT 0",
        "CREATE INDEX owned_by_expiry ON documents (owner, expires_at) WHERE owner IS NOT NULL",
        "CREATE INDEX owned_that_give_way ON documents (owner, gives_way, id) WHERE owner IS NOT NULL AND gives_way",
        "CREATE INDEX tags ON fields (name, document) WHERE name GLOB '#*'",
        "CREATE TABLE shares (owner TEXT PRIMARY KEY, bytes INTEGER NOT NULL) WITHOUT ROWID",
        """CREATE TRIGGER share_changes AFTER UPDATE OF bytes ON documents BEGIN
            INSERT INTO shares VALUES (new.owner, new.bytes - old.bytes)
            ON CONFLICT (owner) DO UPDATE SET bytes = bytes + excluded.bytes;
        END""",
        """CREATE TRIGGER share_shrinks AFTER DELETE ON documents WHEN old.owner IS NOT NULL BEGIN
            UPDATE shares SET bytes = bytes - old.bytes WHERE owner = old.owner;
            DELETE FROM shares WHERE owner = old.owner AND bytes = 0;
        END""",
    ),
}

_RESTING_LOG_BYTES = 16 * 2**20

Identity = tuple[int, int]  # a file's device and inode


class Opened(Struct, frozen=True):
    """A connection, and which files it has open. Their paths may since have come to name other files."""

    db: sqlite3.Connection
    identity: Identity | None
    side_files: dict[Path, Identity | None]


class SqliteFile:
    def __init__(self, path: Path, quota_bytes: int) -> None:
        self.path = path
        self.quota_bytes = quota_bytes

    def open(self) -> Opened:
        """The connection never waits for a lock. The file is created or migrated, if it needs to be."""
        self._create_if_missing()
        identity = _identity_of(self.path)
        db = sqlite3.connect(self.path, timeout=0, isolation_level=None, check_same_thread=False)
        try:
            is_outdated = self._checked_format(db) < FORMAT_VERSION
            _configure(db)
            if is_outdated:
                self._migrate(db)
            # The quota comes last, so that a store that is full can still be migrated.
            db.execute(f"PRAGMA max_page_count = {self.quota_bytes // _pragma(db, 'page_size')}")
            return Opened(db, identity, self._side_files())
        except BaseException:
            db.close()
            raise

    def is_current(self, opened: Opened) -> bool:
        """False once the file has been deleted, moved or replaced. SQLite itself would go on using the old one."""
        return _identity_of(self.path) == opened.identity

    def close(self, opened: Opened) -> None:
        if not self.is_current(opened):
            # A file that was moved away takes its last commits with it.
            with contextlib.suppress(sqlite3.Error):
                opened.db.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()
            _remove_if_unchanged(opened.side_files)
        opened.db.close()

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
            "Free some disk space or raise limits.maxStoreMb. The records of unfinished runs that wrote stay for seven "
            "days.",
            passing=True,
            is_full=True,
        )

    def closed(self) -> StoreError:
        return StoreError(f"The store at {self.path} has been closed.", "Try again.", passing=True)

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

    def _create_if_missing(self) -> None:
        self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        # These are looked at first, so that the side files of a store that is being created just now are left alone.
        leftovers = self._side_files()
        # `touch` can open and close the file, and closing any descriptor drops all of this process's locks on it.
        if not self.path.exists():
            _remove_if_unchanged(leftovers)
            self.path.touch(mode=0o600)

    def _side_files(self) -> dict[Path, Identity | None]:
        """The write-ahead log and its index. SQLite would apply those of an old file to a new one of the same name."""
        paths = (Path(f"{self.path}-wal"), Path(f"{self.path}-shm"))
        return {path: _identity_of(path) for path in paths}

    def _migrate(self, db: sqlite3.Connection) -> None:
        # The format is read again under the lock, because another process may have migrated the file meanwhile.
        with self.transaction(db) as found:
            for version in range(found + 1, FORMAT_VERSION + 1):
                for statement in _MIGRATIONS[version]:
                    db.execute(statement)
                db.execute(f"PRAGMA user_version = {version}")
            if 0 < found < FORMAT_VERSION:
                migrate_documents(db)


def _configure(db: sqlite3.Connection) -> None:
    db.execute("PRAGMA journal_mode = WAL")
    # A checkpoint syncs the disk, so the store chooses when one happens and keeps it off the event loop.
    db.execute("PRAGMA wal_autocheckpoint = 0")
    # Otherwise the write-ahead log would stay as large as the largest burst of commits made it.
    db.execute(f"PRAGMA journal_size_limit = {_RESTING_LOG_BYTES}")
    # A commit does not sync the disk. Those that must outlast a power cut go on to `sqlite_sync.py`.
    db.execute("PRAGMA synchronous = NORMAL")
    db.execute("PRAGMA checkpoint_fullfsync = ON")  # Only macOS has this kind of sync, and needs it.
    db.execute("PRAGMA foreign_keys = ON")
    db.execute("PRAGMA secure_delete = ON")


def _identity_of(path: Path) -> Identity | None:
    try:
        facts = path.stat()
    except OSError:
        return None
    return facts.st_dev, facts.st_ino


def _remove_if_unchanged(files: dict[Path, Identity | None]) -> None:
    for path, identity in files.items():
        if identity is not None and _identity_of(path) == identity:
            with contextlib.suppress(OSError):
                path.unlink()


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
