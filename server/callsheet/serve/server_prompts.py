"""Answers `prompts/list` and `prompts/get` with what the caller's servers offer."""

from contextlib import suppress

import mcp_types as types
from mcp.shared.exceptions import MCPError
from pydantic import ValidationError

from callsheet.core.problems import CallRefused
from callsheet.gateway.gateway import Gateway
from callsheet.gateway.server_prompts import ServerPrompts
from callsheet.serve.front import Front
from callsheet.serve.prompts import Context


class PromptHandlers:
    def __init__(self, gateway: Gateway, front: Front) -> None:
        self._prompts, self._front = ServerPrompts(gateway.for_operator()), front

    async def on_list(self, context: Context, _: object) -> types.ListPromptsResult:
        """A client would refuse the whole list for one malformed prompt."""
        usable = []
        for prompt in await self._prompts.listed_for(self._front.caller_of(context)):
            with suppress(ValidationError):
                usable.append(types.Prompt.model_validate(prompt))
        return types.ListPromptsResult(prompts=usable)

    async def on_get(self, context: Context, params: types.GetPromptRequestParams) -> types.GetPromptResult:
        try:
            given = await self._prompts.get(self._front.caller_of(context), params.name, params.arguments or {})
            return types.GetPromptResult.model_validate({key: given.get(key) for key in ("description", "messages")})
        except CallRefused as refusal:
            is_callers_fault = refusal.problem.code in ("not_found", "invalid_args")
            code = types.INVALID_PARAMS if is_callers_fault else types.INTERNAL_ERROR
            raise MCPError(code, " ".join([refusal.problem.message, *refusal.problem.hints])) from None
        except ValidationError:
            raise MCPError(types.INTERNAL_ERROR, "Its server sent a prompt that is malformed.") from None
