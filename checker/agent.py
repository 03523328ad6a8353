"""An agent that knows its own program and the envelopes, and nothing of the faults.

After each turn it does what the envelope says:
- With no envelope, or a failure that names no run, it sends the same request again.
- After a failure that names a run, it resumes that run, with corrected code if it has any.
- It checks each unknown write with a read, and settles it.
- When a failure is repeated from the record, it has the program make that call again after the recorded writes.
"""

import asyncio
import json
import re
import time
from dataclasses import replace
from random import Random
from typing import Protocol

from checker.clients import Client, Request
from checker.injector import SHORT_DEADLINE_MS
from checker.ledger import Json
from checker.program import Revision
from checker.steps import LOCK, UNLOCK
from checker.trial import Trial, Turn

_MAX_TURNS = 100
_MAX_TURNS_WITHOUT_PROGRESS = 14  # Those that a disturbance touched are not counted.
_REPLY_WAIT_S = 90


class DeadEnd(Exception):
    pass


class Surroundings(Protocol):
    async def list_writes(self, seed: int) -> list[str]:
        """The read that checks unknown writes. It goes straight to the server, which saves a run for each check."""

    def was_disturbed_since(self, moment: float) -> bool: ...

    async def cancel_crosses_reply(self, trial: Trial, began_at: float) -> bool:
        """Whether the client has just cancelled the turn's request, and so throws its reply away."""


