"""Shows a server's question to a client, in the form that its protocol era has, and reads the answer."""

import secrets
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import anyio
import mcp_types as types
from mcp.shared.exceptions import ConnectionClosedError, MCPError, NoBackChannelError
from mcp.shared.message import ServerMessageMetadata
from pydantic import BaseModel

from callsheet.core.request import Answer, Elicitation, Inquiry, Relay, RequestEnded
from callsheet.serve.prompts import Context

_STATE_PREFIX = "question."


def modes_in(capabilities: types.ClientCapabilities | None) -> frozenset[str]:
    """The kinds of question that a client can show. One that names no kind can show forms."""
    if capabilities is None or (offered := capabilities.elicitation) is None:
        return frozenset()
    modes = {"form": offered.form is not None or offered.url is None, "url": offered.url is not None}
    return frozenset(mode for mode, is_offered in modes.items() if is_offered)


def direct_relay(context: Context, meta: Mapping[str, Any] | None = None) -> Relay:
    """For the handshake era, where a server that has a session sends a request of its own."""

    async def relay(run: str, elicitation: Elicitation) -> Answer | None:
        params = in_handshake_form(elicitation) | ({"_meta": meta} if meta else {})
        related = ServerMessageMetadata(related_request_id=context.request_id)
        try:
            request = types.ElicitRequest.model_validate({"params": params})
            return answer_in(await context.session.send_request(request, types.ElicitResult, metadata=related))
        except (ConnectionClosedError, NoBackChannelError, anyio.ClosedResourceError, anyio.BrokenResourceError):
            raise RequestEnded from None
        except (MCPError, ValueError):
            return None

    return relay


def in_handshake_form(elicitation: Elicitation) -> dict[str, Any]:
    return dict(elicitation) | ({"elicitationId": secrets.token_hex(8)} if elicitation["mode"] == "url" else {})


def input_requests(questions: Mapping[str, Elicitation]) -> dict[str, Any]:
    return {name: {"method": "elicitation/create", "params": each} for name, each in questions.items()}


def input_required(inquiry: Inquiry) -> types.InputRequiredResult:
    """For the stateless era, where the client sends its request again with the answers."""
    fields = {"inputRequests": input_requests(inquiry.questions), "requestState": _STATE_PREFIX + inquiry.run}
    return types.InputRequiredResult.model_validate(fields)


def run_in(state: str | None) -> str | None:
    """The run whose questions a request answers."""
    return state.removeprefix(_STATE_PREFIX) if state and state.startswith(_STATE_PREFIX) else None


def answers_in(responses: Mapping[str, object] | None) -> dict[str, Answer]:
    return {name: answer for name, each in (responses or {}).items() if (answer := answer_in(each)) is not None}


def answer_in(response: object) -> Answer | None:
    with suppress(ValueError):
        result = types.ElicitResult.model_validate(
            response.model_dump() if isinstance(response, BaseModel) else response
        )
        return {"action": result.action, "content": result.content}
    return None
