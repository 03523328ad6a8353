"""Asks a person about a call or a plan, in the client's prompt, and takes in the answer.

Some clients can be asked while the run waits. Others only between requests: the run then ends with a pause, and the
request comes again with the answers.
"""

import asyncio
import hmac
import json
from collections import Counter
from hashlib import blake2b

from msgspec import Struct

from callsheet.core.policy import reason_of
from callsheet.core.problems import Problem, RunEnded
from callsheet.core.request import Ask, Continuation, Decision, Pause, Question, RunRequest
from callsheet.core.text import byte_length, dumps, visible
from callsheet.history.plan_text import change_lines, summary_text, without_diffed
from callsheet.records.log_shapes import Decided
from callsheet.rules.changes import planned_changes
from callsheet.rules.entry import Entry, Key
from callsheet.rules.grants import Grants
from callsheet.rules.plan import Approval
from callsheet.rules.stops import cannot_resume
from callsheet.runs.deadline import Deadline
from callsheet.runs.slot import Slot
from callsheet_connectors import clock

PROMPT_LAPSES_S = 45
AT_ONCE_S = 1.5  # No person reads a prompt and declines it sooner than this.

_PLAN = "(plan)"
_PLAN_QUESTION_ID = -1
_GATHER_S = 0.02  # for the rest of a fan-out to get here, so that the person decides it at one go
_MAX_QUESTIONS_PER_PAUSE = 20
_MAX_PROMPT_BYTES = 16_000


class Paused(Struct, frozen=True):
    """The questions that a client holds, as the record keeps them."""

    seal: str
    keys: dict[str, Key]
    spent_ms: int
    at: float = 0


