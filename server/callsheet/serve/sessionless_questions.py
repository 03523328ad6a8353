"""Asks a handshake-era client through a replica, which keeps no session.

The session id that a replica makes up says which kinds of question the client can show. A question goes out as an event
on the response that is open, under an id that names it in the store. The client posts its answer to any replica.
"""

import json
import secrets
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import mcp_types as types
from starlette.responses import JSONResponse, Response
from starlette.types import Send

from callsheet.core.policy import Caller
from callsheet.core.problems import CallRefused
from callsheet.core.request import Answer, Elicitation, Relay, RequestEnded
from callsheet.gateway.gateway import Gateway
from callsheet.serve.questions import answer_in, in_handshake_form, modes_in

_ID_PREFIX = "question."


def new_session_id(initialize: Mapping[str, Any]) -> str:
    """No replica keeps it. It also tells one client's requests from another's, for a cancel."""
    modes: frozenset[str] = frozenset()
    with suppress(ValueError, LookupError, TypeError):
        modes = modes_in(types.ClientCapabilities.model_validate(initialize["params"]["capabilities"]))
    return "-".join([secrets.token_hex(16), *sorted(modes)])


def modes_of(session_id: str | None) -> frozenset[str]:
    return frozenset((session_id or "").split("-")[1:]) & {"form", "url"}


def relay_on(send: Send, gateway: Gateway, caller: Caller) -> Relay:
    """`send` is that of a response that has begun as a stream of events."""

    async def relay(run: str, elicitation: Elicitation) -> Answer | None:
        key = secrets.token_hex(12)  # Under the run's own id, a job's question would be on its board twice.

        async def show(question_id: str) -> None:
            request = {"id": f"{_ID_PREFIX}{key}.{question_id}", "method": "elicitation/create"}
            message = {"jsonrpc": "2.0", **request, "params": in_handshake_form(elicitation)}
            event = f"event: message\r\ndata: {json.dumps(message)}\r\n\r\n".encode()
            await send({"type": "http.response.body", "body": event, "more_body": True})

        try:
            return await gateway.question_board(caller, show).relay(key, elicitation)
        except (RuntimeError, OSError):
            raise RequestEnded from None

    return relay


async def take_answer(message: Mapping[str, Any], gateway: Gateway, caller: Caller) -> Response | None:
    """For a message that has no method. Gives None unless it is the answer to such a question."""
    if not isinstance(request_id := message.get("id"), str) or not request_id.startswith(_ID_PREFIX):
        return None
    key, _, question_id = request_id.removeprefix(_ID_PREFIX).partition(".")
    try:
        await gateway.answer_questions(key, caller, {question_id: answer_in(message.get("result"))})
    except CallRefused as refusal:
        return JSONResponse({"error": refusal.problem.message}, 503, {"retry-after": "1"})
    return Response(status_code=202)
