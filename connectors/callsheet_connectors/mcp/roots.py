"""The roots that one session offers its server."""

import asyncio
from contextlib import suppress
from typing import Any

import mcp_types as types

from callsheet_connectors.faults import Fault
from callsheet_connectors.mcp.client_roots import CLIENT_ROOTS
from callsheet_connectors.mcp.transports.base import Transport
from callsheet_connectors.spec import ConnectorSpec

_UPTAKE_WAIT_S = 0.5


class OfferedRoots:
    def __init__(self, spec: ConnectorSpec, transport: Transport) -> None:
        self._configured, self._transport = spec.roots, transport
        self.is_offered = CLIENT_ROOTS.is_offered if spec.roots == "client" else bool(spec.roots)
        self._was_asked = asyncio.Event()

    def result(self) -> dict[str, Any]:
        if self._configured == "client":
            return {"roots": CLIENT_ROOTS.roots}
        return {"roots": [{"uri": uri} for uri in self._configured or ()]}

    async def answer(self, context: object) -> types.ListRootsResult:
        self._was_asked.set()
        return types.ListRootsResult.model_validate(self.result())

    def pass_on_changes(self) -> None:
        """For the handshake era. A stateless server asks within each call."""
        if self._configured == "client" and self.is_offered:
            CLIENT_ROOTS.followers.add(self._announce_change)
            self._transport.ended.add_done_callback(lambda _: CLIENT_ROOTS.followers.discard(self._announce_change))

    async def _announce_change(self) -> None:
        """A server that has asked before will ask again, and should have its answer before its next call."""
        will_ask = self._was_asked.is_set()
        self._was_asked.clear()
        self._transport.send_aside(lambda: self._transport.notify("notifications/roots/list_changed", None))
        if will_ask:
            with suppress(Fault, TimeoutError):
                async with asyncio.timeout(_UPTAKE_WAIT_S):
                    await self._was_asked.wait()
                    await self._transport.send_raw_request("ping", None)
