"""What a person wants to know of the calls that failed or were not sent, until the record and the history take it."""

from collections import Counter
from collections.abc import Callable, Mapping
from itertools import islice
from typing import Any, Literal

from callsheet.core.problems import Problem
from callsheet.core.text import dumps, masked_value
from callsheet.history.masking import Mask
from callsheet.history.payloads import CallNote, Excerpt, RefusedCall, note_field, on_record, refused_field
from callsheet.records.log_shapes import stop_in
from callsheet.records.stored import decode, encode
from callsheet.rules.entry import Entry
from callsheet.rules.plan import Approval

Keeper = Literal["record", "history"]

_MAX_NOTES = {True: 2_000, False: 100}  # by whether they are of writes
# These are in characters. Once a run's notes have used their allowance, each later text keeps only its start.
_MAX_TEXT = 2_000
_ALLOWANCE = 131_072
_MAX_TEXT_PAST_ALLOWANCE = 200
_HELD_TEXT = 16_384  # It leaves the mask room to find a secret that begins within what is kept.


def values_of(problem: Problem, mask: Mask) -> dict[str, Any]:
    """Those that a stop shows. Each has been shortened already."""
    names = ("field", "seen", "now", "others", "erased", "read", "unmatched") if stop_in(problem) else ()
    return {name: masked_value(problem.details[name], mask) for name in names if name in problem.details}


class CallNotes:
    """Masking takes time, so a note is made only once somebody is there to keep it."""

    def __init__(self) -> None:
        self._notes: list[tuple[str, Callable[[Mask], object]]] = []
        self._texts: list[tuple[str, str]] = []
        self._counts, self._taken = Counter[bool](), Counter[Keeper]()
        self._spent = 0

    def add(self, entry: Entry, problem: Problem | None, args_json: str) -> None:
        if self._counts[entry.is_write] >= _MAX_NOTES[entry.is_write]:
            return
        self._counts[entry.is_write] += 1
        is_unsent = entry.write_status is None and (entry.is_write or problem is None or problem.code == "denied")
        args = args_json[:_HELD_TEXT] if is_unsent else ""
        message = _reason_of(problem)[:_HELD_TEXT] if problem else ""
        stop, stopped_by = (found, problem) if (found := stop_in(problem)) else (None, None)

        def note(mask: Mask) -> CallNote:
            reason = self._excerpt(message, mask)
            return CallNote(
                reason.text + "…" * (not reason.is_whole),
                self._excerpt(args, mask) if args else None,
                stop.token if stop else "",
                values_of(stopped_by, mask) if stopped_by else {},
            )

        self._notes.append((note_field(entry.number), note))

    def add_refused(self, approval: Approval, record: Mapping[str, str]) -> None:
        """A run that takes a decision over also takes the plan out of the store. A job can do so many times."""
        name = refused_field(approval.run)
        earlier = decode(record.get(on_record(name, approval.run), "[]"), list[RefusedCall])[-_MAX_NOTES[True] :]
        struck = (call for call in approval.calls if call.id in approval.struck)
        calls = list(islice(approval.refused_by_a_denial if approval.verdict == "denied" else struck, _MAX_NOTES[True]))

        def note(mask: Mask) -> list[RefusedCall]:
            return [*earlier, *(RefusedCall(call.id, call.tool, self._excerpt(call.args_json, mask)) for call in calls)]

        if calls:
            self._notes.append((name, note))

    def has_news_for(self, keeper: Keeper) -> bool:
        return self._taken[keeper] < len(self._notes)

    def take_for(self, keeper: Keeper, mask: Mask) -> dict[str, str]:
        """The fields that this keeper has not had yet."""
        self._texts += [(name, encode(note(mask))) for name, note in self._notes[len(self._texts) :]]
        news, self._taken[keeper] = self._texts[self._taken[keeper] :], len(self._texts)
        return dict(news)

    def _excerpt(self, text: str, mask: Mask) -> Excerpt:
        excerpt = Excerpt(*mask.start_of(text, _MAX_TEXT if self._spent < _ALLOWANCE else _MAX_TEXT_PAST_ALLOWANCE))
        self._spent += len(excerpt.text)
        return excerpt


def _reason_of(problem: Problem) -> str:
    """Arguments that do not fit have their faults beside the message."""
    return " ".join([problem.message, *map(dumps, problem.issues[:3])])
