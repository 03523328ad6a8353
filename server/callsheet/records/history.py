"""The run log as a person reads it, on the command line or the operator page."""

from dataclasses import replace

from callsheet.records import approvals
from callsheet.records.log_rows import Row, Summary
from callsheet.records.run_log import read_run, recent_runs
from callsheet.store.base import Store


async def recent(store: Store, limit: int) -> list[Summary]:
    """Raises StoreError."""
    waiting = set(await approvals.waiting_runs(store))
    return [_current(summary, waiting) for summary in await recent_runs(store, limit)]


async def one(store: Store, run: str) -> tuple[Summary, list[Row]] | None:
    """Raises StoreError."""
    found = await read_run(store, run) if run.isascii() else None
    return found and (_current(found[0], set(await approvals.waiting_runs(store))), found[1])


def _current(summary: Summary, waiting: set[str]) -> Summary:
    """A run that stopped for approval waits only until it is decided, resumed or an hour old."""
    return replace(summary, state="paused") if summary.state == "waiting" and summary.run not in waiting else summary


def size_text(size_bytes: int) -> str:
    if size_bytes < 1000:
        return f"{size_bytes} B"
    return f"{size_bytes / 1000:.1f} kB" if size_bytes < 10**6 else f"{size_bytes / 10**6:.1f} MB"


def duration_text(duration_ms: float) -> str:
    return f"{duration_ms:.0f} ms" if duration_ms < 1000 else f"{duration_ms / 1000:.1f} s"


def writes_text(writes: dict[str, int]) -> str:
    return ", ".join(f"{count} {status}" for status, count in writes.items())
