"""The store that replicas share: Redis or Valkey. A document is a hash, and each space has an index by age."""

import contextlib
import math
import re
import secrets
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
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
    TAG,
    Change,
    GivesWay,
    ShareFull,
    Space,
    StoreError,
    newer_format,
    spared_by,
)
from callsheet.store.redis_jobs import RedisJobQueue
from callsheet.store.redis_keys import FORMAT_KEY, GIVES_WAY_KEY, MIGRATING_KEY, TAGS_KEY, document_key, index_key
from callsheet.store.redis_migration import RedisMigration
from callsheet.store.redis_presence import RedisPresence
from callsheet.store.redis_room import RedisRoom
from callsheet.store.redis_scripts import counting_script, script
from callsheet.store.redis_settings import life_of, risks_of
from callsheet.store.shares import DOCUMENT_OVERHEAD_BYTES, FIELD_OVERHEAD_BYTES, bounded_owner, owner_named_by, room_in

_TIMEOUT_S = 3
_REST_AFTER_TIMEOUT_S = 1  # so that a server that hangs does not cost every caller the whole timeout
_LIFE_TRUSTED_S = 1
_SWEEP_BATCH = 500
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
        self._commit_script = counting_script(self._redis, "commit.lua")
        self._newest_script = script(self._redis, "newest.lua")
        self._tagged_script = script(self._redis, "tagged.lua")
        self._room = RedisRoom(self._redis)
        self._migration = RedisMigration(self._redis, script(self._redis, "begin_migration.lua"), self._commit_step)
        self._presence = RedisPresence(self._redis, self.process_id, self._room.making_room)
        self._resting_until = 0.0
        self._life, self._life_read_at = "", -math.inf
        self.jobs = RedisJobQueue(self._redis, self.process_id, self._translating)

    async def read(self, space: Space, key: str) -> dict[str, str]:
        return dict(await self._checked("HGETALL", document_key(space, key)))

    async def get(self, space: Space, key: str, name: str) -> str | None:
        value: str | None = await self._checked("HGET", document_key(space, key), name)
        return value

    async def get_many(self, space: Space, key: str, names: Sequence[str]) -> list[str | None]:
        return list(await self._checked("HMGET", document_key(space, key), *names)) if names else []

    async def commit(self, changes: Sequence[Change]) -> bool:
        owner = bounded_owner(changes) or ""
        share_bytes = (await self.room_of(owner) or 0) if owner else 0
        keys, args = _script_input(changes, owner if share_bytes else "", share_bytes, is_step=False)
        spared = [document_key(space, key) for space, key in spared_by(changes)]
        async with self._translating():
            while True:
                verdict = await self._room.making_room(lambda: self._commit_script(keys, args), spared)
                if verdict == _MUST_MIGRATE:
                    await self._migration.complete()
                elif not isinstance(verdict, list):
                    break
                elif not await self._room.free_in_share(owner, verdict[0], spared):
                    raise ShareFull(share_bytes, "Redis's maxmemory")
        if verdict < 0:
            raise newer_format(self.where, -verdict)
        return bool(verdict)

    async def sync(self) -> None:
        """With `appendfsync always`, Redis has synced a commit before it answers. `risks` says if it has not."""

    async def life(self, *, is_fresh: bool = False) -> str:
        if is_fresh or time.monotonic() - self._life_read_at > _LIFE_TRUSTED_S:
            async with self._translating():
                self._life, self._life_read_at = await life_of(self._redis), time.monotonic()
        return self._life

    async def room_of(self, caller: str) -> int | None:
        async with self._translating():
            limit_bytes = await self._room.limit_bytes()
        return None if limit_bytes is None else room_in(limit_bytes, caller)

    async def risks(self) -> list[str]:
        async with self._translating():
            return await risks_of(self._redis, self.where)

    async def newest(self, space: Space, name: str, limit: int, before: str | None = None) -> list[tuple[str, str]]:
        keys = [FORMAT_KEY, MIGRATING_KEY, index_key(space)]
        args = [document_key(space, ""), name, limit, *([] if before is None else [before])]
        return [(key, value) for key, value in await self._in_our_format(lambda: self._newest_script(keys, args))]

    async def tagged(
        self, space: Space, name: str, tags: Sequence[str], limit: int, before: str | None = None
    ) -> list[tuple[str, str]]:
        keys = [FORMAT_KEY, MIGRATING_KEY, index_key(space), *(index_key(space) + tag for tag in tags)]
        args = [document_key(space, ""), name, limit, before or "", *tags]
        return [(key, value) for key, value in await self._in_our_format(lambda: self._tagged_script(keys, args))]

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
            await self._room.sweep()
            for space in get_args(Space):
                await self._prune(index_key(space), document_key(space, ""))
            for rank in filter(None, GivesWay):  # Each rank has its own oldest members.
                await self._prune(GIVES_WAY_KEY, "", from_score=(rank - 1.5) * _SCORE_PER_RANK + time.time() * 1e6)
            await self._prune_tags()

    async def close(self) -> None:
        await self._migration.close()
        await self._presence.close()
        with contextlib.suppress(exceptions.RedisError, OSError):
            await self._redis.aclose()

    async def _commit_step(self, changes: Sequence[Change]) -> None:
        await self._commit_script(*_script_input(changes, "", 0, is_step=True))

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

    async def _prune(self, index: str, prefix: str, from_score: float = 0) -> None:
        """Drop the oldest members whose documents are gone. A member's document is named by `prefix` and the member."""
        while members := await self._redis.zrangebyscore(index, from_score, "+inf", 0, _SWEEP_BATCH):
            found = await self._each("EXISTS", [prefix + member for member in members])
            gone = [member for member, exists in zip(members, found, strict=True) if not exists]
            if gone:
                await self._redis.zrem(index, *gone)
            if len(gone) < _SWEEP_BATCH // 2:
                return

    async def _prune_tags(self) -> None:
        """A tag's index keeps only what its space's index has."""
        for index in await self._redis.smembers(TAGS_KEY):
            if gone := await self._redis.zdiff([index, index.partition(TAG)[0]]):
                await self._redis.zrem(index, *gone)
            if not await self._redis.exists(index):
                await self._redis.srem(TAGS_KEY, index)
                if await self._redis.exists(index):  # A commit has come in between.
                    await self._redis.sadd(TAGS_KEY, index)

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
            if isinstance(error, exceptions.ReadOnlyError) or re.search("READONLY|read.only replica", str(error)):
                await self._leave_the_old_primary()
            # The error's own text can quote the command, and with it a payload.
            raise self._down(f"refused a command ({type(error).__name__})") from None

    async def _leave_the_old_primary(self) -> None:
        """After a failover its name leads elsewhere, and only new connections follow that."""
        with contextlib.suppress(exceptions.RedisError, OSError):
            await self._redis.connection_pool.disconnect(inuse_connections=False)

    def _down(self, what: str) -> StoreError:
        fix = "Try again shortly; Callsheet reconnects by itself."
        return StoreError(f"The Redis store at {self.where} {what}.", fix, passing=True)


def _script_input(
    changes: Sequence[Change], owner: str, share_bytes: int, *, is_step: bool
) -> tuple[list[str], list[str | int]]:
    """The keys and the arguments of commit.lua."""
    keys = [FORMAT_KEY, MIGRATING_KEY]
    args: list[str | int] = [FORMAT_VERSION, int(is_step), owner, share_bytes]
    args += [DOCUMENT_OVERHEAD_BYTES, FIELD_OVERHEAD_BYTES]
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
    owner = owner_named_by(change) or ""
    head = (change.key, ttl_s, kind, mark, owner, len(expected) // 2, len(sets) // 2, len(removals))
    return [*head, *expected, *sets, *removals]
