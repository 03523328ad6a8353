"""The default store: one SQLite file that every Callsheet process of a user shares.

This file decides what is quick enough to run in place, and what is erased when room runs out.
"""

import contextlib
import secrets
import sqlite3
from collections.abc import Iterable, Sequence
from pathlib import Path

from callsheet.config.folders import STORE_FILE
from callsheet.store import sqlite_documents as documents
from callsheet.store import sqlite_shares as shares
from callsheet.store.base import (
    LOGGED_RUNS_WHEN_CROWDED,
    MAX_LOGGED_RUNS,
    Change,
    GivesWay,
    ShareFull,
    Space,
    spared_by,
)
from callsheet.store.presence import Presence
from callsheet.store.shares import bounded_owner, room_in
from callsheet.store.sqlite_file import SqliteFile, is_full, used_bytes
from callsheet.store.sqlite_jobs import SqliteJobQueue
from callsheet.store.sqlite_queue import SqliteQueue, T, Work
from callsheet.store.sqlite_sync import SqliteSync

_QUICK_COMMIT_BYTES = 65_536
_COMMITS_PER_CHECKPOINT = 200
# Past this share of the quota the store is crowded: documents that give way are erased, and the logs of runs that only
# read are cut. If that is not enough, kept values are refused. The rest of the quota is for the records of writes.
_CROWDED_SHARE = 0.75
# A commit that finds the store full frees this much more than it needs, so that the next ones find room.
_SPARE_BYTES = 262_144

Names = set[tuple[str, str]]  # Each is the space and the key of a document.


