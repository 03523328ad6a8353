"""Gets a server's questions to the person whose call they belong to, and to nobody else.

A stateless server asks in its reply to a call. In the handshake era a server sends a request of its own, which names no
call. It belongs to the call on whose HTTP response it arrives. Anywhere else it could belong to any call that the
server was working on. A call that the server then answers was not waiting for it, so the question is held for a while,
until the calls that are left have one caller. If it gets no answer, each call that it could still belong to fails.
"""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Mapping
from contextlib import ExitStack, suppress
from dataclasses import replace
from typing import Any

from msgspec import Struct, field

from callsheet_connectors.asking import Asker, NotAsked, ServerQuestion
from callsheet_connectors.faults import Fault
from callsheet_connectors.jsontext import TooDeepError, encode, is_json
from callsheet_connectors.mcp.open_calls import OpenCall, OpenCalls
from callsheet_connectors.outcomes import Attempt

ELICIT = "elicitation/create"
VISIT_FIRST = -32042  # The call has not run, and will once the person has been to some addresses.

Answer = Mapping[str, Any]

_DECLINED, _CANCELLED = {"action": "decline"}, {"action": "cancel"}
_LONGEST_HOLD_S = 10.0
_MAX_QUESTIONS_PER_CALL = 20
_MAX_QUESTION_BYTES = 65_536
_MAX_QUESTION_DEPTH = 20

_UNFIT = Fault(
    "needs_input",
    "asked a question that is malformed, or too large to pass on",
    hint="See whether the tool takes the answer as an argument, or use it from a client directly.",
)
_OF_SEVERAL_CALLERS = Fault(
    "needs_input",
    "asked a question that could be of this call or of another caller's, so nobody was shown it",
    hint="Try again when the server is less busy. Whoever runs Callsheet can set `perCaller` in its entry.",
)
_FLOOD = Fault(
    "needs_input",
    "asked more questions at once than Callsheet passes on, so nobody was shown the rest",
    hint="Make fewer calls to it at once.",
)
_TOO_MANY = f"One call can ask {_MAX_QUESTIONS_PER_CALL} questions, so give each call less to do."


class _Open(Struct, eq=False):
    """A question that the server is waiting on."""

    calls: list[OpenCall]  # that it could belong to, the oldest first
    is_held: bool = False
    put_through: list[OpenCall] = field(default_factory=list)
    changed: asyncio.Event = field(default_factory=asyncio.Event)

    @property
    def awaited(self) -> list[OpenCall]:
        return [call for call in self.calls if not call.has_ended]

    @property
    def has_one_caller(self) -> bool:
        return len({call.caller for call in self.calls}) <= 1

    async def wait_for_change(self, asks: Iterable[asyncio.Task[Any]] = ()) -> None:
        """The clock of every call that may be waiting for the answer stands still."""
        self.changed.clear()
        change = asyncio.create_task(self.changed.wait())
        with ExitStack() as pauses:
            pauses.callback(change.cancel)
            for call in self.awaited:
                if call.timeout is not None:
                    pauses.enter_context(call.timeout.paused())
                if call.attempt.asker is not None:
                    pauses.enter_context(call.attempt.asker.clock_stopped())
            await asyncio.wait([change, *asks], return_when=asyncio.FIRST_COMPLETED)


