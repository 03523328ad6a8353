"""An agent that knows its own program and the envelopes, and nothing of the faults.

After each turn it does what the envelope says:
- With no envelope, or a failure that names no run, it sends the same request again.
- After a failure that names a run, it resumes that run, with corrected code if it has any.
- If the record has lapsed while hours passed, as that of a run with no writes may, it starts over.
- It checks each unknown write with a read, and settles it.
- When a failure is repeated from the record, it has the program make that call again after the recorded writes.
- If the program succeeds and has left rows undone, it resumes, and settles those that were not sent again as failed.
- It waits for a job to end, including a lost one that a hint tells it of.
- When it is stopped as a repeat, it resumes the run that the stop names. It overrides only the other stops.
- If it is to plan first, it asks until it has a plan, and then applies that. It applies a changed plan too.
- It asks the person whenever approval is needed. After a refusal it resumes once more, which must change nothing.
- It begins no new turn once the store has gone back in time.
- It may undo its chain, once that has finished or after any failure.

Some agents often send a failed request again as it was, in place of resuming. Some never read a hint.
"""

import asyncio
import re
from collections.abc import Awaitable, Callable
from dataclasses import replace
from random import Random
from typing import Protocol

from callsheet_connectors import clock
from checker.actors.client import Client
from checker.actors.injector import SHORT_DEADLINE_MS
from checker.actors.person import Person
from checker.actors.trial import Trial, Turn, details_of, stop_in
from checker.actors.turns import DeadEnd, answer_to, follow_job
from checker.actors.undoing import undo_chain
from checker.programs.ledger import Json
from checker.programs.program import Revision
from checker.programs.steps import LOCK, UNLOCK

_MAX_TURNS = 100
# Those that a disturbance touched are not counted. Once edits stop, each fault of a gated write can still take two.
_MAX_TURNS_WITHOUT_PROGRESS = 18
# Each edit rightly voids an approval. A job is a dead end only if it still gets no further once the edits have stopped.
_TURNS_UNTIL_EDITS_STOP = 8
_RESUMES_AFTER_REFUSAL = 1
_MAX_RESENDS = 4
_MAX_FINISHES = 12
_IDLE_HOURS = (0.2, 1.5, 5, 30, 100)
_MAX_IDLE_HOURS_WITH_A_PLAN = 20  # A plan, and a request for approval, last a day.


class Surroundings(Protocol):
    async def list_writes(self, seed: int) -> list[str]:
        """The read that checks unknown writes. It goes straight to the server, which saves a run for each check."""

    def was_disturbed_since(self, moment: float) -> bool: ...

    async def cancel_crosses_reply(self, trial: Trial, answer: Json, began_at: float) -> bool:
        """Whether the client has just cancelled the turn's request, and so throws its reply away."""


