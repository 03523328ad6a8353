"""Shows a job as an MCP task, under the job's own id. Nothing is kept here, so any replica can answer.

There are two forms on the wire. With the extension, the client declares it, each job becomes a task, and `tasks/get`
carries the result. In that of 2025-11-25, the client asks for a task, which makes its run a job, and fetches the result
with `tasks/result`.
"""

import asyncio
import json
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Any

import mcp_types as types
from mcp.server.context import CallNext
from mcp.server.lowlevel import Server
from mcp.shared.exceptions import MCPError
from mcp_types.version import MODERN_PROTOCOL_VERSIONS

from callsheet.core.problems import CallRefused, quoted
from callsheet.core.request import Result, WaitRequest
from callsheet.gateway.gateway import Gateway
from callsheet.jobs.request import JobRequest
from callsheet.records.job_documents import JOB_TTL_S, StoredJob
from callsheet.serve import questions
from callsheet.serve.front import Front, way_to_person
from callsheet.serve.prompts import Context
from callsheet.serve.results import tool_result
from callsheet.store.base import StoreError

Wire = dict[str, Any]

_EXTENSION = "io.modelcontextprotocol/tasks"
_ASKING_VERSION = "2025-11-25"
_TASK_TOOLS = ("execute_code", "execute_read_code")
_RELATED_TASK = "io.modelcontextprotocol/related-task"
_RESULT_POLL_S = 0.2
_MAX_CAUSE_LENGTH = 2_000
_CANCEL_WAIT_MS = 10_000
_POLL_INTERVAL_MS = (100, 2_000)  # the least and the most; between them, a quarter of the job's age


class _TaskParams(types.RequestParams):
    task_id: str


class _UpdateParams(_TaskParams):
    input_responses: dict[str, Any] | None = None


