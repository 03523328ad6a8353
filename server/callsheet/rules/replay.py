"""The rules by which a resumed program is answered from a record.

A resumed program starts from its first line. Each of its calls and timers takes the oldest untaken entry that has the
same name and arguments. A call that finds none is new. What happens to a call that finds one depends on that entry:

1. A write that was applied, or may have been, is answered from the record and never sent. The program must make all
   such writes again before it may send a new one, since a new one could be one of them with other arguments. When it
   has, it has *caught up*.

2. A read or a timer that the program saw before it made one of those writes is answered from the record too, because
   the write's arguments may come from it. But a read that was asked before a write never answers a call that is made
   after that write.

3. Any later read goes out again, since nothing that has happened depends on it. After a deadline it is answered from
   the record instead, or the work would never get further. If a person was shown a write that came after the read,
   the new answer arrives at the old time, so that only a real change makes that write differ.

4. A failure is held back. If the program catches up without it, no write depended on it, and the call goes out again.
   If the program cannot catch up, it starts over with the failure given in its old place (`replay_retries.py`). An
   unknown write that has been settled is treated in the same way, except that an applied one gives null. So is
   one that has an idempotency key, which goes out again with that key. A write that the program only passed over can
   go out again in its old place (`passed_over.py`).

5. A write to a tool that policy lets repeat is sent again, in its old place.

6. Whatever this run itself has been told, it is told again. That matters when a run starts over, or goes on after a
   pause.

7. A planned call goes out in its old place when the plan is applied, so that the clock and the order of answers are
   those of the plan. So do the reads and pauses that the plan made after it, which were only guesses. When the
   program is being planned again, a planned call gives its stand-in again, and nothing is sent.

Recorded answers arrive in their old rounds, each with its old clock. Calls that corrected code adds get rounds in
between, so the record of a chain of resumes always reads as the record of one run.
"""

import heapq
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Sequence
from enum import Enum, auto
from itertools import pairwise

from msgspec import Struct

from callsheet.rules.entry import Arrival, Entry, Key
from callsheet.rules.epoch import Terms
from callsheet.rules.replay_retries import Way
from callsheet.rules.settling import with_settled_value
from callsheet.rules.table import Rule, always, first_that_holds

VOLATILE_AFTER = 2  # changes in a row; such a read is replayed so that a person's approval can take effect

_ROUND_GAP = 2**24  # between the rounds that end a record, so that corrected code can add others in between
_NEVER = 2**62
_KEEP = "results.keep()"


class Treatment(Enum):
    REPLAY = auto()  # The record answers it, in its old round.
    REPLAY_LATE = auto()  # The record answers it, but the program never saw that answer, so it has no round yet.
    REFRESH = auto()  # It goes out again, and the new answer arrives in its old round.
    HOLD_BACK = auto()  # It is looked at again once the program has caught up.
    SEND = auto()
    RESEND = auto()  # It is an unknown write, which goes again with a key by which its server knows it.


REPLAY, REPLAY_LATE, REFRESH, HOLD_BACK, SEND, RESEND = Treatment


class Recorded(Struct, frozen=True):
    """An entry that a call has matched, and how it stands to the rest of the record."""

    entry: Entry
    terms: Terms
    is_planning: bool = False
    led_to_a_sent_write: bool = False  # One was asked for after its answer had arrived.
    led_to_a_shown_write: bool = False  # The same, for one that was planned or waited for a person.
    predates_an_answered_write: bool = False
    others_are_unmatched: bool = False
    is_chosen_failure: bool = False  # This pass gives it to the program in its old place.
    follows_a_failure: bool = False
    is_wanted_again: bool = False  # It was passed over, and this pass rehearses or sends it.

    @property
    def is_inherited(self) -> bool:
        return self.terms.epoch.inherits(self.entry)

    @property
    def must_repeat(self) -> bool:
        return not self.is_planning and self.terms.must_repeat(self.entry)

    @property
    def has_outcome(self) -> bool:
        return self.entry.outcome is not None

    @property
    def was_going_again(self) -> bool:
        """Whether it had been passed over, and its run ended while it was on its way out in its old place."""
        return self.entry.goes_early and self.entry.status in ("open", "waiting")

    @property
    def always_differs(self) -> bool:
        return self.entry.name == _KEEP or self.entry.changes_in_a_row >= VOLATILE_AFTER

    @property
    def may_have_led_to_a_write(self) -> bool:
        return self.others_are_unmatched and self.led_to_a_sent_write

    @property
    def must_not_change(self) -> bool:
        is_settled = self.led_to_a_sent_write or self.terms.is_own_read(self.entry) or self.terms.keeps_late_reads
        return is_settled or (self.led_to_a_shown_write and self.always_differs)


