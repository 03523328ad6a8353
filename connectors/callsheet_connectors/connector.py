"""What the owner of a connector can ask of it, whatever protocol its server speaks."""

from collections.abc import Mapping
from typing import Any, Protocol

from callsheet_connectors.auth.sign_in import SignIn
from callsheet_connectors.files import Sink
from callsheet_connectors.identity import ServerIdentity
from callsheet_connectors.outcomes import Attempt, Failure, Listing, Reply, Status, ToolCall
from callsheet_connectors.spec import ConnectorSpec


class Offers(Protocol):
    """What a server has beside its tools. Each item is as MCP has it."""

    async def list_resources(self) -> list[dict[str, Any]] | Failure:
        """Its resources, and its templates, which have a `uriTemplate` in place of a `uri`."""

    async def read_resource(self, uri: str, sink: Sink | None = None) -> list[dict[str, Any]] | Failure:
        """A resource's `contents`. A server that can stream it into the sink gives that one file in their place."""

    def calls_at(self, uri: str) -> list[tuple[str, dict[str, Any]]] | None:
        """For a server that would answer any address, the calls of tools that reading this one amounts to.

        It is None for a server that offers its resources by choice.
        """

    async def list_prompts(self) -> list[dict[str, Any]] | Failure: ...

    async def get_prompt(self, name: str, arguments: Mapping[str, str]) -> dict[str, Any] | Failure: ...


class Connector(Protocol):
    """One downstream server. Whatever goes wrong with the server is returned as a Failure, in bounded time."""

    @property
    def name(self) -> str: ...

    @property
    def spec(self) -> ConnectorSpec: ...

    @property
    def identity(self) -> ServerIdentity: ...

    @property
    def session_token(self) -> str:
        """A random token that changes when the server may have lost its state: with each process, or each session.

        It is empty for a server that keeps no sessions, and while there is no connection.
        """

    @property
    def listing(self) -> Listing | None:
        """The tools as they were last listed, perhaps by an earlier process. It is None if they never were."""

    @property
    def status(self) -> Status: ...

    def start(self) -> None:
        """Begin connecting, without waiting."""

    def set_limits(self, *, max_result_bytes: int, call_timeout_ms: int) -> None:
        """Replace the limits that it was made with."""

    async def close(self) -> None:
        """Give back every process and connection, within about two seconds."""

    async def account(self) -> str:
        """A mark of the OAuth sign-in that a call would go out under now. It is empty if there is none."""

    async def ready(self) -> Failure | None:
        """Connect if need be, and list the tools again if their time is up. Otherwise it does not suspend."""

    async def refresh(self) -> Failure | None:
        """List the tools again."""

    async def ping(self) -> float | Failure:
        """The time of one round trip, in milliseconds."""

    def check(self, tool: str, args: dict[str, Any]) -> Failure | None:
        """What is wrong with arguments that fit the tool's schema, as far as that is known without sending them."""

    async def call(self, call: ToolCall, attempt: Attempt) -> Reply | Failure:
        """Call a tool, at most once. A server that keeps reporting progress is stopped only by a cancel.

        A tool's own error is a Reply with `isError`, and so is a result that matches the entry's `failsWhen`.
        """

    def redact(self, text: str) -> str:
        """The text without this connector's headers, tokens, URL path and other secrets."""

    @property
    def offers(self) -> Offers | None: ...

    @property
    def sign_in(self) -> SignIn:
        """Raises LoginError if there can be none."""