class Tasks:
    def __init__(self, gateway: Gateway, front: Front) -> None:
        self._gateway, self._front, self._caller_of = gateway, front, front.caller_of

    def add_to(self, server: Server[Any]) -> None:
        server.extensions[_EXTENSION] = {}
        server.add_request_handler("tasks/get", _TaskParams, self._get)
        server.add_request_handler("tasks/cancel", _TaskParams, self._cancel)
        server.add_request_handler("tasks/update", _UpdateParams, self._update)
        server.add_request_handler("tasks/result", _TaskParams, self._result)
        server.add_request_handler("tasks/list", types.PaginatedRequestParams, self._list)
        server.middleware.append(self._speak_asking_form)

    def is_asked_for(self, context: Context, params: types.CallToolRequestParams) -> bool:
        """Whether this call is to run as a job, whatever its arguments say."""
        return params.task is not None and self._may_be_asked(context.protocol_version)

    def is_welcome(self, context: Context, params: types.CallToolRequestParams) -> bool:
        """Whether a job that this call starts is to be answered with a task."""
        return _declares_extension(context) or self.is_asked_for(context, params)

    async def answer(self, context: Context, request: JobRequest) -> types.CallToolResult | Wire:
        """A task, as soon as any replica can find the job."""
        first = await request.result(as_a_task=True)
        try:
            job = await self._gateway.find_job(request.run_id, self._caller_of(context))
        except StoreError:
            job = None
        if job is None:  # The usual answer says why, or else how to wait for the job.
            return tool_result(first.envelope_json, *first.blocks, ok=first.ok)
        if context.protocol_version in MODERN_PROTOCOL_VERSIONS:
            return {"resultType": "task", **_task(job, is_extension=True)}
        return {"content": [], "structuredContent": {"task": _task(job, is_extension=False)}}

    def _may_be_asked(self, version: object) -> bool:
        return version == _ASKING_VERSION and self._gateway.settings.limits.max_jobs > 0

    async def _speak_asking_form(self, ctx: Context, call_next: CallNext) -> Any:
        """The SDK passes only a tool's result for `tools/call`, so a task travels inside one as far as here."""
        params = ctx.params or {}
        is_asked = (
            ctx.method == "tools/call" and params.get("task") is not None and self._may_be_asked(ctx.protocol_version)
        )
        if is_asked and params.get("name") not in _TASK_TOOLS:
            raise MCPError(types.METHOD_NOT_FOUND, f"Only {' and '.join(_TASK_TOOLS)} can run as tasks.")
        result = await call_next(ctx)
        if not isinstance(result, dict):
            return result
        if is_asked:
            return result.get("structuredContent") or _refuse(result["content"][0]["text"])
        if ctx.method == "initialize":
            result["capabilities"].pop("extensions", None)
            if self._may_be_asked(result["protocolVersion"]):
                result["capabilities"]["tasks"] = {"list": {}, "cancel": {}, "requests": {"tools": {"call": {}}}}
        elif ctx.method == "tools/list" and self._may_be_asked(ctx.protocol_version):
            for tool in result["tools"]:
                if tool["name"] in _TASK_TOOLS:
                    tool["execution"] = {"taskSupport": "optional"}
        return result

    async def _get(self, context: Context, params: _TaskParams) -> Wire:
        is_extension = _admit(context, in_extension=True, in_asking_form=True)
        job = await self._required(context, params.task_id)
        task = _task(job, is_extension=is_extension)
        modes, _ = way_to_person(self._gateway, self._front, context)
        if job.state == "running" and (
            asked := await self._gateway.open_questions(job.run, self._caller_of(context), modes)
        ):
            task |= {"status": "input_required", "statusMessage": "A server has a question for the person."}
            task |= {"inputRequests": questions.input_requests(asked)} if is_extension else {}
        if is_extension and task["status"] == "completed":
            task["result"] = {"resultType": "complete", **_result_of(job)}
        return task

    async def _update(self, context: Context, params: _UpdateParams) -> Wire:
        _admit(context, in_extension=True, in_asking_form=False)
        job, answers = await self._required(context, params.task_id), questions.answers_in(params.input_responses)
        with _as_protocol_errors():
            await self._gateway.answer_questions(job.run, self._caller_of(context), answers)
        return {}

    async def _cancel(self, context: Context, params: _TaskParams) -> Wire:
        is_extension = _admit(context, in_extension=True, in_asking_form=True)
        job, caller = await self._required(context, params.task_id), self._caller_of(context)
        if is_extension:
            if job.state != "ended":
                with _as_protocol_errors():
                    await self._gateway.cancel_job(job.run, caller)
            return {}
        if job.state != "ended":  # In this form the answer says that the task has been cancelled, so it waits for that.
            with _as_protocol_errors():
                await self._gateway.wait_for_run(WaitRequest(job.run, _CANCEL_WAIT_MS, cancel=True), caller)
            job = await self._required(context, job.run)
            if (task := _task(job, is_extension=False))["status"] in ("cancelled", "working"):
                return task | {"status": "cancelled"}
        raise MCPError(types.INVALID_PARAMS, f"Task {job.run} has already ended, so it cannot be cancelled.")

    async def _result(self, context: Context, params: _TaskParams) -> Wire:
        _admit(context, in_extension=False, in_asking_form=True)
        modes, relay = way_to_person(self._gateway, self._front, context, {_RELATED_TASK: {"taskId": params.task_id}})
        while (job := await self._required(context, params.task_id)).state != "ended":
            if relay is not None:
                await self._gateway.put_to_person(job.run, self._caller_of(context), modes, relay)
            await asyncio.sleep(_RESULT_POLL_S)
        return _result_of(job) | {"_meta": {_RELATED_TASK: {"taskId": job.run}}}

    async def _list(self, context: Context, params: types.PaginatedRequestParams) -> Wire:
        _admit(context, in_extension=False, in_asking_form=True)
        if params.cursor:
            raise MCPError(types.INVALID_PARAMS, "The list of tasks has one page, so it takes no cursor.")
        with _as_protocol_errors():
            jobs = await self._gateway.list_jobs(self._caller_of(context))
        return {"tasks": [_task(job, is_extension=False) for job in jobs]}

    async def _required(self, context: Context, task_id: str) -> StoredJob:
        with _as_protocol_errors():
            job = await self._gateway.find_job(task_id, self._caller_of(context))
        if job is None:
            reason = "A task lasts a day after it ends, and belongs to its caller."
            raise MCPError(types.INVALID_PARAMS, f"There is no task {quoted(task_id)}. {reason}")
        return job


