"""A connector that one caller has for itself. The real one is made on first use, and closed again when idle."""

from collections.abc import Awaitable, Callable, Mapping
from functools import cached_property
from typing import Any, Protocol, TypeVar, cast

from msgspec.structs import replace

from callsheet.config.per_caller import OwnEntry
from callsheet_connectors import clock
from callsheet_connectors.auth.sign_in import SignIn
from callsheet_connectors.connector import Connector, Offers
from callsheet_connectors.files import Sink
from callsheet_connectors.identity import ServerIdentity, identity_of
from callsheet_connectors.outcomes import Attempt, Failure, Listing, Reply, Status, ToolCall
from callsheet_connectors.redact import Redactor
from callsheet_connectors.replies import error_of, with_other_error

T = TypeVar("T")


class Host(Protocol):
    """What a `CallerConnector` needs from the member that it belongs to."""

    @property
    def listing(self) -> Listing | None: ...

    def open_connector(self) -> Connector | Failure: ...

    def close_connector(self, connector: Connector) -> None: ...

    def in_background(self, work: Callable[[], Awaitable[object]]) -> None: ...

    async def how_to_authenticate(self, connector: Connector) -> str | None:
        """In place of the hint of an `auth_required`, which speaks to whoever owns the config."""


class CallerConnector:
    """The protocols `Connector` and `Offers` say what each public method does."""

    def __init__(self, entry: OwnEntry, host: Host) -> None:
        self.name, self.spec, self._identity = entry.spec.name, entry.spec, identity_of(entry.spec)
        self.used_at = clock.monotonic()
        self.is_wanted = False  # whether anything has tried to use it
        self._host = host
        self._inner: Connector | None = None
        self._uses = 0  # that are under way
        self._auth_hint: str | None = None
        self._refusal: Failure | None = None  # why there is no connector, although one was wanted
        self._is_refused_for_good = entry.lacks is not None
        if entry.lacks is not None:
            message = f"{self.name} needs a value of your own, and the config has none for you."
            hint = f"Ask whoever runs Callsheet to set `{entry.lacks}` in its config."
            self._refusal = Failure("auth_required", message, "unsent", hint)

    @property
    def identity(self) -> ServerIdentity:
        """A REST API may know its server only once it has been opened."""
        return self._inner.identity if self._inner else self._identity

    @property
    def is_open(self) -> bool:
        return self._inner is not None

    @property
    def is_in_use(self) -> bool:
        return self._uses > 0

    @property
    def listing(self) -> Listing | None:
        return self._host.listing

    @property
    def session_token(self) -> str:
        return self._inner.session_token if self._inner else ""

    @property
    def status(self) -> Status:
        if self._inner is None and self._refusal is not None:
            return Status("auth_required" if self._refusal.code == "auth_required" else "down", self._refusal)
        status = self._inner.status if self._inner else Status("idle")
        if self._uses and status.state in ("idle", "auth_required", "down") and status.transport is None:
            return Status("starting")  # Its last failure is not the outcome of this attempt.
        return replace(status, failure=self._with_own_hint(status.failure)) if status.failure else status

    def start(self) -> None:
        async def connect() -> None:
            try:
                await self.ready()
            finally:
                self._uses -= 1

        if not isinstance(self._opened(), Failure):
            self._uses += 1
            self._host.in_background(connect)

    def set_limits(self, *, max_result_bytes: int, call_timeout_ms: int) -> None:
        if self._inner is not None:
            self._inner.set_limits(max_result_bytes=max_result_bytes, call_timeout_ms=call_timeout_ms)

    def put_away(self) -> None:
        """Close the session or the process. The next use opens another."""
        if (inner := self._inner) is not None:
            self._inner = None
            self._host.close_connector(inner)

    async def close(self) -> None:
        inner, self._inner, self._is_refused_for_good = self._inner, None, True
        self._refusal = Failure("unavailable", f"{self.name} was closed.", "unsent")
        if inner is not None:
            await inner.close()

    def redact(self, text: str) -> str:
        return self._inner.redact(text) if self._inner else self._redactor(text)

    async def ready(self) -> Failure | None:
        return await self._use(lambda inner: inner.ready())

    async def refresh(self) -> Failure | None:
        return await self._use(lambda inner: inner.refresh())

    async def ping(self) -> float | Failure:
        return await self._use(lambda inner: inner.ping())

    def check(self, tool: str, args: dict[str, Any]) -> Failure | None:
        return self._inner.check(tool, args) if self._inner else None

    async def call(self, call: ToolCall, attempt: Attempt) -> Reply | Failure:
        return await self._use(lambda inner: inner.call(call, attempt))

    @property
    def offers(self) -> "CallerConnector":
        return self

    async def list_resources(self) -> list[dict[str, Any]] | Failure:
        return await self._use_offers(lambda offers: offers.list_resources())

    async def read_resource(self, uri: str, sink: Sink | None = None) -> list[dict[str, Any]] | Failure:
        return await self._use_offers(lambda offers: offers.read_resource(uri, sink))

    async def account(self) -> str:
        return "" if isinstance(inner := self._opened(), Failure) else await inner.account()

    def calls_at(self, uri: str) -> list[tuple[str, dict[str, Any]]] | None:
        return self._inner.offers.calls_at(uri) if self._inner and self._inner.offers else []

    async def list_prompts(self) -> list[dict[str, Any]] | Failure:
        return await self._use_offers(lambda offers: offers.list_prompts())

    async def get_prompt(self, name: str, arguments: Mapping[str, str]) -> dict[str, Any] | Failure:
        return await self._use_offers(lambda offers: offers.get_prompt(name, arguments))

    @property
    def sign_in(self) -> SignIn:
        from callsheet_connectors.auth.oauth import LoginError

        if isinstance(inner := self._opened(), Failure):
            raise LoginError(f"{inner.message} {inner.hint or ''}".strip())
        return inner.sign_in

    @cached_property
    def _redactor(self) -> Redactor:
        return Redactor(self.spec)

    def _opened(self) -> Connector | Failure:
        self.used_at, self.is_wanted = clock.monotonic(), True
        if self._inner is not None:
            return self._inner
        if self._refusal is not None and self._is_refused_for_good:
            return self._refusal
        opened = self._host.open_connector()
        self._inner, self._refusal = (None, opened) if isinstance(opened, Failure) else (opened, None)
        return opened

    async def _use_offers(self, work: Callable[[Offers], Awaitable[T]]) -> T | Failure:
        async def if_any(inner: Connector) -> T | Failure:
            nothing = Failure("not_found", f"{self.name} has only tools.", "unsent")
            return nothing if inner.offers is None else await work(inner.offers)

        return await self._use(if_any)

    async def _use(self, work: Callable[[Connector], Awaitable[T]]) -> T | Failure:
        if isinstance(inner := self._opened(), Failure):
            return inner
        self._uses += 1
        try:
            outcome = await work(inner)
            failure = error_of(outcome, inner.redact) if isinstance(outcome, Reply) else outcome
            if not isinstance(failure, Failure) or failure.code != "auth_required":
                return outcome
            self._auth_hint = await self._host.how_to_authenticate(inner)
            failure = self._with_own_hint(failure)
            return cast(T, with_other_error(outcome, failure)) if isinstance(outcome, Reply) else failure
        finally:
            self._uses -= 1
            self.used_at = clock.monotonic()

    def _with_own_hint(self, failure: Failure) -> Failure:
        is_about_auth = failure.code == "auth_required" and self._auth_hint is not None
        return replace(failure, hint=self._auth_hint) if is_about_auth else failure
