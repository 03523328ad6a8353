"""A record's plan, which is those of its entries that are in the state `planned`. Pure."""

import json

from msgspec import Struct

from callsheet.records.entry import Entry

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
