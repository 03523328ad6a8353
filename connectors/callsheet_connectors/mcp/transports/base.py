"""A transport carries JSON-RPC to one server. It is the SDK's `Dispatcher`, so the SDK's session runs on top of it.

The SDK's own transports report every HTTP status, reset and timeout as the same few errors, and cannot say whether a
request left this process. A write's status depends on exactly those facts, so these transports keep them in a `Fault`.

The SDK calls `Dispatcher.run` provisional. It is therefore held to one minor version, and
tests/connectors/test_library_interfaces.py fails when the method changes.
"""

import asyncio
import itertools
import logging
import secrets
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Coroutine, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any, cast

import anyio
import anyio.abc
from mcp.shared.dispatcher import CallOptions, DispatchContext, OnNotify, OnNotifyIntercept, OnRequest
from mcp.shared.exceptions import MCPError
from mcp_types import INVALID_PARAMS

from callsheet_connectors.faults import Fault
from callsheet_connectors.heavy_results import UnreadResult, read_in_steps
from callsheet_connectors.jsontext import TooDeepError, encode
from callsheet_connectors.mcp.transports.jsonrpc import TOO_DEEP, Answer, Inbound, finite_number
from callsheet_connectors.outcomes import Attempt, Reply
from callsheet_connectors.tasks import TaskOwner
from callsheet_connectors.timeout import CallTimeout

logger = logging.getLogger(__name__)

Headers = Mapping[str, str]
# It is given the question's parameters, and the request on whose response it came, and gives the result.
OnQuestion = Callable[[object, Attempt | None], Awaitable[Mapping[str, Any]]]

_UNCANCELLABLE = ("initialize", "server/discover")
_NEEDED_CAPABILITIES = ("tools", "prompts", "resources")
_MAX_SIDE_MESSAGES = 1024
_MAX_OPEN_QUESTIONS = 256
_SIDE_MESSAGE_TIMEOUT_S = 5
_FLUSH_TIMEOUT_S = 0.3


