"""Applies the steps of the migration to a Redis store, which has no transaction that could hold them all.

The format is raised first, so from then on no earlier Callsheet reads or changes a document. Until the migration is
complete a key says so, and a gateway that finds that key makes the whole migration itself before it does anything else.
There is no lock to wait for or to lose: each step can be made twice, and none is accepted once that key has gone.
"""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, cast

from callsheet.store.base import FORMAT_VERSION, Change
from callsheet.store.migrations import steps
from callsheet.store.migrations.documents import Document, OldSpace
from callsheet.store.redis_keys import FORMAT_KEY, MIGRATING_KEY, document_key, index_key

_DOCUMENTS_AT_ONCE = 8  # A record can hold a hundred megabytes.


class RedisMigration:
    def __init__(self, redis: Any, begin: Any, commit: Callable[[Sequence[Change]], Awaitable[object]]) -> None:
        self._redis, self._begin, self._commit = redis, begin, commit
        self._task: asyncio.Task[None] | None = None

    async def complete(self) -> None:
        """Raises the Redis library's errors. It goes on if its caller is cancelled, since some wait only a moment."""
        if self._task is None or self._task.done():
            self._task = asyncio.create_task(self._migrate())
            self._task.add_done_callback(lambda task: task.cancelled() or task.exception())  # Nobody may be waiting.
        await asyncio.shield(self._task)

    async def close(self) -> None:
        if self._task is not None:
            self._task.cancel()
            await asyncio.wait([self._task])

    async def _migrate(self) -> None:
        if not await self._begin([FORMAT_KEY, MIGRATING_KEY], [FORMAT_VERSION]):
            return
        for space in steps.SPACES:
            keys = await self._redis.zrange(index_key(space), 0, -1)
            for start in range(0, len(keys), _DOCUMENTS_AT_ONCE):
                if not await self._redis.exists(MIGRATING_KEY):
                    return  # Another gateway has got to the end.
                batch = (self._migrate_document(space, key) for key in keys[start : start + _DOCUMENTS_AT_ONCE])
                for failure in filter(None, await asyncio.gather(*batch, return_exceptions=True)):
                    raise failure
        await self._redis.delete(MIGRATING_KEY, index_key("undelivered"))

    async def _migrate_document(self, space: OldSpace, key: str) -> None:
        step = steps.changes_for(await self._read(space, key))
        try:
            name = next(step)
            while True:
                name = step.send(await self._read(*name))
        except StopIteration as done:
            changes = cast(list[Change], done.value)
        if changes:
            await self._commit(changes)

    async def _read(self, space: OldSpace, key: str) -> Document:
        name = document_key(space, key)
        # In this order, a document that expires in between has no fields.
        ttl_s, fields = await self._redis.pipeline(False).ttl(name).hgetall(name).execute()
        return Document(space, key, fields, None if ttl_s == -1 else max(ttl_s, 1))
