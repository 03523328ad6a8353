"""Tells which processes still use a Redis store.

A process is alive while it shows two signs. Its subscription to a channel of its own ends the moment that the process
does. Its expiring key covers a machine that vanishes without closing its connections. Once a process has announced
itself, a task keeps both signs up, and puts them back after an outage.
"""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable
from typing import Any

from redis import exceptions

_HEARTBEAT_S = 2
_PRESUMED_DEAD_S = 10
_RECONNECT_EVERY_S = 0.2
_CONFIRMATION_WAIT_S = 3

MakingRoom = Callable[[Callable[[], Awaitable[Any]]], Awaitable[Any]]


class RedisPresence:
    """`announce` and `is_alive` raise the Redis library's errors."""

    def __init__(self, redis: Any, process_id: str, making_room: MakingRoom) -> None:
        self._redis = redis
        self._process_id = process_id
        self._making_room = making_room
        self._subscription: Any = None
        self._subscribing = asyncio.Lock()
        self._keeper: asyncio.Task[None] | None = None
        self._is_closed = False

    async def announce(self) -> None:
        if self._subscription is None and not self._is_closed:
            await self._show_both_signs()
        if self._keeper is None and not self._is_closed:
            self._keeper = asyncio.create_task(self._keep_up())

    async def is_alive(self, process_id: str) -> bool:
        name = _name_of(process_id)
        has_key, subscribers = await self._redis.pipeline(False).exists(name).pubsub_numsub(name).execute()
        return bool(has_key and subscribers[0][1])

    async def close(self) -> None:
        self._is_closed = True
        if self._keeper is not None:
            self._keeper.cancel()
            await asyncio.wait([self._keeper])
        await self._unsubscribe()

    async def _keep_up(self) -> None:
        while not self._is_closed:
            try:
                await self._show_both_signs()
                # Nothing is published on the channel. This waits, and fails at once if the connection is lost.
                await self._subscription.get_message(timeout=_HEARTBEAT_S)
                await self._renew_key()
                # A server that was replaced without closing our connection knows nothing of the subscription.
                if not await self.is_alive(self._process_id):
                    await self._unsubscribe()
            except (exceptions.RedisError, OSError):
                await self._unsubscribe()
                await asyncio.sleep(_RECONNECT_EVERY_S)

    async def _show_both_signs(self) -> None:
        # The key comes before the lock, so that callers do not wait in turn for a server that does not answer.
        if self._subscription is None:
            await self._renew_key()
        async with self._subscribing, contextlib.AsyncExitStack() as undo:
            if self._subscription is None:
                subscription = await undo.enter_async_context(self._redis.pubsub())
                await subscription.subscribe(_name_of(self._process_id))
                if await subscription.get_message(timeout=_CONFIRMATION_WAIT_S) is None:
                    raise exceptions.TimeoutError
                undo.pop_all()
                self._subscription = subscription

    async def _renew_key(self) -> None:
        name = _name_of(self._process_id)
        # A server that is out of memory refuses SET but allows EXPIRE, so a full store makes nobody look dead.
        if not await self._redis.expire(name, _PRESUMED_DEAD_S):
            await self._making_room(lambda: self._redis.set(name, "", ex=_PRESUMED_DEAD_S))

    async def _unsubscribe(self) -> None:
        subscription, self._subscription = self._subscription, None
        if subscription is not None:
            with contextlib.suppress(exceptions.RedisError, OSError):
                await subscription.aclose()


def _name_of(process_id: str) -> str:
    return f"callsheet:process:{process_id}"
