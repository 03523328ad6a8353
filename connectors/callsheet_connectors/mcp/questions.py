"""Gets a server's questions to the person whose call they belong to, and to nobody else.

A stateless server asks in its reply to a call. In the handshake era a server sends a request of its own, which names no
call. It belongs to the call on whose HTTP response it arrives. Anywhere else it could belong to any call that the
server may be working on, so it is passed on only if all of those have one caller.
"""

import asyncio
import time
from collections.abc import Awaitable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

from msgspec import Struct, field

from callsheet_connectors.asking import ServerQuestion
from callsheet_connectors.faults import Fault
from callsheet_connectors.jsontext import TooDeepError, encode, is_json
from callsheet_connectors.outcomes import Attempt, Reply
from callsheet_connectors.timeout import CallTimeout

ELICIT = "elicitation/create"
VISIT_FIRST = -32042  # The call has not run, and will once the person has been to some addresses.

_DECLINED, _CANCELLED = {"action": "decline"}, {"action": "cancel"}
_ABANDONED_CALL_LASTS_S = 600
_MAX_QUESTIONS_PER_CALL = 20
_MAX_QUESTION_BYTES = 65_536
_MAX_QUESTION_DEPTH = 20


class OpenCall(Struct, eq=False):
    name: str  # of its tool
    attempt: Attempt
    timeout: CallTimeout | None = None
    questions_asked: int = 0
    unanswered: ServerQuestion | None = None
    surely_asked_it: bool = False  # Otherwise `unanswered` may be of another call of the same caller.
    ended: asyncio.Event = field(default_factory=asyncio.Event)

    @property
    def caller(self) -> str | None:
        return self.attempt.asker.caller if self.attempt.asker else None

    def checked(self, reply: Reply) -> Reply:
        """Raises a Fault if the server had to do without an answer. What it then did is known only if it failed."""
        has_failed = bool(reply.result.get("isError"))
        if self.unanswered is None or not (self.surely_asked_it or has_failed):
            return reply
        blocks = content if isinstance(content := reply.result.get("content"), list) else []
        said = " ".join(str(block.get("text", "")) for block in blocks if isinstance(block, dict))
        raise replace(Fault.of_question(self.unanswered), reason=said, after_acceptance=not has_failed)