Table = tuple[Rule[Recorded, Treatment], ...]

_GOING_AGAIN = Rule[Recorded, Treatment](
    lambda write: write.was_going_again, REFRESH, "the recorded writes after it may hold its old time"
)

UNANSWERED: Table = (
    Rule(lambda call: call.must_repeat, SEND, "policy lets it repeat"),
    Rule(lambda call: call.terms.has_live_key(call.entry), RESEND, "its key can settle the doubt"),
    Rule(lambda call: call.entry.may_have_happened, REPLAY_LATE, "it must not be made twice"),
    Rule(lambda call: call.is_planning and call.entry.status == "planned", REPLAY_LATE, "it was listed all the same"),
    Rule(always, SEND, "it never got an answer"),
)
PLANNED: Table = (
    Rule(lambda call: not call.is_planning, REFRESH, "the plan is being applied"),
    Rule(lambda call: call.entry.status == "planned", REPLAY, "it gives its stand-in again"),
    _GOING_AGAIN,
    Rule(always, SEND, "its run ended as its turn came, so it is listed anew"),
)
SKIPPED: Table = (Rule(always, REPLAY, "it gives its stand-in again"),)
GUESSES: Table = (
    Rule(lambda guess: not guess.led_to_a_shown_write, SEND, "nothing that was shown depends on it"),
    Rule(lambda guess: guess.entry.is_timer and guess.is_planning, REPLAY, "a plan skips its pauses"),
    Rule(lambda guess: guess.always_differs and guess.has_outcome, REPLAY, "it would change the plan for ever"),
    Rule(always, REFRESH, "the plan only guessed at it"),
)
FAILURES: Table = (
    Rule(lambda call: call.is_wanted_again and call.entry.may_have_happened, REPLAY, "it was settled as applied"),
    Rule(lambda call: call.is_wanted_again, REFRESH, "the program makes the recorded writes without its failure"),
    Rule(lambda call: call.entry.is_earlier_try, REPLAY, "the next try has its key and its receipt"),
    Rule(
        lambda call: (
            call.may_have_led_to_a_write and call.is_chosen_failure and (call.has_outcome or call.entry.seen_as_unknown)
        ),
        REPLAY,
        "the program needs it to make the recorded writes",
    ),
    Rule(lambda call: call.may_have_led_to_a_write, HOLD_BACK, "a sent write may depend on it"),
    Rule(lambda call: call.terms.has_live_key(call.entry), RESEND, "its key can settle the doubt"),
    Rule(lambda call: call.entry.may_have_happened, HOLD_BACK, "it has been settled as applied"),
    Rule(lambda call: call.led_to_a_shown_write and not call.entry.is_write, REFRESH, "what was shown followed it"),
    Rule(always, SEND, "nothing depends on it"),
)
WRITES: Table = (
    Rule(lambda write: write.must_repeat, REFRESH, "policy lets it repeat"),
    Rule(lambda write: write.entry.may_have_happened, REPLAY, "it must not be made twice"),
    Rule(lambda write: write.has_outcome, REPLAY, "this run has been told that it failed"),
    _GOING_AGAIN,
    Rule(always, SEND, "it was never sent"),
)
TIMERS: Table = (
    Rule(lambda timer: timer.led_to_a_sent_write or timer.led_to_a_shown_write, REPLAY, "a write may hold its time"),
    Rule(lambda timer: not timer.is_inherited, REPLAY, "this run has waited for it"),
    Rule(lambda timer: timer.follows_a_failure, SEND, "it is a backoff, and the server must get its full wait"),
    Rule(lambda timer: timer.terms.keeps_late_reads, REPLAY, "the work would never get further"),
    Rule(always, SEND, "nothing depends on it"),
)
READS: Table = (
    Rule(lambda read: read.predates_an_answered_write, SEND, "a write has made it stale"),
    Rule(lambda read: read.entry.is_approved and read.has_outcome, REPLAY, "one approval is one call"),
    Rule(lambda read: read.must_not_change and read.has_outcome, REPLAY, "what came after it may depend on it"),
    Rule(lambda read: read.must_not_change, REFRESH, "the record had no room for its answer"),
    Rule(lambda read: read.led_to_a_shown_write, REFRESH, "only a real change may alter what was shown"),
    Rule(always, SEND, "nothing depends on it"),
)


