"""Opens a session with a server, finding out which transport and which era it speaks."""

import asyncio
from collections.abc import Callable, Mapping
from dataclasses import replace

from callsheet_connectors.auth.credentials import Credentials
from callsheet_connectors.faults import Fault
from callsheet_connectors.mcp.negotiate import Era, is_mismatch
from callsheet_connectors.mcp.session import Session
from callsheet_connectors.mcp.transports.base import Link
from callsheet_connectors.mcp.transports.stdio import StdioLink
from callsheet_connectors.outcomes import Listing
from callsheet_connectors.redact import Redactor, origin_of
from callsheet_connectors.spec import Command, ConnectorSpec, Endpoint

_START_TIMEOUT_S = 120  # npx or uvx may have to download the server first
_CONNECT_TIMEOUT_S = 30
_MIN_MESSAGE_BYTES = 32 * 2**20  # A low limit on results must not cost a server its list of tools.


class Dialer:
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
        self._era: Era = "handshake" if remembered.get("era") == "handshake" else "stateless"
        self._transport = "sse" if remembered.get("transport") == "sse" else "http"

    async def dial(
        self, on_tools_changed: Callable[[], None], discard: Callable[[Link], None]
    ) -> tuple[Session, Listing]:
        """Raises a Fault. Each link that came to nothing is handed to `discard`, to be closed."""

        async def through(link: Link, era: Era) -> tuple[Session, Listing]:
            link.on_tools_changed = on_tools_changed
            try:
                return await self._open(link, era)
            except BaseException:
                discard(link)
                raise

        target = self._spec.target
        if isinstance(target, Command):
            try:
                return await through(StdioLink(self._spec.name, target, self._max_message_bytes), self._era)
            except Fault as fault:
                if fault.kind not in ("lost", "timeout"):
                    raise
                # Some servers crash or hang on the stateless probe, and a few ignore the handshake.
                probed, self._era = self._era == "stateless", "handshake"
                if fault.kind == "timeout" and not probed:
                    self._era = "stateless"
                if fault.kind == "timeout" or not probed:
                    raise
            return await through(StdioLink(self._spec.name, target, self._max_message_bytes), self._era)

        assert isinstance(target, Endpoint)
        first = self._transport if target.transport == "auto" else target.transport
        try:
            return await through(self._web_link(target, first), "handshake" if first == "sse" else self._era)
        except Fault as fault:
            if target.transport != "auto" or not is_mismatch(fault):
                raise
            second = "http" if first == "sse" else "sse"
            try:
                return await through(self._web_link(target, second), "handshake" if second == "sse" else "stateless")
            except Fault as other:
                raise (fault if is_mismatch(other) or other.kind == "lost" else other) from None

    def _web_link(self, endpoint: Endpoint, transport: str) -> Link:
        # These bring in aiohttp, which a config with only stdio servers need not pay for.
        from callsheet_connectors.http.client import Web
        from callsheet_connectors.mcp.transports.legacy_sse import SseLink
        from callsheet_connectors.mcp.transports.streamable_http import StreamableLink

        web = Web(endpoint, self._credentials)
        if transport == "sse":
            return SseLink(web, self._max_message_bytes, self._redactor)
        return StreamableLink(web, self._max_message_bytes)

    async def _open(self, link: Link, era: Era) -> tuple[Session, Listing]:
        session = Session(link, self._spec)
        target = self._spec.target
        timeout_s = _START_TIMEOUT_S if isinstance(target, Command) else _CONNECT_TIMEOUT_S
        try:
            async with asyncio.timeout(timeout_s):
                await session.open(era)
                listing = await session.list_tools()
        except TimeoutError:
            fault = Fault("timeout", f"did not finish starting in {timeout_s} s", stderr=link.stderr_tail())
            if isinstance(target, Endpoint):
                fault = replace(fault, host=origin_of(target.url), errno_name="ETIMEDOUT")
            raise _with_hint(fault, target) from None
        except Fault as fault:
            raise _with_hint(fault, target) from None
        self._era, self._transport = "stateless" if session.stateless else "handshake", link.transport
        return session, listing


def _with_hint(fault: Fault, target: object) -> Fault:
    if fault.hint or fault.retry_after_ms is not None:
        return fault
    if isinstance(target, Command):
        return replace(fault, hint="Run its command in a terminal to see why, and check its `args` and `env`.")
    return replace(fault, hint="Check that the server is running, and that `url` is its MCP endpoint.")
