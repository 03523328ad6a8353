"""Calls that wait in the store for a person, who decides them on the command line or the operator page."""

import json
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from callsheet.core.problems import quoted
from callsheet.core.request import Question
from callsheet.core.text import dumps
from callsheet.records.entry import Key
from callsheet.records.record import RECORD_TTL_S
from callsheet.store.base import Change, Store

Verdict = Literal["approved", "denied"]

_MAX_LISTED = 200


@dataclass(frozen=True, slots=True)
class Approval:
    run: str
    caller: str
    asked_at: float  # seconds since the epoch
    calls: tuple[tuple[Key, Question], ...]
    verdict: str | None = None

    def withdrawn(self) -> Change:
        """For the run that takes the verdict over. It fails if a person decides in the meantime."""
        return Change("approval", self.run, {}, RECORD_TTL_S, expect={"verdict": self.verdict}, replace=True)


class NothingToDecide(Exception):
    """The message says why, and what to do instead."""


def request(run: str, caller: str, calls: Sequence[tuple[Key, Question]], ttl_s: int) -> Change:
    listed = [{"tool": question.tool, "digest": key[1], "args": question.args_json} for key, question in calls]
    fields = {"request": dumps({"caller": caller, "asked_at": time.time(), "calls": listed}), "open": "1"}
    return Change("approval", run, fields, ttl_s, replace=True)


async def read(store: Store, run: str) -> Approval | None:
    fields = await store.read("approval", run) if run.isascii() else {}
    if "request" not in fields:
        return None
    asked = json.loads(fields["request"])
    calls = tuple(((call["tool"], call["digest"]), Question(call["tool"], call["args"])) for call in asked["calls"])
    return Approval(run, asked["caller"], asked["asked_at"], calls, fields.get("verdict"))


async def standing_of(store: Store, run: str) -> tuple[bool, str | None]:
    """Whether the request still waits, and its verdict if it has one."""
    is_open, verdict = await store.get_many("approval", run, ["open", "verdict"])
    return is_open is not None, verdict


async def withdraw(store: Store, run: str) -> None:
    await store.commit([Change("approval", run, {}, RECORD_TTL_S, replace=True)])


async def waiting_runs(store: Store) -> list[str]:
    """Newest first."""
    return [run for run, _ in await store.newest("approval", "open", _MAX_LISTED)]


async def undecided(store: Store, run: str) -> Approval:
    """Raises NothingToDecide."""
    approval = await read(store, run)
    if approval is not None and approval.verdict is None:
        return approval
    if approval is not None:
        raise NothingToDecide(f"Run {run} has already been {approval.verdict}. The agent can resume it.")
    if run.isascii() and (successor := await store.get("record", run, "successor")):
        raise NothingToDecide(f"Run {run} has been resumed as {successor}. If that one waits, decide it instead.")
    raise NothingToDecide(
        f"Run {quoted(run)} waits for no approval. Requests last an hour; `callsheet runs` shows which runs wait."
    )


async def decide(store: Store, run: str, verdict: Verdict) -> Approval:
    """Raises NothingToDecide."""
    approval = await undecided(store, run)
    change = Change("approval", run, {"verdict": verdict, "open": None}, RECORD_TTL_S, expect={"open": "1"})
    if not await store.commit([change]):
        raise NothingToDecide(f"Run {run} was decided or resumed a moment ago.")
    return approval
