"""Lists the log as pieces of work: a run and the runs that resumed it are one, in the state of the last."""

import asyncio
from collections import Counter
from collections.abc import Sequence

from msgspec import Struct

from callsheet.history import run_text
from callsheet.records.log_shapes import Summary
from callsheet.records.run_log import read_summary, recent_runs
from callsheet.store.base import Store

_MAX_CHAIN = 200
_SCANNED_AT_ONCE = 250
_LOOKED_UP_AT_ONCE = 8  # so that a list never takes all of a gateway's connections to Redis


class Work(Struct, frozen=True):
    runs: Sequence[Summary]  # oldest first
    standing: str  # of the last

    @property
    def last(self) -> Summary:
        return self.runs[-1]

    @property
    def tools(self) -> list[str]:
        return list(dict.fromkeys(tool for run in self.runs for tool in run.tools))

    @property
    def writes(self) -> dict[str, int]:
        """Each write once. A resume takes over those that are failed or unknown, so only the last run's count."""
        if len(self.runs) == 1:
            return run_text.write_counts(self.last)
        counted = [run for run, after in zip(self.runs, self.runs[1:], strict=False) if not after.follows_prompt]
        applied = sum(run.writes.get("applied", 0) for run in counted)
        applied += sum(each.status == "applied" for run in self.runs for each in run.settled)
        counts = Counter(applied=applied) + Counter(run_text.write_counts(self.last))
        return {status: count for status, count in counts.items() if status != "replayed"}

    def total(self, figure: str) -> float:
        return float(sum(getattr(run, figure) for run in self.runs))


class Filter(Struct, frozen=True):
    standing: str = ""
    connector: str = ""
    caller: str = ""

    def may_match(self, summary: Summary) -> bool:
        """As far as can be told without asking the store what came of a wait."""
        is_after_waiting = self.standing in run_text.AFTER_WAITING and summary.state in ("waiting", "planned")
        return (
            (self.standing in ("", summary.state) or is_after_waiting)
            and self.caller in ("", summary.caller, summary.caller.partition(":")[2])
            and (not self.connector or any(tool.startswith(f"{self.connector}.") for tool in summary.tools))
        )


class Listing(Struct, frozen=True):
    work: list[Work]  # newest first
    older: str | None  # the `before` of the next page, if there is one


async def listed(store: Store, limit: int, wanted: Filter, before: str | None = None) -> Listing:
    """With no filter, the cost depends on `limit` and not on the size of the log. Raises StoreError."""
    found: list[Work] = []
    seen: dict[str, Summary] = {}
    resumed: set[str | None] = set()
    step = min(limit + 1, _SCANNED_AT_ONCE) if wanted == Filter() else _SCANNED_AT_ONCE
    while len(found) <= limit and (summaries := await recent_runs(store, step, before)):
        before = summaries[-1].run
        seen |= {summary.run: summary for summary in summaries}
        resumed.update(summary.resumed for summary in summaries)
        candidates = [summary for summary in summaries if summary.run not in resumed and wanted.may_match(summary)]
        while candidates and len(found) <= limit:
            batch, candidates = candidates[:_LOOKED_UP_AT_ONCE], candidates[_LOOKED_UP_AT_ONCE:]
            ended_by = await asyncio.gather(*(_work_ended_by(store, summary, seen) for summary in batch))
            found += [work for work in ended_by if work and wanted.standing in ("", work.standing)]
        await asyncio.sleep(0)  # SQLite answers in place, and a long search must not hold up the gateway's runs.
    older = found[limit - 1].last.run if len(found) > limit else None
    return Listing(sorted(found[:limit], key=lambda work: -work.last.began_at), older)


async def chain_of(store: Store, summary: Summary) -> list[Summary]:
    """The runs before and after this one, and itself, oldest first. Raises StoreError."""
    chain = await _up_to(store, summary, {})
    while len(chain) < 2 * _MAX_CHAIN and (run := await store.get("log", chain[-1].run, "successor")):
        if (successor := await read_summary(store, run)) is None:
            break
        chain.append(successor)
    return chain


async def _work_ended_by(store: Store, summary: Summary, seen: dict[str, Summary]) -> Work | None:
    if await store.get("log", summary.run, "successor") is not None:
        return None
    standing = await run_text.standing_of(store, summary)
    return Work(await _up_to(store, run_text.as_of_now(summary, standing), seen), standing)


async def _up_to(store: Store, summary: Summary, seen: dict[str, Summary]) -> list[Summary]:
    chain = [summary]
    while len(chain) < _MAX_CHAIN and (run := chain[-1].resumed):
        if (earlier := seen.get(run) or await read_summary(store, run)) is None:
            break
        chain.append(earlier)
    return chain[::-1]
