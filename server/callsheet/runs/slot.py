"""A run's place among those that may run at once, which it gives up while it waits for a person."""

from contextlib import AbstractContextManager, nullcontext

from callsheet_sandbox.sandbox import Sandbox, SandboxPool


class Slot:
    def __init__(self, pool: SandboxPool, caller: str) -> None:
        self._pool, self._caller = pool, caller
        self._sandbox: Sandbox | None = None

    async def acquire(self, *, is_job: bool) -> Sandbox:
        """Jobs have a bound of their own, and take no slot. Raises Overloaded or NoWorker."""
        self._sandbox = await self._pool.acquire(self._caller, takes_slot=not is_job)
        return self._sandbox

    def given_up(self) -> AbstractContextManager[bool]:
        """It gives False, and the run must not wait, if too many of its caller's runs are waiting already."""
        return nullcontext(True) if self._sandbox is None else self._pool.set_aside(self._sandbox)
