"""The connectors, the sandbox and the store, opened together. Every front end goes through this."""

import asyncio
import contextlib
from collections.abc import AsyncIterator

from callsheet.config.model import Config, Limits
from callsheet.core.policy import Caller, Policy
from callsheet.core.problems import Problem
from callsheet.core.request import RunRequest
from callsheet.directory.directory import open_directory
from callsheet.directory.search import Query, Search
from callsheet.directory.search_text import search_text
from callsheet.records.lookup import Records
from callsheet.runs.context import Services
from callsheet.runs.run import Run
from callsheet.runs.telemetry import Observer
from callsheet_sandbox.pool import Pool
from callsheet_sandbox.seam import PoolLimits

_CLOSE_WAIT_S = 1.5
_STOPPING = Problem("cancelled", "Callsheet is stopping.")


class Gateway:
    def __init__(self, services: Services) -> None:
        self.services = services
        self.local_caller = Caller("local", Policy(services.settings.policy))
        self._runs: set[Run] = set()

    def begin(self, job: RunRequest) -> Run:
        """Whoever awaits the run's result must then say whether it was delivered."""
        run = Run(job, self.services)
        self._runs.add(run)
        run.task.add_done_callback(lambda _: self._runs.discard(run))
        return run

    async def search(self, query: Query, caller: Caller) -> str:
        """Raises CallRefused."""
        search = Search(self.services.directory, caller.policy)
        return await search_text(search, query, self.services.settings.limits.max_output_bytes)

    async def drain(self, timeout_s: float) -> None:
        if self._runs:
            await asyncio.wait([run.task for run in self._runs], timeout=timeout_s)

    def cancel_all(self) -> None:
        for run in self._runs:
            run.cancel(_STOPPING)


@contextlib.asynccontextmanager
async def open_gateway(
    config: Config, *, observer: Observer | None = None, has_many_callers: bool = False, page_url: str | None = None
) -> AsyncIterator[Gateway]:
    """Waits for no connector. Raises ConfigError."""
    settings = config.settings
    async with contextlib.AsyncExitStack() as stack:
        pool = await stack.enter_async_context(Pool(_pool_limits(settings.limits, has_many_callers)))
        directory = await stack.enter_async_context(open_directory(config))
        store, background = directory.store, directory.background
        services = Services(
            settings, store, background, Records(store), directory, pool, observer or Observer(), page_url
        )
        gateway = Gateway(services)
        stack.push_async_callback(gateway.drain, _CLOSE_WAIT_S)
        stack.callback(gateway.cancel_all)
        yield gateway


def _pool_limits(limits: Limits, has_many_callers: bool) -> PoolLimits:
    runs = limits.max_concurrent_runs
    reserved = max(runs // 4, 1) if has_many_callers and runs > 1 else 0  # for callers other than the busiest
    return PoolLimits(
        memory_mb=limits.memory_mb,
        max_value_bytes=limits.max_result_bytes,
        max_log_bytes=limits.max_output_bytes,
        max_concurrent_runs=runs,
        max_runs_per_owner=runs - reserved,
        max_queued_runs=limits.max_queued_runs,
        queue_timeout_ms=limits.queue_timeout_ms,
    )
