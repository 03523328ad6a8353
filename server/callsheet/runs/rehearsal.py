"""Answers the new writes of a pass that only finds out where their success would lead. See `rules/passed_over.py`."""

from callsheet.rules.entry import Entry
from callsheet.rules.replay_retries import ReplayRetries
from callsheet.runs.answers import Answers
from callsheet.runs.context import RunContext
from callsheet_sandbox.seam import Answer, Request


class Rehearsal:
    def __init__(self, context: RunContext, answers: Answers, retries: ReplayRetries) -> None:
        self._answers, self._met, self._stand_ins = answers, retries.rehearsed, context.stand_ins
        applied = (e for e in context.journal.entries.values() if e.status == "applied" and not e.seen_as_unknown)
        self._latest = {(entry.name, entry.site): entry.outcome for entry in applied if retries.way.borrows_results}
        self._latest_of_tool = {name: outcome for (name, _), outcome in self._latest.items()}

    def note_too_early(self, request: Request, recorded: Entry) -> None:
        """A borrowed result can make a new write look like a later recorded one. The real one will be new."""
        self._met[recorded.name, request.site] += recorded.is_write

    def answer(self, request: Request, entry: Entry, *, is_write: bool) -> Answer | None:
        """A stand-in, or in a second try the latest result of a like call. None for a read."""
        if not is_write and not self._stand_ins.are_in(request.args_json):
            return None
        self._met[entry.name, entry.site] += is_write
        if (outcome := self._latest.get((entry.name, entry.site)) or self._latest_of_tool.get(entry.name)) is None:
            return self._answers.stand_in(request, entry, None)
        borrowed = self._answers.live(request, entry, None, outcome.value())
        effect = self._answers.stand_in(request, entry, None).effect  # `retry` must take it for a write that was made.
        return Answer(borrowed.id, borrowed.value_json, borrowed.failed, effect)