class Questions:
    """Those of one session."""

    def __init__(self, connector: str) -> None:
        self.calls = OpenCalls(self._note_change)
        self._connector = connector
        self._open: set[_Open] = set()  # Only those that came as requests can have several calls.

    def answer_request(self, params: object, arrived_with: Attempt | None) -> Awaitable[Answer]:
        """For the handshake era. `arrived_with` is the request on whose response the question came."""
        return self._answer_request(self.calls.that_may_ask(arrived_with), question_in(params))

    def note_flood(self, arrived_with: Attempt | None) -> None:
        """For a request that the transport declines by itself."""
        for call in self.calls.that_may_ask(arrived_with):
            call.unanswered = call.unanswered or _FLOOD

    async def answer(self, call: OpenCall | None, params: object) -> Answer:
        """For a question that a reply to this call holds. Raises a Fault."""
        if (question := question_in(params)) is None:
            raise replace(_UNFIT)
        if isinstance(answer := await self._ask(_Open([call] if call else []), question), Fault):
            raise answer
        return answer

    async def arrange_visits(self, call: OpenCall, refusal: Fault) -> None:
        """Return once the person has agreed to every address in a VISIT_FIRST. Otherwise it raises the refusal."""
        listed = refusal.rpc_data.get("elicitations") if isinstance(refusal.rpc_data, dict) else None
        questions = [question_in(each) for each in listed] if isinstance(listed, list) else []
        if not questions or not all(questions):
            raise refusal
        call.attempt.sent = False  # Nothing has run, so a cancel during the wait leaves nothing in doubt.
        for question in filter(None, questions):
            answer = await self._ask(_Open([call]), question)
            if isinstance(answer, Fault) or answer["action"] != "accept":
                call.attempt.sent = True
                raise replace(refusal, question=question, hint=answer.hint) if isinstance(answer, Fault) else refusal

    def _note_change(self) -> None:
        for each in self._open:
            each.calls = [call for call in each.calls if call in self.calls]
            each.changed.set()

    async def _answer_request(self, calls: list[OpenCall], question: ServerQuestion | None) -> Answer:
        self._open.add(opened := _Open(calls))
        self._note_change()
        fault = _OF_SEVERAL_CALLERS
        try:
            await self._hold(opened, until=lambda: opened.has_one_caller)
            if opened.has_one_caller:
                outcome = _UNFIT if question is None else await self._ask(opened, question)
                if not isinstance(outcome, Fault):
                    return outcome
                fault, opened.put_through = outcome, []
                await self._hold(opened, until=lambda: len(self._likely_sources(opened)) == 1)  # to spare the rest
            self._fail_calls_of(opened, fault)
            return _DECLINED if fault.question is None else _CANCELLED
        finally:
            if opened.is_held:  # The server has taken the question back.
                self._fail_calls_of(opened, fault)
            self._open.remove(opened)
            self._note_change()

    async def _hold(self, opened: _Open, *, until: Callable[[], bool]) -> None:
        opened.is_held = True
        with suppress(TimeoutError):
            async with asyncio.timeout(_LONGEST_HOLD_S):
                while not until() and self._is_worth_holding(opened):
                    await opened.wait_for_change()
        opened.is_held = False

    def _is_worth_holding(self, opened: _Open) -> bool:
        """It is not if its calls fail in any case, or if there are enough held questions to stall them all."""
        calls = set(opened.calls)
        held = sum(each.is_held and calls.issuperset(each.calls) for each in self._open)
        return held < len(calls) and any(call.unanswered is None for call in opened.awaited)

    def _likely_sources(self, opened: _Open) -> list[OpenCall]:
        """Its awaited calls, less those that surely wait for the answers to other questions, unless that is all."""
        shown = [set(each.calls) for each in self._open if each.put_through and each is not opened]
        waiting = set().union(*(calls for calls in shown if sum(other <= calls for other in shown) >= len(calls)))
        return [call for call in opened.awaited if call not in waiting] or opened.awaited

    def _fail_calls_of(self, opened: _Open, fault: Fault) -> None:
        for call in self._likely_sources(opened):
            call.unanswered = call.unanswered or fault

    async def _ask(self, opened: _Open, question: ServerQuestion) -> Answer | Fault:
        """Its calls have one caller. If the run that it is put through goes on or ends, it is put through another."""
        asks: dict[Asker, asyncio.Task[Answer | Fault]] = {}
        hint = None
        try:
            while True:
                for asker, ask in asks.items():
                    if ask.done() and not ask.cancelled():
                        if not isinstance(outcome := ask.result(), Fault) or not asker.can_ask(question):
                            return outcome
                        hint = outcome.hint
                for asker in asks.keys() - {call.attempt.asker for call in opened.awaited}:
                    asks[asker].cancel()
                if all(ask.done() for ask in asks.values()):
                    if not (ways := self._ways_to_ask(opened, question, asks.keys())):
                        is_spent = any(call.questions_asked >= _MAX_QUESTIONS_PER_CALL for call in opened.awaited)
                        return Fault.of_question(question, hint or (_TOO_MANY if is_spent else None))
                    names = {call.name for call in opened.calls}
                    tool = names.pop() if len(names) == 1 else None
                    opened.put_through = list(ways.values())
                    for asker, call in ways.items():
                        call.questions_asked += 1
                        asks[asker] = asyncio.create_task(self._ask_through(asker, tool, question))
                await opened.wait_for_change([ask for ask in asks.values() if not ask.done()])
        finally:
            for ask in asks.values():
                ask.cancel()
            await asyncio.gather(*asks.values(), return_exceptions=True)

    def _ways_to_ask(self, opened: _Open, question: ServerQuestion, tried: Iterable[Asker]) -> dict[Asker, OpenCall]:
        """One run whose request is open. Failing that it is every job, since the person may be waiting for any."""
        busy = {call for each in self._open for call in each.put_through}
        likeliest_last = sorted(self._likely_sources(opened), key=lambda call: call not in busy)
        ways = {
            asker: call
            for call in likeliest_last
            if (asker := call.attempt.asker) and asker not in tried
            if call.unanswered is None and call.questions_asked < _MAX_QUESTIONS_PER_CALL
        }
        able = {asker: call for asker, call in ways.items() if asker.can_ask(question)}
        attended = {asker: call for asker, call in able.items() if asker.is_in_a_request}
        if able and not attended:
            return able
        # One that cannot ask is still told of the question, so that its run can say what went unanswered.
        return dict(sorted((attended or ways).items(), key=lambda way: likeliest_last.index(way[1]))[-1:])

    async def _ask_through(self, asker: Asker, tool: str | None, question: ServerQuestion) -> Answer | Fault:
        try:
            answer = await asker.ask(self._connector, tool, question)
        except NotAsked as refusal:
            return Fault.of_question(question, str(refusal))
        return Fault.of_question(question) if answer is None else _completed(answer, question)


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


def _completed(answer: Answer, question: ServerQuestion) -> Answer:
    """A field that the person left as it was has its default."""
    if answer["action"] != "accept" or question.form is None:
        return {"action": answer["action"]}
    defaults = {
        name: each["default"] for name, each in question.form["properties"].items() if each.get("default") is not None
    }
    return {"action": "accept", "content": defaults | dict(answer.get("content") or {})}
