"""The simulated store: its latency, its outages, and each process's client of it.

A request and its reply each take a seeded time, so commits that are under way together land in any order. A commit
that has been sent lands even if its caller is cancelled. What it has confirmed is lost only if it goes back
to a snapshot.
"""

import asyncio
import math
from collections.abc import Callable, Collection, Sequence
from random import Random
from typing import Any, Literal, TypeVar

from callsheet.store.base import UNATTENDED_AFTER_S, Change, JobQueue, Space, StoreError
from callsheet.store.sqlite_jobs import SqliteJobQueue
from callsheet_connectors import clock
from checker.simulated.documents import Documents
from checker.simulated.latency import Latency

T = TypeVar("T")

Outage = Literal[
    "restarting",  # Every request fails at once. Afterwards each process looks dead until it has reconnected.
    "frozen",  # Requests wait and may time out. Those that have timed out still land at the end.
    "locked",  # Commits wait and may time out, and then never land. Reads go on.
    "losing replies",  # Commits land, and some of their callers get an error.
]

_TIMEOUT_S: dict[Outage, float] = {"frozen": 3, "locked": 5}  # as the clients of Redis and SQLite have them
_RECONNECT_S = 0.2
_PRESUMED_DEAD_S = 10


class StoreServer:
    """What all the clients share. With `is_remote` it behaves as Redis does, and otherwise as SQLite."""

    def __init__(self, random: Random, *, is_remote: bool) -> None:
        self.documents = Documents()
        self.random, self.latency, self.is_remote = random, Latency(random), is_remote
        self.alive_from: dict[str, float] = {}  # by process
        self.silent: dict[str, tuple[float, float]] = {}  # from when and until when a frozen process counts as dead
        self.held_at: dict[str, float] = {}  # when each job was last claimed
        self.on_commit: Callable[[MemoryStore, Sequence[Change], bool], None] = lambda *_: None
        self.outage: Outage | None = None
        self.outage_ends_at = 0.0
        self.life = 1

    def begin_outage(self, outage: Outage, duration_s: float) -> None:
        self.outage, self.outage_ends_at = outage, clock.monotonic() + duration_s
        if outage == "restarting":
            for process in self.alive_from:
                self.alive_from[process] = self.outage_ends_at + _RECONNECT_S * self.random.random()

    def snapshot(self) -> Callable[[], None]:
        """Gives the function that restarts the store from this moment's data."""
        restore_documents, held_at = self.documents.snapshot(), dict(self.held_at)

        def go_back() -> None:
            restore_documents()
            self.held_at.clear()
            self.held_at.update(held_at)
            self.life += 1

        return go_back

    def note_frozen(self, process: str, duration_s: float) -> None:
        """On Redis a process that is silent for long counts as dead, until it has shown itself again."""
        if self.is_remote and duration_s > _PRESUMED_DEAD_S:
            now = clock.monotonic()
            self.silent[process] = now + _PRESUMED_DEAD_S, now + duration_s + _RECONNECT_S * self.random.random()

    def is_alive(self, process: str) -> bool:
        now, (silent_from, silent_until) = clock.monotonic(), self.silent.get(process, (0, 0))
        return self.alive_from.get(process, math.inf) <= now and not silent_from <= now < silent_until

    def present_outage(self) -> Outage | None:
        if self.outage is not None and clock.monotonic() >= self.outage_ends_at:
            self.outage = None
        return self.outage