class Asking:
    def __init__(self, asked: RunRequest, deadline: Deadline, slot: Slot, grants: Grants | None = None) -> None:
        self.grants = grants or Grants()
        self.waiting: dict[int, tuple[Key, Question]] = {}
        self.was_dismissed = False
        self.prompts = 0  # that have ended
        self.decided: list[Decided] = []  # for the log
        self._asked, self._ask, self._deadline, self._slot = asked, asked.ask, deadline, slot
        self._was_declined_at_once = False
        self._plan_answers: dict[str, Decision] = {}  # by what was shown
        self._one_at_a_time = asyncio.Lock()

    def would_show(self, entry: Entry) -> bool:
        """Whether a person is about to see this one call in a prompt."""
        can_prompt = (self._ask is not None and self._asked.job is None) or self._asked.may_pause
        return can_prompt and not self.was_dismissed and not self.grants.is_decided(entry)

    async def about_call(self, request_id: int, entry: Entry, args_json: str) -> None:
        """Returns once the grants have decided it. Raises RunEnded if nobody can be asked.

        A job prompts only for a whole plan, since it cannot keep its request open for each call.
        """
        question = _question_about(entry, args_json)
        self.waiting[request_id] = entry.key, question
        self._refuse_to_cut(question.args_json + question.changes)
        async with self._one_at_a_time:
            if self._ask is not None and self._asked.job is None and not self.grants.is_decided(entry):
                self._take_answer(entry.key, await self._prompt(self._ask, question))
            if self.grants.is_decided(entry):
                del self.waiting[request_id]
                return
        await asyncio.sleep(_GATHER_S)
        raise RunEnded(approval_required(entry.name, entry.rule))

    async def about_plan(self, approval: Approval) -> bool:
        """Ask once for all of a plan's calls. Gives False if nobody has decided, and the question then waits."""
        text, shown = summary_text(approval), approval.shown
        question = Question(_PLAN, "", text)
        self._refuse_to_cut(text)
        if shown not in self._plan_answers and self._ask is not None:
            self._take_answer((_PLAN, shown), await self._prompt(self._ask, question))
        answer = self._plan_answers.pop(shown, "dismiss")
        if answer == "dismiss":
            self.waiting = {_PLAN_QUESTION_ID: ((_PLAN, shown), question)}
            return False
        self.grants.take_decision(approval.replaced(verdict="denied" if answer == "decline" else "approved"))
        if answer == "tool":
            self.grants.open_tools.update(call.tool for call in approval.gated)
        self._log(answer, Counter(call.tool for call in approval.gated))
        return True

    def denial_of(self, entry: Entry) -> Problem:
        self.grants.denied_tries.add(entry.key)
        hint = "Do not try it another way. Ask the person what they want instead."
        if self._was_declined_at_once:
            hint += (
                " The prompt was declined at once, and some clients do that without showing it. If the person saw "
                "nothing, they can set `policy.prompts` to false, and decide with `callsheet approve`."
            )
        place = f" It is call {entry.planned_as} of the plan." if entry.planned_as is not None else ""
        return Problem("denied", f"A person declined this call to {entry.name}.{place}", entry.name, hints=(hint,))

    def withdraw_approvals(self) -> None:
        self.grants.withdraw_approvals()
        self._plan_answers.clear()

    def pause(self, run: str) -> tuple[Pause, Paused]:
        """A tool that is new to the person comes alone, since their answer may cover the rest of its calls."""
        waiting = list(self.waiting.values())
        familiar = [each for each in waiting if each[0][0] in self.grants.asked_tools]
        named = {f"call{n}": each for n, each in enumerate(familiar[:_MAX_QUESTIONS_PER_PAUSE] or waiting[:1], 1)}
        state, keys = f"{run}.{clock.new_id(16)}", {name: key for name, (key, _) in named.items()}
        paused = Paused(self._seal(state), keys, self._deadline.spent_ms, clock.now())
        return Pause(state, {name: question for name, (_, question) in named.items()}), paused

    def take_answers(self, paused: Paused | None, continuation: Continuation) -> None:
        """They count only for the same request, and only once. Raises RunEnded."""
        if paused is None or not hmac.compare_digest(paused.seal, self._seal(continuation.state)):
            message = "These answers belong to another request, so they approve nothing."
            raise RunEnded(cannot_resume("wrong_answers", message))
        for name, key in paused.keys.items():
            self._take_answer(key, continuation.decisions.get(name, "dismiss"))
        self._was_declined_at_once = clock.now() - paused.at < AT_ONCE_S

    def _refuse_to_cut(self, text: str) -> None:
        """What a prompt cannot show whole is decided in a terminal or on the page."""
        if len(text) > _MAX_PROMPT_BYTES or byte_length(visible(text)) > _MAX_PROMPT_BYTES:
            self._ask, self.was_dismissed = None, True

    def _seal(self, state: str) -> str:
        asked = self._asked
        sealed = [state, asked.code, json.loads(asked.inputs_json), asked.read_only, asked.resume]
        return blake2b(json.dumps(sealed, sort_keys=True).encode(), digest_size=16).hexdigest()

    def _take_answer(self, key: Key, decision: Decision) -> None:
        self.grants.asked_tools.add(key[0])
        if decision == "dismiss":
            self._ask, self.was_dismissed = None, True
        elif key[0] == _PLAN:
            self._plan_answers[key[1]] = decision
        else:
            if decision == "tool":
                self.grants.open_tools.add(key[0])
            else:
                (self.grants.allow if decision == "call" else self.grants.deny)(key)
            self._log(decision, {key[0]: 1})

    def _log(self, decision: Decision, calls: dict[str, int]) -> None:
        by, is_declined = f"{self._asked.caller.name}, in the client's prompt", decision == "decline"
        decided = Decided("denied" if is_declined else "approved", by, clock.now(), calls, rest=decision == "tool")
        self.decided.append(decided)

    async def _prompt(self, ask: Ask, question: Question) -> Decision:
        began = clock.monotonic()
        with self._deadline.paused(), self._slot.given_up() as may_wait:
            try:
                async with asyncio.timeout(PROMPT_LAPSES_S):
                    decision = await ask(question) if may_wait else "dismiss"
            except TimeoutError:
                return "dismiss"
            finally:
                self.prompts += 1
        self._was_declined_at_once = decision == "decline" and clock.monotonic() - began < AT_ONCE_S
        return decision


def _question_about(entry: Entry, args_json: str) -> Question:
    if entry.thing is None or (changes := planned_changes(entry.thing, args := json.loads(args_json), {})) is None:
        return Question(entry.name, args_json, rule=entry.rule)
    shown, lines = dumps(without_diffed(args, changes)), "\n".join(change_lines(changes))
    return Question(entry.name, shown, changes=lines, rule=entry.rule)


def approval_required(tool: str, rule: str) -> Problem:
    message = f"A person must approve {tool} before it is sent. {reason_of(rule)}".strip()
    return Problem("approval_required", message, tool=tool, details={"rule": rule} if rule else {})
