"""Answers the new writes of a pass that only finds out where their success would lead. See `rules/passed_over.py`."""

from collections import Counter

from callsheet.rules.entry import Entry
from callsheet.rules.passed_over import Origin
from callsheet.runs.answers import Answers
from callsheet.runs.context import RunContext
from callsheet_sandbox.seam import Answer, Request


class Rehearsal:
    def __init__(self, context: RunContext, answers: Answers, met: Counter[Origin]) -> None:
        self._answers, self._met, self._stand_ins = answers, met, context.stand_ins
        applied = (e for e in context.journal.entries.values() if e.status == "applied" and not e.seen_as_unknown)
        self._latest = {entry.name: entry.outcome for entry in applied}

    def answer(self, request: Request, entry: Entry, *, is_write: bool) -> Answer | None:
        """The latest result of the same tool, which serves a program better than a stand-in. None for a read."""
        if not is_write and not self._stand_ins.are_in(request.args_json):
            return None
        self._met[entry.name, entry.site] += is_write
        if (outcome := self._latest.get(entry.name)) is None:
            return self._answers.stand_in(request, entry, None)
        return self._answers.live(request, entry, None, outcome.value())