class SqliteStore:
    def __init__(self, folder: Path, quota_mb: int) -> None:
        self.process_id = secrets.token_hex(8)
        self._file = SqliteFile(folder / STORE_FILE, quota_mb * 2**20)
        self.where = str(self._file.path)
        self._crowded_bytes = int(self._file.quota_bytes * _CROWDED_SHARE)
        self._main_queue = SqliteQueue(self._file)
        # This one never takes the write lock, so its work goes on while the main queue waits for that.
        self._side_queue = SqliteQueue(self._file)
        self._sync = SqliteSync(self._file)
        self._presence = Presence(folder / "processes", self.process_id)
        self._commits = 0
        self.jobs = SqliteJobQueue(self)

    async def read(self, space: Space, key: str) -> dict[str, str]:
        if space in ("record", "reads", "things"):  # One can hold a hundred megabytes of results.
            return await self._side_queue.run_on_thread(lambda db: documents.read(db, space, key))
        return await self._query(lambda db: documents.read(db, space, key))

    async def get(self, space: Space, key: str, name: str) -> str | None:
        return await self._query(lambda db: documents.get(db, space, key, name))

    async def get_many(self, space: Space, key: str, names: Sequence[str]) -> list[str | None]:
        return await self._query(lambda db: documents.get_many(db, space, key, names))

    async def newest(self, space: Space, name: str, limit: int, before: str | None = None) -> list[tuple[str, str]]:
        return await self._query(lambda db: documents.newest(db, space, name, limit, before))

    async def tagged(
        self, space: Space, name: str, tags: Sequence[str], limit: int, before: str | None = None
    ) -> list[tuple[str, str]]:
        return await self._query(lambda db: documents.tagged(db, space, name, tags, limit, before))

    async def commit(self, changes: Sequence[Change]) -> bool:
        self._commits += 1
        checkpoint_is_due = self._commits % _COMMITS_PER_CHECKPOINT == 0
        if checkpoint_is_due or _size_of(changes) >= _QUICK_COMMIT_BYTES:
            return await self._main_queue.run_on_thread(lambda db: self._commit_after_checkpoint(db, changes))
        if not any(change.space == "kept" for change in changes):
            with contextlib.suppress(ShareFull):  # To make room in a share is slow work.
                return await self._main_queue.run_quick(
                    lambda db: self._commit(db, changes), on_thread=lambda db: self._commit_making_room(db, changes)
                )
        return await self._main_queue.run_on_thread(lambda db: self._commit_making_room(db, changes))

    async def sync(self) -> None:
        await self._sync.wait()

    async def life(self, *, is_fresh: bool = False) -> str:
        """Every commit that a write depends on is synced, so none is lost."""
        return ""

    async def room_of(self, caller: str) -> int:
        return room_in(self._file.quota_bytes, caller)

    async def risks(self) -> list[str]:
        return []

    async def announce(self) -> None:
        if not self._presence.is_held_here():
            await self._side_queue.run_on_thread(lambda _: self._presence.hold())

    async def is_alive(self, process_id: str) -> bool:
        if process_id == self.process_id:
            return True
        return await self._side_queue.run_on_thread(lambda _: self._presence.is_held(process_id))

    async def sweep(self) -> None:
        await self._main_queue.run_on_thread(self._sweep)

    async def close(self) -> None:
        self._sync.close()
        try:
            # One after the other, because only a connection that closes alone folds the write-ahead log into the file.
            await self._side_queue.close()
            await self._main_queue.close()
        finally:
            self._presence.release()

    async def _query(self, work: Work[T]) -> T:
        # The main connection is the faster one, since its cache of pages survives this process's own commits.
        queue = self._side_queue if self._main_queue.is_busy else self._main_queue
        return await queue.run_quick(work)

    def _commit(self, db: sqlite3.Connection, changes: Sequence[Change], *, may_erase: bool = False) -> bool:
        with self._file.transaction(db):
            if not documents.expectations_hold(db, changes):
                return False
            charges = shares.charges_for(db, changes)
            if (owner := bounded_owner(changes)) is not None:
                self._require_room_in_share(db, owner, charges, spared_by(changes) if may_erase else None)
            for change in changes:
                documents.apply(db, change)
            shares.apply(db, charges)
        return True

    def _require_room_in_share(
        self, db: sqlite3.Connection, owner: str, charges: Sequence[shares.Charge], spared: Names | None
    ) -> None:
        """Without `spared`, nothing is erased to make that room."""
        share_bytes = room_in(self._file.quota_bytes, owner)
        excess_bytes = shares.excess_bytes(db, charges, owner, share_bytes)
        if excess_bytes and (spared is None or not shares.give_way(db, owner, excess_bytes, spared)):
            raise ShareFull(share_bytes, "limits.maxStoreMb")

    def _commit_after_checkpoint(self, db: sqlite3.Connection, changes: Sequence[Change]) -> bool:
        db.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()
        return self._commit_making_room(db, changes)

    def _commit_making_room(self, db: sqlite3.Connection, changes: Sequence[Change]) -> bool:
        size, kept_bytes = _size_of(changes), _kept_bytes(changes)
        if (owner := bounded_owner(changes)) is not None:
            self._prepare_share(db, owner, size)
        can_never_fit = size > self._file.quota_bytes or kept_bytes > self._crowded_bytes
        if can_never_fit:
            raise self._file.full()
        if kept_bytes:
            self._require_room_for_kept_values(db, kept_bytes, changes)
        while True:
            try:
                return self._commit(db, changes, may_erase=True)
            except sqlite3.OperationalError as error:
                if not is_full(error):
                    raise
                if not self._shrink(db, used_bytes(db) - size - _SPARE_BYTES, changes):
                    raise

    def _prepare_share(self, db: sqlite3.Connection, owner: str, size: int) -> None:
        """Refuse what the share could never hold, and stop counting what has expired."""
        if size > (share_bytes := room_in(self._file.quota_bytes, owner)):
            raise ShareFull(share_bytes, "limits.maxStoreMb")
        with self._file.transaction(db):
            erased_something = shares.erase_expired(db, owner)
        if erased_something:
            _truncate_log(db)

    def _require_room_for_kept_values(self, db: sqlite3.Connection, size: int, changes: Sequence[Change]) -> None:
        allowed_bytes = self._crowded_bytes - size
        if used_bytes(db) > allowed_bytes:
            self._shrink(db, allowed_bytes, changes)
        if used_bytes(db) > allowed_bytes:
            raise self._file.full()

    def _sweep(self, db: sqlite3.Connection) -> None:
        self._shrink(db, self._crowded_bytes, ())
        self._presence.sweep()

    def _shrink(self, db: sqlite3.Connection, target_bytes: int, pending: Sequence[Change]) -> bool:
        """Erase what has expired, then what can be spared until the target is met. Returns whether anything went."""
        spared = spared_by(pending)

        def give_way(up_to: GivesWay) -> None:
            while used_bytes(db) > target_bytes and documents.erase_next_that_gives_way(db, spared, up_to):
                pass

        changes_before = db.total_changes
        with self._file.transaction(db):
            documents.erase_expired(db)
            give_way(GivesWay.UNFINISHED_READS)
            is_still_crowded = used_bytes(db) > max(target_bytes, self._crowded_bytes)
            logged_runs = LOGGED_RUNS_WHEN_CROWDED if is_still_crowded else MAX_LOGGED_RUNS
            documents.erase_all_but_newest(db, "log", logged_runs)
            documents.erase_all_but_newest(db, "history", logged_runs)
            # The log is cut first, so that no number of reads pushes out the record of a write.
            give_way(GivesWay.LAST)
        erased_something = db.total_changes > changes_before
        if erased_something:
            _truncate_log(db)
        return erased_something


def _truncate_log(db: sqlite3.Connection) -> None:
    """Until then, the write-ahead log still holds copies of what was erased."""
    db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()


def _size_of(changes: Iterable[Change]) -> int:
    return sum([len(value) for change in changes for value in change.fields.values() if value is not None])


def _kept_bytes(changes: Iterable[Change]) -> int:
    return _size_of(change for change in changes if change.space == "kept")
