"""Reads the things that a plan's writes name, so that it can show what will change, and be held to that."""

import asyncio
import json
from contextlib import suppress
from functools import cached_property

from msgspec import Struct, field

from callsheet.core.problems import Problem, RunEnded
from callsheet.core.text import dumps
from callsheet.rules import conflicts
from callsheet.rules.conflicts import differences
from callsheet.rules.entry import Entry
from callsheet.rules.looks import Look
from callsheet.rules.own_writes import Left
from callsheet.rules.readers import Target
from callsheet.rules.sightings import Fresh, Sighting
from callsheet.rules.things import Thing, name_of
from callsheet.runs.check_before import CheckBefore, own_among, seen_thing
from callsheet.runs.context import RunContext
from callsheet.runs.outgoing import Outgoing
from callsheet.runs.seen_reads import SeenReads
from callsheet_connectors import clock
from callsheet_connectors.turns import pause_if_long

_TIME_TO_END_S = 1


class Previewed(Struct):
    things: dict[int, Thing] = field(default_factory=dict)  # by entry
    changed: dict[int, str] = field(default_factory=dict)  # how, by the id of each call that was shown otherwise
    cause: str = ""  # of a call that takes the place of another to the same thing
    reading_s: float = 0  # if the reads were made in turn
    is_whole: bool = True


class Previews:
    """For a pass that has listed its writes."""

    def __init__(self, context: RunContext, seen: SeenReads, before: CheckBefore, outgoing: Outgoing) -> None:
        self._context, self._seen, self._before, self._outgoing = context, seen, before, outgoing
        self._looks: dict[str, Look | Problem] = context.undo_looks
        self._previewed = Previewed()

    @cached_property
    def _shown_before(self) -> dict[str, Thing]:
        planned = (entry.thing for entry in self._context.journal.entries.values() if entry.status == "planned")
        return {thing.name: thing for thing in planned if thing is not None and thing.was_read}

    async def of(self, listed: list[Entry], *, share_of_time: float) -> Previewed:
        """The things that there is no time for are left unread. Raises RunEnded if the run is stopped."""
        context, deadline = self._context, self._context.deadline
        pending = iter([write for entry in listed if (write := self._target_of(entry)) is not None])
        context.undo_looks = {}

        async def work() -> None:
            began_at = clock.monotonic()
            for entry, write in pending:
                await self._preview(entry, write)
                began_at = await pause_if_long(began_at)

        with suppress(TimeoutError):
            try:
                wait_s = (
                    max(deadline.remaining_ms / 1000 - _TIME_TO_END_S, deadline.remaining_ms / 2000) * share_of_time
                )
                async with deadline.guard(), asyncio.timeout(wait_s), asyncio.TaskGroup() as workers:
                    for _ in range(min(context.services.settings.limits.max_concurrent_calls, len(listed))):
                        workers.create_task(work())
                return self._previewed
            except RunEnded as ended:
                if ended.problem.code in ("cancelled", "interrupted"):
                    raise
        self._previewed.is_whole = False
        return self._previewed

    def _target_of(self, entry: Entry) -> tuple[Entry, Target] | None:
        context = self._context
        if not entry.is_write or (tool := context.things.tool_at(entry.name)) is None:
            return None
        if context.things.pairing_of(tool.connector).of(tool) is None and not self._seen.sightings.has_any(
            tool.connector
        ):
            return None
        if context.asking.grants.is_denied(entry) or not isinstance(args := json.loads(entry.args_json), dict):
            return None
        return entry, context.things.target_of(tool, args)

    async def _preview(self, entry: Entry, write: Target) -> None:
        things, previewed = self._context.things, self._previewed
        write = things.target_of(write.tool, write.args)
        if write.key is not None and self._context.stand_ins.are_in(dumps(write.key)):
            return
        sightings = await self._seen.of(write, entry.asked_in_round)
        thing = things.thing_of(write, await self._look_for(write, sightings), entry.thing) or seen_thing(
            write, sightings
        )
        if thing is None or (entry.thing is not None and not thing.was_read):
            return
        if entry.thing is not None and (found := await self._before.changes_since(entry.thing, thing, write, entry)):
            previewed.changed[entry.planned_as or 0] = conflicts.how_it_changed(write, found)
        if entry.thing is None and thing.reader and (earlier := self._shown_before.get(thing.name)) is not None:
            found = differences(write, thing.places, earlier.before, thing.before, Left())
            previewed.cause = previewed.cause or (conflicts.how_it_changed(write, found) if found else "")
        if thing != entry.thing:
            previewed.things[entry.number] = thing

    async def _look_for(self, write: Target, sightings: list[Sighting]) -> Look | Problem | None:
        if write.pair is None or write.key is None:
            return None
        own = own_among(sightings, write)
        if own is not None and own.read.asked is not None and (outcome := self._seen.sightings.outcome_of(own.read)):
            return own.look_in(Fresh(outcome, own.read.args))
        if (name := name_of(write.pair.reader.address, write.key)) not in self._looks:
            began_at, error = clock.monotonic(), next((each.error for each in sightings), None)
            self._looks[name] = await self._outgoing.look_before(write, absent_as=error)
            self._previewed.reading_s += clock.monotonic() - began_at
        return self._looks[name]