class Transport(ABC):
    kind: str

    def __init__(self) -> None:
        self.ended: asyncio.Future[Fault] = asyncio.get_running_loop().create_future()
        self.on_tools_changed: Callable[[], None] = lambda: None
        self.on_question: OnQuestion | None = None
        self.on_flood: Callable[[Attempt | None], None] = lambda _: None  # for a question that is one too many
        self.on_late_answer: Callable[[int], None] = lambda _: None  # to a request that nobody waits for any more
        self.session_token = ""  # It stays empty unless the server keeps state for this transport.
        self.timeouts_by_progress_token: dict[str, CallTimeout] = {}
        self._ids = itertools.count(1)
        self._on_request: OnRequest | None = None
        self._open_questions: dict[object, asyncio.Task[None]] = {}  # by the server's id
        self._tasks = TaskOwner(self._end_after_error)
        self._side_messages = TaskOwner(self._end_after_error)

    @abstractmethod
    async def open(self) -> None:
        """Make the transport usable, or raise a Fault. It must be closed either way."""

    @abstractmethod
    async def _exchange(self, request_id: int, body: bytes, headers: Headers, attempt: Attempt) -> Reply:
        """Send a request and wait for its answer."""

    @abstractmethod
    async def _send(self, body: bytes, headers: Headers, attempt: Attempt) -> None:
        """Send a message without waiting for an answer."""

    @abstractmethod
    async def _release(self) -> None:
        """Give back the process or the connections, in bounded time."""

    def set_version(self, version: str) -> None:  # noqa: B027
        """Take note of the negotiated protocol version."""

    async def listen(self) -> None:
        """Hear the server's own messages, until their stream ends. Raises a Fault."""
        await asyncio.wait([self.ended])

    async def wait_until_listening(self) -> None:  # noqa: B027
        """Give `listen` a moment to open its stream. A question that a server sends before then is lost."""

    def stderr_tail(self) -> str:
        """The last that a server's process wrote to explain itself."""
        return ""

    async def request(self, method: str, params: Mapping[str, Any] | None, headers: Headers, attempt: Attempt) -> Reply:
        """Raises a Fault. Cancelled, it returns at once and tells the server in the background."""
        if self.ended.done():
            raise replace(self.ended.result(), stale=True)
        request_id = attempt.request_id = next(self._ids)
        message: dict[str, Any] = {"jsonrpc": "2.0", "id": request_id, "method": method}
        if params:
            message["params"] = params
        try:
            reply = await self._exchange(request_id, encode(message), headers, attempt)
        except asyncio.CancelledError:
            if attempt.sent and method not in _UNCANCELLABLE:
                self._cancel_request(request_id)
            raise
        if not isinstance(reply.result, UnreadResult):
            return reply
        try:
            return Reply(await read_in_steps(reply.result), reply.size_bytes)
        except TooDeepError:
            raise Fault("oversized", f"sent a result that {TOO_DEEP}") from None

    async def close(self) -> None:
        self._end(Fault("lost", "was closed"))
        await self._side_messages.wait(_FLUSH_TIMEOUT_S)
        self._side_messages.cancel()
        self._tasks.cancel()
        await self._release()

    def spawn(self, work: Coroutine[Any, Any, None]) -> None:
        """Run work that ends with the transport at the latest."""
        self._tasks.spawn(work)

    def send_aside(self, work: Callable[[], Coroutine[Any, Any, None]]) -> None:
        """Send a message that no call waits for, such as a cancel. It may fail, and in a flood it is skipped."""

        async def bounded() -> None:
            with suppress(Fault, TimeoutError):
                async with asyncio.timeout(_SIDE_MESSAGE_TIMEOUT_S):
                    await work()

        if len(self._side_messages) < _MAX_SIDE_MESSAGES and not self.ended.done():
            self._side_messages.spawn(bounded())

    async def send_raw_request(
        self, method: str, params: Mapping[str, Any] | None, opts: CallOptions | None = None
    ) -> dict[str, Any]:
        reply = await self.request(method, params, (opts or {}).get("headers", {}), Attempt())
        return _completed_greeting(reply.result) if method == "initialize" else dict(reply.result)

    async def notify(self, method: str, params: Mapping[str, Any] | None, opts: CallOptions | None = None) -> None:
        message = {"jsonrpc": "2.0", "method": method, **({"params": params} if params else {})}
        try:
            await self._send(encode(message), (opts or {}).get("headers", {}), Attempt())
        except Fault as fault:
            # Some servers refuse this notice and work all the same. If this one does not, its next request shows it.
            if method != "notifications/initialized" or fault.kind != "refused" or fault.status == 401:
                raise

    async def run(
        self,
        on_request: OnRequest,
        on_notify: OnNotify,
        on_notify_intercept: OnNotifyIntercept | None = None,
        *,
        task_status: anyio.abc.TaskStatus[None] = anyio.TASK_STATUS_IGNORED,
    ) -> None:
        """Let the SDK answer the server's requests. Its notifications go to `_handle_inbound` alone."""
        self._on_request = on_request
        task_status.started()
        await asyncio.wait([self.ended])

    def _end(self, fault: Fault) -> None:
        if not self.ended.done():
            self.ended.set_result(fault)

    def _cancel_request(self, request_id: int) -> None:
        notice = {"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": request_id}}
        self.send_aside(lambda: self._send(encode(notice), {}, Attempt()))

    def _handle_inbound(self, message: Inbound, arrived_with: Attempt | None = None) -> None:
        if message.request_id is not None:
            if message.method == "elicitation/create" and len(self._open_questions) < _MAX_OPEN_QUESTIONS:
                self._take_question(message, arrived_with)
                return
            if message.method == "elicitation/create":
                self.on_flood(arrived_with)
            self.send_aside(lambda: self._answer(message))
        elif message.method == "notifications/cancelled" and message.params:
            withdrawn = message.params.get("requestId")
            if isinstance(withdrawn, int | str) and withdrawn in self._open_questions:
                self._open_questions[withdrawn].cancel()
        elif message.method == "notifications/tools/list_changed":
            self.on_tools_changed()
        elif message.method == "notifications/progress" and message.params:
            self._pass_on_progress(message.params)

    def _take_question(self, request: Inbound, arrived_with: Attempt | None) -> None:
        """Which calls are in flight is decided now, before a later message can end one or begin another."""
        if self.on_question is None or self.ended.done() or request.request_id in self._open_questions:
            return
        answering = self.on_question(request.params, arrived_with)

        async def answer() -> None:
            reply = encode({"jsonrpc": "2.0", "id": request.request_id, "result": await answering})
            self.send_aside(lambda: self._send(reply, {}, Attempt()))

        task = self._open_questions[request.request_id] = self._tasks.spawn(answer())
        task.add_done_callback(lambda _: self._open_questions.pop(request.request_id))

    def _pass_on_progress(self, report: Mapping[str, Any]) -> None:
        if timeout := self.timeouts_by_progress_token.get(str(report.get("progressToken"))):
            progress, total = finite_number(report.get("progress")), finite_number(report.get("total"))
            message = report.get("message")
            timeout.note_progress(progress, total, message if isinstance(message, str) else None)

    async def _answer(self, request: Inbound) -> None:
        if self._on_request is None:
            return
        reply: dict[str, Any] = {"jsonrpc": "2.0", "id": request.request_id}
        try:
            # All that a client session reads from its context is `request_id`.
            reply["result"] = await self._on_request(
                cast(DispatchContext[Any], request), request.method, request.params
            )
        except MCPError as error:
            reply["error"] = {"code": error.code, "message": error.message}
        except ValueError:
            reply["error"] = {"code": INVALID_PARAMS, "message": "Invalid request parameters"}
        await self._send(encode(reply), {}, Attempt())

    def _end_after_error(self, error: BaseException) -> None:
        """Only the error's type is told, because a library's message may quote a URL or a header."""
        logger.error("A %s connection was dropped after an unexpected %s.", self.kind, type(error).__name__)
        self._end(Fault("lost", f"was dropped after an unexpected {type(error).__name__}"))


