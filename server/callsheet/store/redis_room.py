"""Makes room in a Redis store, or in one caller's share of it. Every method raises the Redis library's errors."""

import math
import time
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from redis import exceptions

from callsheet.store.base import FORMAT_VERSION, KEPT_UNTIL_FIELD, LOGGED_RUNS_WHEN_CROWDED, GivesWay
from callsheet.store.redis_scripts import counting_script
from callsheet.store.redis_settings import info_of

_MAX_ERASED_AT_ONCE = 256
_LIMIT_TRUSTED_S = 1


class RedisRoom:
    def __init__(self, redis: Any) -> None:
        self._redis = redis
        self._give_way = counting_script(redis, "give_way.lua")
        self._give_way_in_share = counting_script(redis, "give_way_in_share.lua")
        self._uncount_expired = counting_script(redis, "uncount_expired.lua")
        self._cut_log = counting_script(redis, "cut_log.lua")
        self._log_cut_up_to = "0"  # The logs up to this score are kept ones, which need not be looked at each time.
        self._limit_bytes: int | None = None
        self._limit_read_at = -math.inf

    async def limit_bytes(self) -> int | None:
        """The server's maxmemory, if it has one and tells it."""
        if time.monotonic() - self._limit_read_at > _LIMIT_TRUSTED_S:
            self._limit_bytes = (await info_of(self._redis, "memory")).get("maxmemory") or None
            self._limit_read_at = time.monotonic()
        return self._limit_bytes

    async def making_room(self, write: Callable[[], Awaitable[Any]], spared: Sequence[str] = ()) -> Any:
        """While Redis refuses the write for lack of memory, erase more and more of what gives way, and try again."""
        count = 2
        while True:
            try:
                return await write()
            except exceptions.OutOfMemoryError:
                # The log is cut before records go, so that no number of reads pushes out the record of a write.
                if not (
                    await self._erase(GivesWay.UNFINISHED_READS, count, spared)
                    or await self._erase_logs_of_reads(spared)
                    or await self._erase(GivesWay.LAST, count, spared)
                ):
                    raise
            count = min(2 * count, _MAX_ERASED_AT_ONCE)

    async def free_in_share(self, owner: str, wanted_bytes: int, spared: Sequence[str]) -> bool:
        """Returns whether anything was freed, so that the commit is worth another try."""
        return await self._uncount_all_expired() or bool(
            await self._give_way_in_share([], [FORMAT_VERSION, owner, wanted_bytes, *spared])
        )

    async def sweep(self) -> None:
        self._log_cut_up_to = "0"  # Some of the logs that were passed over may no longer be kept.
        await self._uncount_all_expired()

    async def _erase(self, up_to: GivesWay, count: int, spared: Sequence[str]) -> bool:
        return bool(await self._give_way([], [FORMAT_VERSION, int(up_to), count, *spared]))

    async def _erase_logs_of_reads(self, spared: Sequence[str]) -> bool:
        while True:
            bounds = [self._log_cut_up_to, _MAX_ERASED_AT_ONCE, LOGGED_RUNS_WHEN_CROWDED]
            erased, score = await self._cut_log([], [FORMAT_VERSION, *bounds, KEPT_UNTIL_FIELD, *spared])
            self._log_cut_up_to = score or self._log_cut_up_to
            if erased or not score:
                return bool(erased)

    async def _uncount_all_expired(self) -> bool:
        """Returns whether there were any."""
        found = last = await self._uncount_expired([], [FORMAT_VERSION, _MAX_ERASED_AT_ONCE])
        while last == _MAX_ERASED_AT_ONCE:
            last = await self._uncount_expired([], [FORMAT_VERSION, _MAX_ERASED_AT_ONCE])
        return bool(found)
