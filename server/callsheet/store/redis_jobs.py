"""Hands jobs from replica to replica, through a Redis stream and its consumer group.

Each open job is one pending entry of the stream, and the consumer that holds the entry is the replica that runs the
job. A replica claims its entries again every second. An entry that has lain idle for longer is offered to the others.
This only says whose turn it is to try: the job's own document and its record decide who runs it.
"""

from collections.abc import Callable, Collection
from contextlib import AbstractAsyncContextManager, suppress
from typing import Any

from redis import exceptions

from callsheet.store.base import UNATTENDED_AFTER_S

_STREAM, _GROUP = "callsheet:jobs", "replicas"
_IDLE_MS = UNATTENDED_AFTER_S * 1000
_BATCH = 50
_FORGET_CONSUMER_AFTER_MS = 3_600_000


class RedisJobQueue:
    def __init__(self, redis: Any, consumer: str, translating: Callable[[], AbstractAsyncContextManager[None]]) -> None:
        self._redis, self._consumer, self._translating = redis, consumer, translating
        self._entries: dict[str, str] = {}  # the id of each job's entry
        self._cursor = "0-0"

    async def hold(self, runs: Collection[str]) -> None:
        async with self._translating():
            known = [self._entries[run] for run in runs if run in self._entries]
            kept = set(await self._claim(known)) if known else set()
            for run in [run for run in runs if self._entries.get(run) not in kept]:  # It is new, or Redis has lost it.
                await self._add(run)

    async def let_go(self, run: str) -> None:
        async with self._translating():
            if (entry := self._entries.pop(run, None)) is not None:
                await self._claim([entry], idle_ms=_IDLE_MS)

    async def remove(self, run: str) -> None:
        async with self._translating():
            if (entry := self._entries.get(run)) is not None:
                await self._redis.pipeline().xack(_STREAM, _GROUP, entry).xdel(_STREAM, entry).execute()
                self._entries.pop(run, None)

    async def unattended(self) -> list[str]:
        async with self._translating():
            try:
                reply = await self._redis.xautoclaim(_STREAM, _GROUP, self._consumer, _IDLE_MS, self._cursor, _BATCH)
            except exceptions.ResponseError as error:
                if "NOGROUP" not in str(error):
                    raise
                return []
        self._cursor = reply[0]
        claimed = {fields["run"]: entry for entry, fields in reply[1] if fields}
        self._entries |= claimed
        return list(claimed)

    async def sweep(self) -> None:
        """Every process that has run a job is a consumer, until it is removed."""
        async with self._translating():
            with suppress(exceptions.ResponseError):  # There is no stream until the first job.
                for consumer in await self._redis.xinfo_consumers(_STREAM, _GROUP):
                    if not consumer["pending"] and consumer["idle"] > _FORGET_CONSUMER_AFTER_MS:
                        await self._redis.xgroup_delconsumer(_STREAM, _GROUP, consumer["name"])

    async def _add(self, run: str) -> None:
        """In one transaction, so that the entry is never in the stream without being pending."""
        with suppress(exceptions.ResponseError):  # The group exists already.
            await self._redis.xgroup_create(_STREAM, _GROUP, "$", mkstream=True)
        steps = self._redis.pipeline().xadd(_STREAM, {"run": run}).xreadgroup(_GROUP, self._consumer, {_STREAM: ">"})
        self._entries[run] = (await steps.execute())[0]

    async def _claim(self, entries: list[str], idle_ms: int = 0) -> list[str]:
        try:
            return list(await self._redis.xclaim(_STREAM, _GROUP, self._consumer, 0, entries, idle_ms, justid=True))
        except exceptions.ResponseError as error:
            if "NOGROUP" not in str(error):
                raise
            return []
