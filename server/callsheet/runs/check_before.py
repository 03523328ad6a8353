"""Reads a write's thing just before the write is sent, so that it overwrites nothing that nobody has seen."""

import asyncio
import math
from collections import defaultdict
from collections.abc import Awaitable, Callable, Sequence
from contextlib import nullcontext
from functools import cached_property, partial

from callsheet.core.problems import CallRefused, Problem, RunEnded
from callsheet.rules import conflicts
from callsheet.rules.conflicts import Difference, differences
from callsheet.rules.entry import Entry
from callsheet.rules.likeness import is_same
from callsheet.rules.looks import Look
from callsheet.rules.own_writes import Left
from callsheet.rules.readers import Target
from callsheet.rules.sightings import Fresh, Sighting
from callsheet.rules.things import Thing, View
from callsheet.rules.words import sets_fields
from callsheet.runs.call import Call
from callsheet.runs.context import RunContext
from callsheet.runs.outgoing import Outgoing
from callsheet.runs.seen_reads import SeenReads
from callsheet_connectors import clock

_LOOKS_AT_A_RESTLESS_FIELD = 2
_TRUSTED_CHECK_S = 2


class CheckBefore:
    """It serves one pass through the program."""

    def __init__(self, context: RunContext, seen: SeenReads, outgoing: Outgoing) -> None:
        self._context, self._seen, self._outgoing, self._things = context, seen, outgoing, context.things
        self._when_paced: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    def is_needed(self, write: Target) -> bool:
        return write.pair is not None or self._seen.sightings.has_any(write.tool.connector) or bool(self._seen.changed)

    def could_harm(self, write: Target, sighting: Sighting) -> bool:
        """A write that only adds something overwrites nothing, unless the program takes its thing to be absent."""
        if write.pair is not None and write.pair.action != "make":
            return True
        return write.deletes or sighting.view is None or sets_fields(write.tool)

    async def check(self, call: Call, write: Target) -> None:
        """Gives the call's entry its thing, or takes its approval back. The write may then go without another wait.

        If the program must start over, this never returns. Raises CallRefused or RunEnded.
        """
        connector, began_at = write.tool.connector, clock.monotonic()
        is_paced = connector in self._context.services.directory.paces
        async with self._when_paced[connector] if is_paced else nullcontext():  # No other read comes in between.
            if not self._seen.changed:
                with self._seen.checking():
                    await self._check(call, write)
            if self._seen.changed:
                await self._seen.wait_to_start_over()
            await self._outgoing.wait_for_turn(connector)
        # An answer that is taken in as a freeze ends looks new, and may be as old as the freeze was long.
        may_be_old = self._context.deadline.thawed_at > began_at - _TRUSTED_CHECK_S
        call.check_holds_until = -math.inf if may_be_old else clock.monotonic() + _TRUSTED_CHECK_S

    def note_wait(self, write: Target) -> None:
        """For a write that goes again, since its thing must then be read again too."""
        self._seen.note_wait(write.tool.connector)

    async def look_before_asking(self, call: Call, write: Target) -> None:
        """Gives the call's entry the thing that a prompt shows. A planned call stays held to what its plan showed."""
        if (thing := self._as_planned(call.entry)) is None or not thing.was_read:
            if write.pair is None or write.key is None:
                return
            async with self._outgoing.slots[write.tool.connector]:
                look = await self._outgoing.look_before(write)
            thing = self._things.thing_of(write, look, call.entry.thing)
        call.entry = call.entry.changed(thing=thing)

    async def look_for(self, write: Target, sightings: Sequence[Sighting]) -> Look | Problem | None:
        """The reader's answer, which is the program's own if that has only just come. None if there is no reader."""
        if write.pair is None or write.key is None:
            return None
        if (own := own_among(sightings, write)) is None:
            errors = (each.error for each in sightings)
            return await self._outgoing.look_before(write, absent_as=next(errors, None))
        if not self._seen.is_just_answered(own.read):
            await self._seen.again(own.read, write.tool)
        outcome = self._seen.sightings.outcome_of(own.read)
        assert outcome is not None
        return own.look_in(own.read.fresh or Fresh(outcome, own.read.args))

    async def changes_since(self, shown: Thing, thing: Thing, write: Target, entry: Entry) -> list[Difference]:
        """Between what a plan or a prompt has shown and the thing as it is now."""
        if not (shown.was_read and thing.was_read and shown.reader == thing.reader):
            return []
        left = self._left(write, shown.before or thing.before, entry)
        is_an_undo = self._context.undoing is not None
        places = thing.places
        if thing.reader and shown.before and len(shown.before) == 1 and places.keys().isdisjoint(shown.before):
            return []  # A list of edits is made to fit the text as it is then.
        found = differences(write, places, shown.before, thing.before, left, counts_all=is_an_undo)
        if not (found and write.pair and thing.reader):
            return found
        return await self._steady(found, found, thing.reader, partial(self._outgoing.look_before, write))

    async def look_for_conflicts(self, call: Call, write: Target, sighting: Sighting, fresh: Fresh) -> bool:
        """Whether the new answer differs in what the write sets, and that has been dealt with. Raises CallRefused."""
        if isinstance(now := sighting.look_in(fresh), Problem):
            raise self._seen.refusal(write.tool, sighting.read.tool, now)
        found = self._differences(call, write, sighting, now.view)

        async def look_again() -> Look | Problem:
            return sighting.look_in(await self._seen.again(sighting.read, write.tool, may_share=False))

        suspects = [each for each in found if each.may_be_restless]
        if not (found := await self._steady(found, suspects, sighting.read.tool.address, look_again)):
            return False
        self._things.first_seen.note(write, found)
        self._things.store_first_seen()
        if self._things.may_refresh(conflicts.mark_of(write, None, None)):
            self._seen.refresh(sighting.read, partial(sighting.refreshed, fresh=fresh), is_whole=sighting.item is None)
        else:
            self._refuse_unless_allowed(call, write, found)
        return True

    async def _check(self, call: Call, write: Target) -> None:
        entry = call.entry
        sightings = await self._seen.of(write, entry.asked_in_round)
        look = await self.look_for(write, sightings)
        for sighting in sightings:
            await self._check_sighting(call, write, sighting, look)
        if self._seen.changed:
            return
        thing = self._things.thing_of(write, look, entry.thing) or seen_thing(write, sightings)
        is_in_a_plan = self._is_in_a_plan(entry)
        shown = (entry.thing or self._planned.get(entry.planned_as)) if is_in_a_plan or call.facts.is_approved else None
        if not (is_in_a_plan and shown is not None and shown.was_read):
            self._hold_to_first_seen(call, write, sightings)
        is_held = shown is not None and shown.reader and shown.was_read
        if is_held and isinstance(look, Problem) and (pair := self._things.target_of(write.tool, write.args).pair):
            raise self._seen.refusal(write.tool, pair.reader, look)
        found = await self.changes_since(shown, thing, write, entry) if shown and thing else []
        if found and is_in_a_plan:
            raise RunEnded(Problem("plan_changed", conflicts.told(write, found), write.tool.address))
        if found:
            call.facts.is_approved, call.used_grant = False, None
        is_worth_keeping = thing is not None and (thing.reader or entry.planned_as is not None or found)
        call.entry = call.entry.changed(thing=thing if is_worth_keeping else None, is_approved=call.facts.is_approved)
        call.was_absent = any(each.view is None for each in sightings)
        if thing is not None and entry.planned_as is not None:
            self._planned[entry.planned_as] = thing

    def _is_in_a_plan(self, entry: Entry) -> bool:
        return self._context.is_held_to_a_plan and entry.planned_as is not None

    def _as_planned(self, entry: Entry) -> Thing | None:
        return (entry.thing or self._planned.get(entry.planned_as)) if self._is_in_a_plan(entry) else None

    @cached_property
    def _planned(self) -> dict[int | None, Thing]:
        """For another try of a planned call, which has an entry of its own."""
        entries = self._context.journal.entries.values()
        return {entry.planned_as: entry.thing for entry in entries if entry.thing and entry.planned_as is not None}

    async def _check_sighting(self, call: Call, write: Target, sighting: Sighting, look: Look | Problem | None) -> None:
        """A guessed reader may show something else, so all that it can do is spare the program's own read."""
        seen, read = self._seen, sighting.read
        if not self.could_harm(write, sighting):
            return
        by_reader = self._differences(call, write, sighting, look.view) if isinstance(look, Look) else None
        if by_reader == []:
            return
        is_fresh = own_among([sighting], write) is not None or (look is None and seen.is_just_answered(read))
        is_spared = is_fresh or (look is None and sighting.item is not None and not seen.may_be_long_past(read))
        if (fresh := read.fresh if is_spared else await seen.again(read, write.tool)) is None:
            return
        is_missing = sighting.item is not None and look != Look(None) and sighting.look_in(fresh) == Look(None)
        if is_missing and not seen.sightings.has_shrunk(read, fresh):
            known = self._things.other_forms
            found = [each for each in by_reader or () if (read.tool.address, each.field) not in known]
            self._refuse_unless_allowed(call, write, found)
            return
        if not await self.look_for_conflicts(call, write, sighting, fresh):
            self._things.other_forms.update((read.tool.address, each.field) for each in by_reader or ())

    def _differences(self, call: Call, write: Target, sighting: Sighting, now: View | None) -> list[Difference]:
        entry = self._context.journal.entries.get(sighting.read.number)
        left = self._left(write, sighting.view or now, call.entry)
        in_round = entry.asked_in_round if entry and own_among([sighting], write) else None
        if write.deletes and sighting.view is not None and now is not None and in_round is None:
            now = {name: value for name, value in now.items() if name in sighting.view}
        return differences(
            write, sighting.places, sighting.view, now, left, seen_in_round=in_round, is_in_a_list=bool(sighting.item)
        )

    def _left(self, write: Target, view: View | None, entry: Entry) -> Left:
        return self._seen.own_writes.left_of(write, view or {}, but=entry.number)

    async def _steady(
        self,
        found: list[Difference],
        suspects: Sequence[Difference],
        read: str,
        look_again: Callable[[], Awaitable[Look | Problem]],
    ) -> list[Difference]:
        """Without the fields that differ in every answer, as a signed link does."""
        restless = self._things.restless
        moving = {each.field: each.now for each in suspects if each.field and (read, each.field) not in restless}
        for _ in range(_LOOKS_AT_A_RESTLESS_FIELD):
            view = look.view if moving and isinstance(look := await look_again(), Look) else None
            moving = {name: view.get(name) for name, was in moving.items() if view and not is_same(view.get(name), was)}
        restless.update((read, name) for name in moving)
        return [each for each in found if each not in suspects or (read, each.field) not in restless]

    def _hold_to_first_seen(self, call: Call, write: Target, sightings: Sequence[Sighting]) -> None:
        for each in sightings if self._things.first_seen.stored else ():
            left = self._left(write, each.view, call.entry)
            self._refuse_unless_allowed(
                call, write, self._things.first_seen.overwritten(write, each.places, each.view, left)
            )

    def _refuse_unless_allowed(self, call: Call, write: Target, found: Sequence[Difference]) -> None:
        if barred := [each for each in found if not self._context.overrides.has(conflicts.token_of(write, each))]:
            self._things.first_seen.note(write, barred)
            self._things.store_first_seen()
            self._context.open_record()
            raise CallRefused(conflicts.problem_of(write, barred))


def own_among(sightings: Sequence[Sighting], write: Target) -> Sighting | None:
    """That in which the program itself called the reader, with just the write's key."""
    direct = (each for each in sightings if each.item is None and write.pair and each.read.tool is write.pair.reader)
    whole = (each for each in direct if each.read.page_url is None and not each.read.tool.args_for_checks)
    return next((each for each in whole if each.read.args == write.key), None)


def seen_thing(write: Target, sightings: Sequence[Sighting]) -> Thing | None:
    """For a write with no reader, a plan is held to what the program had seen."""
    places = {name: path for each in sightings for name, path in each.places.items()}
    if not sightings or not (places or write.deletes or sightings[0].view is None):
        return None
    if (before := sightings[0].view) is not None and not write.deletes:
        before = {name: (each.view or {})[name] for each in sightings for name in each.places}
    return Thing("", {}, "delete" if write.deletes else "update", True, before, places)
