"""The MCP server: Callsheet's own tools over a gateway, for any transport and both protocol eras."""

import asyncio
import contextlib
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import anyio
import mcp_types as types
from mcp.server.context import CallNext, ServerMiddleware
from mcp.server.lowlevel import Server
from mcp.shared.exceptions import MCPError
from mcp_types.version import MODERN_PROTOCOL_VERSIONS
from msgspec.structs import replace

from callsheet import __version__
from callsheet.config.per_caller import LOCAL
from callsheet.core.arguments import text_in
from callsheet.core.policy import Caller
from callsheet.core.problems import CallRefused, quoted
from callsheet.core.request import Result, RunRequest
from callsheet.directory.search import Query, query_from
from callsheet.envelope.envelope import refusal_json
from callsheet.gateway.direct_tools import DirectTools
from callsheet.gateway.gateway import Gateway
from callsheet.gateway.requests import request_from, wait_from
from callsheet.jobs.request import JobRequest
from callsheet.runs.delivery import Pending
from callsheet.runs.telemetry import is_exporting
from callsheet.serve import prompts, questions, surface
from callsheet.serve.direct_changes import DirectChanges
from callsheet.serve.front import Front, way_to_person
from callsheet.serve.oversized import refuse_if_oversized
from callsheet.serve.prompts import Context
from callsheet.serve.results import tool_result
from callsheet.serve.rounds import Rounds
from callsheet.serve.server_prompts import PromptHandlers
from callsheet.serve.tasks import Tasks
from callsheet.serve.tool_changes import ToolChanges

_PROGRESS_EVERY_S = 0.5
_GREETING_METHODS = ("initialize", "notifications/initialized")


