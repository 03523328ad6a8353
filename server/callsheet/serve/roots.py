"""Learns the stdio client's roots, for the entries that say `"roots": "client"`."""

import asyncio
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import mcp_types as types
from mcp.server.context import CallNext
from mcp.server.lowlevel import Server
from mcp.shared.exceptions import MCPError
from mcp_types.version import MODERN_PROTOCOL_VERSIONS
from pydantic import ValidationError

from callsheet.serve.prompts import Context
from callsheet_connectors.mcp.client_roots import CLIENT_ROOTS

_QUESTION = "roots"
_ANSWER_WAIT_S = 60
_CHANGE_WAIT_S = 2
_RUNNING_TOOLS = ("execute_code", "execute_read_code")


class RootsAsker:
    def __init__(self) -> None:
        self._asking = asyncio.Lock()  # so that an older answer cannot replace a newer one
        self._is_first_request = True
        CLIENT_ROOTS.expect()

    def add_to(self, server: Server[Any]) -> None:
        for method in ("notifications/initialized", "notifications/roots/list_changed"):
            server.add_notification_handler(method, types.NotificationParams, self._ask)
        server.middleware.append(self._before_request)

    async def _ask(self, context: Context, _: object) -> None:
        """In the handshake era, a server sends a request of its own."""
        if not _has_roots(context):
            CLIENT_ROOTS.stop_waiting(is_offered=False)
            return
        async with self._asking:
            try:
                answer = await context.session.send_request(
                    types.ListRootsRequest(), types.ListRootsResult, _ANSWER_WAIT_S
                )
            except (MCPError, ValidationError):
                CLIENT_ROOTS.stop_waiting(is_offered=True)
            else:
                await _take(answer)

    async def _before_request(self, ctx: Context, call_next: CallNext) -> Any:
        if ctx.protocol_version in MODERN_PROTOCOL_VERSIONS:
            if question := await self._ask_within(ctx):
                return question
        elif ctx.method == "tools/call" and CLIENT_ROOTS.followers and self._asking.locked():
            with suppress(TimeoutError):  # A call that follows a change should meet the new roots.
                async with asyncio.timeout(_CHANGE_WAIT_S), self._asking:
                    pass
        return await call_next(ctx)

    async def _ask_within(self, context: Context) -> dict[str, Any] | None:
        """The stateless era has no notice of a change, so each new run asks, and the client sends it again."""
        if self._is_first_request and context.method != "initialize":
            self._is_first_request = False
            CLIENT_ROOTS.stop_waiting(is_offered=_has_roots(context))
        params: Mapping[str, Any] = context.params or {}
        is_run = context.method == "tools/call" and params.get("name") in _RUNNING_TOOLS
        if not (is_run and CLIENT_ROOTS.is_wanted and _has_roots(context)) or params.get("requestState"):
            return None
        if not isinstance(answers := params.get("inputResponses"), dict):
            return {"resultType": "input_required", "inputRequests": {_QUESTION: {"method": "roots/list"}}}
        with suppress(ValidationError):
            await _take(types.ListRootsResult.model_validate(answers.get(_QUESTION)))
        return None


def _has_roots(context: Context) -> bool:
    capabilities = context.session.client_capabilities
    return capabilities is not None and capabilities.roots is not None


async def _take(answer: types.ListRootsResult) -> None:
    await CLIENT_ROOTS.replace(
        [root.model_dump(mode="json", by_alias=True, exclude_none=True) for root in answer.roots]
    )
