"""The default store: one SQLite file that every Callsheet process of a user shares."""

import asyncio
import contextlib
import secrets
import sqlite3
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

from callsheet.store.base import FORMAT_VERSION, MAX_LOGGED_RUNS, Change, Space, StoreError, newer_format
from callsheet.store.presence import Presence

T = TypeVar("T")

_BUSY = (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED)
_BUSY_WAIT_S = 5
_BUSY_POLL_S = 0.002
_SMALL_BYTES = 65_536
_COMMITS_PER_CHECKPOINT = 200
_NEVER = float("inf")
# Kept values and the run log give way first, so that they cannot use up the room that write records need.
_SHARE_FOR_EXTRAS = 0.75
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
_LIVE = "FROM documents JOIN fields ON document = id WHERE expires_at > ? AND space = ?"


class SqliteStore:
    """Its work happens in order. What is small runs in place, since a trip to a thread would cost several times more.

    Whatever could keep the event loop waiting goes to the thread: a lock, a large change, or a sync of the disk.
    """

    def __init__(self, folder: Path, quota_mb: int) -> None:
        self.process_id = secrets.token_hex(8)
        self._file = folder / "store.sqlite3"
        self.where = str(self._file)
        self._quota_bytes = quota_mb * 2**20
        self._presence = Presence(folder / "processes", self.process_id)
        self._announced = False
        self._connection: sqlite3.Connection | None = None
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="store")
        self._last_on_thread: Future[Any] | None = None
        self._commits = 0

    async def read(self, space: Space, key: str) -> dict[str, str]:
        query = f"SELECT name, value {_LIVE} AND key = ?"
        return await self._do(lambda db: dict(db.execute(query, (time.time(), space, key))))

    async def get(self, space: Space, key: str, name: str) -> str | None:
        return await self._do(lambda db: _field(db, space, key, name))

    async def commit(self, changes: Sequence[Change]) -> bool:
        self._commits += 1
        size = sum(len(value or "") for change in changes for value in change.fields.values())
        if size < _SMALL_BYTES and self._commits % _COMMITS_PER_CHECKPOINT:
            return await self._do(lambda db: self._commit_making_room(db, changes))
        return await self._on_thread(lambda db: self._commit_after_checkpoint(db, changes))

    async def newest(self, space: Space, name: str, limit: int) -> list[tuple[str, str]]:
        query = f"SELECT key, value {_LIVE} AND name = ? ORDER BY id DESC LIMIT ?"
        return await self._do(lambda db: db.execute(query, (time.time(), space, name, limit)).fetchall())

    async def announce(self) -> None:
        if not self._announced:
            await self._on_thread(lambda _: self._presence.hold())
            self._announced = True

    async def is_alive(self, process_id: str) -> bool:
        return process_id == self.process_id or await self._on_thread(lambda _: self._presence.is_held(process_id))

    async def sweep(self) -> None:
        await self._on_thread(self._sweep)

    async def close(self) -> None:
        await asyncio.get_running_loop().run_in_executor(self._thread, self._close)
        self._thread.shutdown()

    async def _do(self, work: Callable[[sqlite3.Connection], T]) -> T:
        if self._connection is not None and self._last_on_thread is not None and self._last_on_thread.done():
            with contextlib.suppress(sqlite3.Error):  # It changed nothing. The thread waits for a lock, or explains.
                return work(self._connection)
        return await self._on_thread(work)

    async def _on_thread(self, work: Callable[[sqlite3.Connection], T]) -> T:
        # Shielded, because a job that is cancelled in the queue would look done while an earlier one still runs.
        self._last_on_thread = self._thread.submit(self._patiently, work)
        outcome: T | StoreError = await asyncio.shield(asyncio.wrap_future(self._last_on_thread))
        if isinstance(outcome, StoreError):
            raise outcome
        return outcome

    def _patiently(self, work: Callable[[sqlite3.Connection], T]) -> T | StoreError:
        give_up_at = time.monotonic() + _BUSY_WAIT_S
        while True:
            try:
                self._connection = self._connection or self._connect()
                return work(self._connection)
            except StoreError as error:
                return error
            except (sqlite3.Error, OSError) as error:
                if _code_of(error) not in _BUSY or time.monotonic() > give_up_at:
                    self._disconnect()  # The next use opens the file afresh, in case it has been mended or moved.
                    return self._explain(error)
            time.sleep(_BUSY_POLL_S)

    def _commit_after_checkpoint(self, db: sqlite3.Connection, changes: Sequence[Change]) -> bool:
        db.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()
        return self._commit_making_room(db, changes)

    def _connect(self) -> sqlite3.Connection:
        self._file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not self._file.exists():  # Closing a descriptor of our own would drop this process's locks on the file.
            self._file.touch(mode=0o600)
        db = sqlite3.connect(self._file, timeout=0, isolation_level=None, check_same_thread=False)
        try:
            is_new = self._format_of(db) == 0
            db.execute("PRAGMA journal_mode = WAL")
            db.execute("PRAGMA wal_autocheckpoint = 0")
            db.execute("PRAGMA synchronous = NORMAL")
            db.execute("PRAGMA foreign_keys = ON")
            db.execute("PRAGMA secure_delete = ON")
            db.execute(f"PRAGMA max_page_count = {self._quota_bytes // _pragma(db, 'page_size')}")
            if is_new:
                with _transaction(db):
                    for statement in _SCHEMA if self._format_of(db) == 0 else ():
                        db.execute(statement)
        except BaseException:
            db.close()
            raise
        return db

    def _format_of(self, db: sqlite3.Connection) -> int:
        version = _pragma(db, "user_version")
        if version > FORMAT_VERSION:
            raise newer_format(self.where, version)
        return version

    def _commit_making_room(self, db: sqlite3.Connection, changes: Sequence[Change]) -> bool:
        kept_bytes = sum(len(value or "") for c in changes if c.space == "kept" for value in c.fields.values())
        if kept_bytes and self._is_crowded(db, kept_bytes):
            self._sweep(db)
            if self._is_crowded(db, kept_bytes):
                raise self._full()
        try:
            return self._commit(db, changes)
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_FULL:
                raise
        self._sweep(db)
        return self._commit(db, changes)

    def _commit(self, db: sqlite3.Connection, changes: Sequence[Change]) -> bool:
        with _transaction(db):
            self._format_of(db)  # A newer Callsheet may have migrated the file since it was opened.
            if any(_field(db, c.space, c.key, name) != value for c in changes for name, value in c.expect.items()):
                return False
            for change in changes:
                _apply(db, change)
        return True

    def _sweep(self, db: sqlite3.Connection) -> None:
        before = db.total_changes
        with _transaction(db):
            self._format_of(db)
            db.execute("DELETE FROM documents WHERE expires_at <= ?", (time.time(),))
            logged_runs = MAX_LOGGED_RUNS // 20 if self._is_crowded(db, 0) else MAX_LOGGED_RUNS
            oldest = "SELECT id FROM documents WHERE space = 'log' ORDER BY id DESC LIMIT -1 OFFSET ?"
            db.execute(f"DELETE FROM documents WHERE id IN ({oldest})", (logged_runs,))
        if db.total_changes > before:
            db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()  # The log has copies of the erased payloads.
        self._presence.sweep()

    def _is_crowded(self, db: sqlite3.Connection, more_bytes: int) -> bool:
        used_bytes = (_pragma(db, "page_count") - _pragma(db, "freelist_count")) * _pragma(db, "page_size")
        return used_bytes + more_bytes > self._quota_bytes * _SHARE_FOR_EXTRAS

    def _full(self) -> StoreError:
        return StoreError(
            f"The store at {self.where} is full: the disk has no room, or it has reached limits.maxStoreMb.",
            "Free some disk space or raise limits.maxStoreMb. Records and kept values expire after an hour.",
            passing=True,
        )

    def _explain(self, error: sqlite3.Error | OSError) -> StoreError:
        code = _code_of(error)
        if code == sqlite3.SQLITE_FULL:
            return self._full()
        if code in _BUSY:
            return StoreError(f"The store at {self.where} is locked by another process.", "Try again.", passing=True)
        if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR):
            fix = "Move that file away, and Callsheet starts a new one. Sign-ins and run records stay in the old file."
            return StoreError(f"The store at {self.where} is damaged ({error}).", fix, passing=False)
        reason = error.strerror if isinstance(error, OSError) else error
        fix = "Check the folder's permissions and free space, or point CALLSHEET_HOME at another folder."
        return StoreError(f"The store at {self.where} cannot be used ({reason}).", fix, passing=False)

    def _disconnect(self) -> None:
        if self._connection is not None:
            self._connection.close()
            self._connection = None

    def _close(self) -> None:
        self._disconnect()
        self._presence.release()


