"""One downstream server, as its owner sees it: calls that end in a Reply or a Failure, and never hang."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import replace
from typing import Any, TypeVar

from callsheet_connectors.auth.credentials import Credentials
from callsheet_connectors.auth.store import TokenStore
from callsheet_connectors.classify import INVALID_PARAMS, failure_of
from callsheet_connectors.faults import Fault
from callsheet_connectors.mcp.opener import Dialer
from callsheet_connectors.mcp.reconnect import Keeper
from callsheet_connectors.mcp.session import Session
from callsheet_connectors.outcomes import Attempt, Failure, Listing, Reply, State, Status
from callsheet_connectors.redact import Redactor, origin_of
from callsheet_connectors.spec import ConnectorSpec, Endpoint, Misconfigured

logger = logging.getLogger(__name__)

T = TypeVar("T")

_RESOURCE_NOT_FOUND = -32002
_METHOD_NOT_FOUND = -32601
_MIN_READY_WAIT_S = 5  # A tight limit on calls should not fail a server that is merely loading.
_TIMEOUTS_BEFORE_CHECK = 2
_CHECK_TIMEOUT_S = 5


class Connector:
    def __init__(
        self,
        spec: ConnectorSpec,
        *,
        tokens: TokenStore,
        known: Listing | None,
        on_listing: Callable[[str, Listing], None],
        max_result_bytes: int,
        call_timeout_ms: int,
    ) -> None:
        self.name, self.spec, self.listing = spec.name, spec, known
        self._on_listing = on_listing
        self._max_result_bytes = max_result_bytes
        self._call_timeout_s = call_timeout_ms / 1000
        self._redactor = Redactor(spec)
        self._credentials = Credentials(spec, tokens, self._redactor, on_sign_in=self._signed_in)
        dialer = Dialer(spec, self._credentials, self._redactor, known.remembered if known else {}, max_result_bytes)
        self._keeper = Keeper(
            spec, dialer, on_listing=self._listed, on_fault=self._note, call_timeout_s=self._call_timeout_s
        )
        self._fault: Fault | None = None  # why it is not ready
        self._timeouts = 0  # in a row
        if isinstance(spec.target, Misconfigured):
            self._fault = Fault("misconfigured", "is misconfigured", spec.target.problem, hint=spec.target.fix)

    @property
    def status(self) -> Status:
        session = self._keeper.live
        transport, version = (session.link.transport, session.version) if session else (None, None)
        if self._fault is None:
            state: State = "ready" if session else "starting" if self._keeper.opening else "idle"
            return Status(state, None, transport, version)
        failure = self._unsent(self._fault)
        state = "auth_required" if failure.code == "auth_required" else "down"
        return Status("misconfigured" if self._fault.kind == "misconfigured" else state, failure, transport, version)

    @property
    def uses_oauth(self) -> bool:
        return self._credentials.uses_oauth

    def redact(self, text: str) -> str:
        """The text without this connector's headers, tokens, URL path and other secrets."""
        return self._redactor(text)

    def start(self) -> None:
        """Begin connecting, without waiting."""
        if not isinstance(self.spec.target, Misconfigured):
            self._keeper.start()

    async def close(self) -> None:
        await self._keeper.close()
        self._credentials.close()

    async def ready(self) -> Failure | None:
        """Connect if need be. It does not suspend when the connector is already connected."""
        if self._keeper.live:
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
        """List the tools again. Connecting lists them anyway."""
        if not self._keeper.live:
            return await self.ready()
        return await self._read(self._keeper.relist)

    async def ping(self) -> float | Failure:
        """The time of one round trip, in milliseconds."""

        async def timed(session: Session) -> float:
            began = time.perf_counter()
            await session.ping()
            return (time.perf_counter() - began) * 1000

        return await self.ready() or await self._read(timed)

    async def call(
        self,
        tool: str,
        args: dict[str, Any],
        *,
        read_only: bool,
        attempt: Attempt,
        meta: Mapping[str, str] | None = None,
    ) -> Reply | Failure:
        """Call a tool, at most once. An `isError` result is a Reply."""

        async def send(session: Session) -> Reply:
            reply = await session.request("tools/call", {"name": tool, "arguments": args}, attempt, meta)
            content = reply.result.get("content")
            if not (content is None or isinstance(content, list)):
                raise Fault("garbled", "sent a result whose content is not an array")
            self._check_size(reply)
            return reply

        try:
            return await self._perform(send, attempt)
        except Fault as fault:
            return failure_of(fault, self.name, self._redactor, sent=attempt.sent, read_only=read_only)

    async def list_resources(self) -> list[dict[str, Any]] | Failure:
        listed = await self._read(lambda session: session.list_all("resources"))
        return listed if isinstance(listed, Failure) else [item for item in listed if isinstance(item, dict)]

    async def read_resource(self, uri: str) -> list[dict[str, Any]] | Failure:
        """A resource's `contents`."""
        attempt = Attempt()
        try:
            reply = await self._perform(
                lambda session: session.request("resources/read", {"uri": uri}, attempt), attempt
            )
            self._check_size(reply)
            if not isinstance(contents := reply.result.get("contents"), list):
                raise Fault("garbled", "sent a resource with no contents")
        except Fault as fault:
            failure = failure_of(fault, self.name, self._redactor, sent=attempt.sent, read_only=True)
            if attempt.sent and fault.rpc_code in (_RESOURCE_NOT_FOUND, INVALID_PARAMS, _METHOD_NOT_FOUND):
                return replace(failure, code="not_found", hint="resources.list shows what this connector has.")
            return failure
        return [item for item in contents if isinstance(item, dict)]

    async def begin_login(self, redirect_uri: str) -> str:
        """The address at which a person signs in. Raises LoginError.

        `{issuer_hash}` in the path of `redirect_uri` gives each authorization server an address of its own.
        """
        return await self._credentials.oauth().begin(redirect_uri)

    async def finish_login(self, callback_url: str) -> None:
        """Finish a sign-in that any process with the same token store began. Raises LoginError."""
        await self._credentials.oauth().finish(callback_url)
        await self._credentials.reload()

    async def fetch_token(self) -> None:
        """Sign in with client credentials. Raises LoginError."""
        await self._credentials.oauth().fetch()
        await self._credentials.reload()

    async def logout(self) -> bool:
        """Forget and revoke the tokens, and say whether there were any. Raises LoginError."""
        had_tokens = await self._credentials.oauth().logout()
        await self._credentials.reload()
        if session := self._keeper.live:
            self._keeper.retire(session)
        return had_tokens

    async def _session(self) -> Session:
        if isinstance(self.spec.target, Misconfigured) and self._fault:
            raise replace(self._fault)
        return await self._keeper.connected()

    async def _read(self, work: Callable[[Session], Awaitable[T]]) -> T | Failure:
        attempt = Attempt()

        def marked(session: Session) -> Awaitable[T]:
            attempt.sent = True
            return work(session)

        try:
            return await self._perform(marked, attempt)
        except Fault as fault:
            return failure_of(fault, self.name, self._redactor, sent=attempt.sent, read_only=True)

    async def _perform(self, work: Callable[[Session], Awaitable[T]], attempt: Attempt) -> T:
        """Do some work within the deadline, on a second session if the first turns out to be over. Raises a Fault."""
        session = None
        refusal = None  # a definite answer, which a slow check on the session must not turn into doubt
        try:
            async with asyncio.timeout(self._call_timeout_s):
                session = self._keeper.live or await self._session()
                try:
                    result = await work(session)
                except Fault as fault:
                    refusal = fault
                    if not (fault.stale or await self._has_expired(session, fault)):
                        raise
                    refusal, attempt.sent = None, False
                    self._keeper.retire(session)
                    session = await self._session()
                    result = await work(session)
        except TimeoutError:
            raise refusal or self._timed_out(session if attempt.sent else None) from None
        except Fault as fault:
            if session is self._keeper.live and (fault.kind in ("unreached", "needs_login") or fault.status == 401):
                self._note(fault)
            raise
        except Exception as error:  # Whatever a library raises, the caller gets a Failure.
            raise Fault("garbled", f"failed with an unexpected {type(error).__name__}") from None
        self._timeouts, self._fault = 0, None if session is self._keeper.live else self._fault
        return result

    async def _has_expired(self, session: Session, fault: Fault) -> bool:
        """Many servers say 400 for a session that they have forgotten. They then say it to a ping too."""
        if fault.status != 400 or fault.rpc_code == INVALID_PARAMS:
            return False
        try:
            await session.ping()
        except Fault as second:
            return second.stale or second.status == 400
        return False

    def _timed_out(self, session: Session | None) -> Fault:
        if session is None:
            return self._not_reached_in_time()
        self._timeouts += 1
        if self._timeouts == _TIMEOUTS_BEFORE_CHECK:
            self._keeper.spawn(self._replace_if_stuck(session))
        return Fault("timeout", f"did not answer within {self._call_timeout_s * 1000:,.0f} ms (limits.callTimeoutMs)")

    async def _replace_if_stuck(self, session: Session) -> None:
        """A server that still answers a ping is only slow, and keeps its session and its state."""
        try:
            async with asyncio.timeout(min(self._call_timeout_s, _CHECK_TIMEOUT_S)):
                await session.ping()
        except (Fault, TimeoutError):
            logger.warning("%s stopped answering, and will be reconnected.", self.name)
            self._keeper.retire(session)
        finally:
            self._timeouts = 0

    def _not_reached_in_time(self) -> Fault:
        if isinstance(self.spec.target, Endpoint):
            origin = origin_of(self.spec.target.url)
            return Fault("unreached", f"could not connect to {origin} in time", host=origin, errno_name="ETIMEDOUT")
        return Fault("unreached", "is still starting", hint="Try again shortly. `callsheet doctor` shows its state.")

    def _check_size(self, reply: Reply) -> None:
        if reply.size_bytes > self._max_result_bytes:
            summary = f"sent {reply.size_bytes:,} bytes, over the {self._max_result_bytes:,} of limits.maxResultBytes"
            raise Fault("oversized", summary, hint="Ask the tool for less, with a filter or a smaller page.")

    def _unsent(self, fault: Fault) -> Failure:
        return failure_of(fault, self.name, self._redactor, sent=False, read_only=True)

    def _note(self, fault: Fault | None) -> None:
        if fault and (self._fault is None or self._fault.summary != fault.summary):
            logger.info("%s", self._unsent(fault).message)
        self._fault = fault

    def _listed(self, listing: Listing) -> None:
        self.listing = listing
        try:
            self._on_listing(self.name, listing)
        except Exception as error:
            logger.error("The tools of %s could not be taken in (%s).", self.name, type(error).__name__)

    def _signed_in(self) -> None:
        """Someone who has signed in may see other tools."""
        self._keeper.forget_backoff()
        if self._keeper.live:
            self._keeper.notice()
        elif self._fault:
            self._keeper.start()
