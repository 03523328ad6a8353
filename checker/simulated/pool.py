"""A simulated gateway's sandboxes. They are the real class, over workers that answer after a seeded time."""

import asyncio
import os
from contextlib import AbstractContextManager, nullcontext

from callsheet_sandbox.mentions import Parsers
from callsheet_sandbox.process import Worker
from callsheet_sandbox.sandbox import Sandbox
from callsheet_sandbox.seam import PoolLimits, PoolStats, Protection
from callsheet_sandbox.wire import Kind
from checker.simulated.guests import Frame, Guest, Guests
from checker.simulated.latency import Latency


class _Worker(Worker):
    """It takes the place of the process and its pipes, so it does not call the constructor that starts them."""

    pid, ran_out_of_memory, ending = os.getpid(), False, "was ended by SIGKILL"

    def __init__(self, guests: Guests, limits: PoolLimits, latency: Latency) -> None:
        self._loop = asyncio.get_running_loop()
        self.parsers, self.was_killed = Parsers(0), False
        self.names_version = self.on_frame = None
        self.limits, self.ended = limits, self._loop.create_future()
        self._guests, self._latency = guests, latency
        self._guest: Guest | None = guests.take()

    def send(self, kind: Kind, body: bytes = b"") -> None:
        if self._guest is not None and (frames := self._guest.play(kind, body, self.limits)):
            self._loop.call_later(self._latency(), self._pass_on, frames)

    def kill(self) -> None:
        self.was_killed = self.was_killed or not self.ended.done()
        self.die()

    def die(self) -> None:
        if self._guest is not None:
            self._guests.give_back(self._guest)
            self._guest = None
            self.ended.set_result(None)

    def _pass_on(self, frames: list[Frame]) -> None:
        if self._guest is not None and self.on_frame is not None:
            for kind, body in frames:
                self.on_frame(kind, body)


class SimulatedPool:
    """It admits every run, since one job never has many."""

    def __init__(self, guests: Guests, latency: Latency) -> None:
        self._guests, self._latency, self._limits = guests, latency, PoolLimits()
        self._workers: list[_Worker] = []
        self._running = 0

    async def acquire(self, owner: str, *, takes_slot: bool = True) -> Sandbox:
        sandbox = Sandbox(await self._new_worker(), self._limits, on_slow=lambda: None, another=self._new_worker)
        self._running += 1
        return sandbox

    def set_aside(self, sandbox: Sandbox) -> AbstractContextManager[bool]:
        return nullcontext(True)

    async def release(self, sandbox: Sandbox) -> None:
        try:
            await sandbox.close()
        finally:
            self._running -= 1
            sandbox.worker.kill()

    async def protections(self) -> list[Protection]:
        return []

    def set_limits(self, limits: PoolLimits) -> None:
        self._limits = limits

    def stats(self) -> PoolStats:
        return PoolStats(self._running, 0, self._running)

    def kill_workers(self) -> None:
        while self._workers:
            self._workers.pop().die()

    async def _new_worker(self, parsers: Parsers | None = None) -> Worker:
        await asyncio.sleep(self._latency())
        self._workers.append(worker := _Worker(self._guests, self._limits, self._latency))
        return worker
