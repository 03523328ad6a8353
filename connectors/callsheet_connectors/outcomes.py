"""What a connector tells its owner: results, failures, its tools and its state."""

from collections.abc import Callable, Mapping
from typing import Any, Literal

from msgspec import Struct, field, structs

from callsheet_connectors.asking import Asker
from callsheet_connectors.files import Sink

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

# It is given the progress so far, the total if that is known, and the server's message if there is one.
OnProgress = Callable[[float, float | None, str | None], None]

State = Literal["idle", "starting", "ready", "down", "auth_required", "misconfigured"]


class Failure(Struct, frozen=True):
    """Why a call got no usable result. No field holds a secret or a URL's path."""

    code: Code
    message: str
    effect: Effect
    hint: str | None = None
    retry_after_ms: int | None = None
    details: Mapping[str, Any] = field(default_factory=dict)
    for_operator: str | None = None  # the whole message, if that holds what no caller may read


class Reply(Struct, frozen=True):
    """A tool's result. With `isError` too: see `replies.error_of`."""

    result: Mapping[str, Any]  # the MCP result as it was on the wire
    size_bytes: int
    known_value: str | Failure | None = None  # For this and the next, see `heavy_replies.with_value`.
    known_raw: str | Failure | None = None


class HttpReply(Reply, frozen=True):
    """A REST API's response, of any status. The names in `result` are stored in records."""

    @classmethod
    def of(
        cls,
        status: int,
        headers: Mapping[str, str],
        body_json: str,
        size_bytes: int,
        *,
        address: str | None = None,
        next_address: str | None = None,
        failure: Failure | None = None,
    ) -> "HttpReply":
        result = {"status": status, "headers": headers, "content": body_json, "url": address, "next": next_address}
        if failure is not None:
            error = [failure.code, failure.message, failure.effect, failure.hint, failure.retry_after_ms]
            result |= {"isError": True, "error": [*error, failure.details]}
        return cls(result, size_bytes)

    @property
    def status(self) -> int:
        return int(self.result["status"])

    @property
    def headers(self) -> Mapping[str, str]:
        return dict(self.result["headers"])

    @property
    def body_json(self) -> str:
        return str(self.result["content"])

    @property
    def address(self) -> str | None:
        """Where it came from, without the credentials that the config adds."""
        return self.result.get("url")

    @property
    def next_address(self) -> str | None:
        """Where its `Link` header leads, in the same form."""
        return self.result["next"] or None

    @property
    def failure(self) -> Failure | None:
        return Failure(*self.result["error"]) if "error" in self.result else None


class ToolCall(Struct, frozen=True):
    """What a connector is asked to do. It ignores what its kind of server has no use for."""

    tool: str
    args: dict[str, Any]
    read_only: bool = False
    meta: Mapping[str, str] = field(default_factory=dict)  # the trace context to pass on
    timeout_s: float | None = None  # in place of the connector's own; each report of progress starts it again
    timeout_setting: str = "limits.callTimeoutMs"  # for a timeout's message
    on_progress: OnProgress | None = None
    idempotency_key: str | None = None
    address: str | None = None  # a next page's, to ask in the place of the tool's own
    answer_to: Sink | None = None  # if the answer is wanted as a file; the owner sees to a reply that is not yet one
    replaced_to: Sink | None = None  # for the bytes that a write replaces

    def replaced(self, **changes: Any) -> "ToolCall":
        return structs.replace(self, **changes)


class Attempt(Struct):
    """One try of a call. `sent` is filled in as it proceeds, so that whoever cancels it knows if it may have left."""

    sent: bool = False
    asker: Asker | None = None
    account: str = ""  # If it is given, the call goes out under no other sign-in.
    met_another_account: bool = False
    on_piece: Callable[[bytes], None] = lambda _: None  # of a file, once it has been sent or has arrived
    request_id: int | None = None  # on the wire, where the protocol has one


class Listing(Struct, frozen=True, weakref=True):
    """What a server last said about itself. Plain JSON throughout, so that the owner can keep it on disk."""

    # As on the wire. Each has a unique string `name` and an `inputSchema`, which is JSON text for a REST API's.
    tools: tuple[Mapping[str, Any], ...]
    instructions: str = ""
    remembered: Mapping[str, str] = field(default_factory=dict)  # protocol era and transport, to skip the probes
    definitions: Mapping[str, str] = field(default_factory=dict)  # the schemas that a REST API's share, as JSON text
    left_out: Mapping[str, str] = field(default_factory=dict)  # why an operation is not among the tools, by name


class Status(Struct, frozen=True):
    state: State
    failure: Failure | None = None  # the last one, if it is not ready
    transport: str | None = None
    protocol_version: str | None = None
    is_listing_stale: bool = False  # `ready` would list the tools again.
