"""A record's plan, and which real calls it covers. Pure.

A planned call is an entry in the state `planned`, whose arguments may hold stand-ins. When the plan is applied, a real
call is that planned call only if its arguments are exactly the planned ones, with each stand-in filled from the real
result of the write that it names.
"""

import json
from collections import defaultdict, deque
from collections.abc import Iterable
from typing import Any

from msgspec import Struct

from callsheet.records.entry import Entry, Key, digest_of
from callsheet.records.stand_ins import StandIns

PLAN_TTL_S = 86_400


class Plan(Struct, frozen=True):
    ids: tuple[int, ...]  # of its calls, in the order in which the program makes them
    partial: str | None  # where and why it ends before the program does
    was_asked_for: bool  # False if it was made only so that a person could decide a whole loop at once
    needs_job: bool = False
    needs_decision: bool = False
    is_unseen: bool = False  # It took the place of the plan that the agent applied, and may not have reached the agent.

    @property
    def binds_every_write(self) -> bool:
        return self.was_asked_for and self.partial is None


def encode_plan(plan: Plan) -> str:
    needs = {"needs_job": plan.needs_job, "needs_decision": plan.needs_decision, "unseen": plan.is_unseen}
    return json.dumps({"ids": plan.ids, "partial": plan.partial, "asked_for": plan.was_asked_for, **needs})


def decode_plan(text: str | None) -> Plan | None:
    if text is None:
        return None
    stored = json.loads(text)
    needs = stored["needs_job"], stored["needs_decision"], stored.get("unseen", False)
    return Plan(tuple(stored["ids"]), stored["partial"], stored["asked_for"], *needs)


def without_unlisted_calls(entries: list[Entry], plan: Plan | None) -> list[Entry]:
    """A pass that plans stores its calls as it goes. If it was cut short, nobody has been shown those that it added."""
    if plan is None or not plan.binds_every_write:
        return entries
    listed = set(plan.ids)
    return [entry for entry in entries if entry.status != "planned" or entry.planned_as in listed]


class PlanCover:
    """Matches the calls of one real pass against the planned ones."""

    def __init__(self, entries: Iterable[Entry], stand_ins: StandIns) -> None:
        self._stand_ins = stand_ins
        self._results: dict[int, Any] = {}
        self._awaiting: defaultdict[int, list[Entry]] = defaultdict(list)  # by a write whose result they need
        self._filled: defaultdict[Key, deque[str]] = defaultdict(deque)  # the planned digests, by the real call
        self._failed: defaultdict[Key, list[int]] = defaultdict(list)  # planned calls whose first try had no effect
        for entry in entries:
            if entry.status == "planned":
                for write_id in stand_ins.writes_in(entry.args_json):
                    self._awaiting[write_id].append(entry)

    def planned_digest(self, key: Key) -> str | None:
        """The digest under which the record has this call, if it was planned with stand-ins. Each is given once."""
        return self._filled[key].popleft() if self._filled.get(key) else None

    def note_taken(self, entry: Entry) -> None:
        """A new try of a planned call that failed is still that planned call. So there is one effect at most."""
        failed = self._failed.get(entry.key)
        if failed and entry.planned_as is None and entry.status == "open":
            entry.planned_as = failed.pop(0)
        elif failed and entry.planned_as in failed:
            failed.remove(entry.planned_as)

    def note_answer(self, entry: Entry, value_json: str | None) -> None:
        """The value is None if the program was given an error."""
        if (write_id := entry.planned_as) is None:
            return
        if entry.status in ("failed", "refused") and not entry.seen_as_unknown:
            self._failed[entry.key].append(write_id)
        if value_json is None or write_id not in self._awaiting:
            return
        self._results[write_id] = json.loads(value_json or "null")
        for planned in self._awaiting.pop(write_id):
            if self._stand_ins.writes_in(planned.args_json) <= self._results.keys():
                args = self._stand_ins.filled(json.loads(planned.args_json), self._results)
                self._filled[planned.name, digest_of([args, None])].append(planned.digest)
