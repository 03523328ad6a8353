"""Puts a server's question to the person behind a run. The program never sees it, and cannot answer it."""

import asyncio
from contextlib import AbstractContextManager

from callsheet.core.problems import quoted
from callsheet.core.request import Answer, Elicitation
from callsheet.core.text import clip, visible
from callsheet.runs.context import RunContext
from callsheet_connectors.asking import ServerQuestion

_MAX_MESSAGE_BYTES = 16_000


class RunAsker:
    """The `Asker` protocol says what each method does."""

    def __init__(self, context: RunContext) -> None:
        self._context, self.caller = context, context.asked.caller.name

    def can_ask(self, question: ServerQuestion) -> bool:
        asked, has_lapsed = self._context.asked, self._context.report.has_question_lapsed
        return asked.relay is not None and _mode_of(question) in asked.question_modes and not has_lapsed

    def clock_stopped(self) -> AbstractContextManager[None]:
        return self._context.deadline.paused()

    async def ask(self, connector: str, tool: str | None, question: ServerQuestion) -> Answer | None:
        context, relay = self._context, self._context.asked.relay
        message = context.services.directory.connectors[connector].redact(question.message)
        answer = None
        if relay is not None and self.can_ask(question):
            try:
                async with asyncio.timeout(context.services.settings.limits.question_timeout_ms / 1000):
                    answer = await relay(context.journal.run, _elicitation(connector, tool, message, question))
            except TimeoutError:
                context.report.has_question_lapsed = True
        if answer is None:  # The program may catch the call's error, and the agent must still hear of this.
            context.report.warn_once(
                "question_unanswered", f"Nobody answered what {connector} asked: {quoted(message)}"
            )
        return answer


def _mode_of(question: ServerQuestion) -> str:
    return "form" if question.url is None else "url"


def _elicitation(connector: str, tool: str | None, message: str, question: ServerQuestion) -> Elicitation:
    """The first line is Callsheet's own, so a server cannot pass for another one, or for a request for approval."""
    during = f", in a call to {quoted(tool)}" if tool else ""
    heading = " ".join(f"The connector {quoted(connector)} asks{during}:".split())
    text = visible(f"{heading}\n\n{clip(message, _MAX_MESSAGE_BYTES)}")
    subject = {"requestedSchema": question.form} if question.url is None else {"url": question.url}
    return {"mode": _mode_of(question), "message": text, **subject}
