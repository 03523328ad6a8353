"""Finds a way to give a record's answers in which the program makes all of the recorded writes again.

A record does not say which failures its writes depended on, so the program is tried. The first try gives it only the
failures that plainly led to a write. Each time that it cannot catch up, it starts over with a way of replaying that is
closer to what the recorded run saw. No new write is sent until it has caught up, so a try costs only time.

Once a way is found, the failed writes that are wanted again are rehearsed in it (`passed_over.py`).
"""

from collections import Counter, defaultdict
from collections.abc import Sequence

from callsheet.core.values import Value
from callsheet.rules.entry import Entry
from callsheet.rules.epoch import Terms
from callsheet.rules.passed_over import Origin, wanted_again

_MAX_SINGLE_GUESSES = 4
_MAX_TRIES = 12


class Way(Value, frozen=True):
    """How one try gives the record's answers."""

    replayed_failures: frozenset[int] = frozenset()  # by entry; every other failure is held back
    keeps_errors_as_they_were: bool = False  # otherwise a replayed failure says that it is not retryable
    waits_for_added_work: bool = False  # otherwise recorded answers go ahead of the calls and pauses that code adds
    wanted_again: frozenset[int] = frozenset()  # the failed writes that go out again in their old places
    is_rehearsal: bool = False
    borrows_results: bool = False  # The program could not go on from stand-ins, so the rehearsal gives it real results.


class Impasse(Value, frozen=True):
    """Where a try stopped."""

    unmatched: Sequence[Entry]
    held_back: Sequence[Entry]
    is_only_waiting: bool  # it neither ended nor asked for a new write
    altered_an_error: bool
    hurried_added_work: bool


class ReplayRetries:
    def __init__(self, entries: Sequence[Entry], terms: Terms) -> None:
        failures = [entry for entry in entries if terms.is_failure(entry)]
        self._all_failures = frozenset(entry.number for entry in failures)
        self.way = Way(self._all_failures and self._all_failures & _causes_of_writes(entries))
        self._retried = _retried(failures, entries) if failures else frozenset()
        self._tries = 0
        self._known_way = self.way, 0
        self._blocked_write: int | None = None
        self._guesses: list[frozenset[int]] = []
        self._to_rehearse = wanted_again(entries, terms) if failures else []
        self.rehearsed: Counter[Origin] = Counter()  # the new writes that the latest rehearsal met

    def start_over_when_caught_up(self) -> bool:
        """Whether a pass that has made all the recorded writes is followed by a rehearsal, or was one."""
        if self.way.is_rehearsal:
            self.way, self._to_rehearse = self.way.replaced(is_rehearsal=False), []
            return True
        return self._rehearse_next()

    def _rehearse_next(self) -> bool:
        """A failure that is not replayed needs no rehearsal, since it goes out once the program has caught up."""
        choices = dict.fromkeys(filter(None, (each & self.way.replayed_failures for each in self._to_rehearse)))
        if not choices:
            return False
        chosen, *self._to_rehearse = choices
        self.way = self.way.replaced(wanted_again=chosen, is_rehearsal=True, borrows_results=False)
        self.rehearsed = Counter()
        return True

    def remember_way(self) -> None:
        self._known_way = self.way, self._tries

    def go_back_to_known_way(self) -> None:
        """The tries since then failed because of a read's new answer, which has been dropped."""
        self.way, self._tries = self._known_way

    def keeps_as_it_was(self, failure: Entry) -> bool:
        """A program that retried after a failure must see it as retryable again, or it would take another path."""
        return self.way.keeps_errors_as_they_were or failure.number in self._retried

    def try_another(self, impasse: Impasse) -> bool:
        """Move on to the next way, if there is one that could get further."""
        if self.way.is_rehearsal and not self.way.borrows_results:
            self.way, self.rehearsed = self.way.replaced(borrows_results=True), Counter()
            return True
        if self.way.is_rehearsal:
            self.way, self.rehearsed = self.way.replaced(wanted_again=frozenset(), is_rehearsal=False), Counter()
            self._rehearse_next()
            return True
        self._tries += 1
        way = self._next(impasse)
        has_changed, self.way = way != self.way, way
        return has_changed or self._rehearse_next()  # A write that failed anew may be what keeps the program back.

    def _next(self, impasse: Impasse) -> Way:
        way = self.way
        if self._tries > _MAX_TRIES:
            return Way(self._all_failures, True, True, way.wanted_again)
        suspects = [entry for entry in impasse.held_back if entry.number not in way.replayed_failures]
        if not (suspects and impasse.is_only_waiting):
            if impasse.altered_an_error and not way.keeps_errors_as_they_were:
                return way.replaced(keeps_errors_as_they_were=True)
            if impasse.hurried_added_work and not way.waits_for_added_work:
                return way.replaced(waits_for_added_work=True)
        if not suspects and not self._guesses:
            return way
        blocked = min(impasse.unmatched, key=lambda entry: entry.asked_in_round)
        return way.replaced(replayed_failures=self._guess_failures(blocked, suspects))

    def _guess_failures(self, blocked: Entry, suspects: Sequence[Entry]) -> frozenset[int]:
        """If only a few failures came before the blocked write, try each alone, the latest first. Then try them all."""
        replayed = self.way.replayed_failures
        before = [e.number for e in suspects if e.arrival and e.arrival.round <= blocked.asked_in_round]
        if blocked.number != self._blocked_write:
            self._blocked_write = blocked.number
            self._guesses = [replayed | {number} for number in before] if len(before) <= _MAX_SINGLE_GUESSES else []
        if self._guesses:
            return self._guesses.pop()
        return replayed | set(before or (entry.number for entry in suspects))


def _causes_of_writes(entries: Sequence[Entry]) -> frozenset[int]:
    """Follow each write back through the rounds that had one answer, which must be what made the program go on."""
    answers_by_round = defaultdict(list)
    for entry in entries:
        if entry.arrival is not None:
            answers_by_round[entry.arrival.round].append(entry)
    causes, visited = set(), set()
    for write in (entry for entry in entries if entry.may_have_happened):
        asked_in = write.asked_in_round
        while asked_in not in visited and len(answers_by_round[asked_in]) == 1:
            visited.add(asked_in)
            (cause,) = answers_by_round[asked_in]
            causes.add(cause.number)
            asked_in = cause.asked_in_round
    return frozenset(causes)


def _retried(failures: Sequence[Entry], entries: Sequence[Entry]) -> frozenset[int]:
    """The failures upon which the program at once began a pause, or made the same call."""
    pauses = {entry.asked_in_round for entry in entries if entry.is_timer}
    calls = {(entry.asked_in_round, entry.key) for entry in entries}
    return frozenset(
        entry.number
        for entry in failures
        if entry.arrival is not None and (entry.arrival.round in pauses or (entry.arrival.round, entry.key) in calls)
    )
