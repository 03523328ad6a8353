"""Which failed writes go out again on resume, although the program caught their errors and wrote past them.

Such a write must be sent before the program has caught up, and its success may lead the program elsewhere. So it is
*rehearsed* first: a pass that sends nothing pretends that it succeeded. If the program still makes all the recorded
writes, the real pass may send it early, and with it the other new writes that the rehearsal met on the way.
"""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

from callsheet.rules.entry import Entry
from callsheet.rules.epoch import Terms
from callsheet.rules.things import Named, ids_in

Origin = tuple[str, str]  # a tool, and the place in the code that calls it

_MAX_SINGLE_REHEARSALS = 4


def wanted_again(entries: Sequence[Entry], terms: Terms) -> list[frozenset[int]]:
    """The sets of entries to rehearse, the largest first: those of loops, and those that were settled.

    One that was settled as applied is not sent. It only gives its value in place of its error. Nor is one that
    a later try has made, unless it is named.
    """
    made_in = {entry.key: entry.asked_in_round for entry in entries if entry.may_have_happened}
    passed = (entry for entry in entries if is_passed_over(entry, terms))
    failed = [entry for entry in passed if entry.is_settled or made_in.get(entry.key, -1) <= entry.asked_in_round]
    named = frozenset(entry.number for entry in failed if entry.is_settled or entry.goes_early)
    named |= {entry.number for entry in entries if entry.status == "applied" and entry.seen_as_unknown}
    of_loops = frozenset(_of_loops(entries, {entry.number for entry in failed}) if failed else ())
    singles = [frozenset({number}) for number in sorted(named | of_loops)[:_MAX_SINGLE_REHEARSALS]]
    return [named | of_loops, of_loops, named, *singles]


def unmade(entries: Sequence[Entry]) -> list[Entry]:
    """The last try of each write that failed or could not be sent, unless an identical one was made since."""
    made_in = {entry.key: entry.asked_in_round for entry in entries if entry.may_have_happened}
    failed = (e for e in entries if e.is_write and e.status in ("failed", "refused") and not e.is_earlier_try)
    return list({e.key: e for e in failed if made_in.get(e.key, -1) <= e.asked_in_round}.values())


def is_passed_over(entry: Entry, terms: Terms) -> bool:
    has_failed = entry.status in ("failed", "refused") and not entry.is_earlier_try
    return has_failed and entry.is_write and bool(entry.args_json) and terms.epoch.inherits(entry)


def not_made(replayed: Sequence[Entry], entries: Iterable[Entry]) -> list[Entry]:
    """Of failures that were given again, the last try of each write that no other try has made or failed at since."""
    if not replayed:
        return []
    last_tries = {entry.key: entry.number for entry in sorted(entries, key=lambda each: each.asked_in_round)}
    return [entry for entry in replayed if last_tries.get(entry.key) == entry.number]


def _of_loops(entries: Sequence[Entry], failed: set[int]) -> Iterable[int]:
    """Each later write to its connector came from the same call in the code, and names another id."""
    origins: defaultdict[str, set[Origin]] = defaultdict(set)
    things: defaultdict[str, set[frozenset[Named]]] = defaultdict(set)
    writes = (entry for entry in entries if entry.is_write and entry.args_json and entry.status != "planned")
    for entry in sorted(writes, key=lambda each: (each.asked_in_round, each.number), reverse=True):
        connector, ids = entry.name.partition(".")[0], ids_in(json.loads(entry.args_json))
        origins[connector].add((entry.name, entry.site))
        is_other_thing = ids and not things[connector] & {ids, frozenset()}
        is_loop = entry.site and len(origins[connector]) == 1 and is_other_thing
        if entry.number in failed and (is_loop or not things[connector]):
            yield entry.number
        things[connector].add(ids)


class EarlyWrites:
    """The new writes that one pass may send before it has caught up."""

    def __init__(self, rehearsed: Counter[Origin], entries: Sequence[Entry], terms: Terms) -> None:
        own = (entry for entry in entries if entry.goes_early and entry.epoch == terms.epoch.number)
        self._left = rehearsed - Counter((entry.name, entry.site) for entry in own) if rehearsed else rehearsed
        self._entries, self._terms = entries, terms

    def admit(self, write: Entry, args: Any, *, has_new_data: bool) -> bool:
        """For a write that the record does not have. It must not be one that it has, with other arguments."""
        if not self._left.get((write.name, write.site)):
            return False
        ids = ids_in(args)
        if (write.name, ids) in self._written and (ids or has_new_data):
            return False
        self._left[write.name, write.site] -= 1
        return True

    @cached_property
    def _written(self) -> set[tuple[str, frozenset[Named]]]:
        inherited = (each for each in self._entries if self._terms.stands(each) and self._terms.epoch.inherits(each))
        return {(entry.name, ids_in(json.loads(entry.args_json or "{}"))) for entry in inherited}