class Agent:
    def __init__(self, trial: Trial, client: Client, surroundings: Surroundings) -> None:
        self._trial, self._job, self._client, self._surroundings = trial, trial.job, client, surroundings
        self._random = Random(f"agent {trial.job.seed}")
        self._revision = Revision()
        self._recorded_revision: Revision | None = None  # the one that the run to resume is known to have
        self._known_applied: dict[str, str] = {}  # the label of each such receipt, by its id
        self._settled: set[str] = set()

    async def work(self) -> None:
        try:
            await self._take_turns()
        except DeadEnd as reason:
            self._trial.gave_up = str(reason)

    async def _take_turns(self) -> None:
        arguments, fruitless_turns = self._whole_program(), 0
        while len(self._trial.turns) < _MAX_TURNS:
            began_at = time.monotonic()
            envelope = await self._take_turn(arguments, began_at)
            if envelope is None:
                self._recorded_revision = None
                continue
            if envelope["ok"]:
                return
            is_disturbed = self._surroundings.was_disturbed_since(began_at)
            if envelope.get("writes", {}).get("applied"):
                fruitless_turns = 0
            elif not is_disturbed:
                fruitless_turns += 1
            if fruitless_turns == _MAX_TURNS_WITHOUT_PROGRESS:
                raise DeadEnd(f"{fruitless_turns} turns got no further, and the last ended with {_code_of(envelope)}")
            self._let_the_person_edit(envelope)
            arguments = await self._next_request(arguments, envelope)
            await asyncio.sleep(0.3 if is_disturbed else min(0.005 * (2**fruitless_turns - 1), 1))
        raise DeadEnd(f"{_MAX_TURNS} turns did not finish the job")

    async def _take_turn(self, arguments: Json, began_at: float) -> Json | None:
        trial = self._trial
        if len(trial.turns) < self._job.short_turns:
            arguments = arguments | {"timeout_ms": SHORT_DEADLINE_MS}
        turn = Turn(arguments, await self._client.call("execute_code", arguments, self._random))
        trial.turns.append(turn)
        shown = arguments | ({"code": repr(self._revision)} if "code" in arguments else {})
        trial.note(f"turn {len(trial.turns)}:", shown)
        turn.envelope = await _envelope_of(turn.request)
        if turn.envelope is not None and await self._surroundings.cancel_crosses_reply(trial, began_at):
            turn.envelope = None
        turn.effects_by_then = len(trial.ledger.effects)
        trial.note("envelope:", turn.envelope or "none")
        return turn.envelope

    def _let_the_person_edit(self, envelope: Json) -> None:
        """An edit that races a run which is still going would be lost under any gateway, so none is made then."""
        may_still_write = _code_of(envelope) == "resume_failed" or (
            _code_of(envelope) == "deadline_exceeded" and "unknown" in envelope.get("writes", {})
        )
        is_quiet = "run" in envelope and not may_still_write and not self._trial.held_writes
        if self._job.person_edits and is_quiet and self._trial.ledger.files and self._random.random() < 0.7:
            self._trial.ledger.edit_files()
            self._trial.note("  a person edits the files")

    async def _next_request(self, last: Json, envelope: Json) -> Json:
        error = envelope["error"]
        details = error.get("details", {})
        run = details.get("successor") or envelope.get("run")
        if "code" in last and _code_of(envelope) != "resume_failed" and run not in (None, last.get("resume")):
            self._recorded_revision = self._revision
        sent_revision = self._revision
        self._correct_program(envelope, is_resuming=run is not None)
        if run is None:
            return last if self._revision == sent_revision else last | self._whole_program()
        arguments: Json = {"resume": run}
        if self._revision != self._recorded_revision or self._random.random() < 0.3:
            arguments |= self._whole_program()
            self._recorded_revision = None
        if findings := await self._check_unknown_writes(envelope):
            arguments["settle"] = findings
        return arguments

    def _whole_program(self) -> Json:
        return {"code": self._job.program.text(self._revision), "inputs": {"job": self._job.seed}}

    def _correct_program(self, envelope: Json, *, is_resuming: bool) -> None:
        error, revision = envelope["error"], self._revision
        if error["code"] == "runtime_error" and (bug := re.search(r"bug_\w+", error["message"])):
            revision = replace(revision, fixed_bugs=revision.fixed_bugs | {bug[0]})
        unknown = {str(receipt["id"]) for receipt in _receipts(envelope, "unknown")}
        if error["code"] == "outcome_unknown":
            # The first sight of an unknown write calls for a check, and not yet for other code.
            is_repeated = unknown <= self._settled and bool(error.get("replayed") or not envelope.get("calls"))
        else:
            is_repeated = bool(error.get("replayed"))
        if is_repeated:
            revision = replace(revision, passes=revision.passes + 1)
        if is_resuming and self._job.adds_pauses:
            revision = replace(revision, pauses=True)
        self._revision = revision

    async def _check_unknown_writes(self, envelope: Json) -> dict[str, str]:
        unknown = {str(receipt["id"]): receipt["args"]["id"] for receipt in _receipts(envelope, "unknown")}
        for receipt in _receipts(envelope, "applied", "replayed"):
            self._known_applied[str(receipt["id"])] = receipt["args"]["id"]
        if not unknown:
            return {}
        happened = await self._surroundings.list_writes(self._job.seed)
        accounted_for = [label for known, label in self._known_applied.items() if known not in unknown]
        findings = {}
        # If a write was made twice and shows once, the first attempt is the one that had no effect.
        for receipt_id in sorted(unknown, key=lambda each: (len(each), each), reverse=True):
            label = unknown[receipt_id]
            is_applied = _shows_one_more(label, happened, accounted_for)
            findings[receipt_id] = "applied" if is_applied else "failed"
            if is_applied:
                accounted_for.append(label)
        self._settled |= unknown.keys()
        return findings


def _shows_one_more(label: str, happened: list[str], accounted_for: list[str]) -> bool:
    if label.endswith((LOCK, UNLOCK)):
        # A lock is taken and released many times, so its present state tells whether the last move happened.
        name = label.removesuffix(LOCK).removesuffix(UNLOCK)
        moves = [each for each in happened if each in (name + LOCK, name + UNLOCK)]
        return moves[-1:] == [label]
    return happened.count(label) > accounted_for.count(label)


def _receipts(envelope: Json, *statuses: str) -> list[Json]:
    return [receipt for receipt in envelope.get("receipts", []) if receipt["status"] in statuses]


def _code_of(envelope: Json) -> str:
    return str(envelope["error"]["code"])


async def _envelope_of(request: Request) -> Json | None:
    done, _ = await asyncio.wait([request.reply], timeout=_REPLY_WAIT_S)
    if not done:
        raise DeadEnd(f"a request got no reply in {_REPLY_WAIT_S} s")
    reply = request.reply.result()
    if reply is None:
        return None
    try:
        return dict(json.loads(reply["result"]["content"][0]["text"]))
    except (KeyError, ValueError):
        raise DeadEnd(f"a reply held no envelope: {reply}") from None
