"""Follows a call that the server runs as an MCP task, until it has a result.

There are two forms on the wire. In that of 2025-11-25 the client asks for a task, polls `tasks/get` for its status, and
fetches the result with `tasks/result`. In the extension `io.modelcontextprotocol/tasks` the server chooses to answer
with a task, and `tasks/get` carries the result too. In both, `tasks/cancel` stops the task.
"""

import asyncio
import dataclasses
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from typing import Any

from msgspec.structs import replace

from callsheet_connectors.faults import Fault
from callsheet_connectors.mcp.transports.base import Transport
from callsheet_connectors.mcp.transports.jsonrpc import finite_number, rpc_refusal
from callsheet_connectors.outcomes import Reply
from callsheet_connectors.timeout import CallTimeout

EXTENSION = "io.modelcontextprotocol/tasks"

_FINAL_STATUSES = ("completed", "failed", "cancelled")
_DEFAULT_POLL_INTERVAL_S = 0.5
_MIN_POLL_INTERVAL_S = 0.02
_RETRY_WAITS_S = (0.1, 0.5, 2, 5)


def requires_task(tool: Mapping[str, Any]) -> bool:
    """Whether a listed tool must be asked for a task. One that merely allows it answers sooner without."""
    execution = tool.get("execution")
    return isinstance(execution, dict) and execution.get("taskSupport") == "required"


def is_task(reply: Reply, *, was_asked_for: bool) -> bool:
    return reply.result.get("resultType") == "task" or (was_asked_for and isinstance(reply.result.get("task"), dict))


class ServerTask:
    def __init__(
        self,
        created: Reply,
        transport: Transport,
        request: Callable[[str, dict[str, Any]], Awaitable[Reply]],
        answers_to: Callable[[Mapping[str, Any]], Awaitable[dict[str, Any]]],
        timeout: CallTimeout,
    ) -> None:
        self._transport, self._request, self._timeout = transport, request, timeout
        self._answers_to = answers_to
        self._answered: set[str] = set()  # A poll may still list a question that has been answered.
        self._is_extension = created.result.get("resultType") == "task"
        self._state: Mapping[str, Any] = created.result if self._is_extension else created.result["task"]
        self._id = self._state.get("taskId")

    async def result(self) -> Reply:
        """Raises a Fault. However this ends, a task that may still be running is asked to stop."""
        if not isinstance(self._id, str):
            raise Fault("garbled", "started a task that has no id")
        try:
            self._report_progress()
            return await (self._poll_for_result() if self._is_extension else self._poll_and_fetch_result())
        except (Fault, asyncio.CancelledError):
            if self._status not in _FINAL_STATUSES:
                self._transport.send_aside(self._cancel)
            raise

    @property
    def _status(self) -> object:
        return self._state.get("status")

    @property
    def _message(self) -> str:
        message = self._state.get("statusMessage")
        return message if isinstance(message, str) else ""

    async def _poll_for_result(self) -> Reply:
        while True:
            reply = await self._poll()
            match self._state:
                case {"status": "completed", "result": dict(result)}:
                    return Reply(result, reply.size_bytes)
                case {"status": "completed"}:
                    raise Fault("garbled", "completed a task with no result")
                case {"status": "failed"}:
                    raise rpc_refusal(self._state.get("error") or self._message)
                case {"status": "cancelled"}:
                    raise self._cancelled_by_server()
                case {"status": "input_required", "inputRequests": dict(requests)}:
                    await self._answer({key: each for key, each in requests.items() if key not in self._answered})

    async def _answer(self, requests: dict[str, Any]) -> None:
        if requests:
            answers = await self._answers_to({"inputRequests": requests})
            self._answered.update(answers)
            try:
                await self._request("tasks/update", {"taskId": self._id, "inputResponses": answers})
            except Fault as fault:
                raise _as_lost_task(fault) from None

    async def _poll_and_fetch_result(self) -> Reply:
        # A task that needs input puts its question while `tasks/result` is open.
        while self._status not in (*_FINAL_STATUSES, "input_required"):
            await self._poll()
        if self._status == "cancelled":
            raise self._cancelled_by_server()
        following = asyncio.create_task(self._follow_progress())
        try:
            reply = await self._ask("tasks/result")
        except Fault as fault:
            is_the_tools_own_error = self._status != "completed" and fault.rpc_code is not None and not fault.status
            raise (fault if is_the_tools_own_error else _as_lost_task(fault)) from None
        finally:
            following.cancel()
        return replace(reply, result={**reply.result, "isError": True}) if self._status == "failed" else reply

    async def _follow_progress(self) -> None:
        """After its question a task can work on for long, and only its progress keeps the call from timing out."""
        with suppress(Fault):  # The request for the result meets the same fault.
            while self._status not in _FINAL_STATUSES:
                await self._poll()

    async def _poll(self) -> Reply:
        """Read the task's state again. Only a change in it counts as progress, or a stuck task would never time out."""
        if self._status not in _FINAL_STATUSES:
            await asyncio.sleep(self._poll_interval_s())
        try:
            reply = await self._ask("tasks/get")
        except Fault as fault:
            raise _as_lost_task(fault) from None
        earlier, self._state = self._state, reply.result
        if any(earlier.get(key) != self._state.get(key) for key in ("status", "statusMessage", "lastUpdatedAt")):
            self._report_progress()
        return reply

    def _poll_interval_s(self) -> float:
        """The server's own interval, unless the call would time out before it had been polled a few times."""
        asked_ms = finite_number(self._state.get("pollIntervalMs" if self._is_extension else "pollInterval"))
        asked_s = _DEFAULT_POLL_INTERVAL_S if asked_ms is None else asked_ms / 1000
        return max(min(asked_s, self._timeout.seconds / 3), _MIN_POLL_INTERVAL_S)

    async def _ask(self, method: str) -> Reply:
        """Asking about a task changes nothing, so it is tried again through a short outage."""
        for wait_s in _RETRY_WAITS_S:
            try:
                return await self._request(method, {"taskId": self._id})
            except Fault as fault:
                if not _may_pass(fault) or self._transport.ended.done():
                    raise
                await asyncio.sleep(max(wait_s, (fault.retry_after_ms or 0) / 1000))
        return await self._request(method, {"taskId": self._id})

    async def _cancel(self) -> None:
        await self._request("tasks/cancel", {"taskId": self._id})

    def _report_progress(self) -> None:
        self._timeout.note_progress(None, None, self._message)

    def _cancelled_by_server(self) -> Fault:
        return Fault("refused", "cancelled the task of this call", self._message)


def _may_pass(fault: Fault) -> bool:
    status = fault.status or 0
    return fault.kind in ("unreached", "lost") or status in (408, 429) or status >= 500


def _as_lost_task(fault: Fault) -> Fault:
    """A refusal here is about the task's id. Left as it is, it would read as a refusal of the call's arguments."""
    if fault.kind != "refused" or fault.status == 401 or fault.insufficient_scope:
        return fault
    return dataclasses.replace(fault, kind="lost", summary=f"lost the task of this call (it {fault.summary})")