class Agent:
    def __init__(
        self,
        trial: Trial,
        client: Client,
        person: Person,
        surroundings: Surroundings,
        skip_time: Callable[[float], Awaitable[None]] = asyncio.sleep,
    ) -> None:
        self._trial, self._job, self._client, self._surroundings = trial, trial.job, client, surroundings
        self._person, self._skip_time = person, skip_time
        self._random = Random(f"agent {trial.job.seed}")
        self._revision = Revision()
        # That of its latest request with no `resume`. If it starts over, only this code lets a gateway find a lost run.
        self._starting_revision = self._revision
        self._recorded_revision: Revision | None = None  # the one that the run to resume is known to have
        self._known_applied: dict[str, str] = {}  # the label of each such receipt, by its id
        self._settled: set[str] = set()
        self._finishes_left = _MAX_FINISHES
        self._failed: dict[str, str] = {}  # the label of each such receipt, by its id
        self._resends_left = _MAX_RESENDS if trial.job.resends else 0

    async def work(self) -> None:
        try:
            await self._take_turns()
            if self._job.undoes:
                await undo_chain(self._trial, self._client, self._person)
        except DeadEnd as reason:
            self._trial.gave_up = str(reason)

    async def _take_turns(self) -> None:
        arguments, fruitless_turns, disturbed_turns, refusals = self._first_request(), 0, 0, 0
        is_resent = False
        while len(self._trial.turns) < _MAX_TURNS:
            if self._trial.turn_when_store_went_back is not None:  # No gateway can stop a repeat of what it has lost.
                self._trial.has_stopped_early = True
                return
            began_at = clock.monotonic()
            envelope = await self._take_turn(arguments, began_at)
            if envelope is None or not envelope["ok"] or "plan" in arguments:
                await self._maybe_stay_away()
            if envelope is None:
                self._recorded_revision = None
                continue
            if envelope["ok"] and "plan" in arguments:
                arguments = await self._request_to_apply(envelope)
                continue
            if envelope["ok"]:
                if (finishing := await self._request_to_finish(envelope)) is None:
                    return
                arguments = finishing
                continue
            if self._wants_to_undo(envelope):
                self._trial.has_stopped_early = True
                return
            if self._trial.lacks_a_result and _is_for_a_skipped_result(envelope):
                self._trial.ended_by_refusal = True
                return
            refusals += _code_of(envelope) == "denied" and bool(self._trial.refused_labels)
            if refusals > _RESUMES_AFTER_REFUSAL or (
                refusals and _code_of(envelope) == "denied" and "run" not in envelope
            ):
                self._trial.ended_by_refusal = True
                return
            is_disturbed = self._surroundings.was_disturbed_since(began_at)
            if envelope.get("writes", {}).get("applied"):
                fruitless_turns = 0
            elif not is_disturbed:
                fruitless_turns += 1
            if fruitless_turns == _MAX_TURNS_WITHOUT_PROGRESS:
                raise DeadEnd(f"{fruitless_turns} turns got no further, and the last ended with {_code_of(envelope)}")
            self._person.still_edits = fruitless_turns < _TURNS_UNTIL_EDITS_STOP
            self._let_the_person_edit(envelope)
            if _code_of(envelope) == "approval_required" and "run" in envelope:
                await self._person.decide(envelope["run"])
            is_resent = not is_resent and self._wants_to_resend(envelope)
            if is_resent:
                self._resends_left -= 1
                self._recorded_revision, fruitless_turns = None, 0  # The agent itself is why it gets no further.
            else:
                arguments = await self._next_request(arguments, envelope)
            disturbed_turns = disturbed_turns + 1 if is_disturbed else 0
            await asyncio.sleep(min(0.3 * disturbed_turns, 2) or min(0.005 * (2**fruitless_turns - 1), 1))
        raise DeadEnd(f"{_MAX_TURNS} turns did not finish the job")

    async def _take_turn(self, arguments: Json, began_at: float) -> Json | None:
        trial = self._trial
        if len(trial.turns) < self._job.short_turns:
            arguments = arguments | {"timeout_ms": SHORT_DEADLINE_MS}
        if self._job.in_background and ("resume" not in arguments or self._random.random() < 0.5):
            arguments = arguments | {"background": True}
        tool = "execute_read_code" if "plan" in arguments else "execute_code"
        turn = Turn(arguments, await self._client.call(tool, arguments, self._random))
        trial.turns.append(turn)
        shown = arguments | ({"code": repr(self._revision)} if "code" in arguments else {})
        trial.note(f"turn {len(trial.turns)}:", shown)
        answer = await answer_to(turn.request)
        if answer is not None and await self._surroundings.cancel_crosses_reply(trial, answer, began_at):
            answer = None
        if answer is not None and "ok" not in answer:
            answer = await follow_job(trial, answer, self._client, self._person, self._random)
        turn.envelope = answer
        self._failed |= {str(each["id"]): each["args"]["id"] for each in _receipts(answer or {}, "failed")}
        if answer is not None and not self._job.ignores_hints and (lost_job := _job_to_wait_for(answer)):
            going = {"state": "running", "run": lost_job}
            turn.lost_jobs_envelope = await follow_job(trial, going, self._client, self._person, self._random)
            trial.note("  the lost job's envelope:", turn.lost_jobs_envelope)
        turn.effects_by_then = len(trial.ledger.effects)
        turn.ended = trial.ledger.items.now()
        trial.note("envelope:", turn.envelope or "none")
        return turn.envelope

    def _wants_to_undo(self, envelope: Json) -> bool:
        has_written = envelope.get("writes", {}).keys() & {"applied", "unknown", "replayed"}
        return self._job.undoes and bool(has_written) and "run" in envelope and self._random.random() < 0.3

    def _wants_to_resend(self, envelope: Json) -> bool:
        """Once it has the envelope of a lost job, which may have succeeded, the same request would be a new one."""
        has_only_failed = "run" in envelope and self._trial.turns[-1].lost_jobs_envelope is None
        looks_failed = any(receipt.get("looksFailed") for receipt in envelope.get("receipts", ()))  # Nothing stops it.
        return self._resends_left > 0 and has_only_failed and not looks_failed and self._random.random() < 0.6

    async def _maybe_stay_away(self) -> None:
        trial, job = self._trial, self._job
        most = min(job.idle_hours, _MAX_IDLE_HOURS_WITH_A_PLAN) if job.is_gated or job.plans_first else job.idle_hours
        if trial.hours_passed < most and self._random.random() < 0.5:
            hours = min(self._random.choice(_IDLE_HOURS), most - trial.hours_passed)
            trial.hours_passed += hours
            trial.note(f"  {hours:g} hours pass")
            await self._skip_time(hours * 3600)

    def _let_the_person_edit(self, envelope: Json) -> None:
        """An edit that races a run which is still going would be lost under any gateway, so none is made then."""
        may_still_write = _code_of(envelope) == "resume_failed" or (
            _code_of(envelope) == "deadline_exceeded" and "unknown" in envelope.get("writes", {})
        )
        if "run" in envelope and not may_still_write:
            self._person.maybe_edit_files()

    async def _request_to_apply(self, planned: Json) -> Json:
        """The person decides a gated plan either now, or when applying it asks for that. Any plan can be refused."""
        self._recorded_revision = self._revision
        self._person.maybe_edit_files()
        if self._random.random() < 0.6 if self._job.is_gated else self._job.person_refuses:
            await self._person.decide(planned["run"])
        return {"resume": planned["run"]}

    async def _request_to_finish(self, envelope: Json) -> Json | None:
        rows = {label for step in self._job.program.steps if step.leaves_rows for label in step.writes}
        left = [each for each in _receipts(envelope, "failed", "unknown") if each["args"]["id"] in rows]
        findings = self._rows_to_send_again(envelope)
        if self._finishes_left == 0 or not (findings or left):
            return None
        self._finishes_left -= 1
        findings |= await self._check_unknown_writes(envelope)
        return {"resume": envelope["run"]} | ({"settle": findings} if findings else {})

    def _rows_to_send_again(self, envelope: Json) -> dict[str, str]:
        """Other programs try again by themselves, in a later pass."""
        if not any(step.leaves_rows for step in self._job.program.steps):
            return {}
        labels = [label for step in self._job.program.steps for label in step.writes]
        for each in _not_sent_again(envelope):  # The envelope with its receipt may have been lost.
            self._trial.settled_as_failed.update([self._failed[each]] if each in self._failed else labels)
        return dict.fromkeys(_not_sent_again(envelope), "failed")

    async def _next_request(self, last: Json, envelope: Json) -> Json:
        details, stop = details_of(envelope), stop_in(envelope)
        # A job that is still going takes no code and no findings, and to resume it without them is to wait for it.
        may_be_going = stop == "repeat" or (_code_of(envelope) == "resume_failed" and "run" not in envelope)
        if self._job.ignores_hints and may_be_going and (other := envelope.get("run") or details.get("run")):
            self._recorded_revision = None
            return {"resume": other}
        run = None if "plan" in last else details.get("successor") or envelope.get("run")
        if run is None and _code_of(envelope) == "resume_failed" and "run" not in details and self._trial.hours_passed:
            self._revision, self._recorded_revision = self._starting_revision, None
            return self._first_request()
        if "code" in last and _code_of(envelope) != "resume_failed" and run not in (None, last.get("resume")):
            self._recorded_revision = self._revision
        sent_revision = self._revision
        self._correct_program(envelope, is_resuming=run is not None)
        if run is None:
            if "resume" not in last:
                self._starting_revision = self._revision
            return last if self._revision == sent_revision else last | self._whole_program()
        arguments: Json = {"resume": run}
        if self._revision != self._recorded_revision or self._random.random() < 0.3:
            arguments |= self._whole_program()
            self._recorded_revision = None
        if findings := self._rows_to_send_again(envelope) | await self._check_unknown_writes(envelope):
            arguments["settle"] = findings
        if stop not in (None, "repeat"):
            arguments["override"] = details["override"]
        return arguments

    def _first_request(self) -> Json:
        return self._whole_program() | ({"plan": True} if self._job.plans_first else {})

    def _whole_program(self) -> Json:
        return {"code": self._job.program.text(self._revision), "inputs": {"job": self._job.seed}}

    def _correct_program(self, envelope: Json, *, is_resuming: bool) -> None:
        error, revision = envelope["error"], self._revision
        if error["code"] == "runtime_error" and (bug := re.search(r"bug_\w+", error["message"])):
            revision = replace(revision, fixed_bugs=revision.fixed_bugs | {bug[0]})
        unknown = {str(receipt["id"]) for receipt in _receipts(envelope, "unknown")}
        if error["code"] == "outcome_unknown" or (error["code"] == "tool_error" and unknown):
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
        findings, counts = {}, envelope["writes"]
        # If an envelope does not list all applied writes, only its counts show that a second try made this one.
        lists_only_some = envelope["ok"] or envelope.get("truncated")
        can_count = lists_only_some and "retry(" not in self._trial.turns[0].arguments["code"]
        spare = len(happened) - counts.get("applied", 0) - counts.get("replayed", 0) if can_count else len(happened)
        # If a write was made twice and shows once, the first attempt is the one that had no effect.
        retried = {label for step in self._job.program.steps if step.tries_again for label in step.writes}
        for receipt_id in sorted(unknown, key=lambda each: (unknown[each] not in retried, int(each)), reverse=True):
            label = unknown[receipt_id]
            is_applied = spare > 0 and _shows_one_more(label, happened, accounted_for)
            spare -= is_applied
            findings[receipt_id] = "applied" if is_applied else "failed"
            if is_applied:
                accounted_for.append(label)
            else:
                self._trial.settled_as_failed.add(label)
        self._settled |= unknown.keys()
        return findings


def _job_to_wait_for(envelope: Json) -> str | None:
    error = envelope.get("error", {})
    found = re.search(r'wait_for_run with run: "(\w+)"', error.get("hint", ""))
    return found[1] if found and error["code"] == "resume_failed" else None


def _not_sent_again(envelope: Json) -> list[str]:
    said = next((each["message"] for each in envelope.get("warnings", []) if each["code"] == "not_sent_again"), "")
    return re.findall(r"\d+", said.partition(".")[0])


def _is_for_a_skipped_result(envelope: Json) -> bool:
    is_a_bug = "bug_" in envelope["error"]["message"] or "not ready" in envelope["error"]["message"]
    return (
        _code_of(envelope) in ("denied", "runtime_error") and "skipped" in envelope.get("writes", {}) and not is_a_bug
    )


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
