"""Opens a session with a server, finding out which transport and which era it speaks."""

import asyncio
import importlib
from collections.abc import Callable, Mapping
from dataclasses import replace

from callsheet_connectors.addresses import origin_of
from callsheet_connectors.auth.credentials import Credentials
from callsheet_connectors.faults import Fault
from callsheet_connectors.mcp.client_roots import CLIENT_ROOTS
from callsheet_connectors.mcp.negotiate import Era, is_mismatch
from callsheet_connectors.mcp.session import Session
from callsheet_connectors.mcp.transports.base import Transport
from callsheet_connectors.mcp.transports.stdio import StdioTransport
from callsheet_connectors.outcomes import Listing
from callsheet_connectors.redact import Redactor
from callsheet_connectors.spec import Command, ConnectorSpec, Endpoint

_START_TIMEOUT_S = 120  # npx or uvx may have to download the server first.
_CONNECT_TIMEOUT_S = 30
_MIN_MESSAGE_BYTES = 32 * 2**20  # A low limit on results must not cost a server its list of tools.


class SessionOpener:
    """It remembers the era and the transport that worked last, and tries those first."""

    def __init__(
        self,
        spec: ConnectorSpec,
        credentials: Credentials,
        redactor: Redactor,
        remembered: Mapping[str, str],
        max_result_bytes: int,
    ) -> None:
        self._spec, self._credentials, self._redactor = spec, credentials, redactor
        self._max_message_bytes = max(max_result_bytes, _MIN_MESSAGE_BYTES)
        self._likely_era: Era = "handshake" if remembered.get("era") == "handshake" else "stateless"
        self._worked_last = remembered.get("transport")
        CLIENT_ROOTS.is_wanted |= spec.roots == "client"
        self.on_tools_changed: Callable[[], None] = lambda: None

    def make_room_for(self, max_result_bytes: int) -> bool:
        """Gives whether the sessions opened so far have too little."""
        lacked_room = max_result_bytes > self._max_message_bytes
        self._max_message_bytes = max(self._max_message_bytes, max_result_bytes)
        return lacked_room

    async def open(self, discard: Callable[[Transport], None]) -> tuple[Session, Listing]:
        """Raises a Fault. Each transport that came to nothing is handed to `discard`, to be closed."""
        target = self._spec.target
        if isinstance(target, Command):
            return await self._open_command(target, discard)
        assert isinstance(target, Endpoint)
        return await self._open_endpoint(target, discard)

    async def _open_command(self, command: Command, discard: Callable[[Transport], None]) -> tuple[Session, Listing]:
        """Some servers crash or hang on the stateless probe, and a few ignore the handshake."""
        began_with_probe = self._likely_era == "stateless"
        try:
            return await self._open_on(self._stdio_transport(command), self._likely_era, discard)
        except Fault as fault:
            if fault.kind == "timeout":
                # This attempt has taken long enough. The next one begins with the other era.
                self._likely_era = "handshake" if began_with_probe else "stateless"
            probe_may_have_killed_it = fault.kind == "lost" and began_with_probe
            if not probe_may_have_killed_it:
                raise
        self._likely_era = "handshake"
        return await self._open_on(self._stdio_transport(command), "handshake", discard)

    async def _open_endpoint(self, endpoint: Endpoint, discard: Callable[[Transport], None]) -> tuple[Session, Listing]:
        """The likely transport, and then the other, since an entry's `type` is often out of date."""
        await asyncio.to_thread(importlib.import_module, "callsheet_connectors.http.client")  # aiohttp loads slowly.
        kind = self._worked_last or ("sse" if endpoint.transport == "sse" else "http")
        era: Era = "handshake" if kind == "sse" else self._likely_era  # SSE is older than the stateless era.
        try:
            return await self._open_on(self._http_transport(kind), era, discard)
        except Fault as fault:
            if not is_mismatch(fault):
                raise
            first_fault = fault

        kind = "http" if kind == "sse" else "sse"
        era = "handshake" if kind == "sse" else "stateless"
        try:
            return await self._open_on(self._http_transport(kind), era, discard)
        except Fault as second_fault:
            says_nothing_new = is_mismatch(second_fault) or second_fault.kind == "lost"
            raise (first_fault if says_nothing_new else second_fault) from None

    def _stdio_transport(self, command: Command) -> Transport:
        return StdioTransport(self._spec.name, command, self._max_message_bytes)

    def _http_transport(self, kind: str) -> Transport:
        # A config with only stdio servers need not load these.
        from callsheet_connectors.http.client import HttpClient
        from callsheet_connectors.mcp.transports.legacy_sse import SseTransport
        from callsheet_connectors.mcp.transports.streamable_http import StreamableHttpTransport

        http = HttpClient(self._spec, self._credentials, self._redactor)
        if kind == "sse":
            return SseTransport(http, self._max_message_bytes, self._redactor)
        return StreamableHttpTransport(http, self._max_message_bytes)

    async def _open_on(
        self, transport: Transport, era: Era, discard: Callable[[Transport], None]
    ) -> tuple[Session, Listing]:
        transport.on_tools_changed = self.on_tools_changed
        try:
            session, listing = await self._negotiate_and_list(transport, era)
        except BaseException:
            discard(transport)
            raise
        self._likely_era = "stateless" if session.stateless else "handshake"
        self._worked_last = transport.kind
        return session, listing

    async def _negotiate_and_list(self, transport: Transport, era: Era) -> tuple[Session, Listing]:
        if self._spec.roots == "client":
            await CLIENT_ROOTS.wait_until_known()  # The server is told at the start whether there are any.
        session = Session(transport, self._spec)
        target = self._spec.target
        timeout_s = _START_TIMEOUT_S if isinstance(target, Command) else _CONNECT_TIMEOUT_S
        try:
            async with asyncio.timeout(timeout_s):
                await session.open(era)
                listing = await session.list_tools()
                if not session.stateless:
                    await transport.wait_until_listening()
                return session, listing
        except TimeoutError:
            fault = Fault("timeout", f"did not finish starting in {timeout_s} s", stderr=transport.stderr_tail())
            if isinstance(target, Endpoint):
                fault = replace(fault, host=origin_of(target.url), errno_name="ETIMEDOUT")
            raise _with_hint(fault, target) from None
        except Fault as fault:
            raise _with_hint(fault, target) from None


def _with_hint(fault: Fault, target: object) -> Fault:
    if fault.hint or fault.retry_after_ms is not None:
        return fault
    if isinstance(target, Command):
        return replace(fault, hint="Run its command in a terminal to see why, and check its `args` and `env`.")
    return replace(fault, hint="Check that the server is running, and that `url` is its MCP endpoint.")
