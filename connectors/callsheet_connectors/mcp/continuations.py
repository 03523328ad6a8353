"""Follows a server that answers `input_required`: gets what it asks for, and calls back until it has a result."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from callsheet_connectors.faults import Fault
from callsheet_connectors.mcp.open_calls import OpenCall
from callsheet_connectors.mcp.questions import ELICIT, Questions
from callsheet_connectors.mcp.roots import OfferedRoots
from callsheet_connectors.outcomes import Reply

_WAIT_S = (0.05, 1.0)  # before the first call back, and at most


def needs_continuing(reply: Reply) -> bool:
    return reply.result.get("resultType") == "input_required"


class Continuations:
    """Those of one session."""

    def __init__(self, questions: Questions, roots: OfferedRoots) -> None:
        self._questions, self._roots = questions, roots

    async def follow(
        self, reply: Reply, call: OpenCall | None, call_back: Callable[[dict[str, Any]], Awaitable[Reply]]
    ) -> Reply:
        """`call_back` sends the first request again, with these parameters added. Raises a Fault."""
        answers = await self.answers_to(reply.result, call)  # Without them the server has not taken the call on.
        wait_s, longest_wait_s = _WAIT_S
        try:
            while True:
                await asyncio.sleep(wait_s)
                wait_s = min(2 * wait_s, longest_wait_s)
                state = {"requestState": reply.result["requestState"]} if "requestState" in reply.result else {}
                reply = await call_back(state | ({"inputResponses": answers} if answers else {}))
                if not needs_continuing(reply):
                    return reply
                answers = await self.answers_to(reply.result, call)
        except Fault as fault:
            raise fault.of_accepted_call() from None

    async def answers_to(self, result: Mapping[str, Any], call: OpenCall | None) -> dict[str, Any]:
        """Raises a Fault unless there is an answer to each of its `inputRequests`."""
        requests, known = result.get("inputRequests") or {}, (ELICIT, *(["roots/list"] * self._roots.is_offered))
        asked = requests.values() if isinstance(requests, dict) else [None]
        has_purpose = requests or "requestState" in result
        if not has_purpose or not all(isinstance(each, dict) and each.get("method") in known for each in asked):
            summary = "asked for input that Callsheet cannot give, such as a model's answer"
            hint = "Callsheet passes on only questions for a person. Use this tool from a client directly."
            raise Fault("needs_input", summary, hint=hint)
        answers: dict[str, Any] = {}
        for key, each in requests.items():
            if each["method"] == ELICIT:
                answers[key] = await self._questions.answer(call, each.get("params"))
            else:
                answers[key] = self._roots.result()
        return answers
