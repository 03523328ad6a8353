"""Prometheus metrics, and one log line for each run. Names, counts and codes only."""

import logging
from collections.abc import Callable
from functools import partial

from msgspec import to_builtins
from prometheus_client import (
    CONTENT_TYPE_LATEST,
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    ProcessCollector,
    generate_latest,
)
from starlette.requests import Request
from starlette.responses import Response

from callsheet.records.log_shapes import Row, Summary
from callsheet.runs.telemetry import Observer
from callsheet_sandbox.seam import PoolStats

logger = logging.getLogger("callsheet.runs")

_BUCKETS_S = (0.005, 0.025, 0.1, 0.25, 1, 2.5, 10, 30, 60)


class Metrics(Observer):
    def __init__(self) -> None:
        registry = self._registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self._runs = Counter("callsheet_runs", "Runs, by how they ended.", ["code"], registry=registry)
        self._calls = Counter(
            "callsheet_calls", "Tool calls, by how they ended.", ["connector", "code"], registry=registry
        )
        self._writes = Counter("callsheet_writes", "Writes that were sent.", ["connector", "status"], registry=registry)
        self._run_s = Histogram("callsheet_run_seconds", "Time for a run.", buckets=_BUCKETS_S, registry=registry)
        self._call_s = Histogram(
            "callsheet_call_seconds", "Time for a sent call.", ["connector"], buckets=_BUCKETS_S, registry=registry
        )

    def watch(self, stats: Callable[[], PoolStats], count_jobs: Callable[[str], int]) -> None:
        def gauge(name: str, meaning: str, field: str) -> None:
            Gauge(name, meaning, registry=self._registry).set_function(lambda: getattr(stats(), field))

        gauge("callsheet_running_runs", "Programs that are running.", "running")
        gauge("callsheet_queued_runs", "Runs in the queue.", "queued")
        gauge("callsheet_workers", "Sandbox processes.", "workers")
        jobs = Gauge("callsheet_jobs", "Jobs that this replica has.", ["state"], registry=self._registry)
        for state in ("running", "waiting"):
            jobs.labels(state).set_function(partial(count_jobs, state))

    def run_ended(self, summary: Summary) -> None:
        self._runs.labels(summary.code or "ok").inc()
        self._run_s.observe(summary.duration_ms / 1000)
        logger.info("run ended", extra={"fields": to_builtins(summary)})

    def call_ended(self, connector: str, row: Row) -> None:
        self._calls.labels(connector, row.code or "ok").inc()
        if row.write is not None:
            self._writes.labels(connector, row.write).inc()
        if row.sent_ms is not None and row.ended_ms is not None:
            self._call_s.labels(connector).observe((row.ended_ms - row.sent_ms) / 1000)

    async def page(self, request: Request) -> Response:
        return Response(generate_latest(self._registry), media_type=CONTENT_TYPE_LATEST)
