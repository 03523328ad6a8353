"""Reads a write's thing back, to learn whether the write did what it said."""

import asyncio

from callsheet.core.problems import Problem
from callsheet.rules import made, surprises
from callsheet.rules.looks import Look, look_at
from callsheet.rules.readers import Pair, Target
from callsheet.rules.things import Thing, View
from callsheet.runs.call import Call
from callsheet.runs.context import RunContext
from callsheet.runs.outgoing import Outgoing
from callsheet.runs.write_lines import WriteLines
from callsheet_connectors.outcomes import Reply
from callsheet_connectors.replies import says_it_created

_LARGEST_RESULT_BYTES = 2**20


class CheckAfter:
    """It serves one pass through the program. A read that fails here fails no write."""

    def __init__(self, context: RunContext, outgoing: Outgoing, lines: WriteLines) -> None:
        self._context, self._outgoing, self._lines, self._things = context, outgoing, lines, context.things

    async def check(self, call: Call, write: Target, pair: Pair, reply: Reply, sent_at: float) -> None:
        """For a write that was applied. It adds what it finds to the call's entry."""
        look = look_at(reply, pair.reader) if reply.size_bytes <= _LARGEST_RESULT_BYTES else None
        result = (look.view or {}) if isinstance(look, Look) and look.file is None else {}
        if pair.action == "make":
            is_created = says_it_created(reply)
            thing = await self._made(call, write, pair, result, sent_at, is_created=is_created)
        elif (thing := call.entry.thing) is not None and thing.was_read and self._is_due(write, thing, result):
            thing = await self._read_back(write, pair, thing, result)
        else:
            self._things.lessons.tools.add(call.entry.name)
            return
        call.entry = call.entry.changed(thing=thing)
        self._things.lessons.learn(call.entry)
        if thing is not None and thing.erased and (stop := self._things.erasure(self._context.overrides)):
            self._context.deadline.stop(stop)

    def _is_due(self, write: Target, thing: Thing, result: View) -> bool:
        if self._context.undoing is not None or thing.action == "delete":
            return self._context.undoing is not None
        lessons = self._things.lessons
        return lessons.wants_read_back(write.tool.address, thing) or surprises.suggests_a_surprise(
            thing, write.args, result
        )

    async def _read_back(self, write: Target, pair: Pair, thing: Thing, result: View) -> Thing:
        taken = self._things.pairing_of(write.tool.connector).taken_by(write.tool, thing.before or {})

        async def read() -> Thing:
            look = await self._outgoing.look_after(pair.reader, thing)
            return (
                thing if isinstance(look, Problem) else surprises.read_back(thing, write.args, taken, look.view, result)
            )

        first = await read()
        is_an_undo = self._context.undoing is not None
        if not first.was_read_back or not self._things.lessons.has_news(
            write.tool.address, first, all_is_new=is_an_undo
        ):
            return first
        with self._lines.holding_all(bool(first.erased)):
            await asyncio.sleep(surprises.SHOWS_WITHIN_S)
            second = await read()
        if second.was_read_back or not first.erased:
            meanwhile = {name: new for name, new in second.meanwhile.items() if name in first.meanwhile}
            return second.replaced(erased=tuple(n for n in second.erased if n in first.erased), meanwhile=meanwhile)
        return first  # It is safer to stop than to go on erasing unseen.

    async def _made(
        self, call: Call, write: Target, pair: Pair, result: View, sent_at: float, *, is_created: bool
    ) -> Thing | None:
        if (key := made.key_of_made(write, pair, result)) is None:
            return None
        earlier = call.entry.thing
        thing = earlier if earlier is not None and earlier.reader else Thing(pair.reader.address, key, "make")
        if thing.before is not None:
            return thing.replaced(before={})
        if made.holds_the_thing(write, pair, result):
            thing = thing.replaced(after=result)
        else:
            thing = await self._read_back(write, pair, thing, result)
        is_new = is_created or call.was_absent or thing.was_read or made.was_made_since(result | thing.after, sent_at)
        is_new = is_new and made.is_what_was_sent(write, thing.after)
        settable = self._things.pairing_of(write.tool.connector).settable_in(pair.reader, thing.after)
        after = made.as_it_was_made(write, result, thing.after, settable)
        return thing.replaced(
            is_new=is_new, after=after if self._context.journal.has_room_for_a_thing(len(str(after))) else {}
        )
