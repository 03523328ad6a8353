"""The calls that one server may be working on, any of which could be the source of a question that names no call."""

import asyncio
from collections.abc import Callable
from contextvars import Context
from dataclasses import replace

from msgspec import Struct

from callsheet_connectors.faults import Fault
from callsheet_connectors.outcomes import Attempt, Reply
from callsheet_connectors.timeout import CallTimeout

# A call that was given up may go on for its timeout again, within these bounds, unless the server answers it first.
_ABANDONED_CALL_LASTS_S = (60, 600)


class OpenCall(Struct, eq=False):
    name: str  # of its tool
    attempt: Attempt
    timeout: CallTimeout | None = None
    questions_asked: int = 0
    unanswered: Fault | None = None  # It is set once a question that may be its own has gone without an answer.
    has_ended: bool = False  # for its caller, though the server may still be working on it
    caller: str | None = None

    def __post_init__(self) -> None:
        self.caller = self.attempt.asker.caller if self.attempt.asker else None

    def checked(self, reply: Reply) -> Reply:
        """Raises a Fault if the server had to do without an answer. What it then did is known only if it failed."""
        if self.unanswered is None:
            return reply
        blocks = content if isinstance(content := reply.result.get("content"), list) else []
        said = " ".join(str(block.get("text", "")) for block in blocks if isinstance(block, dict))
        raise replace(self.unanswered, reason=said, after_acceptance=not reply.result.get("isError"))

    def explained(self, fault: Fault) -> Fault:
        """The fault that ended it, with any question that may have led to that."""
        if self.unanswered is None:
            return fault
        hint = fault.hint or self.unanswered.hint
        return replace(fault, question=fault.question or self.unanswered.question, hint=hint)


class OpenCalls:
    """Those of one session, the oldest first."""

    def __init__(self, on_change: Callable[[], None]) -> None:
        self._on_change = on_change
        self._calls: dict[OpenCall, None] = {}
        self._abandoned: dict[OpenCall, asyncio.TimerHandle] = {}

    def __contains__(self, call: OpenCall) -> bool:
        return call in self._calls

    def note_began(self, call: OpenCall) -> None:
        self._calls[call] = None

    def note_ended(self, call: OpenCall, *, was_answered: bool) -> None:
        call.has_ended = True
        if was_answered or not call.attempt.sent:
            self._forget(call)
            return
        shortest_s, longest_s = _ABANDONED_CALL_LASTS_S
        lasts_s = min(max(call.timeout.seconds if call.timeout else 0, shortest_s), longest_s)
        call.attempt, call.timeout = Attempt(sent=True, request_id=call.attempt.request_id), None  # They hold its run.
        self._abandoned[call] = asyncio.get_running_loop().call_later(lasts_s, self._forget, call, context=Context())
        self._on_change()

    def note_late_answer(self, request_id: int) -> None:
        for call in [call for call in self._abandoned if call.attempt.request_id == request_id]:
            self._forget(call)

    def that_may_ask(self, arrived_with: Attempt | None) -> list[OpenCall]:
        """`arrived_with` is the request on whose response the question came."""
        sent = [call for call in self._calls if call.attempt.sent]
        if arrived_with is None:
            return sent
        own = [call for call in sent if call.attempt is arrived_with]
        return own or [call for call in sent if arrived_with.asker and call.attempt.asker is arrived_with.asker]

    def _forget(self, call: OpenCall) -> None:
        del self._calls[call]
        if (expiry := self._abandoned.pop(call, None)) is not None:
            expiry.cancel()
        self._on_change()
