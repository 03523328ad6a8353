"""What needs a person's attention: writes in doubt, failed writes that a program caught, stops, and unfinished chains.

An item is the last run of a chain. It is worked out anew from the log and the record, for the runs that have the tag.
A run that turns out to be dealt with loses the tag, so the cost depends on the items and not on the size of the log.
"""

import asyncio
from collections.abc import Sequence
from contextlib import suppress

from msgspec import Struct

from callsheet.history import log_index, run_text
from callsheet.records import log_tags
from callsheet.records.log_shapes import Act, Stop, Summary
from callsheet.records.record import WRITES_LAST_S, fields_of
from callsheet.records.run_log import act_in_log, attention_in_log, read_summary, recent_runs
from callsheet.records.stored import decode
from callsheet.records.unfinished import latest_of
from callsheet.rules.epoch import chain_of
from callsheet.rules.repeats import standing_of
from callsheet.rules.settling import Settlement
from callsheet.store.base import Store, StoreError
from callsheet_connectors import clock

MAX_COUNTED = 50

_LOOKED_UP_AT_ONCE = 8  # so that a list never takes all of a gateway's connections to Redis


class Item(Struct, frozen=True):
    summary: Summary  # with a person's words on its writes taken in
    standing: str
    in_doubt: int = 0
    caught: int = 0  # failed writes, in a run that ended `ok`
    conflicts: int = 0  # in such a run
    stop: Stop | None = None
    is_unfinished: bool = False  # apart from any writes in doubt

    @property
    def shown_standing(self) -> str:
        return run_text.shown_standing(self.summary, self.standing)

    @property
    def kinds(self) -> list[str]:
        has = {"stop": self.stop or self.conflicts, "doubt": self.in_doubt, "caught": self.caught}
        return [kind for kind, holds in (has | {"unfinished": self.is_unfinished}).items() if holds]


class Items(Struct, frozen=True):
    items: list[Item]  # newest first
    older: str | None  # the `before` of the next page, if there is one


async def listed(store: Store, limit: int, before: str | None = None) -> Items:
    """Raises StoreError."""
    await log_index.complete(store)
    found: list[Item] = []
    while len(found) <= limit and (summaries := await recent_runs(store, limit + 1, before, [log_tags.ATTENTION])):
        before, dealt_with = summaries[-1].run, []
        for start in range(0, len(summaries), _LOOKED_UP_AT_ONCE):
            batch = summaries[start : start + _LOOKED_UP_AT_ONCE]
            items = list(filter(None, await asyncio.gather(*(item_for(store, summary) for summary in batch))))
            found += [item for item in items if item.kinds]
            dealt_with += [item.summary for item in items if not item.kinds and _stays_as_it_is(item.summary)]
        if dealt_with:
            with suppress(StoreError):
                await store.commit([attention_in_log(summary.run, is_needed=False) for summary in dealt_with])
        if len(summaries) <= limit:
            break
    return Items(found[:limit], found[limit - 1].summary.run if len(found) > limit else None)


async def count_text(store: Store) -> str:
    """For the menu. It is empty if nothing needs attention. Raises StoreError."""
    found = await listed(store, MAX_COUNTED)
    return f"{len(found.items)}{'+' * bool(found.older)}" if found.items else ""


async def is_listed(store: Store, run: str) -> bool:
    """Whether its item, if it has one, has not been dismissed. Raises StoreError."""
    await log_index.complete(store)
    return await store.get("log", run, log_tags.ATTENTION) is not None


async def dismiss(store: Store, runs: Sequence[str], *, by: str) -> int:
    """It changes only the log, so every guard stays. Gives how many were on the list. Raises StoreError."""
    count = 0
    for run in runs:
        summary = await read_summary(store, run) if run.isascii() else None
        if summary and await is_listed(store, run) and (item := await item_for(store, summary)) and item.kinds:
            act = Act("dismissed", by, clock.now())
            count += await store.commit([attention_in_log(run, is_needed=False), act_in_log(run, act)])
    return count


async def item_for(store: Store, summary: Summary) -> Item | None:
    """For the last run of a chain. None while it is too early to say. Raises StoreError."""
    if (standing := await run_text.standing_of(store, summary)) in ("running", "waiting"):
        return None
    version, closed, undone, settled = await fields_of(store, summary.run, "version", "closed", "undone", "settled")
    if closed or undone or _age_s(summary) > WRITES_LAST_S:
        return Item(summary, standing)
    # A write that a person settles as failed still leaves its work unfinished.
    has_written = bool(summary.writes.keys() & {"applied", "unknown", "replayed"}) and not summary.may_repeat_all
    summary = run_text.with_words(summary, decode(settled or "[]", list[Settlement]))
    counts, is_ok = summary.writes, summary.state == "ok"
    is_unfinished = has_written and version is not None and not is_ok and not summary.read_only
    if is_ok and has_written and not summary.has_leftovers:
        latest = await latest_of(store, chain_of(summary.run) or "", waits=False)
        if (delivery := latest and standing_of(latest)) == "going":
            return None
        is_unfinished = delivery == "lost"
    stop = summary.stop
    is_stopped = stop is not None and (has_written or await _still_holds(store, stop, summary))
    return Item(
        summary,
        standing,
        0 if summary.may_repeat_all else counts.get("unknown", 0),
        summary.failed_writes * is_ok,
        counts.get("conflict", 0) * is_ok,
        stop if is_stopped else None,
        is_unfinished,
    )


def _age_s(summary: Summary) -> float:
    return clock.now() - summary.began_at - summary.duration_ms / 1000


def _stays_as_it_is(summary: Summary) -> bool:
    """A job can go on under the same id."""
    may_go_on = summary.is_job and (summary.state in ("crashed", "waiting") or summary.code == "interrupted")
    return not may_go_on or _age_s(summary) > WRITES_LAST_S


async def _still_holds(store: Store, stop: Stop, stopped: Summary) -> bool:
    """A stop that is about other runs is over once each of them has been dealt with."""
    others = stop.repeats or tuple(filter(None, (stop.resume, stop.undo)))
    for run in others:
        names = ["run", "closed", f"lifted:{stop.write_digest}", "undone"]
        latest, closed, lifted, undone = await store.get_many("record", chain_of(run) or "", names)
        if latest is None or closed or lifted or (latest != run and stop.undo is None):
            continue
        if undone and (undo := await read_summary(store, undone)) and undo.began_at > stopped.began_at:
            continue
        if not stop.repeats or not await _has_finished(store, run):
            return True
    return not others


async def _has_finished(store: Store, run: str) -> bool:
    if (summary := await read_summary(store, run)) is None or summary.state != "ok":
        return False
    item = await item_for(store, summary)
    return item is not None and not (item.in_doubt or item.is_unfinished)
