"""One MCP server, as its owner sees it: calls that end in a Reply or a Failure, and never hang."""

import asyncio
import dataclasses
import logging
import time
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, TypeVar

from msgspec.structs import replace

from callsheet_connectors.addresses import origin_of
from callsheet_connectors.auth.credentials import Credentials
from callsheet_connectors.auth.sign_in import SignIn
from callsheet_connectors.auth.store import TokenStore
from callsheet_connectors.classify import INVALID_PARAMS, failure_of
from callsheet_connectors.failure_text import FailurePattern
from callsheet_connectors.faults import Fault
from callsheet_connectors.identity import identity_of
from callsheet_connectors.mcp.opener import SessionOpener
from callsheet_connectors.mcp.reconnect import Reconnector
from callsheet_connectors.mcp.session import Session
from callsheet_connectors.mcp.values import challenge_in, marked_if_failed
from callsheet_connectors.outcomes import Attempt, Failure, Listing, Reply, State, Status, ToolCall
from callsheet_connectors.redact import Redactor
from callsheet_connectors.spec import ConnectorSpec, Endpoint, Misconfigured
from callsheet_connectors.timeout import CALL_TIMEOUT_SETTING, CallTimeout

logger = logging.getLogger(__name__)

T = TypeVar("T")

_RESOURCE_NOT_FOUND = -32002
_METHOD_NOT_FOUND = -32601
_HEADER_MISMATCH = -32020
_MIN_READY_WAIT_S = 5  # A tight limit on calls should not fail a server that is merely loading.
_TIMEOUTS_BEFORE_CHECK = 2