def _pragma(db: sqlite3.Connection, name: str) -> int:
    return int(db.execute(f"PRAGMA {name}").fetchone()[0])


def _code_of(error: Exception) -> int:
    return int(getattr(error, "sqlite_errorcode", 0)) & 0xFF


@contextlib.contextmanager
def _transaction(db: sqlite3.Connection) -> Iterator[None]:
    db.execute("BEGIN IMMEDIATE")
    with db:
        yield


def _field(db: sqlite3.Connection, space: Space, key: str, name: str) -> str | None:
    row = db.execute(f"SELECT value {_LIVE} AND key = ? AND name = ?", (time.time(), space, key, name)).fetchone()
    return None if row is None else str(row[0])


def _apply(db: sqlite3.Connection, change: Change) -> None:
    now = time.time()
    expires_at = _NEVER if change.ttl_s is None else now + change.ttl_s
    row = db.execute(
        "SELECT id, expires_at FROM documents WHERE space = ? AND key = ?", (change.space, change.key)
    ).fetchone()
    if row is None:
        document = db.execute("INSERT INTO documents VALUES (NULL, ?, ?, ?)", (change.space, change.key, expires_at))
        document_id = document.lastrowid
    else:
        document_id = row[0]
        if change.replace or row[1] <= now:
            db.execute("DELETE FROM fields WHERE document = ?", (document_id,))
        db.execute("UPDATE documents SET expires_at = ? WHERE id = ?", (expires_at, document_id))
    for name, value in change.fields.items():
        if value is None:
            db.execute("DELETE FROM fields WHERE document = ? AND name = ?", (document_id, name))
        else:
            upsert = "INSERT INTO fields VALUES (?, ?, ?) ON CONFLICT DO UPDATE SET value = excluded.value"
            db.execute(upsert, (document_id, name, value))
    if not any(value is not None for value in change.fields.values()):
        is_empty = "NOT EXISTS (SELECT 1 FROM fields WHERE document = id)"
        db.execute(f"DELETE FROM documents WHERE id = ? AND {is_empty}", (document_id,))
