"""Lists the log as pieces of work: a run and the runs that resumed it are one, in the state of the last."""

import asyncio
from collections import Counter
from collections.abc import Sequence

from msgspec import Struct

from callsheet.history import log_index, run_text
from callsheet.records import log_tags
from callsheet.records.log_shapes import Summary
from callsheet.records.run_log import read_summary, recent_runs, remarks_on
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
    def programs(self) -> list[str]:
        return list(dict.fromkeys(name for run in self.runs for name in run.programs))

    @property
    def shown_standing(self) -> str:
        return run_text.shown_standing(self.last, self.standing)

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
    program: str = ""  # a saved one's name

    @property
    def tags(self) -> list[str]:
        """Those that a run must have, the likely rarest first."""
        of_standing = {
            "": [],
            run_text.PARTIAL: [log_tags.LEFTOVERS, log_tags.of_state("ok")],
            "crashed": [log_tags.of_state("running")],
            "lapsed": [log_tags.of_state("waiting")],
            "approved": [log_tags.ASKED, log_tags.APPROVED],
            "denied": [log_tags.DENIED],
        }.get(self.standing, [log_tags.of_state(self.standing)])
        named = (
            (log_tags.of_program, self.program),
            (log_tags.of_connector, self.connector),
            (log_tags.of_caller, self.caller),
        )
        others = [tag_of(name) for tag_of, name in named if name]
        return others + of_standing if self.standing == "ok" else of_standing + others

    def matches(self, work: Work) -> bool:
        """For work that was found by its tags. A denial counts however the work went on."""
        caller = work.last.caller
        has_standing = self.standing in ("", "denied", work.standing, work.shown_standing)
        return has_standing and self.caller in ("", caller, caller.partition(":")[2])


class Listing(Struct, frozen=True):
    work: list[Work]  # newest first
    older: str | None  # the `before` of the next page, if there is one


async def listed(store: Store, limit: int, wanted: Filter, before: str | None = None) -> Listing:
    """Its cost depends on `limit`, and not on the size of the log. Raises StoreError."""
    if tags := wanted.tags:
        await log_index.complete(store)
    found: list[tuple[str, Work]] = []  # each with the run by which it was found
    seen: dict[str, Summary] = {}
    resumed: set[str | None] = set()
    step = min(limit + 1, _SCANNED_AT_ONCE)
    while len(found) <= limit and (summaries := await recent_runs(store, step, before, tags)):
        before = summaries[-1].run
        seen |= {summary.run: summary for summary in summaries}
        resumed.update(summary.resumed for summary in summaries)
        candidates = [summary for summary in summaries if summary.run not in resumed]
        while candidates and len(found) <= limit:
            batch, candidates = candidates[:_LOOKED_UP_AT_ONCE], candidates[_LOOKED_UP_AT_ONCE:]
            works = await asyncio.gather(*(_work_found_by(store, summary, tags, seen) for summary in batch))
            found += [(by.run, work) for by, work in zip(batch, works, strict=True) if work and wanted.matches(work)]
        if len(summaries) < step:
            break
        await asyncio.sleep(0)  # SQLite answers in place, and a long search must not hold up the gateway's runs.
    older = found[limit - 1][0] if len(found) > limit else None
    return Listing(sorted((work for _, work in found[:limit]), key=lambda work: -work.last.began_at), older)


async def chain_of(store: Store, summary: Summary) -> list[Summary]:
    """The runs before and after this one, and itself, oldest first. Raises StoreError."""
    chain = await _up_to(store, summary, {})
    while len(chain) < 2 * _MAX_CHAIN and (run := await store.get("log", chain[-1].run, "successor")):
        if (successor := await read_summary(store, run)) is None:
            break
        chain.append(successor)
    return chain


async def _work_found_by(store: Store, summary: Summary, tags: list[str], seen: dict[str, Summary]) -> Work | None:
    """None if a later run of its chain has the tags too, since a piece of work is listed once."""
    successor = await store.get("log", summary.run, "successor")
    for _ in range(_MAX_CHAIN):
        if successor is None:
            break
        if not tags:
            return None
        following, *tagged = await store.get_many("log", successor, ["successor", *tags])
        if all(tagged) or (later := await read_summary(store, successor)) is None:
            return None
        summary, successor = later, following
    standing = await run_text.standing_of(store, summary)
    if summary.state != "running" and "unknown" in summary.writes:
        summary = run_text.with_words(summary, (await remarks_on(store, summary.run)).words)
    return Work(await _up_to(store, run_text.as_of_now(summary, standing), seen), standing)


async def _up_to(store: Store, summary: Summary, seen: dict[str, Summary]) -> list[Summary]:
    chain = [summary]
    while len(chain) < _MAX_CHAIN and (run := chain[-1].resumed):
        if (earlier := seen.get(run) or await read_summary(store, run)) is None:
            break
        chain.append(earlier)
    return chain[::-1]
