"""A record's plan, which is those of its entries that are `planned`, and which real calls it covers.

A planned call's arguments may hold stand-ins. When the plan is applied, a real call is that planned call only if its
arguments are exactly the planned ones, with each stand-in filled from the real result of the write that it names.
"""

import json
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from typing import Any

from msgspec import field

from callsheet.core.digests import digest_of, digest_of_call
from callsheet.core.values import Value
from callsheet.rules.changes import FieldChange
from callsheet.rules.entry import Entry, Key
from callsheet.rules.stand_ins import StandIns


class PlannedCall(Value, frozen=True):
    id: int
    tool: str
    args_json: str = field(name="args")  # with each stand-in written as text, such as "<write 1>.number"
    needs_approval: bool = field(default=True, name="gated")
    is_write: bool = field(default=True, name="write")
    digest: str = ""  # of its exact arguments, if the record has no planned entry for it
    was_approved: bool = False  # in an earlier plan
    changes: tuple[FieldChange, ...] | None = None  # None if it is unchecked
    can_be_undone: bool = field(default=False, name="undo")
    rule: str = ""  # that decided it, if one did
    action: str = ""  # what it does to its thing, if that is known: update, make or delete
    thing: str = ""  # a digest that is the same for calls to one thing, if it is checked
    title: str = ""  # of that thing, if its changes do not show it
    is_new: bool = field(default=False, name="new")  # It is not as it was in the plan that was shown before.

    @property
    def key(self) -> Key:
        return self.tool, self.digest


class Cannot(Value, frozen=True):
    """A write that an undo leaves as it is."""

    id: int
    tool: str
    why: str


class Plan(Value, frozen=True):
    ids: tuple[int, ...]  # of its calls, in the order in which the program makes them
    partial: str | None  # where and why it ends before the program does
    was_asked_for: bool = field(name="asked_for")  # False if it was made so that a person could decide a whole loop
    needs_job: bool = False
    needs_decision: bool = False
    # It took the place of the plan that the agent applied, and is not known to have reached the agent.
    is_unseen: bool = field(default=False, name="unseen")
    left: tuple[PlannedCall, ...] = ()  # approved calls of earlier plans that this one lacks
    new: tuple[int, ...] | None = None  # if it has taken an earlier plan's place, the calls that are new or changed

    @property
    def binds_every_write(self) -> bool:
        return self.was_asked_for and self.partial is None


class Approval(Value, frozen=True):
    """A plan as a person is shown it, with their decision once there is one."""

    run: str
    caller: str
    asked_at: float  # seconds since 1970
    calls: tuple[PlannedCall, ...]
    partial: str | None = None
    replayed_reads: tuple[str, ...] = ()  # tools that answer differently every time, whose old answers will be used
    is_job: bool = field(default=False, name="job")
    was_asked_for: bool = field(default=False, name="asked_for")
    is_open: bool = False  # A run waits on it. A plan that nobody has applied yet can be decided too.
    verdict: str | None = None
    struck: frozenset[int] = frozenset()
    rest: bool = False
    is_void: bool = False  # Its job was cancelled, so only what was refused still holds.
    left: tuple[PlannedCall, ...] = ()  # as in `Plan`; to approve is also to confirm the rest without them
    still_struck: int = 0  # how many calls are not listed, because they were struck or denied before
    undoes: str | None = None  # the run that it takes back
    cannot: tuple[Cannot, ...] = ()
    has_changed: bool = False  # since it was first shown

    @property
    def gated(self) -> list[PlannedCall]:
        return [call for call in self.calls if call.needs_approval]

    @property
    def to_approve(self) -> list[PlannedCall]:
        """A person can decide a plan of which policy asks nothing, too."""
        return self.gated or list(self.calls)

    @property
    def refused_by_a_denial(self) -> list[PlannedCall]:
        """To deny a plan is to deny all of it. Otherwise a program may catch the denial, and go on as policy allows."""
        if self.was_asked_for or not self.gated:
            return list(self.calls)
        return [call for call in self.calls if call.needs_approval or (call.was_approved and self.left)]

    @property
    def shown(self) -> str:
        """Names exactly what a person sees, so that a decision cannot pass to anything else."""
        calls = [[call.id, call.tool, call.args_json, call.needs_approval] for call in self.calls]
        changes = ([call.id, *(each.fields() for each in call.changes)] for call in self.calls if call.changes)
        return digest_of([calls, self.partial, self.replayed_reads, *(call.id for call in self.left), *changes])