class Questions:
    """Those of one session."""

    def __init__(self, connector: str) -> None:
        self._connector = connector
        self._calls: dict[OpenCall, None] = {}  # The oldest is first.
        self._abandoned_at: dict[str | None, float] = {}  # by caller

    def note_began(self, call: OpenCall) -> None:
        self._calls[call] = None

    def note_ended(self, call: OpenCall, *, was_answered: bool) -> None:
        del self._calls[call]
        call.ended.set()
        if call.attempt.sent and not was_answered:  # The server may go on with it, and ask about it.
            self._abandoned_at = self._lately_abandoned() | {call.caller: time.monotonic()}

    def answer_request(self, params: object, arrived_with: Attempt | None) -> Awaitable[Mapping[str, Any]]:
        """For the handshake era. `arrived_with` is the request on whose response the question came."""
        return self._answer_for(self._calls_that_may_ask(arrived_with), question_in(params))

    async def _answer_for(self, calls: Sequence[OpenCall], question: ServerQuestion | None) -> Mapping[str, Any]:
        if not calls or question is None:
            return _DECLINED
        asking = asyncio.ensure_future(self._ask(calls, question))
        all_ended: asyncio.Future[Any] = asyncio.gather(*(call.ended.wait() for call in calls))
        try:
            await asyncio.wait([asking, all_ended], return_when=asyncio.FIRST_COMPLETED)
            answer = asking.result() if asking.done() else None
        finally:
            asking.cancel()
            all_ended.cancel()
            await asyncio.gather(asking, all_ended, return_exceptions=True)
        if answer is None:
            for call in calls:
                call.unanswered, call.surely_asked_it = question, len(calls) == 1
        return answer or _CANCELLED

    async def answer(self, call: OpenCall | None, params: object) -> Mapping[str, Any]:
        """For a question that a reply to this call holds. Raises a Fault."""
        if (question := question_in(params)) is None:
            raise Fault("needs_input", "asked a question that is malformed, or too large to pass on")
        if call is None or (answer := await self._ask([call], question)) is None:
            raise Fault.of_question(question)
        return answer

    async def arrange_visits(self, call: OpenCall, refusal: Fault) -> None:
        """Return once the person has agreed to every address in a VISIT_FIRST. Otherwise it raises the refusal."""
        listed = refusal.rpc_data.get("elicitations") if isinstance(refusal.rpc_data, dict) else None
        questions = [question_in(each) for each in listed] if isinstance(listed, list) else []
        if not questions or not all(questions):
            raise refusal
        call.attempt.sent = False  # Nothing has run, so a cancel during the wait leaves nothing in doubt.
        for question in filter(None, questions):
            answer = await self._ask([call], question)
            if answer is None or answer["action"] != "accept":
                call.attempt.sent = True
                raise replace(refusal, question=question if answer is None else None)

    def _calls_that_may_ask(self, arrived_with: Attempt | None) -> list[OpenCall]:
        sent = [call for call in self._calls if call.attempt.sent]
        if arrived_with is not None:
            own = [call for call in sent if call.attempt is arrived_with]
            return own or [call for call in sent if arrived_with.asker and call.attempt.asker is arrived_with.asker]
        callers = {call.caller for call in sent} | self._lately_abandoned().keys()
        return sent if len(callers) == 1 else []

    def _lately_abandoned(self) -> dict[str | None, float]:
        oldest = time.monotonic() - _ABANDONED_CALL_LASTS_S
        return {caller: at for caller, at in self._abandoned_at.items() if at > oldest}

    async def _ask(self, calls: Sequence[OpenCall], question: ServerQuestion) -> Mapping[str, Any] | None:
        """Gives None if nobody has answered. The clock of every call that may be waiting for it stands still."""
        askable = [
            (call, asker)
            for call in calls
            if (asker := call.attempt.asker) and call.questions_asked < _MAX_QUESTIONS_PER_CALL
        ]
        if not askable:
            return None
        call, asker = min(askable, key=lambda each: (not each[1].can_ask(question), each[0].questions_asked))
        call.questions_asked += 1
        names = {each.name for each in calls}
        with ExitStack() as pauses:
            for each in calls:
                if each.timeout is not None:
                    pauses.enter_context(each.timeout.paused())
            for other in {each[1] for each in askable}:
                pauses.enter_context(other.clock_stopped())
            answer = await asker.ask(self._connector, call.name if len(names) == 1 else None, question)
        return None if answer is None else _completed(answer, question)


def question_in(params: object) -> ServerQuestion | None:
    """None unless it is a form, or a web address, that is fit to show."""
    try:
        if len(text := encode(params)) > _MAX_QUESTION_BYTES or not is_json(text, max_depth=_MAX_QUESTION_DEPTH):
            return None
    except TooDeepError:
        return None
    match params:
        case {"mode": "url", "message": str(message), "url": str(url)}:
            is_web_address = url.lower().startswith(("https://", "http://")) and url.isprintable()
            return ServerQuestion(message, url=url) if is_web_address else None
        case {"message": str(message), "requestedSchema": dict(schema), **rest} if rest.get("mode") in (None, "form"):
            fields = schema.get("properties", {})
            is_form = isinstance(fields, dict) and all(isinstance(each, dict) for each in fields.values())
            return ServerQuestion(message, form=schema | {"type": "object", "properties": fields}) if is_form else None
    return None


def _completed(answer: Mapping[str, Any], question: ServerQuestion) -> Mapping[str, Any]:
    """A field that the person left as it was has its default."""
    if answer["action"] != "accept" or question.form is None:
        return {"action": answer["action"]}
    defaults = {
        name: each["default"] for name, each in question.form["properties"].items() if each.get("default") is not None
    }
    return {"action": "accept", "content": defaults | dict(answer.get("content") or {})}