class DuplexTransport(Transport):
    """A transport whose answers all arrive on one stream, in any order."""

    def __init__(self) -> None:
        super().__init__()
        self.session_token = secrets.token_hex(8)
        self._waiting: dict[int, asyncio.Future[Reply | Fault]] = {}

    async def _exchange(self, request_id: int, body: bytes, headers: Headers, attempt: Attempt) -> Reply:
        waiter: asyncio.Future[Reply | Fault] = asyncio.get_running_loop().create_future()
        self._waiting[request_id] = waiter
        try:
            await self._send(body, headers, attempt)
            outcome = await waiter
        finally:
            del self._waiting[request_id]
        if isinstance(outcome, Fault):
            raise outcome
        return outcome

    def _receive(self, messages: list[Answer | Inbound]) -> None:
        for message in messages:
            if isinstance(message, Inbound):
                self._handle_inbound(message)
            elif (waiter := self._waiting.get(message.request_id or 0)) and not waiter.done():
                waiter.set_result(message.outcome)
            elif message.request_id is not None:
                self.on_late_answer(message.request_id)

    def _end(self, fault: Fault) -> None:
        super()._end(fault)
        for waiter in self._waiting.values():
            if not waiter.done():
                waiter.set_result(replace(self.ended.result()))


def _completed_greeting(greeting: Mapping[str, Any]) -> dict[str, Any]:
    """The SDK insists on a name, a version and capabilities, of which Callsheet needs little."""
    about, capabilities = greeting.get("serverInfo"), greeting.get("capabilities")
    about = about if isinstance(about, dict) else {}
    names = {key: str(about.get(key, "")) for key in ("name", "version")}
    # PHP writes an empty object as [], and some servers write `true` or null for one.
    offered = capabilities.items() if isinstance(capabilities, dict) else ()
    kept = {
        name: _flags_of(each) for name, each in offered if name in _NEEDED_CAPABILITIES and each not in (None, False)
    }
    instructions = said if isinstance(said := greeting.get("instructions"), str) else None
    version = greeting.get("protocolVersion")
    return {"protocolVersion": version, "serverInfo": names, "capabilities": kept, "instructions": instructions}


def _flags_of(capability: object) -> dict[str, bool]:
    return {"listChanged": isinstance(capability, dict) and capability.get("listChanged") in (True, "true")}
