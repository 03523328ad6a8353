"""The store that replicas share: Redis or Valkey. A document is a hash, and each space has an index by age."""

import contextlib
import secrets
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from importlib.resources import files
from typing import Any, get_args
from urllib.parse import urlsplit

from redis import exceptions
from redis.asyncio import BlockingConnectionPool, Redis
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff

from callsheet.store.base import (
    FORMAT_VERSION,
    KEPT_UNTIL_FIELD,
    MAX_LOGGED_RUNS,
    Change,
    GivesWay,
    Space,
    StoreError,
    newer_format,
)
from callsheet.store.redis_jobs import RedisJobQueue
from callsheet.store.redis_keys import FORMAT_KEY, GIVES_WAY_KEY, MIGRATING_KEY, PREFIX, document_key, index_key
from callsheet.store.redis_migration import RedisMigration
from callsheet.store.redis_presence import RedisPresence

_TIMEOUT_S = 3
_REST_AFTER_TIMEOUT_S = 1  # so that a server that hangs does not cost every caller the whole timeout
_SWEEP_BATCH = 500
_MAX_ERASED_AT_ONCE = 256
_SCORE_PER_RANK = 1e15  # as commit.lua adds it to a time in microseconds
_MUST_MIGRATE = 2  # as commit.lua answers