class MemoryStore:
    where = "memory"

    def __init__(self, server: StoreServer) -> None:
        self.process_id = clock.new_id(8)
        self.jobs: JobQueue = _LeasedJobs(self, server) if server.is_remote else SqliteJobQueue(self)
        self._server, self._documents = server, server.documents
        self._loop = asyncio.get_running_loop()
        self._life, self._life_read_at = "", -math.inf

    async def read(self, space: Space, key: str) -> dict[str, str]:
        return await self.request(lambda: dict(self._documents.fields(space, key)))

    async def get(self, space: Space, key: str, name: str) -> str | None:
        return await self.request(lambda: self._documents.fields(space, key).get(name))

    async def get_many(self, space: Space, key: str, names: Sequence[str]) -> list[str | None]:
        return await self.request(lambda: list(map(self._documents.fields(space, key).get, names)))

    async def commit(self, changes: Sequence[Change]) -> bool:
        def land() -> bool:
            is_made = self._documents.commit(changes)
            self._server.on_commit(self, changes, is_made)
            return is_made

        return await self.request(land, is_commit=True)

    async def sync(self) -> None:
        """It takes time, in which a cancel or a crash can come between a write's commit and its sending."""
        if not self._server.is_remote:
            await asyncio.sleep(self._server.latency())

    async def life(self, *, is_fresh: bool = False) -> str:
        if not self._server.is_remote:
            return ""
        if is_fresh or clock.monotonic() - self._life_read_at > 1:
            self._life, self._life_read_at = await self.request(lambda: str(self._server.life)), clock.monotonic()
        return self._life

    async def room_of(self, caller: str) -> int | None:
        return None

    async def risks(self) -> list[str]:
        return []

    async def newest(self, space: Space, name: str, limit: int, before: str | None = None) -> list[tuple[str, str]]:
        return await self.request(lambda: self._documents.newest(space, name, limit, before))

    async def tagged(
        self, space: Space, name: str, tags: Sequence[str], limit: int, before: str | None = None
    ) -> list[tuple[str, str]]:
        return await self.request(lambda: self._documents.newest(space, name, limit, before, tags))

    async def announce(self) -> None:
        if self.process_id not in self._server.alive_from:
            await self.request(lambda: self._server.alive_from.setdefault(self.process_id, -math.inf))

    async def is_alive(self, process_id: str) -> bool:
        if process_id == self.process_id:
            return True
        return await self.request(lambda: self._server.is_alive(process_id))

    async def sweep(self) -> None:
        await self.request(self._documents.sweep)

    async def close(self) -> None:
        self.disconnect()

    def disconnect(self) -> None:
        self._server.alive_from.pop(self.process_id, None)

    def request(self, work: Callable[[], T], *, is_commit: bool = False) -> asyncio.Future[T]:
        reply: asyncio.Future[T] = self._loop.create_future()
        self._loop.call_later(self._server.latency(), self._arrive, work, reply, is_commit)
        return reply

    def _arrive(self, work: Callable[[], object], reply: asyncio.Future[Any], is_commit: bool) -> None:
        server = self._server
        outage = server.present_outage()
        if outage == "restarting":
            _fail(reply)
        elif outage == "frozen" or (outage == "locked" and is_commit):
            wait_s, timeout_s = server.outage_ends_at - clock.monotonic() + server.latency(), _TIMEOUT_S[outage]
            if wait_s > timeout_s:
                self._loop.call_later(timeout_s, _fail, reply)
            if wait_s <= timeout_s or outage == "frozen":
                self._loop.call_later(wait_s, self._arrive, work, reply, is_commit)
        else:
            self._reply(work(), reply, is_commit)

    def _reply(self, value: object, reply: asyncio.Future[Any], is_commit: bool) -> None:
        """The work itself may have begun an outage, which then takes its reply."""
        server = self._server
        if server.outage == "restarting":
            _fail(reply)
        elif server.outage == "losing replies" and is_commit and server.random.random() < 0.7:
            self._loop.call_later(server.latency(), _fail, reply)
        else:
            self._loop.call_later(server.latency(), _succeed, reply, value)


class _LeasedJobs:
    """As on Redis, a job is offered to the others once nobody has claimed it for a while."""

    def __init__(self, store: MemoryStore, server: StoreServer) -> None:
        self._store, self._held_at = store, server.held_at

    async def hold(self, runs: Collection[str]) -> None:
        if runs:
            await self._store.request(lambda: self._claim(runs))

    async def let_go(self, run: str) -> None:
        await self._store.request(lambda: self._held_at.update({run: -math.inf} if run in self._held_at else {}))

    async def remove(self, run: str) -> None:
        await self._store.request(lambda: self._held_at.pop(run, None))

    async def unattended(self) -> list[str]:
        return await self._store.request(self._claim_unattended)

    def _claim_unattended(self) -> list[str]:
        runs = [run for run, at in self._held_at.items() if clock.monotonic() - at >= UNATTENDED_AFTER_S]
        self._claim(runs)
        return runs

    def _claim(self, runs: Collection[str]) -> None:
        self._held_at.update(dict.fromkeys(runs, clock.monotonic()))


def _succeed(reply: asyncio.Future[Any], value: object) -> None:
    if not reply.done():
        reply.set_result(value)


def _fail(reply: asyncio.Future[Any]) -> None:
    if not reply.done():
        reply.set_exception(StoreError("The simulated store does not answer.", "Try again shortly.", passing=True))