def build_server(gateway: Gateway, front: Front, changes: ToolChanges, time_zone: str | None = None) -> Server[Any]:
    """`time_zone` is the person's, which is known only where Callsheet runs on their own machine."""
    tasks, server_prompts = Tasks(gateway, front), PromptHandlers(gateway, front)
    schemas = {tool["name"]: tool["inputSchema"] for tool in surface.tools([], gateway.local_caller.policy)}
    direct = DirectTools(gateway.for_operator(), schemas.keys())
    direct_changes = DirectChanges(gateway, direct, changes.announce)

    async def list_tools(context: Context, _: object) -> types.ListToolsResult:
        caller = front.caller_of(context)
        takes_sign_ins = caller.name != LOCAL and bool(gateway.live.config.per_caller)
        tools = surface.tools(gateway.connector_names, caller.policy, takes_sign_ins=takes_sign_ins)
        return types.ListToolsResult.model_validate({"tools": [*tools, *await direct_changes.list_and_watch(caller)]})

    async def as_execute_call(caller: Caller, params: types.CallToolRequestParams) -> types.CallToolRequestParams:
        """A direct tool that is listed as read-only runs where it cannot write."""
        if (tool := await direct.find(caller, params.name)) is None:
            advice = f"The tools are {', '.join(schemas)}. A connector's tools are called from inside a program."
            raise MCPError(types.INVALID_PARAMS, f"There is no tool {quoted(params.name)}. {advice}")
        name = "execute_read_code" if tool.is_read(caller.policy) else "execute_code"
        return params.model_copy(update={"name": name, "arguments": tool.as_run(params.arguments or {})})

    async def call_tool(context: Context, params: types.CallToolRequestParams) -> Any:
        if params.name not in schemas:
            params = await as_execute_call(front.caller_of(context), params)
        elif "save" in (params.arguments or ()):
            await direct_changes.watch(front.caller_of(context))
        try:
            refuse_if_oversized(params.arguments, gateway.settings.limits.max_code_bytes)
            if "sign_in" in (params.arguments or ()) and (
                answer := await _confirm_sign_in(gateway, front, context, params)
            ):
                return answer
            if params.name == "search_tools":
                return tool_result(
                    await gateway.search(query_from(params.arguments or {}), front.caller_of(context)), ok=True
                )
            if params.name == "wait_for_run":
                return await _wait(gateway, front, context, params)
            return await _execute(gateway, front, tasks, context, params)
        except CallRefused as refusal:
            return tool_result(refusal_json(refusal.problem), ok=False)

    async def instruct(ctx: Context, call_next: CallNext) -> Any:
        """Each caller is told of its own policy, and where there is a session, that it will hear of changes."""
        result = await call_next(ctx)
        if ctx.method in _GREETING_METHODS and front.keeps_sessions and changes.are_possible:
            if ctx.method == "initialize" and isinstance(result, dict):
                result["capabilities"]["tools"]["listChanged"] = True
            if (session := front.session_of(ctx)) is not None:
                changes.note_session(session, ctx.session, front.caller_of(ctx).name)
        if ctx.method in ("initialize", "server/discover") and isinstance(result, dict):
            policy, limits = front.caller_of(ctx).policy, gateway.settings.limits
            result["instructions"] = surface.instructions(gateway.connector_names, limits, policy, time_zone)
        return result

    server: Server[Any] = Server(
        "callsheet",
        version=__version__,
        on_list_tools=list_tools,
        on_call_tool=call_tool,
        on_list_prompts=server_prompts.on_list,
        on_get_prompt=server_prompts.on_get,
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


async def _confirm_sign_in(
    gateway: Gateway, front: Front, context: Context, params: types.CallToolRequestParams
) -> types.CallToolResult | None:
    """Any tool takes the code, and then does whatever else it was asked. Raises CallRefused."""
    arguments, caller = params.arguments or {}, front.caller_of(context)
    code = text_in(arguments, "sign_in")
    del arguments["sign_in"]
    if not code or params.request_state:  # A request that is sent again has given its code before.
        return None
    connector = await gateway.confirm_sign_in(caller, code)
    if params.name != "search_tools" and any(arguments.values()):
        return None
    query = query_from(arguments) if arguments.get("query") else Query(connector=connector)
    return tool_result(f"Signed in to {connector}.\n\n{await gateway.search(query, caller)}", ok=True)


async def _execute(
    gateway: Gateway, front: Front, tasks: Tasks, context: Context, params: types.CallToolRequestParams
) -> types.CallToolResult | types.InputRequiredResult | dict[str, Any]:
    caller, rounds = front.caller_of(context), Rounds(params.request_state)

    async def result_of(delivery: Pending) -> Result:
        front.carry(context, delivery)
        with _reporting_progress(context, delivery.progress):
            return await delivery.result()

    delivery: Pending
    if (run := questions.run_in(rounds.state)) is not None:
        delivery = gateway.go_on(run, caller, questions.answers_in(params.input_responses))
    else:
        delivery = await gateway.execute(_run_request(gateway, front, tasks, context, params))
    if isinstance(delivery, JobRequest) and tasks.is_welcome(context, params):
        front.carry(context, delivery)
        return await tasks.answer(context, delivery)
    result = await result_of(delivery)
    if rounds.are_spent and result.inquiry is not None:
        result = await result_of(gateway.go_on_as_job(result.inquiry.run, caller))
    if rounds.are_spent and result.pause is not None:
        asked = _run_request(gateway, front, tasks, context, params)
        result = await result_of(await gateway.go_on_unprompted(asked, result.pause))
    return _on_the_wire(result, rounds)


def _run_request(
    gateway: Gateway, front: Front, tasks: Tasks, context: Context, params: types.CallToolRequestParams
) -> RunRequest:
    """Raises CallRefused."""
    asked = request_from(params.arguments or {}, front.caller_of(context), read_only=params.name == "execute_read_code")
    modes, relay = way_to_person(gateway, front, context)
    greeting = context.session.client_params
    asked = replace(
        asked,
        cancel_key=front.cancel_key_of(context),
        background=asked.background or tasks.is_asked_for(context, params),
        client=greeting.client_info.name if greeting else None,
        question_modes=modes,
        relay=relay,
    )
    if context.protocol_version in MODERN_PROTOCOL_VERSIONS:
        continuation = prompts.continuation(Rounds(params.request_state).state, params.input_responses)
        return replace(asked, may_pause="form" in modes, continuation=continuation)
    return replace(asked, ask=prompts.asker(context)) if "form" in modes and front.keeps_sessions else asked


async def _wait(
    gateway: Gateway, front: Front, context: Context, params: types.CallToolRequestParams
) -> types.CallToolResult | types.InputRequiredResult:
    caller, (modes, relay) = front.caller_of(context), way_to_person(gateway, front, context)
    asked = replace(wait_from(params.arguments or {}), question_modes=modes, relay=relay)
    rounds = Rounds(params.request_state)
    if (run := questions.run_in(rounds.state)) is not None:
        await gateway.answer_questions(run, caller, questions.answers_in(params.input_responses))
    with _reporting_progress(context, lambda: gateway.progress_of_job(asked.run or "", caller)):
        return _on_the_wire(await gateway.wait_for_run(asked, caller, may_inquire=not rounds.are_spent), rounds)


def _on_the_wire(result: Result, rounds: Rounds) -> types.CallToolResult | types.InputRequiredResult:
    if result.inquiry is not None:
        return rounds.counting(questions.input_required(result.inquiry))
    if result.pause is not None:
        return rounds.counting(prompts.input_required(result.pause))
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