def treatment_of(call: Recorded) -> Rule[Recorded, Treatment]:
    entry = call.entry
    if entry.arrival is None:
        table = UNANSWERED
    elif entry.status == "skipped":
        table = SKIPPED
    elif entry.is_guess and entry.status != "planned":
        table = GUESSES
    elif entry.status in ("planned", "open", "waiting") and entry.planned_as is not None:
        table = PLANNED
    elif call.is_inherited and call.terms.is_failure(entry) and not call.must_repeat:
        table = FAILURES
    else:
        table = TIMERS if entry.is_timer else WRITES if entry.is_write else READS
    return first_that_holds(table, call)


class Taken(Struct, frozen=True):
    treatment: Treatment
    entry: Entry  # the one to answer from, or to fill in
    earlier: Entry | None = None  # the recorded entry whose place an open one takes


def spaced_out(entries: Sequence[Entry]) -> list[Entry]:
    """The entries with their rounds renumbered in the same order, if any two lack room between them. Else none."""
    rounds = sorted({0, *(each.asked_in_round for each in entries), *(e.arrival.round for e in entries if e.arrival)})
    if all(later - earlier >= _ROUND_GAP for earlier, later in pairwise(rounds)):
        return []
    spaced = {old: rank * _ROUND_GAP for rank, old in enumerate(rounds)}
    return [
        entry.changed(
            asked_in_round=spaced[entry.asked_in_round],
            arrival=entry.arrival and entry.arrival.replaced(round=spaced[entry.arrival.round]),
        )
        for entry in entries
    ]


def _is_of_a_plan(entry: Entry) -> bool:
    return entry.status == "planned" or entry.is_guess


def _is_mere_answer(entry: Entry) -> bool:
    is_still_to_come = _is_of_a_plan(entry) or entry.planned_as is not None
    return entry.arrival is not None and not entry.may_have_happened and not is_still_to_come


