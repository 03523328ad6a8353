"""The connectors, the sandbox and the store, opened together. Every front end goes through this."""

import contextlib
from collections.abc import AsyncIterator

from callsheet.config.model import Config, Limits
from callsheet.core.policy import Caller, Policy
from callsheet.core.problems import Problem
from callsheet.core.request import RunRequest
from callsheet.core.tasks import ErrorLog
from callsheet.directory.search import Query, Search
from callsheet.directory.search_text import search_text
from callsheet.gateway.delivery import Delivery
from callsheet.gateway.doctor import Checkup, check_up
from callsheet.gateway.opening import Resources, open_resources
from callsheet.records import cancel_notes
from callsheet.records.lookup import Records
from callsheet.records.lost_runs import LostRuns
from callsheet.runs.context import Services
from callsheet.runs.run import LISTEN_AFTER_CANCEL_S, Run
from callsheet.runs.telemetry import GuardedObserver, Observer
from callsheet.store.base import StoreError
from callsheet_connectors.tasks import TaskOwner
from callsheet_sandbox.pool import Pool
from callsheet_sandbox.seam import PoolLimits, PoolStats

_CLOSE_WAIT_S = LISTEN_AFTER_CANCEL_S + 1.5
_STOPPING = Problem("cancelled", "Callsheet is stopping.")


class Gateway:
    """Its parts are its own. A front end starts runs and searches, and reports what became of its requests."""

    def __init__(self, config: Config, services: Services) -> None:
        self.settings = services.settings
        self.local_caller = Caller("local", Policy(services.settings.policy))
        self._config, self._services = config, services
        self._runs: set[Run] = set()
        self._run_tasks = TaskOwner(ErrorLog())

    @property
    def connector_names(self) -> list[str]:
        return list(self._services.directory.connectors)

    def pool_stats(self) -> PoolStats:
        return self._services.pool.stats()

    def for_operator(self) -> Resources:
        """What the operator page reads and acts on."""
        return Resources(self._services.store, self._services.directory, self._services.background)

    def begin(self, asked: RunRequest) -> Delivery:
        run = Run(asked, self._services, self._run_tasks)
        self._runs.add(run)
        run.over.add_done_callback(lambda _: self._runs.discard(run))
        return Delivery(run, self._services)

    async def search(self, query: Query, caller: Caller) -> str:
        """Raises CallRefused."""
        search = Search(self._services.directory, caller.policy)
        return await search_text(search, query, self.settings.limits.max_output_bytes)

    async def check_up(self) -> Checkup:
        return await check_up(self._config, self._services)

    async def announce_cancel(self, key: str) -> None:
        """Make a cancel count on every replica, whether its run is still going or has just answered."""
        lost_runs = self._services.lost_runs
        with contextlib.suppress(StoreError):
            concerned = await cancel_notes.note_cancel(self._services.store, key)
            if concerned.wrote is not None:
                await lost_runs.mark_lost(concerned.wrote)
            if concerned.told is not None:
                await lost_runs.set_told(concerned.told, None)

    async def drain(self, timeout_s: float) -> None:
        await self._run_tasks.wait(timeout_s)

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
        resources = await stack.enter_async_context(open_resources(config))
        store, directory, background = resources.store, resources.directory, resources.background
        services = Services(
            settings,
            store,
            background,
            Records(store),
            LostRuns(store),
            directory,
            pool,
            GuardedObserver(observer) if observer else Observer(),
            page_url,
        )
        gateway = Gateway(config, services)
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
