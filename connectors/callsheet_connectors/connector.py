"""What the owner of a connector can ask of it, whatever protocol its server speaks."""

from collections.abc import Mapping
from typing import Any, Protocol

from callsheet_connectors.identity import ServerIdentity
from callsheet_connectors.outcomes import Attempt, Failure, Listing, Reply, Status
from callsheet_connectors.spec import ConnectorSpec
from callsheet_connectors.timeout import CALL_TIMEOUT_SETTING, OnProgress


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

    async def ready(self) -> Failure | None:
        """Connect if need be, and list the tools again if their time is up. Otherwise it does not suspend."""

    async def refresh(self) -> Failure | None:
        """List the tools again."""

    async def ping(self) -> float | Failure:
        """The time of one round trip, in milliseconds."""

    async def call(
        self,
        tool: str,
        args: dict[str, Any],
        *,
        read_only: bool,
        attempt: Attempt,
        meta: Mapping[str, str] | None = None,
        timeout_s: float | None = None,
        timeout_setting: str = CALL_TIMEOUT_SETTING,
        on_progress: OnProgress | None = None,
    ) -> Reply | Failure:
        """Call a tool, at most once. `meta` is the trace context to pass on.

        A tool's own error is a Reply with `isError`, and so is a result that matches the entry's `failsWhen`.

        `timeout_s` replaces the connector's own timeout, and a timeout's message names `timeout_setting`. Each report
        of progress starts the timeout again, so a server that keeps reporting is stopped only by a cancel.
        """

    def redact(self, text: str) -> str:
        """The text without this connector's headers, tokens, URL path and other secrets."""

    async def list_resources(self) -> list[dict[str, Any]] | Failure: ...

    async def read_resource(self, uri: str) -> list[dict[str, Any]] | Failure:
        """A resource's `contents`."""

    @property
    def uses_oauth(self) -> bool: ...

    async def begin_login(self, redirect_uri: str) -> str:
        """The address at which a person signs in. Raises LoginError.

        `{issuer_hash}` in the path of `redirect_uri` gives each authorization server an address of its own.
        """

    async def finish_login(self, callback_url: str) -> None:
        """Finish a sign-in that any process with the same token store began. Raises LoginError."""

    async def fetch_token(self) -> None:
        """Sign in with client credentials. Raises LoginError."""

    async def logout(self) -> bool:
        """Forget and revoke the tokens, and say whether there were any. Raises LoginError."""
