"""The MCP server: Callsheet's own tools over a gateway, for any transport and both protocol eras."""

import asyncio
import contextlib
import itertools
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, Protocol

import anyio
import mcp_types as types
from mcp.server.context import CallNext, ServerMiddleware
from mcp.server.lowlevel import Server
from mcp.shared.exceptions import MCPError
from mcp_types.version import MODERN_PROTOCOL_VERSIONS

from callsheet import __version__
from callsheet.core.policy import Caller
from callsheet.core.problems import CallRefused, quoted
from callsheet.directory.search import query_from
from callsheet.envelope.envelope import refusal_json
from callsheet.gateway.delivery import Pending
from callsheet.gateway.gateway import Gateway
from callsheet.gateway.job_request import JobRequest
from callsheet.gateway.requests import request_from, wait_from
from callsheet.runs.telemetry import is_exporting
from callsheet.serve import prompts, surface
from callsheet.serve.oversized import refuse_if_oversized
from callsheet.serve.prompts import Context
from callsheet.serve.results import tool_result
from callsheet.serve.tasks import Tasks
from callsheet.serve.tool_changes import ToolChanges

_PROGRESS_EVERY_S = 0.5
_GREETING_METHODS = ("initialize", "notifications/initialized")


class Front(Protocol):
    """What only the transport knows."""

    @property
    def keeps_sessions(self) -> bool: ...

    def caller_of(self, context: Context) -> Caller: ...

    def session_of(self, context: Context) -> str | None: ...

    def cancel_key_of(self, context: Context) -> str | None:
        """Where replicas note that this request was cancelled, if another replica could be the one to hear of it."""

    def carry(self, context: Context, delivery: Pending) -> None:
        """Take on saying whether a run's reply reached the caller."""


def build_server(gateway: Gateway, front: Front, changes: ToolChanges) -> Server[Any]:
    tasks = Tasks(gateway, front.caller_of)
    schemas = {tool["name"]: tool["inputSchema"] for tool in surface.tools([], gateway.local_caller.policy)}

    async def list_tools(context: Context, _: object) -> types.ListToolsResult:
        return types.ListToolsResult.model_validate(
            {"tools": surface.tools(gateway.connector_names, front.caller_of(context).policy)}
        )

    async def call_tool(context: Context, params: types.CallToolRequestParams) -> Any:
        if params.name not in schemas:
            advice = f"The tools are {', '.join(schemas)}. A connector's tools are called from inside a program."
            raise MCPError(types.INVALID_PARAMS, f"There is no tool {quoted(params.name)}. {advice}")
        try:
            refuse_if_oversized(params.arguments, gateway.settings.limits.max_code_bytes)
            if params.name == "search_tools":
                return tool_result(
                    await gateway.search(query_from(params.arguments or {}), front.caller_of(context)), ok=True
                )
            if params.name == "wait_for_run":
                return await _wait(gateway, front.caller_of(context), context, params)
            return await _execute(gateway, front, tasks, context, params)
        except CallRefused as refusal:
            return tool_result(refusal_json(refusal.problem), ok=False)

    async def instruct(ctx: Context, call_next: CallNext) -> Any:
        """Each caller is told of its own policy, and where there is a session, that it will hear of changes."""
        result = await call_next(ctx)
        if ctx.method in _GREETING_METHODS and front.keeps_sessions and gateway.settings.reload:
            if ctx.method == "initialize" and isinstance(result, dict):
                result["capabilities"]["tools"]["listChanged"] = True
            if (session := front.session_of(ctx)) is not None:
                changes.note_session(session, ctx.session)
        if ctx.method in ("initialize", "server/discover") and isinstance(result, dict):
            policy = front.caller_of(ctx).policy
            result["instructions"] = surface.instructions(gateway.connector_names, gateway.settings.limits, policy)
        return result

    server: Server[Any] = Server(
        "callsheet",
        version=__version__,
        on_list_tools=list_tools,
        on_call_tool=call_tool,
        get_tool_input_schema=schemas.get,
    )
    # The SDK marks `middleware` as provisional. Its version is bounded, and a test fails if this hook moves.
    server.middleware[:] = [*map(_only_when_traced, server.middleware), instruct]
    tasks.add_to(server)
    changes.add_to(server)
    return server


def _only_when_traced(tracing: ServerMiddleware[Any]) -> ServerMiddleware[Any]:
    """The SDK's own middleware makes a span for every request, even one that goes nowhere."""

    async def middleware(ctx: Context, call_next: CallNext) -> Any:
        is_traced = is_exporting() or "traceparent" in (ctx.meta or ())
        return await (tracing(ctx, call_next) if is_traced else call_next(ctx))

    return middleware


async def _execute(
    gateway: Gateway, front: Front, tasks: Tasks, context: Context, params: types.CallToolRequestParams
) -> types.CallToolResult | types.InputRequiredResult | dict[str, Any]:
    asked = request_from(params.arguments or {}, front.caller_of(context), read_only=params.name == "execute_read_code")
    background = asked.background or tasks.is_asked_for(context, params)
    asked = replace(asked, cancel_key=front.cancel_key_of(context), background=background)
    if (greeting := context.session.client_params) is not None:
        asked = replace(asked, client=greeting.client_info.name)
    may_prompt = prompts.can_elicit(context) and gateway.settings.policy.prompts
    if context.protocol_version in MODERN_PROTOCOL_VERSIONS:
        continuation = prompts.continuation(params.request_state, params.input_responses)
        asked = replace(asked, may_pause=may_prompt, continuation=continuation)
    elif may_prompt and context.session.can_send_request:
        asked = replace(asked, ask=prompts.asker(context))
    delivery = await gateway.execute(asked)
    front.carry(context, delivery)
    if isinstance(delivery, JobRequest) and tasks.is_welcome(context, params):
        return await tasks.answer(context, delivery)
    with _reporting_progress(context, delivery.progress):
        result = await delivery.result()
    if result.pause is not None:
        return prompts.input_required(result.pause)
    return tool_result(result.envelope_json, *result.blocks, ok=result.ok)


async def _wait(
    gateway: Gateway, caller: Caller, context: Context, params: types.CallToolRequestParams
) -> types.CallToolResult:
    asked = wait_from(params.arguments or {})
    with _reporting_progress(context, lambda: gateway.progress_of_job(asked.run or "", caller)):
        result = await gateway.wait_for_run(asked, caller)
    return tool_result(result.envelope_json, *result.blocks, ok=result.ok)


@contextlib.contextmanager
def _reporting_progress(context: Context, progress: Callable[[], str]) -> Iterator[None]:
    async def report() -> None:
        with contextlib.suppress(MCPError, anyio.ClosedResourceError, anyio.BrokenResourceError):
            for tick in itertools.count(1):
                await context.session.report_progress(tick, None, progress())
                await asyncio.sleep(_PROGRESS_EVERY_S)

    task = asyncio.create_task(report()) if (context.meta or {}).get("progress_token") is not None else None
    try:
        yield
    finally:
        if task is not None:
            task.cancel()
