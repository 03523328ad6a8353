"""What else a person means by striking a call: the later calls that follow from it, and its thing in a changed plan."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Container, Sequence

from callsheet.core.digests import digest_of
from callsheet.core.values import Value
from callsheet.rules.plan import PlannedCall
from callsheet.rules.things import ids_in, named_values_in, values_in

_RESULT = re.compile(r"<write (\d{1,9})>")


class Follower(Value, frozen=True):
    """A call that is struck with an earlier one."""

    call: PlannedCall
    leader: int
    shared_value: str | None  # None if it uses the leader's result, and so cannot be kept


def followers_of(calls: Sequence[PlannedCall], struck: Collection[int], kept: Container[int] = ()) -> list[Follower]:
    """They use a struck call's result, or share a value with it that the other calls of its tool lack."""
    if not struck:
        return []
    values = {call.id: values_in(json.loads(call.args_json)) for call in calls}
    of_tool = Counter(call.tool for call in calls)
    in_all = Counter((call.tool, value) for call in calls for value in values[call.id])
    in_struck = Counter((call.tool, value) for call in calls if call.id in struck for value in values[call.id])
    followers, gone, telling = [], set[int](), dict[str, int]()
    for call in calls:
        if call.id not in struck:
            used = next((int(each) for each in _RESULT.findall(call.args_json) if int(each) in gone), None)
            shared = None if call.id in kept else min(values[call.id] & telling.keys(), default=None)
            if used is not None:
                followers.append(Follower(call, used, None))
            elif shared is not None:
                followers.append(Follower(call, telling[shared], shared))
            else:
                continue
            in_struck.update((call.tool, value) for value in values[call.id])
        gone.add(call.id)
        for value in values[call.id]:
            count = in_all[call.tool, value]
            if count == in_struck[call.tool, value] and (count == 1 or count < of_tool[call.tool]):
                telling.setdefault(value, call.id)
    return followers


def marks_of(call: PlannedCall) -> list[str]:
    """Digests by which a call to the same thing is known: that of its ids, if it has any, and one for each value."""
    args = json.loads(call.args_json)
    whole = digest_of([call.tool, sorted(ids)]) if (ids := ids_in(args)) else ""
    return [whole, *(digest_of([call.tool, *named]) for named in sorted(named_values_in(args)))]


def marks_of_struck(calls: Sequence[PlannedCall], struck: Collection[int]) -> set[str]:
    """Its ids if those tell a struck call from the kept ones, and otherwise whichever of its values do."""
    tools = {call.tool for call in calls if call.id in struck}
    marks = {call.id: marks_of(call) for call in calls if call.tool in tools}
    by_standing: defaultdict[bool, set[str]] = defaultdict(set)
    for call_id, its_marks in marks.items():
        by_standing[call_id in struck].update(its_marks)
    kept, telling = by_standing[False] | {""}, set[str]()
    for whole, *single in (its_marks for call_id, its_marks in marks.items() if call_id in struck):
        telling |= {whole} if whole not in kept else set(single) - kept
    return telling
