"""What a person has allowed one run to do, and the asking."""

import asyncio
import json
from collections import Counter
from collections.abc import Iterable

from callsheet.core.problems import CallRefused, Problem, RunEnded
from callsheet.core.request import Ask, Decision, Question
from callsheet.records.entry import Key
from callsheet.runs.deadline import Deadline

PROMPT_LAPSES_S = 45

_GATHER_S = 0.02  # for the rest of a fan-out to get here, so that the person decides it at one go
_MAX_QUESTIONS_PER_PAUSE = 20


class Consent:
    def __init__(self, ask: Ask | None, deadline: Deadline) -> None:
        self.waiting: dict[int, tuple[Key, Question]] = {}
        self.was_dismissed = False
        self._ask = ask
        self._deadline = deadline
        self._grants: Counter[Key] = Counter()  # each is good for one call
        self._denials: set[Key] = set()  # for good, so that a loop cannot wear a person down
        self._open_tools: set[str] = set()
        self._asked_tools: set[str] = set()
        self._one_at_a_time = asyncio.Lock()

    async def obtain(self, request_id: int, key: Key, args_json: str) -> bool:
        """Whether a grant was used up. Raises CallRefused for a no, and RunEnded if nobody can be asked."""
        question = Question(key[0], args_json)
        self.waiting[request_id] = key, question
        async with self._one_at_a_time:
            if self._ask is not None and not self._is_decided(key):
                self.apply(key, await self._prompt(self._ask, question))
            if self._is_decided(key):
                del self.waiting[request_id]
                return self._use(key)
        await asyncio.sleep(_GATHER_S)
        raise RunEnded(Problem("approval_required", f"A person must approve {key[0]} before it is sent.", tool=key[0]))

    def apply(self, key: Key, decision: Decision) -> None:
        self._asked_tools.add(key[0])
        if decision == "call":
            self._grants[key] += 1
        elif decision == "tool":
            self._open_tools.add(key[0])
        elif decision == "decline":
            self._denials.add(key)
        else:
            self._ask, self.was_dismissed = None, True

    def refund(self, key: Key) -> None:
        """For a call that the end of the run cut short before it could have any effect."""
        self._grants[key] += 1

    def withdraw_approvals(self) -> None:
        """They were given for a server that may not be this one. A denial stands."""
        self._grants.clear()
        self._open_tools.clear()

    def next_questions(self) -> list[tuple[Key, Question]]:
        """A tool that is new to the person comes alone, since their answer may cover the rest of its calls."""
        waiting = list(self.waiting.values())
        familiar = [each for each in waiting if each[0][0] in self._asked_tools]
        return familiar[:_MAX_QUESTIONS_PER_PAUSE] or waiting[:1]

    def save(self) -> str:
        tools = {"open_tools": sorted(self._open_tools), "asked_tools": sorted(self._asked_tools)}
        return json.dumps({"grants": list(self._grants.elements()), "denials": sorted(self._denials), **tools})

    def restore(self, text: str, *, same_run: bool) -> None:
        saved = json.loads(text)
        self._grants.update(_keys(saved["grants"]))
        self._denials.update(_keys(saved["denials"]))
        if same_run:
            self._open_tools.update(saved["open_tools"])
            self._asked_tools.update(saved["asked_tools"])

    def _is_decided(self, key: Key) -> bool:
        return self._grants[key] > 0 or key in self._denials or key[0] in self._open_tools

    def _use(self, key: Key) -> bool:
        if self._grants[key] > 0:
            self._grants[key] -= 1
            return True
        if key in self._denials:
            hint = "Do not try it another way. Ask the person what they want instead."
            raise CallRefused(Problem("denied", f"A person declined this call to {key[0]}.", key[0], hints=(hint,)))
        return False

    async def _prompt(self, ask: Ask, question: Question) -> Decision:
        with self._deadline.paused():
            try:
                async with asyncio.timeout(PROMPT_LAPSES_S):
                    return await ask(question)
            except TimeoutError:
                return "dismiss"


def _keys(pairs: Iterable[list[str]]) -> list[Key]:
    return [(name, digest) for name, digest in pairs]
