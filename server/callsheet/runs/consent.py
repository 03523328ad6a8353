"""What a person has allowed one run to do, and the asking."""

import asyncio
import json
from collections import Counter
from collections.abc import Iterable

from callsheet.core.problems import CallRefused, Problem, RunEnded
from callsheet.core.request import Ask, Decision, Question
from callsheet.records.approvals import Approval
from callsheet.records.decisions import Decided
from callsheet.records.entry import Entry, Key
from callsheet.records.plan_summary import summary_text
from callsheet.runs.deadline import Deadline
from callsheet_connectors import clock

Grant = Key | int  # for one call with exactly these arguments, or for the planned call with this id

PROMPT_LAPSES_S = 45
AT_ONCE_S = 1.5  # No person reads a prompt and declines it sooner than this.

_PLAN = "(plan)"
_PLAN_QUESTION_ID = -1
_GATHER_S = 0.02  # for the rest of a fan-out to get here, so that the person decides it at one go
_MAX_QUESTIONS_PER_PAUSE = 20
_MAX_PROMPT_BYTES = 16_000


class Consent:
    def __init__(self, ask: Ask | None, deadline: Deadline, caller: str, *, prompts_for_calls: bool) -> None:
        """A job prompts only for a whole plan, since it cannot keep its request open for each call."""
        self.waiting: dict[int, tuple[Key, Question]] = {}
        self.was_dismissed = False
        self.was_declined_at_once = False
        self.decided_in_prompts: list[Decided] = []  # for the log
        self._ask, self._prompts_for_calls = ask, prompts_for_calls
        self._deadline, self._by = deadline, f"{caller}, in the client's prompt"
        self._grants: Counter[Grant] = Counter()  # each is good for one call
        self._denials: set[Grant] = set()  # for good, so that a loop cannot wear a person down
        self._open_tools: set[str] = set()  # for the rest of this run
        self._lasting_tools: set[str] = set()  # until the code or the inputs are replaced
        self._asked_tools: set[str] = set()
        self._plan_answers: dict[str, Decision] = {}  # by what was shown
        self._one_at_a_time = asyncio.Lock()

    def is_denied(self, entry: Entry) -> bool:
        return entry.planned_as in self._denials or (entry.key in self._denials and self._grant_for(entry) is None)

    def is_decided(self, entry: Entry) -> bool:
        is_open = entry.name in self._open_tools or entry.name in self._lasting_tools
        return is_open or self._grant_for(entry) is not None or self.is_denied(entry)

    async def obtain(self, request_id: int, entry: Entry, args_json: str) -> Grant | None:
        """The grant that was used up, if any. Raises CallRefused for a no, and RunEnded if nobody can be asked."""
        question = Question(entry.name, args_json)
        self.waiting[request_id] = entry.key, question
        async with self._one_at_a_time:
            if self._ask is not None and self._prompts_for_calls and not self.is_decided(entry):
                self.take_answer(entry.key, await self._prompt(self._ask, question))
            if self.is_decided(entry):
                del self.waiting[request_id]
                return self._use(entry)
        await asyncio.sleep(_GATHER_S)
        raise RunEnded(approval_required(entry.name))

    async def obtain_for_plan(self, approval: Approval) -> bool:
        """Ask once for all of a plan's calls. Gives False if nobody has decided, and the question then waits."""
        question = Question(_PLAN, "", summary_text(approval, _MAX_PROMPT_BYTES))
        if approval.shown not in self._plan_answers and self._ask is not None:
            self.take_answer((_PLAN, approval.shown), await self._prompt(self._ask, question))
        answer = self._plan_answers.pop(approval.shown, "dismiss")
        if answer == "dismiss":
            self.waiting = {_PLAN_QUESTION_ID: ((_PLAN, approval.shown), question)}
            return False
        self._grant_or_deny(approval, is_approved=answer != "decline", struck=frozenset())
        if answer == "tool":
            self._open_tools.update(call.tool for call in approval.gated)
        self._log(answer, Counter(call.tool for call in approval.gated))
        return True

    def take_answer(self, key: Key, decision: Decision) -> None:
        """Take in the answer to a prompt."""
        self._asked_tools.add(key[0])
        if decision == "dismiss":
            self._ask, self.was_dismissed = None, True
        elif key[0] == _PLAN:
            self._plan_answers[key[1]] = decision
        else:
            if decision == "call":
                self._grants[key] += 1
            elif decision == "tool":
                self._open_tools.add(key[0])
            else:
                self._denials.add(key)
            self._log(decision, {key[0]: 1})

    def take_verdict(self, approval: Approval) -> None:
        """Take in what was decided on the command line or the page."""
        self._grant_or_deny(approval, is_approved=approval.verdict == "approved", struck=approval.struck)
        if approval.rest:
            self._lasting_tools.update(call.tool for call in approval.gated)

    def refuse_if_denied(self, entry: Entry) -> None:
        """Raises CallRefused."""
        if not self.is_denied(entry):
            return
        self._denials.add(entry.key)  # A second try at a struck call is denied too, even if its tool is open.
        hint = "Do not try it another way. Ask the person what they want instead."
        if self.was_declined_at_once:
            hint += (
                " The prompt was declined at once, and some clients do that without showing it. If the person saw "
                "nothing, they can set `policy.prompts` to false, and decide with `callsheet approve`."
            )
        place = f" It is call {entry.planned_as} of the plan." if entry.planned_as is not None else ""
        message = f"A person declined this call to {entry.name}.{place}"
        raise CallRefused(Problem("denied", message, entry.name, hints=(hint,)))

    def refund(self, grant: Grant) -> None:
        """For a call that provably had no effect."""
        self._grants[grant] += 1

    def withdraw_approvals(self) -> None:
        """They were given for a server that may not be this one. A denial stands."""
        self._grants.clear()
        self._open_tools.clear()
        self._lasting_tools.clear()
        self._plan_answers.clear()

    def withdraw_plan_approvals(self) -> None:
        """The plan has changed, so the person sees and decides the new one as a whole."""
        self._grants = Counter({grant: count for grant, count in self._grants.items() if not isinstance(grant, int)})
        if any(isinstance(denial, int) for denial in self._denials):
            self._lasting_tools.clear()  # A struck call may now have other arguments, and would pass as a later one.

    def close_lasting_tools(self) -> None:
        self._lasting_tools.clear()

    def next_questions(self) -> list[tuple[Key, Question]]:
        """A tool that is new to the person comes alone, since their answer may cover the rest of its calls."""
        waiting = list(self.waiting.values())
        familiar = [each for each in waiting if each[0][0] in self._asked_tools]
        return familiar[:_MAX_QUESTIONS_PER_PAUSE] or waiting[:1]

    def save(self) -> str:
        tools = {"open_tools": sorted(self._open_tools), "asked_tools": sorted(self._asked_tools)}
        tools["lasting_tools"] = sorted(self._lasting_tools)
        return json.dumps({"grants": list(self._grants.elements()), "denials": list(self._denials), **tools})

    def restore(self, text: str, *, same_run: bool) -> None:
        saved = json.loads(text)
        self._grants.update(_grants(saved["grants"]))
        self._denials.update(_grants(saved["denials"]))
        self._lasting_tools.update(saved.get("lasting_tools", ()))
        if same_run:
            self._open_tools.update(saved["open_tools"])
            self._asked_tools.update(saved["asked_tools"])

    def _grant_or_deny(self, approval: Approval, *, is_approved: bool, struck: frozenset[int]) -> None:
        denied = struck if is_approved else {call.id for call in approval.refused_by_a_denial}
        for call in approval.calls:
            grant = call.key if call.digest else call.id
            if call.id in denied:
                self._denials.add(grant)
            elif call.needs_approval:
                self._grants[grant] += 1

    def _grant_for(self, entry: Entry) -> Grant | None:
        return next(
            (each for each in (entry.planned_as, entry.key) if each is not None and self._grants[each] > 0), None
        )

    def _use(self, entry: Entry) -> Grant | None:
        self.refuse_if_denied(entry)
        if (grant := self._grant_for(entry)) is not None:
            self._grants[grant] -= 1
        return grant

    def _log(self, decision: Decision, calls: dict[str, int]) -> None:
        self.decided_in_prompts.append(
            Decided(
                "denied" if decision == "decline" else "approved", self._by, clock.now(), calls, rest=decision == "tool"
            )
        )

    async def _prompt(self, ask: Ask, question: Question) -> Decision:
        began = clock.monotonic()
        with self._deadline.paused():
            try:
                async with asyncio.timeout(PROMPT_LAPSES_S):
                    decision = await ask(question)
            except TimeoutError:
                return "dismiss"
        self.was_declined_at_once = decision == "decline" and clock.monotonic() - began < AT_ONCE_S
        return decision


def approval_required(tool: str) -> Problem:
    return Problem("approval_required", f"A person must approve {tool} before it is sent.", tool=tool)


def _grants(stored: Iterable[list[str] | int]) -> list[Grant]:
    return [each if isinstance(each, int) else (each[0], each[1]) for each in stored]