class RedisStore:
    def __init__(self, url: str) -> None:
        self.process_id = secrets.token_hex(8)
        parts = urlsplit(url)
        self.where = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"
        pool = BlockingConnectionPool.from_url(
            url,
            max_connections=32,
            timeout=_TIMEOUT_S,
            socket_timeout=_TIMEOUT_S,
            socket_connect_timeout=_TIMEOUT_S,
            decode_responses=True,
            # A commit that is sent again after a lost reply would fail its own expectations.
            retry=Retry(NoBackoff(), 0),
        )
        self._redis: Any = Redis.from_pool(pool)  # The library types each reply as a union of sync and async.
        self._commit_script = self._script("commit.lua")
        self._newest_script = self._script("newest.lua")
        self._give_way_script = self._script("give_way.lua")
        self._migration = RedisMigration(self._redis, self._script("begin_migration.lua"), self._commit_step)
        self._presence = RedisPresence(self._redis, self.process_id, self._making_room)
        self._resting_until = 0.0
        self.jobs = RedisJobQueue(self._redis, self.process_id, self._translating)

    async def read(self, space: Space, key: str) -> dict[str, str]:
        return dict(await self._checked("HGETALL", document_key(space, key)))

    async def get(self, space: Space, key: str, name: str) -> str | None:
        value: str | None = await self._checked("HGET", document_key(space, key), name)
        return value

    async def get_many(self, space: Space, key: str, names: Sequence[str]) -> list[str | None]:
        return list(await self._checked("HMGET", document_key(space, key), *names)) if names else []

    async def commit(self, changes: Sequence[Change]) -> bool:
        keys, args = _script_input(changes, is_step=False)
        async with self._translating():
            while (verdict := await self._making_room(lambda: self._commit_script(keys, args), keys)) == _MUST_MIGRATE:
                await self._migration.complete()
        if verdict < 0:
            raise newer_format(self.where, -verdict)
        return bool(verdict)

    async def newest(self, space: Space, name: str, limit: int, before: str | None = None) -> list[tuple[str, str]]:
        keys = [FORMAT_KEY, MIGRATING_KEY, index_key(space)]
        args = [document_key(space, ""), name, limit, *([] if before is None else [before])]
        return [(key, value) for key, value in await self._in_our_format(lambda: self._newest_script(keys, args))]

    async def announce(self) -> None:
        async with self._translating():
            await self._presence.announce()

    async def is_alive(self, process_id: str) -> bool:
        if process_id == self.process_id:
            return True
        async with self._translating():
            return await self._presence.is_alive(process_id)

    async def sweep(self) -> None:
        """Documents expire by themselves, which leaves their keys in the indexes."""
        await self.jobs.sweep()
        await self._cap("log")
        await self._cap("history")
        async with self._translating():
            for space in get_args(Space):
                await self._prune(index_key(space), document_key(space, ""))
            for rank in filter(None, GivesWay):  # Each rank has its own oldest members.
                await self._prune(GIVES_WAY_KEY, "", from_score=(rank - 1.5) * _SCORE_PER_RANK + time.time() * 1e6)

    async def close(self) -> None:
        await self._migration.close()
        await self._presence.close()
        with contextlib.suppress(exceptions.RedisError, OSError):
            await self._redis.aclose()

    async def _commit_step(self, changes: Sequence[Change]) -> None:
        await self._commit_script(*_script_input(changes, is_step=True))

    async def _cap(self, space: Space) -> None:
        """Erase all but the newest documents, and those that are to be kept for longer."""
        older = await self._checked("ZRANGE", index_key(space), 0, -MAX_LOGGED_RUNS - 1)
        async with self._translating():
            for start in range(0, len(older), _SWEEP_BATCH):
                keys = older[start : start + _SWEEP_BATCH]
                times = await self._each("HGET", [document_key(space, key) for key in keys], KEPT_UNTIL_FIELD)
                if surplus := [key for key, until in zip(keys, times, strict=True) if float(until or 0) <= time.time()]:
                    documents = [document_key(space, key) for key in surplus]
                    erasing = self._redis.pipeline().unlink(*documents).zrem(GIVES_WAY_KEY, *documents)
                    await erasing.zrem(index_key(space), *surplus).execute()

    def _script(self, name: str) -> Any:
        return self._redis.register_script(files(__package__).joinpath(name).read_text("utf-8"))

    async def _making_room(self, write: Callable[[], Awaitable[Any]], spared: Sequence[str] = ()) -> Any:
        """While Redis refuses the write for lack of memory, erase more and more of what gives way, and try again."""
        count = 2
        while True:
            try:
                return await write()
            except exceptions.OutOfMemoryError:
                args = [FORMAT_VERSION, PREFIX, count, *spared]
                if not await self._give_way_script([FORMAT_KEY, GIVES_WAY_KEY], args):
                    raise
            count = min(2 * count, _MAX_ERASED_AT_ONCE)

    async def _prune(self, index: str, prefix: str, from_score: float = 0) -> None:
        """Drop the oldest members whose documents are gone. A member's document is named by `prefix` and the member."""
        while members := await self._redis.zrangebyscore(index, from_score, "+inf", 0, _SWEEP_BATCH):
            found = await self._each("EXISTS", [prefix + member for member in members])
            gone = [member for member, exists in zip(members, found, strict=True) if not exists]
            if gone:
                await self._redis.zrem(index, *gone)
            if len(gone) < _SWEEP_BATCH // 2:
                return

    async def _each(self, command: str, documents: Sequence[str], *more: str) -> list[Any]:
        pipeline = self._redis.pipeline(False)
        for document in documents:
            pipeline.execute_command(command, document, *more)
        return list(await pipeline.execute())

    async def _checked(self, *command: str | int) -> Any:
        return await self._in_our_format(
            lambda: self._redis.pipeline(False).mget(FORMAT_KEY, MIGRATING_KEY).execute_command(*command).execute()
        )

    async def _in_our_format(self, read: Callable[[], Awaitable[Any]]) -> Any:
        """`read` gives the values of the format's two keys beside its reply, since a store can be replaced any time."""
        async with self._translating():
            while True:
                (version, migrating), reply = await read()
                if int(version or FORMAT_VERSION) > FORMAT_VERSION:
                    raise newer_format(self.where, version)
                if int(version or FORMAT_VERSION) == FORMAT_VERSION and migrating is None:
                    return reply
                await self._migration.complete()

    @contextlib.asynccontextmanager
    async def _translating(self) -> AsyncIterator[None]:
        if time.monotonic() < self._resting_until:
            raise self._down("does not answer")
        try:
            yield
        except (exceptions.AuthenticationError, exceptions.NoPermissionError):
            fix = "Check the user and password in the `store` setting."
            raise StoreError(f"The Redis store at {self.where} refused access.", fix, passing=False) from None
        except exceptions.OutOfMemoryError:
            fix = "Raise its maxmemory. The records of unfinished runs that wrote stay for seven days."
            raise StoreError(f"The Redis store at {self.where} is full.", fix, passing=True, is_full=True) from None
        except exceptions.TimeoutError:
            self._resting_until = time.monotonic() + _REST_AFTER_TIMEOUT_S
            raise self._down("does not answer") from None
        except (exceptions.ConnectionError, OSError):
            raise self._down("cannot be reached") from None
        except exceptions.RedisError as error:
            # The error's own text can quote the command, and with it a payload.
            raise self._down(f"refused a command ({type(error).__name__})") from None

    def _down(self, what: str) -> StoreError:
        fix = "Try again shortly; Callsheet reconnects by itself."
        return StoreError(f"The Redis store at {self.where} {what}.", fix, passing=True)


def _script_input(changes: Sequence[Change], *, is_step: bool) -> tuple[list[str], list[str | int]]:
    """The keys and the arguments of commit.lua."""
    keys = [FORMAT_KEY, MIGRATING_KEY, GIVES_WAY_KEY]
    args: list[str | int] = [FORMAT_VERSION, int(is_step)]
    for change in changes:
        keys += [document_key(change.space, change.key), index_key(change.space)]
        args += _arguments(change)
    return keys, args


def _arguments(change: Change) -> list[str | int]:
    """One change, in the form that commit.lua reads."""
    expected = [part for name, value in change.expect.items() for part in (name, "" if value is None else f"={value}")]
    sets = [part for name, value in change.fields.items() if value is not None for part in (name, value)]
    removals = [name for name, value in change.fields.items() if value is None]
    ttl_s = -1 if change.ttl_s is None else change.ttl_s
    kind = "mark" if change.only_marks else "replace" if change.replace else "edit"
    mark = -1 if change.gives_way is None else int(change.gives_way)
    head = (change.key, ttl_s, kind, mark, len(expected) // 2, len(sets) // 2, len(removals))
    return [*head, *expected, *sets, *removals]