class Replay:
    """Matches one pass of a program against a record. With no entries, every call is new."""

    def __init__(self, entries: Iterable[Entry], terms: Terms, way: Way, *, is_planning: bool) -> None:
        self.round = 0  # the latest that the program has been given
        self.held_back: list[Entry] = []
        self._terms, self._way, self._is_planning = terms, way, is_planning
        self._planned: set[int] = set()
        self._shown: set[int] = set()
        self._has_reached_plan = False
        self._untaken: defaultdict[Key, deque[Entry]] = defaultdict(deque)
        self._unmatched: dict[int, Entry] = {}
        self._taken: set[int] = set()
        self._due: list[tuple[Arrival, int, bool]] = []  # with the request's id, and whether it is a write
        self._awaited: int | None = None  # the last request of the next round that was not ready
        self._next_number = self._last_round = 0
        self._last_write_round = self._last_shown_round = self._latest_write_answered = -1
        self._failed_rounds: set[int] = set()
        self._expected: list[tuple[int, int]] = []  # the round and the number of each answered call, the latest first
        for entry in sorted(entries, key=lambda entry: entry.number):
            self._take_in(entry)
        self._expected.sort(reverse=True)

    def _take_in(self, entry: Entry) -> None:
        self._untaken[entry.key].append(entry)
        self._next_number = entry.number + 1
        self._last_round = max(self._last_round, entry.arrival.round if entry.arrival else entry.asked_in_round)
        if self._terms.stands(entry):
            self._unmatched[entry.number] = entry
            self._last_write_round = max(self._last_write_round, entry.asked_in_round)
        if entry.status in ("waiting", "planned"):
            (self._shown if entry.status == "waiting" else self._planned).add(entry.number)
            self._last_shown_round = max(self._last_shown_round, entry.asked_in_round)
        if entry.arrival is not None:
            self._expected.append((entry.asked_in_round, entry.number))
            if self._terms.is_failure(entry):
                self._failed_rounds.add(entry.arrival.round)

    @property
    def unmatched(self) -> list[Entry]:
        """Applied and unknown writes that the program has not made again."""
        return list(self._unmatched.values())

    @property
    def has_unmatched(self) -> bool:
        return bool(self._unmatched)

    @property
    def has_due(self) -> bool:
        return bool(self._due)

    @property
    def may_write(self) -> bool:
        """The answers to planned calls are due like recorded ones, but can come only once those calls have gone out."""
        return not self._unmatched and (not self._due or self._has_reached_plan)

    @property
    def expects_planned_calls(self) -> bool:
        return bool(self._planned)

    @property
    def expects_shown_calls(self) -> bool:
        """Whether a call that waited for a person has yet to be made again."""
        return bool(self._shown)

    @property
    def untaken_guesses(self) -> list[Entry]:
        """What an earlier plan had, and this pass has not asked for."""
        return [entry for left in self._untaken.values() for entry in left if _is_of_a_plan(entry)]

    def has_untaken(self, key: Key) -> bool:
        return bool(self._untaken.get(key))

    def take(self, request_id: int, name: str, digest: str) -> Taken:
        epoch = self._terms.epoch.number
        if not (candidates := self._untaken.get((name, digest))):
            self._next_number += 1
            return Taken(SEND, Entry(self._next_number - 1, name, digest, self.round, epoch))
        while self._is_outdated_read(candidates[0]) and self._is_current_read(candidates[-1]):
            self._note_taken(candidates.popleft())  # The program has passed it by, and a later answer is on record.
        recorded = candidates.popleft()
        treatment = treatment_of(self._facts_of(recorded)).then
        self._note_taken(recorded)
        if recorded.number in self._way.wanted_again and recorded.status == "applied" and recorded.seen_as_unknown:
            recorded = with_settled_value(recorded)
        if treatment is HOLD_BACK:
            self.held_back.append(recorded)
        if treatment in (SEND, RESEND, HOLD_BACK):
            return Taken(treatment, recorded.made_again(epoch, self.round), recorded)
        if treatment is REPLAY_LATE:
            return Taken(treatment, recorded.changed(asked_in_round=self.round))
        arrival = recorded.arrival
        assert arrival is not None
        if (treatment is REFRESH or (recorded.is_guess and not self._is_planning)) and not self._unmatched:
            # A call that is made for real keeps its clock, but must not be on record as before what preceded it.
            arrival = arrival.replaced(round=max(arrival.round, self.round + 1))
            recorded = recorded.changed(asked_in_round=max(recorded.asked_in_round, self.round), arrival=arrival)
        is_sent_as_planned = treatment is REFRESH and recorded.is_write and recorded.planned_as is not None
        # A write that the plan met as refused is the first to be made, if those before it are skipped.
        was_refused_in_plan = treatment is REFRESH and recorded.is_write and recorded.is_guess
        self._has_reached_plan |= is_sent_as_planned or was_refused_in_plan
        heapq.heappush(self._due, (arrival, request_id, self._terms.stands(recorded) or is_sent_as_planned))
        self._awaited = None
        if treatment is REFRESH:
            again = recorded.made_again(epoch, recorded.asked_in_round, arrival)
            is_early = recorded.number in self._way.wanted_again
            return Taken(treatment, again.changed(goes_early=True) if is_early else again, recorded)
        follows_added_work = recorded.asked_in_round < self.round < arrival.round
        return Taken(treatment, recorded.changed(asked_in_round=self.round) if follows_added_work else recorded)

    def next_round(self, is_ready: Callable[[int], bool]) -> tuple[list[int], Arrival] | None:
        """The requests whose answers arrived together first, in their order, unless one of those is not ready."""
        if not self._due or not is_ready(self._due[0][1] if self._awaited is None else self._awaited):
            return None
        first = self._due[0][0]
        together = []
        while self._due and self._due[0][0].round == first.round:
            together.append(heapq.heappop(self._due))
        self._awaited = next((each for _, each, _ in reversed(together) if not is_ready(each)), None)
        if self._awaited is not None:
            for each in together:
                heapq.heappush(self._due, each)
            return None
        self.round = max(self.round, first.round)
        if any(is_write for _, _, is_write in together):
            self._latest_write_answered = max(self._latest_write_answered, first.round)
        return [request_id for _, request_id, _ in together], first

    def is_behind(self) -> bool:
        """Whether the recorded program had asked for something, by the next round, that this one has not."""
        while self._expected and self._expected[-1][1] in self._taken:
            self._expected.pop()
        return bool(self._due and self._expected) and self._expected[-1][0] < self._due[0][0].round

    def begin_live_round(self, entries: Iterable[Entry]) -> int:
        self.round += _ROUND_GAP if self.round >= self._last_round and not self._due else 1
        if any(map(self._terms.stands, entries)):
            # Once the program has caught up, every recorded read was asked before this answer.
            self._latest_write_answered = self.round if self._unmatched else _NEVER
        return self.round

    def forget_answers(self) -> list[Entry]:
        """Drop the untaken answers, which a new write makes stale, for this run and for its successors."""
        stale: list[Entry] = []
        for key, left in list(self._untaken.items()):
            stale += filter(_is_mere_answer, left)
            self._untaken[key] = deque(entry for entry in left if not _is_mere_answer(entry))
        return stale

    def _note_taken(self, entry: Entry) -> None:
        self._taken.add(entry.number)
        self._shown.discard(entry.number)
        self._planned.discard(entry.number)
        self._unmatched.pop(entry.number, None)

    def _facts_of(self, entry: Entry) -> Recorded:
        answered_in = entry.arrival.round if entry.arrival else _NEVER
        return Recorded(
            entry,
            self._terms,
            self._is_planning,
            led_to_a_sent_write=answered_in <= self._last_write_round,
            led_to_a_shown_write=answered_in <= self._last_shown_round,
            predates_an_answered_write=self._is_outdated_read(entry),
            others_are_unmatched=len(self._unmatched) > (entry.number in self._unmatched),
            is_chosen_failure=entry.number in self._way.replayed_failures,
            is_wanted_again=entry.number in self._way.wanted_again,
            follows_a_failure=entry.asked_in_round in self._failed_rounds,
        )

    def _is_outdated_read(self, entry: Entry) -> bool:
        """Whether it was asked before a write that the program has already had the answer to."""
        is_read = not (entry.is_write or entry.is_timer or _is_of_a_plan(entry) or entry.name == _KEEP)
        return is_read and entry.asked_in_round < self._latest_write_answered

    def _is_current_read(self, entry: Entry) -> bool:
        return entry.status == "answered" and not entry.is_guess and not self._is_outdated_read(entry)
