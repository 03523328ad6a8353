"""On SQLite there is no queue to keep: the jobs that can move are few, and their documents list them."""

from collections.abc import Collection

from callsheet.store.base import MOVABLE_FIELD, Store

_MAX_LISTED = 1_000


class SqliteJobQueue:
    def __init__(self, store: Store) -> None:
        self._store = store

    async def hold(self, runs: Collection[str]) -> None:
        """The lock on this process's file already shows that it is alive."""

    async def let_go(self, run: str) -> None:
        """The job's document says that no process has it."""

    async def remove(self, run: str) -> None:
        """The job's document says that it has ended."""

    async def unattended(self) -> list[str]:
        return [run for run, _ in await self._store.newest("job", MOVABLE_FIELD, _MAX_LISTED)]
