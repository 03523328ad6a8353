"""Finds a way to give a record's answers in which the program makes all of the recorded writes again. Pure.

A record does not say which failures its writes depended on, so the program is tried. The first try gives it only the
failures that plainly led to a write. Each time that it cannot catch up, it starts over with tactics that are closer to
what the recorded run saw. No new write is sent until it has caught up, so a try costs only time.
"""

from collections import defaultdict
from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from callsheet.records.entry import Entry

_MAX_SINGLE_GUESSES = 4
_MAX_TRIES = 12


class Tactics(Struct, frozen=True):
    replayed_failures: frozenset[int] = frozenset()  # by entry; every other failure is held back
    keeps_errors_as_they_were: bool = False  # otherwise a replayed failure says that it is not retryable
    waits_for_added_work: bool = False  # otherwise recorded answers go ahead of the calls and pauses that code adds


class Impasse(Struct, frozen=True):
    """Where a try stopped."""

    unmatched: Sequence[Entry]
    held_back: Sequence[Entry]
    is_only_waiting: bool  # it neither ended nor asked for a new write
    altered_an_error: bool
    hurried_added_work: bool


class TacticsSearch:
    def __init__(self, entries: Sequence[Entry]) -> None:
        self.tactics = Tactics(_failures_that_led_to_writes(entries))
        self._all_failures = frozenset(entry.number for entry in entries if entry.is_failure)
        self._retried = _retried_failures(entries)
        self._tries = 0
        self._blocked_write: int | None = None
        self._guesses: list[frozenset[int]] = []

    def keeps_as_it_was(self, failure: Entry) -> bool:
        """A program that retried after a failure must see it as retryable again, or it would take another path."""
        return self.tactics.keeps_errors_as_they_were or failure.number in self._retried

    def try_another(self, impasse: Impasse) -> bool:
        """Move on to the next tactics, if there are any that could get further."""
        self._tries += 1
        tactics = self._next(impasse)
        has_changed, self.tactics = tactics != self.tactics, tactics
        return has_changed

    def _next(self, impasse: Impasse) -> Tactics:
        tactics = self.tactics
        if self._tries > _MAX_TRIES:
            return Tactics(self._all_failures, keeps_errors_as_they_were=True, waits_for_added_work=True)
        suspects = [entry for entry in impasse.held_back if entry.number not in tactics.replayed_failures]
        if not (suspects and impasse.is_only_waiting):
            if impasse.altered_an_error and not tactics.keeps_errors_as_they_were:
                return replace(tactics, keeps_errors_as_they_were=True)
            if impasse.hurried_added_work and not tactics.waits_for_added_work:
                return replace(tactics, waits_for_added_work=True)
        if not suspects and not self._guesses:
            return tactics
        blocked = min(impasse.unmatched, key=lambda entry: entry.asked_in_round)
        return replace(tactics, replayed_failures=self._guess_failures(blocked, suspects))

    def _guess_failures(self, blocked: Entry, suspects: Sequence[Entry]) -> frozenset[int]:
        """If only a few failures came before the blocked write, try each alone, the latest first. Then try them all."""
        replayed = self.tactics.replayed_failures
        before = [e.number for e in suspects if e.arrival and e.arrival.round <= blocked.asked_in_round]
        if blocked.number != self._blocked_write:
            self._blocked_write = blocked.number
            self._guesses = [replayed | {number} for number in before] if len(before) <= _MAX_SINGLE_GUESSES else []
        if self._guesses:
            return self._guesses.pop()
        return replayed | set(before or (entry.number for entry in suspects))


def _failures_that_led_to_writes(entries: Sequence[Entry]) -> frozenset[int]:
    """Follow each write back through the rounds that had one answer, which must be what made the program go on."""
    answers_by_round = defaultdict(list)
    for entry in entries:
        if entry.arrival is not None:
            answers_by_round[entry.arrival.round].append(entry)
    failures, visited = set(), set()
    for write in (entry for entry in entries if entry.may_have_happened and not entry.borrowed):
        asked_in = write.asked_in_round
        while asked_in not in visited and len(answers_by_round[asked_in]) == 1:
            visited.add(asked_in)
            (cause,) = answers_by_round[asked_in]
            if cause.is_failure:
                failures.add(cause.number)
            asked_in = cause.asked_in_round
    return frozenset(failures)


def _retried_failures(entries: Sequence[Entry]) -> frozenset[int]:
    """The failures upon which the program at once began a pause, or made the same call."""
    if not any(entry.is_failure for entry in entries):
        return frozenset()
    pauses = {entry.asked_in_round for entry in entries if entry.is_timer}
    calls = {(entry.asked_in_round, entry.key) for entry in entries}
    return frozenset(
        entry.number
        for entry in entries
        if entry.is_failure
        and entry.arrival is not None
        and (entry.arrival.round in pauses or (entry.arrival.round, entry.key) in calls)
    )