def _declares_extension(context: Context) -> bool:
    if context.protocol_version not in MODERN_PROTOCOL_VERSIONS:
        return False
    capabilities = context.session.client_capabilities
    return capabilities is not None and _EXTENSION in (capabilities.extensions or {})


def _admit(context: Context, *, in_extension: bool, in_asking_form: bool) -> bool:
    """Refuse a method that the client's form does not have. Gives whether that form is the extension."""
    is_extension = context.protocol_version in MODERN_PROTOCOL_VERSIONS
    if not (in_extension if is_extension else in_asking_form):
        raise MCPError(types.METHOD_NOT_FOUND, "Method not found", context.method)
    if is_extension and not _declares_extension(context):
        required: Wire = {"requiredCapabilities": {"extensions": {_EXTENSION: {}}}}
        raise MCPError(types.MISSING_REQUIRED_CLIENT_CAPABILITY, f"This needs the extension {_EXTENSION}.", required)
    return is_extension


@contextmanager
def _as_protocol_errors() -> Iterator[None]:
    try:
        yield
    except (StoreError, CallRefused):
        raise MCPError(types.INTERNAL_ERROR, "The store cannot be reached just now. Ask again.") from None


def _refuse(envelope_json: str) -> Wire:
    """A client that asked for a task takes nothing else for an answer, except a JSON-RPC error."""
    envelope = json.loads(envelope_json)
    error = envelope.get("error", envelope)
    code = types.INVALID_PARAMS if error.get("code") == "invalid_args" else types.INTERNAL_ERROR
    raise MCPError(code, " ".join(filter(None, (error.get("message"), error.get("hint")))), envelope)


def _task(job: StoredJob, *, is_extension: bool) -> Wire:
    began_at, updated_at = job.about.began_at, job.stored_at or time.time()
    age_ms = max(round((updated_at - began_at) * 1000), 0)
    least_ms, most_ms = _POLL_INTERVAL_MS
    status, message = _standing(job, is_extension=is_extension)
    return {
        "taskId": job.run,
        "status": status,
        **({"statusMessage": message} if message else {}),
        "createdAt": _timestamp(began_at),
        "lastUpdatedAt": _timestamp(updated_at),
        "ttlMs" if is_extension else "ttl": age_ms + JOB_TTL_S * 1000,
        "pollIntervalMs" if is_extension else "pollInterval": min(max(age_ms // 4, least_ms), most_ms),
    }


def _standing(job: StoredJob, *, is_extension: bool) -> tuple[str, str]:
    """The task's status, and its message."""
    if job.state == "running" or job.result is None:
        return "working", job.progress.text
    if job.state == "waiting":  # `input_required` would mean that the client can answer, and it cannot.
        how = f"`callsheet approve {job.run}`, or on the operator page"
        return "working", f"Waiting for a person to approve its calls, with {how}. It then goes on by itself."
    if job.result.ok:
        return "completed", ""
    if job.result.code == "cancelled":
        return "cancelled", f'The job was cancelled. wait_for_run with run: "{job.run}" says which writes it made.'
    # The extension keeps `failed` for JSON-RPC errors. The earlier form also uses it for a result with `isError`.
    return "completed" if is_extension else "failed", _why_it_failed(job.run, job.result)


def _why_it_failed(run: str, result: Result) -> str:
    """Some clients fetch no result of a failed task, so this is all that the agent hears of it."""
    envelope = json.loads(result.envelope_json)
    error, writes = envelope.get("error", {}), envelope.get("writes", {})
    counts = ", ".join(f"{count} {status}" for status, count in writes.items())
    parts = (
        f"The job ended with {result.code}: {error.get('message', '')}"[:_MAX_CAUSE_LENGTH],
        counts and f"Its writes: {counts}.",
        error.get("hint"),
        f'wait_for_run with run: "{run}" gives its envelope.',
    )
    return "\n".join(filter(None, parts)).encode("utf-8", "backslashreplace").decode()


def _result_of(job: StoredJob) -> Wire:
    assert job.result is not None
    result = tool_result(job.result.envelope_json, *job.result.blocks, ok=job.result.ok)
    return result.model_dump(mode="json", by_alias=True, exclude_none=True, exclude={"result_type"})


def _timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
