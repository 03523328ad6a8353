"""Puts a server's question to the person behind a run. The program never sees it, and cannot answer it."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager

from callsheet.core.problems import quoted
from callsheet.core.request import Answer, Elicitation, Relay, RequestEnded
from callsheet.core.text import clip, visible
from callsheet.runs.context import RunContext
from callsheet_connectors.asking import NotAsked, ServerQuestion

_MAX_MESSAGE_BYTES = 16_000
_TOO_MANY_WAITING = (
    "Nobody was asked, since too many of your runs are waiting for the person already (limits.maxConcurrentRuns). "
    "Have those answered, or cancel them, and try again."
)


class RunAsker:
    """The `Asker` protocol says what each method does."""

    def __init__(self, context: RunContext) -> None:
        self._context, self.caller = context, context.asked.caller.name

    @property
    def is_in_a_request(self) -> bool:
        return self._context.asked.job is None

    def can_ask(self, question: ServerQuestion) -> bool:
        asked, has_lapsed = self._context.asked, self._context.report.has_question_lapsed
        return asked.relay is not None and _mode_of(question) in asked.question_modes and not has_lapsed

    @contextmanager
    def clock_stopped(self) -> Iterator[None]:
        with self._context.deadline.paused(), self._context.slot.given_up():
            yield

    async def ask(self, connector: str, tool: str | None, question: ServerQuestion) -> Answer | None:
        context, relay = self._context, self._context.asked.relay
        message = context.services.directory.connectors[connector].redact(question.message)
        answer, may_wait = None, True
        if relay is not None and self.can_ask(question):
            with context.slot.given_up() as may_wait:
                if may_wait:
                    answer = await self._answer_to(_elicitation(connector, tool, message, question), relay)
        if answer is None:  # The program may catch the call's error, and the agent must still hear of this.
            context.report.warn_once(
                "question_unanswered", f"Nobody answered what {connector} asked: {quoted(message)}"
            )
        if not may_wait:
            raise NotAsked(_TOO_MANY_WAITING)
        return answer

    async def _answer_to(self, elicitation: Elicitation, relay: Relay) -> Answer | None:
        context = self._context
        try:
            async with asyncio.timeout(context.services.settings.limits.question_timeout_ms / 1000):
                return await relay(context.journal.run, elicitation)
        except TimeoutError:
            context.report.has_question_lapsed = True
        except RequestEnded:
            pass
        return None


def _mode_of(question: ServerQuestion) -> str:
    return "form" if question.url is None else "url"


def _elicitation(connector: str, tool: str | None, message: str, question: ServerQuestion) -> Elicitation:
    """The first line is Callsheet's own, so a server cannot pass for another one, or for a request for approval."""
    during = f", in a call to {quoted(tool)}" if tool else ""
    heading = " ".join(f"The connector {quoted(connector)} asks{during}:".split())
    text = visible(f"{heading}\n\n{clip(message, _MAX_MESSAGE_BYTES)}")
    subject = {"requestedSchema": question.form} if question.url is None else {"url": question.url}
    return {"mode": _mode_of(question), "message": text, **subject}
