"""The default store: one SQLite file that every Callsheet process of a user shares.

This file decides what is quick enough to run in place, and what is erased when room runs out.
"""

import secrets
import sqlite3
from collections.abc import Iterable, Sequence
from pathlib import Path

from callsheet.store import sqlite_documents as documents
from callsheet.store.base import MAX_LOGGED_RUNS, Change, Space
from callsheet.store.presence import Presence
from callsheet.store.sqlite_file import SqliteFile, is_full, used_bytes
from callsheet.store.sqlite_queue import SqliteQueue

_QUICK_COMMIT_BYTES = 65_536
_COMMITS_PER_CHECKPOINT = 200
# Past this share of the quota, kept values are refused and the run log is cut. The rest is for the records of writes.
_CROWDED_SHARE = 0.75
_LOGGED_RUNS_WHEN_CROWDED = MAX_LOGGED_RUNS // 20


class SqliteStore:
    def __init__(self, folder: Path, quota_mb: int) -> None:
        self.process_id = secrets.token_hex(8)
        self._file = SqliteFile(folder / "store.sqlite3", quota_mb * 2**20)
        self.where = str(self._file.path)
        self._queue = SqliteQueue(self._file)
        self._presence = Presence(folder / "processes", self.process_id)
        self._announced = False
        self._commits = 0

    async def read(self, space: Space, key: str) -> dict[str, str]:
        return await self._queue.run_quick(lambda db: documents.read(db, space, key))

    async def get(self, space: Space, key: str, name: str) -> str | None:
        return await self._queue.run_quick(lambda db: documents.get(db, space, key, name))

    async def commit(self, changes: Sequence[Change]) -> bool:
        self._commits += 1
        checkpoint_is_due = self._commits % _COMMITS_PER_CHECKPOINT == 0
        if checkpoint_is_due or _size_of(changes) >= _QUICK_COMMIT_BYTES:
            return await self._queue.run_on_thread(lambda db: self._commit_after_checkpoint(db, changes))
        return await self._queue.run_quick(lambda db: self._commit_making_room(db, changes))

    async def newest(self, space: Space, name: str, limit: int) -> list[tuple[str, str]]:
        return await self._queue.run_quick(lambda db: documents.newest(db, space, name, limit))

    async def announce(self) -> None:
        if not self._announced:
            await self._queue.run_on_thread(lambda _: self._presence.hold())
            self._announced = True

    async def is_alive(self, process_id: str) -> bool:
        if process_id == self.process_id:
            return True
        return await self._queue.run_on_thread(lambda _: self._presence.is_held(process_id))

    async def sweep(self) -> None:
        await self._queue.run_on_thread(self._sweep)

    async def close(self) -> None:
        await self._queue.close(last_step=self._presence.release)

    def _commit_after_checkpoint(self, db: sqlite3.Connection, changes: Sequence[Change]) -> bool:
        db.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()
        return self._commit_making_room(db, changes)

    def _commit_making_room(self, db: sqlite3.Connection, changes: Sequence[Change]) -> bool:
        self._require_room_for_kept_values(db, changes)
        try:
            return self._commit(db, changes)
        except sqlite3.OperationalError as error:
            if not is_full(error):
                raise
        self._sweep(db)
        return self._commit(db, changes)

    def _require_room_for_kept_values(self, db: sqlite3.Connection, changes: Sequence[Change]) -> None:
        kept_bytes = _size_of(change for change in changes if change.space == "kept")
        if kept_bytes and self._is_crowded(db, kept_bytes):
            self._sweep(db)
            if self._is_crowded(db, kept_bytes):
                raise self._file.full()

    def _commit(self, db: sqlite3.Connection, changes: Sequence[Change]) -> bool:
        with self._file.transaction(db):
            if not documents.expectations_hold(db, changes):
                return False
            for change in changes:
                documents.apply(db, change)
        return True

    def _sweep(self, db: sqlite3.Connection) -> None:
        changes_before = db.total_changes
        with self._file.transaction(db):
            documents.erase_expired(db)
            logged_runs = _LOGGED_RUNS_WHEN_CROWDED if self._is_crowded(db) else MAX_LOGGED_RUNS
            documents.erase_all_but_newest(db, "log", logged_runs)
        erased_something = db.total_changes > changes_before
        if erased_something:
            # The write-ahead log still holds copies of what was erased, until it is truncated.
            db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()
        self._presence.sweep()

    def _is_crowded(self, db: sqlite3.Connection, more_bytes: int = 0) -> bool:
        return used_bytes(db) + more_bytes > self._file.quota_bytes * _CROWDED_SHARE


def _size_of(changes: Iterable[Change]) -> int:
    return sum(len(value) for change in changes for value in change.fields.values() if value is not None)
