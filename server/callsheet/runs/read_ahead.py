"""In a plan that writes in turn to a slow server, reads each write's thing while the write before it is under way."""

from functools import cached_property
from itertools import pairwise

from callsheet.core.text import dumps
from callsheet.rules.entry import Entry
from callsheet.runs.context import RunContext
from callsheet.runs.outgoing import Outgoing
from callsheet.runs.rulings import may_read_again
from callsheet_connectors.spec import Command

# A quicker read waits for its write's turn, which leaves less time for an edit to come between.
_WORTH_IT_FROM_S = 0.01


class ReadAhead:
    """It serves one pass through the program."""

    def __init__(self, context: RunContext, outgoing: Outgoing) -> None:
        self._context, self._outgoing = context, outgoing

    def note_sending(self, write: Entry) -> None:
        """Call it as any write leaves, since that outdates whatever was read ahead."""
        context, outgoing = self._context, self._outgoing
        outgoing.forget_read_ahead()
        if write.planned_as is None or (following := self._following.get(write.planned_as)) is None:
            return
        thing, next_thing = write.thing, following.thing
        if thing is None or next_thing is None or context.journal.sent["sending"] > 1 or thing.name == next_thing.name:
            return
        reader = context.things.tool_at(next_thing.reader)
        if reader is None or next_thing.is_a_file or reader.args_for_checks:
            return
        directory = context.services.directory
        spec = directory.connectors[reader.connector].spec
        # A local server may be rewriting the very file that it would read, and a paced one has no call to spare.
        takes_one_at_a_time = (
            isinstance(spec.target, Command) or spec.max_concurrent_writes or spec.name in directory.paces
        )
        if (
            outgoing.quickest_read_s.get(reader.address, 0) >= _WORTH_IT_FROM_S
            and not takes_one_at_a_time
            and not context.things.lessons.wants_read_back(write.name, thing)
            and not context.asking.grants.is_denied(following)
            and not context.stand_ins.are_in(dumps(next_thing.key))
            and may_read_again(context, reader, next_thing.key)
        ):
            outgoing.read_ahead(reader, next_thing.key)

    @cached_property
    def _following(self) -> dict[int, Entry]:
        """By a planned call's id, the next one, if the program makes that only after an answer."""
        plan, entries = self._context.plan, self._context.journal.entries.values()
        by_id = {entry.planned_as: entry for entry in entries if entry.planned_as is not None}
        listed = [(each, by_id[each]) for each in (plan.ids if plan else ()) if each in by_id]
        return {
            call_id: later
            for (call_id, entry), (_, later) in pairwise(listed)
            if later.status == "planned" and later.asked_in_round > entry.asked_in_round
        }