class Coverage:
    """Matches the calls of one real pass against the planned ones."""

    def __init__(self, entries: Sequence[Entry], stand_ins: StandIns, kept: Sequence[int]) -> None:
        """`kept` has the ids of the plan's calls that nobody has refused."""
        self._stand_ins = stand_ins
        rounds = {entry.planned_as: entry.asked_in_round for entry in entries}
        self._to_come = [(rounds[each], each) for each in reversed(kept) if each in rounds]  # the plan's first is last
        self._places: dict[int | None, int] = {each: place for place, (_, each) in enumerate(self._to_come)}
        self._made: set[int | None] = set()
        self._unmended: set[Key] = set()  # calls whose latest try has failed
        self._results: dict[int, Any] = {}
        self._answered: set[int] = set()  # A skipped write has no result, and its stand-ins stay as they are.
        self._new_results: deque[tuple[int, str | None]] = deque()  # as JSON, until they have been filled in
        # By a write: the planned calls that need its result, each with all the writes whose results it needs.
        self._awaiting: defaultdict[int, list[tuple[Entry, set[int]]]] = defaultdict(list)
        self._filled: defaultdict[Key, deque[str]] = defaultdict(deque)  # the planned digests, by the real call
        self._failed: defaultdict[Key, list[int]] = defaultdict(list)  # planned calls whose first try had no effect
        for entry in (entry for entry in entries if entry.status == "planned"):
            for write_id in (needed := set(stand_ins.writes_in(entry.args_json))):
                self._awaiting[write_id].append((entry, needed))

    def planned_digest(self, key: Key) -> str | None:
        """The digest under which the record has this call, if it was planned with stand-ins. Each is given once."""
        return self._filled[key].popleft() if self._filled.get(key) else None

    def taken(self, entry: Entry) -> Entry:
        """A new try of a planned call that failed is still that planned call. So there is one effect at most."""
        self._made.add(entry.planned_as)
        failed = self._failed.get(entry.key)
        if failed and entry.planned_as is None and entry.status == "open":
            return entry.changed(planned_as=failed.pop(0))
        if failed and entry.planned_as in failed:
            failed.remove(entry.planned_as)
        return entry

    def calls_after_a_gap(self, recorded: Entry) -> list[int]:
        """If the program has left out a planned call before this one, the rest of the plan, which is given only once.

        While a call stands failed, a program is expected to leave out the calls that depend on it.
        """
        while self._to_come and self._to_come[-1][1] in self._made:
            self._to_come.pop()
        place = self._places.get(recorded.planned_as, len(self._to_come))
        if self._unmended or place >= len(self._to_come) or self._to_come[-1][0] >= recorded.asked_in_round:
            return []
        rest = [each for _, each in self._to_come[: place + 1]]
        self._to_come.clear()
        return rest

    def note_answer(self, entry: Entry, value_json: str | None) -> None:
        """The value is None if the program was given an error."""
        (self._unmended.add if value_json is None else self._unmended.discard)(entry.key)
        if (write_id := entry.planned_as) is None:
            return
        if entry.status in ("failed", "refused") and not entry.seen_as_unknown:
            self._failed[entry.key].append(write_id)
        if value_json is not None and write_id in self._awaiting:
            self._new_results.append((write_id, None if entry.status == "skipped" else value_json))

    def fill_stand_ins(self) -> Iterator[None]:
        """Exhaust it before the program's next calls are matched. It yields between the steps of its work."""
        while self._new_results:
            write_id, value_json = self._new_results.popleft()
            self._answered.add(write_id)
            if value_json is not None:
                self._results[write_id] = json.loads(value_json or "null")
            for planned, needed in self._awaiting.pop(write_id, ()):
                if needed <= self._answered:
                    args = json.loads(planned.args_json)
                    yield
                    args = self._stand_ins.filled(args, self._results)
                    yield
                    self._filled[planned.name, digest_of_call(args)].append(planned.digest)
                    yield
