"""The rules by which a resumed program is answered from a record. Pure: no clock, no store, no sandbox.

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
   If the program cannot catch up, it starts over with the failure given in its old place (see `tactics.py`). An
   unknown write that has been settled is treated in the same way, except that an applied one gives null. So is
   one that has an idempotency key, which goes out again with that key.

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

from msgspec import Struct, field
from msgspec.structs import replace

from callsheet.records.entry import Arrival, Entry, Key

VOLATILE_AFTER = 2  # changes in a row; such a read is replayed so that a person's approval can take effect

_ROUND_GAP = 2**24
_NEVER = 2**62
_KEEP = "results.keep()"


class Treatment(Enum):
    REPLAY = auto()  # The record answers it, in its old round.
    REPLAY_LATE = auto()  # The record answers it, but the program never saw that answer, so it has no round yet.
    REFRESH = auto()  # It goes out again, and the new answer arrives in its old round.
    HOLD_BACK = auto()  # It is looked at again once the program has caught up.
    SEND = auto()
    SEND_WITH_OLD_KEY = auto()  # It is an unknown write, which its server will not make twice.


class Terms(Struct, frozen=True):
    """What the rules need to know about this resume."""

    keeps_late_reads: bool = False  # the earlier run ran out of time, or this one is its continuation
    own_reads_count_from_ms: int = 0  # A job that has waited for a person treats its older reads as a resume would.
    may_repeat: Callable[[Entry], bool] = lambda _: False
    to_send_again: set[int] = field(default_factory=set)  # entries that may repeat, until this run has sent them


class Taken(Struct, frozen=True):
    treatment: Treatment
    entry: Entry  # the one to answer from, or to fill in
    earlier: Entry | None = None  # the recorded entry whose place an open one takes


def spaced_out(entries: Sequence[Entry]) -> list[Entry]:
    """Copies with their rounds renumbered in the same order, with room for added rounds between any two."""
    rounds = {0, *(entry.asked_in_round for entry in entries), *(e.arrival.round for e in entries if e.arrival)}
    spaced = {old: rank * _ROUND_GAP for rank, old in enumerate(sorted(rounds))}
    return [
        replace(
            entry,
            asked_in_round=spaced[entry.asked_in_round],
            arrival=entry.arrival and replace(entry.arrival, round=spaced[entry.arrival.round]),
        )
        for entry in entries
    ]


def _differs_every_time(entry: Entry) -> bool:
    return entry.name == _KEEP or entry.changes_in_a_row >= VOLATILE_AFTER


def _is_of_a_plan(entry: Entry) -> bool:
    return entry.status == "planned" or entry.is_guess


def _is_mere_answer(entry: Entry) -> bool:
    is_still_to_come = _is_of_a_plan(entry) or entry.planned_as is not None
    return entry.arrival is not None and not entry.may_have_happened and not is_still_to_come


class Replay:
    """Matches one pass of a program against a record. With no entries, every call is new. It changes no entry."""

    def __init__(
        self, entries: Iterable[Entry], terms: Terms, replayed_failures: frozenset[int], *, is_planning: bool
    ) -> None:
        self.round = 0  # the latest that the program has been given
        self.held_back: list[Entry] = []
        self.asked_later: dict[int, int] = {}  # the new rounds of replayed entries that now follow an added one
        self._terms, self._replayed_failures = terms, replayed_failures
        self._is_planning = is_planning
        self._planned: set[int] = set()
        self._has_reached_plan = False
        self._untaken: defaultdict[Key, deque[Entry]] = defaultdict(deque)
        self._unmatched: dict[int, Entry] = {}
        self._due: list[tuple[Arrival, int, bool]] = []  # with the request's id, and whether it is a write
        self._latest_write_answered = -1  # the round
        self._next_number = 0
        self._last_write_round = self._last_shown_round = -1
        self._failed_rounds: set[int] = set()
        self._shown: set[int] = set()
        for entry in sorted(entries, key=lambda entry: entry.number):
            self._take_in(entry)
        self._first_format_writes = sum(entry.first_format for entry in self._unmatched.values())
        self._expected = sorted(
            (
                (entry.asked_in_round, entry.number)
                for left in self._untaken.values()
                for entry in left
                if entry.arrival
            ),
            reverse=True,
        )
        self._taken: set[int] = set()

    def _take_in(self, entry: Entry) -> None:
        same_calls = self._untaken[entry.key]
        if entry.borrowed:  # It goes ahead of the open entry of the call that it stopped.
            same_calls.insert(sum(each.borrowed for each in same_calls), entry)
        else:
            same_calls.append(entry)
        self._next_number = entry.number + 1
        if self._stands(entry) and not entry.borrowed:
            self._unmatched[entry.number] = entry
            self._last_write_round = max(self._last_write_round, entry.asked_in_round)
        if entry.status in ("waiting", "planned"):
            (self._shown if entry.status == "waiting" else self._planned).add(entry.number)
            self._last_shown_round = max(self._last_shown_round, entry.asked_in_round)
        if entry.is_failure and entry.arrival:
            self._failed_rounds.add(entry.arrival.round)

    @property
    def unmatched(self) -> list[Entry]:
        """Applied and unknown writes that the program has not made again."""
        return list(self._unmatched.values())

    @property
    def has_unmatched(self) -> bool:
        return bool(self._unmatched)

    @property
    def has_caught_up(self) -> bool:
        """Whether it has made every recorded write again, and has had each recorded answer that it asked for."""
        return not self._unmatched and not self._due

    @property
    def may_write(self) -> bool:
        """The answers to planned calls are due like recorded ones, but can come only once those calls have gone out."""
        return not self._unmatched and (not self._due or self._has_reached_plan)

    @property
    def expects_planned_calls(self) -> bool:
        return bool(self._planned)

    @property
    def untaken_guesses(self) -> list[Entry]:
        """What an earlier plan had, and this pass has not asked for."""
        return [entry for left in self._untaken.values() for entry in left if _is_of_a_plan(entry)]

    def has_untaken(self, key: Key) -> bool:
        return bool(self._untaken.get(key))

    @property
    def expects_shown_calls(self) -> bool:
        """Whether a call that waited for a person has yet to be made again."""
        return bool(self._shown)

    @property
    def follows_first_format(self) -> bool:
        return self._first_format_writes > 0

    def take(self, request_id: int, name: str, digest: str) -> Taken:
        candidates = self._untaken.get((name, digest))
        if not candidates:
            return Taken(Treatment.SEND, Entry(self.new_number(), name, digest, self.round))
        while self._is_outdated_read(candidates[0]) and self._is_current_read(candidates[-1]):
            self._note_taken(candidates.popleft())  # The program has passed it by, and a later answer is on record.
        recorded = candidates.popleft()
        treatment = self._treatment_of(recorded)
        self._note_taken(recorded)
        if treatment in (Treatment.SEND, Treatment.SEND_WITH_OLD_KEY):
            return Taken(treatment, recorded.made_again(self.round), recorded)
        if treatment is Treatment.HOLD_BACK:
            self.held_back.append(recorded)
            return Taken(treatment, recorded.made_again(self.round), recorded)
        if treatment is Treatment.REPLAY_LATE:
            return Taken(treatment, replace(recorded, asked_in_round=self.round, borrowed=False))
        is_used_for_real = treatment is Treatment.REFRESH or (recorded.is_guess and not self._is_planning)
        if is_used_for_real and not self._unmatched:
            recorded = self._in_its_real_place(recorded)
        assert recorded.arrival is not None
        is_sent_as_planned = treatment is Treatment.REFRESH and recorded.is_write and recorded.planned_as is not None
        self._has_reached_plan |= is_sent_as_planned
        heapq.heappush(self._due, (recorded.arrival, request_id, self._stands(recorded) or is_sent_as_planned))
        if treatment is Treatment.REFRESH:
            return Taken(treatment, recorded.made_again(recorded.asked_in_round, recorded.arrival), recorded)
        if recorded.asked_in_round < self.round < recorded.arrival.round:
            self.asked_later[recorded.number] = self.round
        return Taken(treatment, recorded)

    def _in_its_real_place(self, entry: Entry) -> Entry:
        """A call that goes out again keeps its clock, but must not be on record as before what really preceded it."""
        assert entry.arrival is not None
        arrival = replace(entry.arrival, round=max(entry.arrival.round, self.round + 1))
        return replace(entry, asked_in_round=max(entry.asked_in_round, self.round), arrival=arrival)

    def new_number(self) -> int:
        self._next_number += 1
        return self._next_number - 1

    def next_round(self, is_ready: Callable[[int], bool]) -> tuple[list[int], Arrival] | None:
        """The requests whose answers arrived together first, in their order, unless one of those is not ready."""
        if not self._due:
            return None
        first = self._due[0][0]
        together = []
        while self._due and self._due[0][0].round == first.round:
            together.append(heapq.heappop(self._due))
        if not all(is_ready(request_id) for _, request_id, _ in together):
            for each in together:
                heapq.heappush(self._due, each)
            return None
        self.round = max(self.round, first.round)
        if any(is_write for _, _, is_write in together):
            self._latest_write_answered = max(self._latest_write_answered, first.round)
        return [request_id for _, request_id, _ in together], first

    @property
    def has_due(self) -> bool:
        return bool(self._due)

    def is_behind(self) -> bool:
        """Whether the recorded program had asked for something, by the next round, that this one has not."""
        while self._expected and self._expected[-1][1] in self._taken:
            self._expected.pop()
        return bool(self._due and self._expected) and self._expected[-1][0] < self._due[0][0].round

    def begin_live_round(self, entries: Iterable[Entry]) -> int:
        self.round += 1
        if any(map(self._stands, entries)):
            self._latest_write_answered = _NEVER  # Every recorded read was asked before this answer.
        return self.round

    def forget_answers(self) -> list[Entry]:
        """Drop the untaken answers, which a new write makes stale, for this run and for its successors."""
        stale: list[Entry] = []
        for key, left in list(self._untaken.items()):
            stale += filter(_is_mere_answer, left)
            self._untaken[key] = deque(entry for entry in left if not _is_mere_answer(entry))
        return stale

    def _stands(self, entry: Entry) -> bool:
        """Whether this is a write that must not be sent again."""
        return entry.may_have_happened and not self._terms.may_repeat(entry)

    def _note_taken(self, entry: Entry) -> None:
        self._taken.add(entry.number)
        self._shown.discard(entry.number)
        self._planned.discard(entry.number)
        if self._unmatched.pop(entry.number, None) is not None:
            self._first_format_writes -= entry.first_format

    def _treatment_of(self, entry: Entry) -> Treatment:
        if entry.number in self._terms.to_send_again and not self._is_planning:
            return Treatment.REFRESH if entry.arrival else Treatment.SEND
        if entry.arrival is None and entry.may_be_sent_again:
            return Treatment.SEND_WITH_OLD_KEY
        if entry.arrival is None:
            return Treatment.REPLAY_LATE if entry.may_have_happened else Treatment.SEND
        if entry.status == "planned":
            return Treatment.REPLAY if self._is_planning else Treatment.REFRESH
        if entry.is_guess:
            return self._treatment_of_guess(entry, entry.arrival)
        if entry.status in ("open", "waiting") and entry.planned_as is not None:  # Its run ended as its turn came.
            return Treatment.SEND if self._is_planning else Treatment.REFRESH
        if entry.is_failure and entry.inherited:
            return self._treatment_of_failure(entry, entry.arrival)
        if entry.may_have_happened:
            return Treatment.REPLAY
        if entry.is_timer:
            return self._treatment_of_timer(entry, entry.arrival)
        if entry.is_write:
            return Treatment.SEND if entry.outcome is None else Treatment.REPLAY
        return self._treatment_of_read(entry, entry.arrival)

    def _treatment_of_guess(self, entry: Entry, arrival: Arrival) -> Treatment:
        if arrival.round > self._last_shown_round:
            return Treatment.SEND
        if entry.is_timer:
            return Treatment.REPLAY if self._is_planning else Treatment.REFRESH
        return Treatment.REPLAY if _differs_every_time(entry) and entry.outcome is not None else Treatment.REFRESH

    def _treatment_of_failure(self, entry: Entry, arrival: Arrival) -> Treatment:
        others_are_unmatched = len(self._unmatched) > (entry.number in self._unmatched)
        a_write_came_after = arrival.round <= self._last_write_round
        if others_are_unmatched and a_write_came_after:
            can_replay = entry.outcome is not None or entry.seen_as_unknown
            return Treatment.REPLAY if can_replay and entry.number in self._replayed_failures else Treatment.HOLD_BACK
        if entry.may_have_happened:
            return Treatment.SEND_WITH_OLD_KEY if entry.may_be_sent_again else Treatment.HOLD_BACK
        a_shown_write_came_after = arrival.round <= self._last_shown_round
        return Treatment.REFRESH if a_shown_write_came_after and not entry.is_write else Treatment.SEND

    def _treatment_of_timer(self, entry: Entry, arrival: Arrival) -> Treatment:
        led_to_a_write = arrival.round <= max(self._last_write_round, self._last_shown_round)
        if led_to_a_write or not entry.inherited:
            return Treatment.REPLAY
        # A pause that followed a failure is a backoff. If the call fails again, the server must get its full wait.
        is_backoff = entry.asked_in_round in self._failed_rounds
        return Treatment.REPLAY if self._terms.keeps_late_reads and not is_backoff else Treatment.SEND

    def _is_outdated_read(self, entry: Entry) -> bool:
        """Whether it was asked before a write that the program has already had the answer to."""
        is_read = not (entry.is_write or entry.is_timer or _is_of_a_plan(entry) or entry.name == _KEEP)
        return is_read and entry.asked_in_round < self._latest_write_answered

    def _is_current_read(self, entry: Entry) -> bool:
        return entry.status == "answered" and not entry.is_guess and not self._is_outdated_read(entry)

    def _treatment_of_read(self, entry: Entry, arrival: Arrival) -> Treatment:
        if self._is_outdated_read(entry):
            return Treatment.SEND
        a_write_came_after = arrival.round <= self._last_write_round
        a_shown_write_came_after = arrival.round <= self._last_shown_round
        is_own = not entry.inherited and entry.answered_at_ms >= self._terms.own_reads_count_from_ms
        is_replayed = (
            a_write_came_after
            or is_own
            or self._terms.keeps_late_reads
            or (a_shown_write_came_after and _differs_every_time(entry))
        )
        if is_replayed and entry.outcome is not None:
            return Treatment.REPLAY
        return Treatment.REFRESH if is_replayed or a_shown_write_came_after else Treatment.SEND
