"""The store that replicas share: Redis or Valkey. A document is a hash, and each space has an index by age."""

import asyncio
import contextlib
import secrets
import time
from collections.abc import AsyncIterator, Sequence
from importlib.resources import files
from typing import Any, get_args
from urllib.parse import urlsplit

from redis import exceptions
from redis.asyncio import BlockingConnectionPool, Redis
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff

from callsheet.store.base import FORMAT_VERSION, MAX_LOGGED_RUNS, Change, Space, StoreError, newer_format

_PREFIX = "callsheet:"
_FORMAT_KEY = _PREFIX + "format"
_TIMEOUT_S = 3
_REST_AFTER_TIMEOUT_S = 1  # so that a server that hangs does not cost every caller the whole timeout
_HEARTBEAT_S = 2
_PRESUMED_DEAD_S = 10
_SWEEP_BATCH = 500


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
        self._script = self._redis.register_script(files(__package__).joinpath("commit.lua").read_text("utf-8"))
        self._resting_until = 0.0
        self._announcing = asyncio.Lock()
        self._heartbeat: asyncio.Task[None] | None = None

    async def read(self, space: Space, key: str) -> dict[str, str]:
        return dict(await self._checked("HGETALL", _document(space, key)))

    async def get(self, space: Space, key: str, name: str) -> str | None:
        value: str | None = await self._checked("HGET", _document(space, key), name)
        return value

    async def commit(self, changes: Sequence[Change]) -> bool:
        keys: list[str] = [_FORMAT_KEY]
        args: list[str | int] = [FORMAT_VERSION]
        for change in changes:
            keys += [_document(change.space, change.key), _index(change.space)]
            args += _arguments(change)
        async with self._translating():
            verdict = int(await self._script(keys, args))
        if verdict < 0:
            raise newer_format(self.where, -verdict)
        return verdict == 1

    async def newest(self, space: Space, name: str, limit: int) -> list[tuple[str, str]]:
        keys = await self._checked("ZREVRANGE", _index(space), 0, limit - 1)
        async with self._translating():
            values = await self._each("HGET", space, keys, name)
        return [(key, value) for key, value in zip(keys, values, strict=True) if value is not None]

    async def announce(self) -> None:
        """A subscription ends the moment that its process does; the expiring key covers a machine that vanishes."""
        async with self._announcing:
            if self._heartbeat is not None and not self._heartbeat.done():
                return
            async with self._translating(), contextlib.AsyncExitStack() as undo:
                subscription = await undo.enter_async_context(self._redis.pubsub())
                await subscription.subscribe(_presence(self.process_id))
                await subscription.get_message(timeout=_TIMEOUT_S)
                await self._redis.set(_presence(self.process_id), "", ex=_PRESUMED_DEAD_S)
                undo.pop_all()
            self._heartbeat = asyncio.create_task(self._beat(subscription))

    async def is_alive(self, process_id: str) -> bool:
        if process_id == self.process_id:
            return True
        name = _presence(process_id)
        async with self._translating():
            beating, listeners = await self._redis.pipeline(False).exists(name).pubsub_numsub(name).execute()
        return bool(beating and listeners[0][1])

    async def sweep(self) -> None:
        """Documents expire by themselves, which leaves their keys in the indexes."""
        surplus = await self._checked("ZRANGE", _index("log"), 0, -MAX_LOGGED_RUNS - 1)
        async with self._translating():
            await self._each("UNLINK", "log", surplus)
            for space in get_args(Space):
                while keys := await self._redis.zrange(_index(space), 0, _SWEEP_BATCH - 1):
                    found = await self._each("EXISTS", space, keys)
                    if gone := [key for key, exists in zip(keys, found, strict=True) if not exists]:
                        await self._redis.zrem(_index(space), *gone)
                    if len(gone) < _SWEEP_BATCH // 2:
                        break

    async def close(self) -> None:
        if self._heartbeat is not None:
            self._heartbeat.cancel()
            await asyncio.wait([self._heartbeat])
        with contextlib.suppress(exceptions.RedisError, OSError):
            await self._redis.aclose()

    async def _beat(self, subscription: Any) -> None:
        with contextlib.suppress(exceptions.RedisError, OSError):  # The next write announces this process again.
            async with subscription:
                while True:
                    await subscription.get_message(timeout=_HEARTBEAT_S)
                    await self._redis.set(_presence(self.process_id), "", ex=_PRESUMED_DEAD_S)

    async def _each(self, command: str, space: Space, keys: Sequence[str], *args: str) -> list[Any]:
        pipeline = self._redis.pipeline(False)
        for key in keys:
            pipeline.execute_command(command, _document(space, key), *args)
        return list(await pipeline.execute())

    async def _checked(self, *command: str | int) -> Any:
        async with self._translating():
            version, reply = await self._redis.pipeline(False).get(_FORMAT_KEY).execute_command(*command).execute()
        if int(version or 0) > FORMAT_VERSION:
            raise newer_format(self.where, version)
        return reply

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
            raise StoreError(f"The Redis store at {self.where} is full.", fix, passing=True) from None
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


def _presence(process_id: str) -> str:
    return f"{_PREFIX}process:{process_id}"


def _arguments(change: Change) -> list[str | int]:
    """One change, in the form that commit.lua reads."""
    expected = [part for name, value in change.expect.items() for part in (name, "" if value is None else f"={value}")]
    sets = [part for name, value in change.fields.items() if value is not None for part in (name, value)]
    removals = [name for name, value in change.fields.items() if value is None]
    ttl_s = -1 if change.ttl_s is None else change.ttl_s
    head = (change.key, ttl_s, int(change.replace), len(expected) // 2, len(sets) // 2, len(removals))
    return [*head, *expected, *sets, *removals]