class McpConnector:
    """The protocols `Connector` and `Offers` say what each public method does."""

    def __init__(
        self,
        spec: ConnectorSpec,
        *,
        tokens: TokenStore,
        known: Listing | None,
        on_listing: Callable[[str, Listing], Listing | None],
        max_result_bytes: int,
        call_timeout_ms: int,
        is_shared: Callable[[], bool],
    ) -> None:
        self._is_shared = is_shared
        self.name, self.spec, self.listing = spec.name, spec, known
        self.identity = identity_of(spec)
        self._fails_when = FailurePattern(spec.fails_when) if spec.fails_when else None
        self._on_listing = on_listing
        self._max_result_bytes = max_result_bytes
        self._call_timeout_s = call_timeout_ms / 1000
        self._redactor = Redactor(spec)
        self._credentials = Credentials(spec, tokens, self._redactor, on_sign_in=self._signed_in)
        self.sign_in = SignIn(self._own_credentials, self._sign_in_changed)
        remembered = known.remembered if known else {}
        opener = self._opener = SessionOpener(spec, self._credentials, self._redactor, remembered, max_result_bytes)
        self._reconnector = Reconnector(
            spec, opener, on_listing=self._listed, on_fault=self._set_fault, call_timeout_s=self._call_timeout_s
        )
        self._fault: Fault | None = None  # This says why the connector is not ready.
        self._timeouts_in_a_row = 0
        if isinstance(spec.target, Misconfigured):
            self._fault = Fault("misconfigured", "is misconfigured", spec.target.problem, hint=spec.target.fix)

    @property
    def status(self) -> Status:
        session = self._reconnector.live_session
        failure = self._unsent(self._fault) if self._fault else None
        if session is None:
            return Status(self._state(failure), failure)
        return Status(self._state(failure), failure, session.transport.kind, session.version, session.is_listing_stale)

    @property
    def session_token(self) -> str:
        session = self._reconnector.live_session
        return session.transport.session_token if session else ""

    def redact(self, text: str) -> str:
        return self._redactor(text)

    def start(self) -> None:
        if not isinstance(self.spec.target, Misconfigured):
            self._reconnector.start()

    def set_limits(self, *, max_result_bytes: int, call_timeout_ms: int) -> None:
        self._max_result_bytes = max_result_bytes
        self._call_timeout_s = self._reconnector.call_timeout_s = call_timeout_ms / 1000
        if self._opener.make_room_for(max_result_bytes) and (session := self._reconnector.live_session):
            self._reconnector.retire(session)  # Its transport would cut such a result short.

    async def close(self) -> None:
        await self._reconnector.close()

    async def account(self) -> str:
        return await self._credentials.account()

    async def ready(self) -> Failure | None:
        if session := self._reconnector.live_session:
            if session.is_listing_stale:
                await self._reconnector.renew_listing(session)
            return None
        try:
            async with asyncio.timeout(max(self._call_timeout_s, _MIN_READY_WAIT_S)):
                await self._session()
        except TimeoutError:
            return self._unsent(self._not_reached_in_time())
        except Fault as fault:
            return self._unsent(fault)
        return None

    async def refresh(self) -> Failure | None:
        if not self._reconnector.live_session:
            return await self.ready()  # Connecting lists the tools.
        return await self._read(self._reconnector.relist)

    async def ping(self) -> float | Failure:
        async def timed(session: Session) -> float:
            began = time.perf_counter()
            await session.ping()
            return (time.perf_counter() - began) * 1000

        return await self.ready() or await self._read(timed)

    def check(self, tool: str, args: dict[str, Any]) -> Failure | None:
        return None

    async def call(self, call: ToolCall, attempt: Attempt) -> Reply | Failure:
        seconds, read_only = self._call_timeout_s if call.timeout_s is None else call.timeout_s, call.read_only
        timeout = CallTimeout(seconds, call.timeout_setting, on_progress=call.on_progress, redact=self._redactor)

        async def send(session: Session) -> Reply:
            try:
                return await session.call_tool(call.tool, call.args, attempt, call.meta, timeout)
            except Fault as fault:
                if fault.rpc_code != _HEADER_MISMATCH or fault.after_acceptance or (fault.status or 0) >= 500:
                    raise
            attempt.sent = False  # It did not run. The tool now wants other headers, which its new listing names.
            await self._reconnector.relist(session)
            return await session.call_tool(call.tool, call.args, attempt, call.meta, timeout)

        try:
            reply = await self._perform(send, attempt, timeout)
        except Fault as fault:
            return self._failure_of(fault, sent=attempt.sent, read_only=read_only)
        return self._checked_result(reply, read_only=read_only, is_for_a_file=call.answer_to is not None)

    @property
    def offers(self) -> "McpConnector":
        return self

    async def list_resources(self) -> list[dict[str, Any]] | Failure:
        return await self._read(lambda session: session.list_resources())

    def calls_at(self, uri: str) -> None:
        return None

    async def list_prompts(self) -> list[dict[str, Any]] | Failure:
        if self.status.state == "idle" and self.listing and self.listing.remembered.get("prompts") == "none":
            return []  # That is no reason to start its server.
        return await self._read(lambda session: session.list_prompts())

    async def get_prompt(self, name: str, arguments: Mapping[str, str]) -> dict[str, Any] | Failure:
        reply = await self._read(lambda session: session.read("prompts/get", name, {"arguments": arguments}, Attempt()))
        return reply if isinstance(reply, Failure) else dict(reply.result)

    async def read_resource(self, uri: str, sink: object = None) -> list[dict[str, Any]] | Failure:
        attempt = Attempt()
        try:
            reply = await self._perform(lambda session: session.read("resources/read", uri, {}, attempt), attempt)
            self._check_size(reply)
            if not isinstance(contents := reply.result.get("contents"), list):
                raise Fault("garbled", "sent a resource with no contents")
        except Fault as fault:
            failure = self._failure_of(fault, sent=attempt.sent, read_only=True)
            if attempt.sent and fault.rpc_code in (_RESOURCE_NOT_FOUND, INVALID_PARAMS, _METHOD_NOT_FOUND):
                return replace(failure, code="not_found", hint="resources.list shows what this connector has.")
            return failure
        return [item for item in contents if isinstance(item, dict)]

    async def _own_credentials(self) -> Credentials:
        return self._credentials

    def _sign_in_changed(self, is_signed_in: bool) -> None:
        if not is_signed_in and (session := self._reconnector.live_session):
            self._reconnector.retire(session)

    def _state(self, failure: Failure | None) -> State:
        if self._fault and self._fault.kind == "misconfigured":
            return "misconfigured"
        if failure:
            return "auth_required" if failure.code == "auth_required" else "down"
        if self._reconnector.live_session:
            return "ready"
        return "starting" if self._reconnector.is_opening else "idle"

    async def _session(self) -> Session:
        if isinstance(self.spec.target, Misconfigured) and self._fault:
            raise dataclasses.replace(self._fault)
        return await self._reconnector.connected()

    async def _read(self, work: Callable[[Session], Awaitable[T]]) -> T | Failure:
        attempt = Attempt()

        def marked(session: Session) -> Awaitable[T]:
            attempt.sent = True
            return work(session)

        try:
            return await self._perform(marked, attempt)
        except Fault as fault:
            return self._failure_of(fault, sent=attempt.sent, read_only=True)

    async def _perform(
        self, work: Callable[[Session], Awaitable[T]], attempt: Attempt, timeout: CallTimeout | None = None
    ) -> T:
        """Do some work within the timeout. Raises a Fault.

        If the server refuses the work because its session is over, the work has not run. It is then done once more,
        on a new session. Nothing else is ever repeated.
        """
        timeout = timeout or CallTimeout(self._call_timeout_s, CALL_TIMEOUT_SETTING)
        session: Session | None = None
        refusal: Fault | None = None
        try:
            async with timeout:
                session = self._reconnector.live_session or await self._session()
                try:
                    result = await work(session)
                except Fault as fault:
                    refusal = fault
                    if not await _session_was_over(session, fault):
                        raise
                    refusal = None
                    attempt.sent = False
                    self._reconnector.retire(session)
                    session = await self._session()
                    result = await work(session)
        except TimeoutError:
            if refusal:  # The server did answer. Only the check on its session was slow, which casts no doubt.
                raise refusal from None
            if session is None or not attempt.sent:
                raise self._not_reached_in_time() from None
            self._count_timeout(session)
            raise Fault("timeout", timeout.summary) from None
        except Fault as fault:
            self._note_failure(session, fault)
            raise
        except Exception as error:  # Whatever a library raises, the caller gets a Failure.
            raise Fault("garbled", f"failed with an unexpected {type(error).__name__}") from None
        self._note_success(session)
        return result

    def _note_success(self, session: Session) -> None:
        self._timeouts_in_a_row = 0
        if session is self._reconnector.live_session:
            self._fault = None

    def _note_failure(self, session: Session | None, fault: Fault) -> None:
        """Most faults concern one call. One that would stop every call becomes the connector's state."""
        stops_every_call = fault.kind in ("unreached", "needs_login") or fault.status == 401
        if stops_every_call and session is self._reconnector.live_session:
            self._set_fault(fault)
        if session is None:
            return
        may_be_forgotten = session.transport.kind != "stdio" and not session.stateless and fault.kind == "refused"
        is_explained = fault.is_rate_limit or fault.rpc_code in (INVALID_PARAMS, _METHOD_NOT_FOUND)
        if may_be_forgotten and not is_explained and fault.retry_after_ms is None:
            self._reconnector.retire_if_forgotten(session, fault)

    def _count_timeout(self, session: Session) -> None:
        def start_counting_again(_check: object) -> None:
            self._timeouts_in_a_row = 0

        self._timeouts_in_a_row += 1
        if self._timeouts_in_a_row == _TIMEOUTS_BEFORE_CHECK:
            self._reconnector.retire_if_stuck(session).add_done_callback(start_counting_again)

    def _not_reached_in_time(self) -> Fault:
        if isinstance(self.spec.target, Endpoint):
            origin = origin_of(self.spec.target.url)
            return Fault("unreached", f"could not connect to {origin} in time", host=origin, errno_name="ETIMEDOUT")
        return Fault("unreached", "is still starting", hint="Try again shortly. `callsheet doctor` shows its state.")

    def _checked_result(self, reply: Reply, *, read_only: bool, is_for_a_file: bool) -> Reply | Failure:
        if (challenged := challenge_in(reply)) is not None:
            refusal = dataclasses.replace(challenged, hint=self._credentials.hint)
            return self._failure_of(refusal, sent=True, read_only=read_only)
        if self._fails_when:
            reply = marked_if_failed(reply, self._fails_when)
        try:
            if not isinstance(reply.result.get("content"), list | None):
                raise Fault("garbled", "sent a result whose content is not an array")
            if not is_for_a_file or reply.result.get("isError"):
                self._check_size(reply)
        except Fault as fault:
            failure = self._failure_of(fault, sent=True, read_only=read_only)
            is_oversized_error = fault.kind == "oversized" and reply.result.get("isError")
            return replace(failure, effect="failed") if is_oversized_error else failure
        return reply

    def _check_size(self, reply: Reply) -> None:
        if reply.size_bytes > self._max_result_bytes:
            summary = f"sent {reply.size_bytes:,} bytes, over the {self._max_result_bytes:,} of limits.maxResultBytes"
            raise Fault(
                "oversized",
                summary,
                hint="Ask the tool for less, with a filter or a smaller page, or get it with its .file.",
            )

    def _unsent(self, fault: Fault) -> Failure:
        return self._failure_of(fault, sent=False, read_only=True)

    def _failure_of(self, fault: Fault, *, sent: bool, read_only: bool) -> Failure:
        """A process that serves several callers may have written anybody's data to its stderr."""
        whole = failure_of(fault, self.name, self._redactor, sent=sent, read_only=read_only)
        if not (fault.stderr.strip() and self._is_shared()):
            return whole
        bare = failure_of(
            dataclasses.replace(fault, stderr=""), self.name, self._redactor, sent=sent, read_only=read_only
        )
        message = f"{bare.message} Whoever runs Callsheet has the end of its stderr in the log."
        return replace(bare, message=message, for_operator=whole.message)

    def _set_fault(self, fault: Fault | None) -> None:
        if fault and (self._fault is None or self._fault.summary != fault.summary):
            failure = self._unsent(fault)
            level = logging.WARNING if failure.for_operator else logging.INFO
            logger.log(level, "%s", failure.for_operator or failure.message)
        self._fault = fault

    def _listed(self, listing: Listing) -> None:
        self.listing = listing
        try:
            self.listing = self._on_listing(self.name, listing) or listing
        except Exception as error:
            logger.error("The tools of %s could not be taken in (%s).", self.name, type(error).__name__)

    def _signed_in(self) -> None:
        """Someone who has signed in may see other tools."""
        self._reconnector.forget_backoff()
        if self._reconnector.live_session:
            self._reconnector.note_tools_changed()
        elif self._fault:
            self._reconnector.start()


async def _session_was_over(session: Session, fault: Fault) -> bool:
    """Whether the server refused a request, without running it, because the session had ended."""
    if fault.after_acceptance:
        return False
    if fault.stale:
        return True
    # Many servers answer 400, and not 404, for a session that they have forgotten. They then refuse a ping too.
    if fault.status != 400 or fault.rpc_code == INVALID_PARAMS:
        return False
    try:
        await session.ping()
    except Fault as ping_fault:
        return ping_fault.stale or ping_fault.status == 400
    return False
