"""What a connector tells its owner: results, failures, its tools and its state."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

Code = Literal[
    "invalid_args",
    "tool_error",
    "auth_required",
    "rate_limited",
    "timeout",
    "unavailable",
    "outcome_unknown",
    "connector_call_failed",
    "result_too_large",
    "not_found",
    "overloaded",
]

# What became of a call, were it a write. `unsent` is certain that the server never saw it.
Effect = Literal["unsent", "failed", "applied", "unknown"]

State = Literal["idle", "starting", "ready", "down", "auth_required", "misconfigured"]


@dataclass(frozen=True, slots=True)
class Failure:
    """Why a call got no usable result. No field holds a secret or a URL's path."""

    code: Code
    message: str
    effect: Effect
    hint: str | None = None
    retry_after_ms: int | None = None
    details: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Reply:
    """A tool's result. With `isError` too: see `mcp.values.error_of`."""

    result: Mapping[str, Any]  # the MCP result as it was on the wire
    size_bytes: int


@dataclass(slots=True)
class Attempt:
    """Filled in as a call proceeds, so that whoever cancels it knows whether it may have reached the server."""

    sent: bool = False


@dataclass(frozen=True, slots=True)
class Listing:
    """What a server last said about itself. Plain JSON throughout, so that the owner can keep it on disk."""

    tools: tuple[Mapping[str, Any], ...]  # as on the wire; each has a unique string `name` and a dict `inputSchema`
    instructions: str = ""
    remembered: Mapping[str, str] = field(default_factory=dict)  # protocol era and transport, to skip the probes


@dataclass(frozen=True, slots=True)
class Status:
    state: State
    failure: Failure | None = None  # the last one, if it is not ready
    transport: str | None = None
    protocol_version: str | None = None
    is_listing_stale: bool = False  # `ready` would list the tools again.
