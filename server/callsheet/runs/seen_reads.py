"""The reads of one pass: how fresh each answer is, making one again, and the new answers to start over with."""

import asyncio
import contextlib
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import NoReturn

from callsheet.catalog.tool import Tool
from callsheet.core.outcomes import KeptOutcome, Outcome
from callsheet.core.problems import CallRefused, Problem
from callsheet.core.text import dumps
from callsheet.records.draft import Draft
from callsheet.rules.entry import Entry
from callsheet.rules.looks import value_in
from callsheet.rules.own_writes import OwnWrites
from callsheet.rules.readers import Target
from callsheet.rules.sightings import Fresh, Moment, Read, Sighting, Sightings
from callsheet.runs.context import RunContext
from callsheet.runs.outgoing import Outgoing
from callsheet.runs.rounds import Rounds
from callsheet.runs.rulings import may_read_again
from callsheet_connectors import clock
from callsheet_connectors.turns import take_in_steps
from callsheet_sandbox.seam import Request

_COUNTS_AS_A_WAIT_S = 1


class SeenReads:
    def __init__(self, context: RunContext, draft: Draft, outgoing: Outgoing, rounds: Rounds) -> None:
        self.sightings, self.own_writes = Sightings(draft.get), OwnWrites(draft.get)
        self.changed: dict[int, Entry] = {}  # reads with their new answers, with which the program must start over
        self._context, self._draft, self._outgoing, self._rounds = context, draft, outgoing, rounds
        self._last_answered: dict[str, Read | None] = {}  # by connector
        self._one_at_a_time: defaultdict[Read, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._begun_at: dict[Read, float] = {}
        self._checks_under_way = 0

    @property
    def must_start_over(self) -> bool:
        """The checks of a fan-out are all awaited first, so that the program starts over once for them all."""
        return bool(self.changed) and not self._checks_under_way

    def note_answer(self, request: Request, entry: Entry, tool: Tool, *, is_replayed: bool) -> Read | None:
        """Gives the read, if it is one that could be made again."""
        context, read = self._context, None
        if entry.is_write:
            if is_replayed:
                self.own_writes.note(entry.number, tool)
        elif context.keeps_entries and entry.is_admitted and isinstance(request.args, dict):
            asked = context.things.refreshed.pop(entry.number, None) if is_replayed else self._now()
            read = Read(entry.number, tool, request.args, request.page_url, asked, request.op == "tool.file")
            self.sightings.note(read)
        if not is_replayed or (read is not None and read.asked is not None):
            self._last_answered[tool.connector] = read
        return read

    async def of(self, write: Target, asked_in_round: int) -> list[Sighting]:
        """Only those of reads that policy lets Callsheet make again."""
        if not self.sightings.has_any(write.tool.connector):
            return []
        await take_in_steps(self.sightings.look_into_lists(write))
        found = self.sightings.of(write, asked_in_round, self.own_writes.has_written_to)
        return [each for each in found if may_read_again(self._context, each.read.tool, each.read.args)]

    def is_just_answered(self, read: Read) -> bool:
        """Whether it was the last answer from its connector, and has been followed by no wait."""
        if (then := read.asked) is None or self._last_answered.get(read.tool.connector) is not read:
            return False
        now = self._now()
        return (then.pauses, then.prompts) == (now.pauses, now.prompts) and now.at - then.at < _COUNTS_AS_A_WAIT_S

    def note_wait(self, connector: str) -> None:
        self._last_answered[connector] = None

    def may_be_long_past(self, read: Read) -> bool:
        """Whether it was replayed, or came before a wait for a person."""
        return read.asked is None or read.asked.prompts != self._context.asking.prompts

    async def again(self, read: Read, write: Tool, *, may_share: bool = True) -> Fresh:
        """Writes that ask together share one read, as long as it began after they asked. Raises CallRefused."""
        asked_at, log = clock.monotonic(), self._context.log
        async with self._one_at_a_time[read]:
            if read.fresh is not None and may_share and self._begun_at[read] > asked_at:
                return read.fresh
            begun_at, row = clock.monotonic(), log.begin(None, read.tool.address, 0)
            code: str | None = "cancelled"
            try:
                sink = self._context.files.sink() if read.is_for_a_file else None
                outcome = await self._outgoing.read(read.tool, read.args, read.page_url, sink=sink)
                code = outcome.code if isinstance(outcome, Problem) else None
            finally:
                log.end(row, code)
            if isinstance(outcome, Problem):
                raise self.refusal(write, read.tool, outcome)
            read.fresh, read.asked, self._begun_at[read] = Fresh(outcome, read.args), self._now(), begun_at
            self._last_answered[read.tool.connector] = read
            return read.fresh

    def refusal(self, write: Tool, read: Tool, error: Problem) -> CallRefused:
        redact = self._context.services.directory.connectors[read.connector].redact
        reason = f"{write.address} was not sent, because {read.address} had to be read again first, and failed"
        details = {name: detail for name, detail in error.details.items() if name != "data"}
        return CallRefused(
            error.replaced(message=f"{reason}: {redact(error.message)}", tool=write.address, details=details)
        )

    def refresh(self, read: Read, change: Callable[[Outcome], Outcome], *, is_whole: bool) -> None:
        """Have the program start over with another answer to this read."""
        old = self.changed.get(read.number) or self._draft.get(read.number)
        assert old is not None and old.outcome is not None
        outcome, epoch = change(old.outcome.value()), self._context.journal.epoch.number
        if is_whole and read.asked is not None and self._last_answered.get(read.tool.connector) is read:
            self._context.things.refreshed[read.number] = Moment(read.asked.at, 0, read.asked.prompts)
        self.changed[read.number] = old.made_again(epoch, old.asked_in_round, old.arrival).changed(
            status="refused" if isinstance(value_in(outcome), Problem) else "answered",
            outcome=KeptOutcome(outcome),
            answered_at_ms=clock.now_ms() if is_whole else old.answered_at_ms,
            is_admitted=True,
            args_json=dumps(read.args),
            changes_in_a_row=old.changes_in_a_row + is_whole,
        )

    @contextlib.contextmanager
    def checking(self) -> Iterator[None]:
        self._checks_under_way += 1
        try:
            yield
        finally:
            self._checks_under_way -= 1
            if self.changed:
                self._rounds.wake()

    async def wait_to_start_over(self) -> NoReturn:
        """Until the pass ends, which cancels this."""
        while True:
            await asyncio.Event().wait()

    def _now(self) -> Moment:
        return Moment(clock.monotonic(), self._rounds.pauses_ended, self._context.asking.prompts)
