"""Asks a person through the client, in the form that its protocol era has."""

from collections.abc import Mapping
from typing import Any

import mcp_types as types
from mcp.server.context import ServerRequestContext
from mcp.shared.exceptions import MCPError

from callsheet.core.policy import reason_of
from callsheet.core.request import Ask, Continuation, Decision, Pause, Question
from callsheet.core.text import visible

Context = ServerRequestContext[Any, Any]

_THIS_CALL, _THIS_TOOL = "this call", "this tool, for the rest of the run"
_THESE_CALLS, _THESE_TOOLS = "these calls", "these tools, for the rest of the run"


def asker(context: Context) -> Ask:
    """For the handshake era, where the server sends a request of its own while the run waits."""

    async def ask(question: Question) -> Decision:
        try:
            return _decision(
                await context.session.elicit_form(_message(question), _schema(question), context.request_id)
            )
        except (MCPError, ValueError):
            return "dismiss"

    return ask


def input_required(pause: Pause) -> types.InputRequiredResult:
    """For the stateless era, where the client sends its request again with the answers."""
    requests: dict[str, Any] = {
        name: types.ElicitRequest(
            params=types.ElicitRequestFormParams(message=_message(question), requested_schema=_schema(question))
        )
        for name, question in pause.questions.items()
    }
    return types.InputRequiredResult(input_requests=requests, request_state=pause.state)


def continuation(state: str | None, answers: Mapping[str, object] | None) -> Continuation | None:
    """Answers that come with no state answer nothing that was asked."""
    return Continuation(state, {name: _decision(each) for name, each in (answers or {}).items()}) if state else None


def _schema(question: Question) -> dict[str, Any]:
    scopes = [_THIS_CALL, _THIS_TOOL] if question.plan_summary is None else [_THESE_CALLS, _THESE_TOOLS]
    scope = {"type": "string", "title": "For", "enum": scopes, "default": scopes[0]}
    properties = {"approve": {"type": "boolean", "title": "Approve"}, "scope": scope}
    return {"type": "object", "properties": properties, "required": ["approve"]}


def _message(question: Question) -> str:
    if question.plan_summary is not None:
        return f"The agent plans these calls:\n\n{question.plan_summary}"
    call = f"The agent wants to call {question.tool} with:\n{question.args_json}"
    return visible("\n".join(filter(None, (call, question.changes, reason_of(question.rule)))))


def _decision(answer: object) -> Decision:
    if not isinstance(answer, types.ElicitResult) or answer.action == "cancel":
        return "dismiss"
    if answer.action == "decline":
        return "decline"
    if (content := answer.content or {}).get("approve") is not True:  # Some clients accept every prompt unseen.
        return "dismiss"
    return "tool" if content.get("scope") in (_THIS_TOOL, _THESE_TOOLS) else "call"
