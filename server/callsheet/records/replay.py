"""The rules by which a resumed program is answered from a record. Pure: no clock, no store, no sandbox.

Every call and timer of a run has an entry. In a resumed run each call takes the oldest untaken entry with its name
and arguments. If that entry is `open` the call goes out and the entry is filled in again, in the same place; so the
record of a chain of resumes always reads as the record of one run.
"""

import heapq
from collections import defaultdict, deque
from collections.abc import Iterable, Sequence
from dataclasses import replace

from callsheet.records.entry import TIMER, Arrival, Entry


def inherit(entries: Sequence[Entry], start: Arrival) -> list[Entry]:
    """The record that a successor starts with. `start` is the clock that the first run began with."""
    # A call that waits for approval counts too: a person has been shown the path that led to it.
    acted = [entry.asked_in_round for entry in entries if entry.may_have_happened or entry.status == "waiting"]
    last_acted_in_round = max(acted, default=-1)
    last = max((entry.arrival for entry in entries if entry.arrival), default=start)
    retried_rounds = {
        entry.arrival.round for entry in entries if entry.arrival and not _repeats(entry, last_acted_in_round)
    }
    inherited = []
    for entry in entries:
        # A pause that followed a failure is a backoff. If the call fails again, the server must get its full wait.
        is_backoff = entry.name == TIMER and last_acted_in_round < entry.asked_in_round in retried_rounds
        if entry.may_have_happened:
            if entry.arrival is None:  # It ended after the program did, so it comes after all that the program saw.
                last = last._replace(round=last.round + 1, position=0)
            inherited.append(replace(entry, arrival=entry.arrival or last))
        elif _repeats(entry, last_acted_in_round) and not is_backoff:
            inherited.append(replace(entry))
        else:
            inherited.append(Entry(entry.number, entry.name, entry.digest, entry.asked_in_round, entry.is_write))
    return inherited


def _repeats(entry: Entry, last_acted_in_round: int) -> bool:
    if entry.arrival is None or (entry.outcome is None and entry.name != TIMER):
        return False
    if entry.may_have_happened:
        return True
    # A write made after a failure may depend on it. Were the call to succeed now, the program could take another path.
    return entry.status == "answered" or entry.arrival.round <= last_acted_in_round


class Replay:
    """Matches one run's calls against the entries that it inherited. With none, every call is new."""

    def __init__(self, entries: Iterable[Entry] = ()) -> None:
        self._untaken: defaultdict[tuple[str, str], deque[Entry]] = defaultdict(deque)
        self._unmatched: dict[int, Entry] = {}
        self._due: list[tuple[Arrival, int]] = []
        self._next_number = 0
        self.round = 0  # the newest on record
        for entry in entries:
            self._untaken[entry.key].append(entry)
            if entry.may_have_happened:
                self._unmatched[entry.number] = entry
            self._next_number = max(self._next_number, entry.number + 1)
            self.round = max(self.round, entry.arrival.round if entry.arrival else 0)

    @property
    def unmatched(self) -> list[Entry]:
        """Applied and unknown writes that the program has not made again."""
        return list(self._unmatched.values())

    @property
    def has_unmatched(self) -> bool:
        return bool(self._unmatched)

    @property
    def may_write(self) -> bool:
        """Whether the program has caught up with the record, so that a new write cannot be an old one in disguise."""
        return not self._unmatched and not self._due

    def take(self, request_id: int, name: str, digest: str) -> Entry:
        """The entry for a call. If it has an arrival, `next_round` will answer the call; if not, it must go out."""
        candidates = self._untaken.get((name, digest))
        if not candidates:
            self._next_number += 1
            return Entry(self._next_number - 1, name, digest, self.round)
        entry = candidates.popleft()
        if entry.arrival is None:
            entry.asked_in_round = self.round
        else:
            self._unmatched.pop(entry.number, None)
            heapq.heappush(self._due, (entry.arrival, request_id))
        return entry

    def next_round(self) -> tuple[list[int], Arrival] | None:
        """The requests that the record answers next: those that arrived together first, in the same order."""
        if not self._due:
            return None
        first = self._due[0][0]
        request_ids = []
        while self._due and self._due[0][0].round == first.round:
            request_ids.append(heapq.heappop(self._due)[1])
        return request_ids, first

    def begin_live_round(self) -> int:
        self.round += 1
        return self.round

    def forget_reads(self) -> list[Entry]:
        """Drop the untaken reads, which a new write makes stale, for this run and for its successors."""
        stale = [key for key, left in self._untaken.items() if left and not left[0].is_write and key[0] != TIMER]
        return [entry for key in stale for entry in self._untaken.pop(key)]
