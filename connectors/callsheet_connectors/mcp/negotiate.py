"""Agrees on a protocol era with a server: the stateless one if it has it, else the handshake."""

import asyncio
from typing import Literal

from mcp import ClientSession
from mcp_types import UNSUPPORTED_PROTOCOL_VERSION
from pydantic import ValidationError

from callsheet_connectors.faults import Fault

Era = Literal["stateless", "handshake"]

_PROBE_TIMEOUT_S = 3  # Some servers ignore a method that they do not know.
_PASSING_STATUSES = (401, 408, 429, 502, 503, 504)


async def negotiate(client: ClientSession, likely: Era) -> None:
    """Try the likely era first, then the other. Raises a Fault."""
    outage: Fault | None = None
    if likely == "stateless":
        try:
            async with asyncio.timeout(_PROBE_TIMEOUT_S):
                return await _speak(client, "stateless")
        except TimeoutError:
            pass
        except Fault as fault:
            # Gateways answer a method that they do not know with any status. A real one comes again for the handshake.
            if fault.kind not in ("refused", "garbled", "lost") or fault.retry_after_ms is not None:
                raise
            outage = None if is_mismatch(fault) or fault.kind == "lost" else fault
    try:
        await _speak(client, "handshake")
    except Fault as fault:
        # A slow starter can take the probe after all, and then refuse the handshake.
        names_versions = fault.rpc_code == UNSUPPORTED_PROTOCOL_VERSION
        if not (names_versions or ((likely == "handshake" or outage) and is_mismatch(fault))):
            raise
        try:
            await _speak(client, "stateless")
        except Fault as second:
            raise (fault if is_mismatch(second) else second) from None


def is_mismatch(fault: Fault) -> bool:
    """Whether the server may just not speak this way. An outage or a missing token says nothing about that."""
    if fault.kind == "refused":
        return fault.status not in _PASSING_STATUSES and not (fault.insufficient_scope or fault.is_rate_limit)
    return fault.kind == "garbled"


async def _speak(client: ClientSession, era: Era) -> None:
    try:
        if era == "handshake":
            await client.initialize()
            return
        try:
            await client.discover()
        except Fault as fault:
            if fault.rpc_code != UNSUPPORTED_PROTOCOL_VERSION:
                raise
            await client.discover()  # A replica that is being upgraded may refuse what its neighbour takes.
    except ValidationError as error:
        fields = ", ".join(".".join(map(str, issue["loc"])) for issue in error.errors()[:3])
        raise Fault("garbled", "introduced itself with missing or invalid fields", fields) from None
    except RuntimeError as error:
        raise Fault("garbled", "shares no protocol version with Callsheet", str(error)) from None
