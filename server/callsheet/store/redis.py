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

from callsheet.store.base import FORMAT_VERSION, MAX_LOGGED_RUNS, Change, Space, StoreError, newer_format
from callsheet.store.redis_jobs import RedisJobQueue
from callsheet.store.redis_presence import RedisPresence

_PREFIX = "callsheet:"
# Format 2 only adds the index of documents that give way, so the first commit migrates a store by setting this key.
_FORMAT_KEY = _PREFIX + "format"
_GIVES_WAY_KEY = _PREFIX + "gives_way"
_TIMEOUT_S = 3
_REST_AFTER_TIMEOUT_S = 1  # so that a server that hangs does not cost every caller the whole timeout
_SWEEP_BATCH = 500
_MAX_ERASED_AT_ONCE = 256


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
        self._presence = RedisPresence(self._redis, self.process_id, self._making_room)
        self._resting_until = 0.0
        self.jobs = RedisJobQueue(self._redis, self.process_id, self._translating)

    async def read(self, space: Space, key: str) -> dict[str, str]:
        return dict(await self._checked("HGETALL", _document(space, key)))

    async def get(self, space: Space, key: str, name: str) -> str | None:
        value: str | None = await self._checked("HGET", _document(space, key), name)
        return value

    async def get_many(self, space: Space, key: str, names: Sequence[str]) -> list[str | None]:
        return list(await self._checked("HMGET", _document(space, key), *names)) if names else []

    async def commit(self, changes: Sequence[Change]) -> bool:
        keys: list[str] = [_FORMAT_KEY, _GIVES_WAY_KEY]
        args: list[str | int] = [FORMAT_VERSION]
        for change in changes:
            keys += [_document(change.space, change.key), _index(change.space)]
            args += _arguments(change)
        async with self._translating():
            verdict = int(await self._making_room(lambda: self._commit_script(keys, args), spared=keys))
        if verdict < 0:
            raise newer_format(self.where, -verdict)
        return verdict == 1

    async def newest(self, space: Space, name: str, limit: int, before: str | None = None) -> list[tuple[str, str]]:
        args = [_document(space, ""), name, limit, *([] if before is None else [before])]
        async with self._translating():
            version, found = await self._newest_script([_FORMAT_KEY, _index(space)], args)
        self._check_format(version)
        return [(key, value) for key, value in found]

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
        capped: tuple[Space, ...] = ("log", "history")
        surplus = [
            _document(space, key)
            for space in capped
            for key in await self._checked("ZRANGE", _index(space), 0, -MAX_LOGGED_RUNS - 1)
        ]
        async with self._translating():
            await self._each("UNLINK", surplus)
            for space in get_args(Space):
                await self._prune(_index(space), _document(space, ""))
            await self._prune(_GIVES_WAY_KEY, "")

    async def close(self) -> None:
        await self._presence.close()
        with contextlib.suppress(exceptions.RedisError, OSError):
            await self._redis.aclose()

    def _script(self, name: str) -> Any:
        return self._redis.register_script(files(__package__).joinpath(name).read_text("utf-8"))

    async def _making_room(self, write: Callable[[], Awaitable[Any]], spared: Sequence[str] = ()) -> Any:
        """While Redis refuses the write for lack of memory, erase more and more of what gives way, and try again."""
        count = 2
        while True:
            try:
                return await write()
            except exceptions.OutOfMemoryError:
                args = [FORMAT_VERSION, _PREFIX, count, *spared]
                if not await self._give_way_script([_FORMAT_KEY, _GIVES_WAY_KEY], args):
                    raise
            count = min(2 * count, _MAX_ERASED_AT_ONCE)

    async def _prune(self, index: str, prefix: str) -> None:
        """Drop the oldest members whose documents are gone. A member's document is named by `prefix` and the member."""
        while members := await self._redis.zrange(index, 0, _SWEEP_BATCH - 1):
            found = await self._each("EXISTS", [prefix + member for member in members])
            gone = [member for member, exists in zip(members, found, strict=True) if not exists]
            if gone:
                await self._redis.zrem(index, *gone)
            if len(gone) < _SWEEP_BATCH // 2:
                return

    async def _each(self, command: str, documents: Sequence[str]) -> list[Any]:
        pipeline = self._redis.pipeline(False)
        for document in documents:
            pipeline.execute_command(command, document)
        return list(await pipeline.execute())

    async def _checked(self, *command: str | int) -> Any:
        async with self._translating():
            version, reply = await self._redis.pipeline(False).get(_FORMAT_KEY).execute_command(*command).execute()
        self._check_format(version)
        return reply

    def _check_format(self, version: str | None) -> None:
        if int(version or 0) > FORMAT_VERSION:
            raise newer_format(self.where, version)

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
            fix = "Raise its maxmemory. Records and kept values expire after an hour."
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


def _document(space: Space, key: str) -> str:
    return f"{_PREFIX}{space}:{key}"


def _index(space: Space) -> str:
    return f"{_PREFIX}index:{space}"


def _arguments(change: Change) -> list[str | int]:
    """One change, in the form that commit.lua reads."""
    expected = [part for name, value in change.expect.items() for part in (name, "" if value is None else f"={value}")]
    sets = [part for name, value in change.fields.items() if value is not None for part in (name, value)]
    removals = [name for name, value in change.fields.items() if value is None]
    ttl_s = -1 if change.ttl_s is None else change.ttl_s
    kind = "mark" if change.only_marks else "replace" if change.replace else "edit"
    mark = {True: "on", False: "off", None: "same"}[change.gives_way]
    head = (change.key, ttl_s, kind, mark, len(expected) // 2, len(sets) // 2, len(removals))
    return [*head, *expected, *sets, *removals]
