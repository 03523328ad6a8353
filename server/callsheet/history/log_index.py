"""Tags the logs that an earlier Callsheet stored, once for each store, so that searches find them too."""

import asyncio
from contextlib import suppress

from msgspec.structs import replace

from callsheet.history import run_text
from callsheet.records import log_tags
from callsheet.records.log_shapes import Summary
from callsheet.records.record import fields_of
from callsheet.records.run_log import LOG_TTL_S, read_run, remarks_on
from callsheet.records.stored import decode, encode
from callsheet.store.base import Change, Store, StoreError
from callsheet_connectors import clock

_AT_ONCE = 200


async def complete(store: Store) -> None:
    """Call it before a search by tags. Raises StoreError."""
    if await store.get("mark", "log", "is_tagged") is not None:
        return
    before = None
    while found := await store.newest("log", "summary", _AT_ONCE, before):
        before = found[-1][0]
        changes = [change for _, text in found if (change := await _tagging(store, text))]
        if changes and not await store.commit(changes):  # Another search is doing the same, or a job has gone on.
            for change in changes:
                await store.commit([change])
        await asyncio.sleep(0)  # SQLite answers in place, and this must not hold up the gateway's runs.
    with suppress(StoreError):  # A store that is full is gone through again next time.
        await store.commit([Change("mark", "log", {"is_tagged": "1"}, None)])


async def _tagging(store: Store, text: str) -> Change | None:
    if (summary := decode(text, Summary)).is_tagged:
        return None
    if summary.calls and not summary.tools and (found := await read_run(store, summary.run)):  # as in format 1
        summary.tools = list(dict.fromkeys(row.name for row in found[1] if "." in row.name and row.name[-1] != ")"))
    run, tags = summary.run, log_tags.of_summary(summary)
    tags = tags.union(*map(log_tags.of_decision, (await remarks_on(store, run)).decisions))
    if (standing := await run_text.standing_of(store, summary)) in ("approved", "denied"):  # Not every log has it.
        tags.add(log_tags.APPROVED if standing == "approved" else log_tags.DENIED)
    if (successor := await store.get("log", run, "successor")) is not None:
        tags -= log_tags.OF_THE_LAST_RUN
    elif summary.state == "ok" and not summary.has_leftovers and not any(await fields_of(store, run, "lost")):
        tags.discard(log_tags.ATTENTION)
    fields = {"summary": encode(replace(summary, is_tagged=True)), **log_tags.changed(tags)}
    left_s = max(round(summary.began_at + summary.duration_ms / 1000 + LOG_TTL_S - clock.now()), 60)
    return Change("log", run, fields, left_s, {"summary": text, "successor": successor})
