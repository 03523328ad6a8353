"""What people have allowed and refused in one chain."""

from collections import Counter
from collections.abc import Iterable, Sequence

from msgspec import Struct, field

from callsheet.core.policy import OWN_FILES
from callsheet.rules.entry import Entry, Key
from callsheet.rules.plan import Approval, PlannedCall
from callsheet.rules.strikes import followers_of, marks_of, marks_of_struck

Grant = Key | int  # for one call with exactly these arguments, or for the planned call with this id


class StoredGrants(Struct):
    grants: list[Grant] = field(default_factory=list)
    denials: list[Grant] = field(default_factory=list)
    open_tools: list[str] = field(default_factory=list)
    asked_tools: list[str] = field(default_factory=list)
    lasting_tools: list[str] = field(default_factory=list)
    struck: list[int] = field(default_factory=list)
    skipped: list[int] = field(default_factory=list)
    kept: list[int] = field(default_factory=list)
    struck_things: list[str] = field(default_factory=list)
    skipped_calls: list[Key] = field(default_factory=list)
    denied_tries: list[Key] = field(default_factory=list)
    has_denied_a_plan: bool = False
    open_epoch: int | None = None  # It was stored as this epoch began, so that epoch's writes may have used some.


class Grants:
    def __init__(self, stored: StoredGrants | None = None, *, is_same_run: bool = True) -> None:
        stored = stored or StoredGrants()
        self.open_tools = set(stored.open_tools if is_same_run else ())  # approved for the rest of this run
        self.asked_tools = set(stored.asked_tools if is_same_run else ())
        self.lasting_tools = set(stored.lasting_tools)  # approved until the code or the inputs are replaced
        self.struck = set(stored.struck)  # Unlike other denied calls, these can be skipped.
        self.skipped = set(stored.skipped)
        self._kept = set(stored.kept)  # A person left these in beside a strike, which outlasts their approval.
        self._struck_things = set(stored.struck_things)
        self._skipped_calls = set(stored.skipped_calls)  # They were struck from a list that planning did not reach.
        self.denied_tries = set(stored.denied_tries)  # Each has thrown `denied`, even if its tool is open.
        self.has_denied_a_plan = stored.has_denied_a_plan  # Any other write then needs a person, whatever the policy.
        self._grants = Counter(stored.grants)  # Each is good for one call.
        self._denials = dict.fromkeys(stored.denials)  # These hold for good, so that a loop cannot wear a person down.

    def stored(self, open_epoch: int | None = None) -> StoredGrants:
        return StoredGrants(
            grants=list(self._grants.elements()),
            denials=list(self._denials),
            open_tools=sorted(self.open_tools),
            asked_tools=sorted(self.asked_tools),
            lasting_tools=sorted(self.lasting_tools),
            struck=sorted(self.struck),
            skipped=sorted(self.skipped),
            kept=sorted(self._kept),
            struck_things=sorted(self._struck_things),
            skipped_calls=sorted(self._skipped_calls),
            denied_tries=sorted(self.denied_tries),
            has_denied_a_plan=self.has_denied_a_plan,
            open_epoch=open_epoch,
        )

    def without_denied(self, planned: Iterable[int]) -> list[int]:
        return [each for each in planned if each not in self._denials]

    def has_approved(self, planned: int | None) -> bool:
        return planned is not None and self._grants[planned] > 0

    def is_denied(self, entry: Entry) -> bool:
        """An identical call of the plan has a decision of its own."""
        has_denied_twin = entry.key in self._denials or (entry.planned_as is None and entry.key in self.denied_tries)
        return entry.planned_as in self._denials or (has_denied_twin and self._grant_for(entry) is None)

    @property
    def has_strikes(self) -> bool:
        return bool(self.struck or self.skipped or self._skipped_calls)

    def is_to_be_skipped(self, entry: Entry, args_json: str) -> bool:
        """A call that is in no plan is skipped if it is to a thing whose call was struck."""
        if entry.planned_as is not None or self.is_decided_alone(entry):
            return entry.planned_as in self.skipped or (entry.key in self._skipped_calls and self.is_denied(entry))
        return not self._struck_things.isdisjoint(marks_of(PlannedCall(0, entry.name, args_json or "{}")))

    def is_decided_alone(self, entry: Entry) -> bool:
        return self._grant_for(entry) is not None or self.is_denied(entry)

    def is_decided(self, entry: Entry) -> bool:
        """To approve a tool for the rest is not to approve its use on Callsheet's own files."""
        is_open = entry.name in self.open_tools or entry.name in self.lasting_tools
        return (is_open and entry.rule != OWN_FILES) or self.is_decided_alone(entry)

    def allow(self, grant: Grant) -> None:
        self._grants[grant] += 1

    def deny(self, grant: Grant) -> None:
        self._denials[grant] = None

    def skip(self, ids: Iterable[int]) -> None:
        for each in ids:
            self.deny(each)
            self.skipped.add(each)

    def use(self, entry: Entry) -> Grant | None:
        """Gives the grant that this call has used up, if it needed one of its own."""
        if (grant := self._grant_for(entry)) is not None:
            self._grants[grant] -= 1
        return grant

    def count_uses(self, entries: Iterable[Entry], epoch: int | None) -> None:
        """For an epoch that never stored its end, as after a crash."""
        for entry in entries:
            if entry.epoch == epoch and entry.is_approved and entry.write_status and not entry.resends:
                self.use(entry)

    def take_decision(self, approval: Approval) -> None:
        is_approved = approval.verdict == "approved"
        grants_calls = is_approved and not approval.is_void
        denied = approval.struck if is_approved else {call.id for call in approval.refused_by_a_denial}
        for call in approval.calls:
            grant = call.key if call.digest else call.id
            if call.id in denied:
                self.deny(grant)
                continue
            if approval.struck and not call.digest:
                self._kept.add(call.id)
            if grants_calls and not call.digest:
                self._grants[call.id] = 1
            elif grants_calls and call.needs_approval:
                self.allow(grant)
        self.has_denied_a_plan |= not is_approved and approval.was_asked_for
        for call in approval.left:
            del self._grants[call.id]
        if is_approved and approval.struck:
            # An earlier try that kept its approval may be of a thing that is struck now.
            listed = {call.id for call in approval.calls}
            self._kept &= listed
            self.withdraw_plan_approvals(
                [each for each in self._grants if isinstance(each, int) and each not in listed]
            )
            self.struck |= {call.id for call in approval.calls if call.id in denied and not call.digest}
            self._skipped_calls |= {call.key for call in approval.calls if call.id in denied and call.digest}
            self._struck_things |= marks_of_struck(approval.calls, approval.struck)
        if approval.rest and not approval.is_void:
            self.lasting_tools.update(call.tool for call in approval.gated)

    def withdraw_approvals(self) -> None:
        """They were given for a server or a program that may not be this one. A denial stands."""
        self._grants.clear()
        self.open_tools.clear()
        self.lasting_tools.clear()

    def withdraw_plan_approvals(self, ids: Iterable[int]) -> None:
        for each in ids:
            del self._grants[each]

    def strike_again(self, calls: Sequence[PlannedCall]) -> None:
        """In a changed plan, strike the new calls to things whose calls were struck, and those that follow."""
        decided = {call.id for call in calls if self.has_approved(call.id) or call.id in self._denials}
        if len(decided) < len(calls) and any(isinstance(denial, int) for denial in self._denials):
            self.lasting_tools.clear()  # A denied call may now have other arguments, and would pass as a later one.
        if not self.struck:
            return
        decided |= self._kept
        new = (call for call in calls if call.id not in decided)
        self.struck |= {call.id for call in new if not self._struck_things.isdisjoint(marks_of(call))}
        self.struck |= {follower.call.id for follower in followers_of(calls, self.struck, decided)}
        self._denials |= dict.fromkeys(sorted(self.struck))

    def _grant_for(self, entry: Entry) -> Grant | None:
        return next((each for each in (entry.planned_as, entry.key) if each and self._grants[each] > 0), None)
