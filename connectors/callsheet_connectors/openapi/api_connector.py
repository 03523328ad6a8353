"""What the connector of a REST API and that of a GraphQL API share: loading, state, limits and signing in."""

import asyncio
import logging
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress

from callsheet_connectors.auth.credentials import Credentials
from callsheet_connectors.auth.sign_in import SignIn
from callsheet_connectors.auth.store import TokenStore
from callsheet_connectors.classify import failure_of
from callsheet_connectors.faults import Fault
from callsheet_connectors.http.client import HttpClient
from callsheet_connectors.identity import ServerIdentity, identity_of
from callsheet_connectors.openapi.loader import Loader
from callsheet_connectors.openapi.response import ResponseReader
from callsheet_connectors.outcomes import Failure, Listing, Status, ToolCall
from callsheet_connectors.redact import Redactor
from callsheet_connectors.spec import Api, ConnectorSpec
from callsheet_connectors.timeout import CallTimeout

logger = logging.getLogger(__name__)

_MIN_READY_WAIT_S = 10  # A tight limit on calls should not fail a description that is merely large.


class ApiConnector(ABC):
    """The protocol `Connector` says what each public method does."""

    session_token = ""
    _transport: str
    _kind_of_loader: type[Loader]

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
        assert isinstance(spec.target, Api)
        self.name, self.spec, self._api = spec.name, spec, spec.target
        self.identity: ServerIdentity = identity_of(spec)
        self._on_listing = on_listing
        self._redactor = Redactor(spec)
        self._loader = self._kind_of_loader(spec, tokens, self._redactor, known, self._listed)
        self._responses = ResponseReader(spec, self._redactor, max_result_bytes)
        self._call_timeout_s = call_timeout_ms / 1000
        self.sign_in = SignIn(self._credentials, self._sign_in_changed)
        self._trouble: Failure | None = None  # of the latest call, if it would stop every call

    @property
    def listing(self) -> Listing | None:
        return self._loader.listing

    @property
    def status(self) -> Status:
        loader = self._loader
        if loader.client is None and loader.fault is None:
            return Status("starting" if loader.is_reading else "idle")
        failure = self._unsent(loader.fault) if loader.client is None and loader.fault else self._trouble
        if failure is None:
            return Status("ready", None, self._transport, self.listing.remembered["version"] if self.listing else None)
        if loader.client is None and loader.fault and loader.fault.kind == "misconfigured":
            return Status("misconfigured", failure)
        return Status("auth_required" if failure.code == "auth_required" else "down", failure)

    def redact(self, text: str) -> str:
        return self._redactor(text)

    def start(self) -> None:
        if self._loader.client is None:
            self._loader.start()

    def set_limits(self, *, max_result_bytes: int, call_timeout_ms: int) -> None:
        self._responses.max_result_bytes, self._call_timeout_s = max_result_bytes, call_timeout_ms / 1000

    async def close(self) -> None:
        await self._loader.close()

    async def account(self) -> str:
        return "" if await self.ready() else await self._client.credentials.account()

    async def ready(self) -> Failure | None:
        return None if self._loader.client else await self.refresh()

    async def refresh(self) -> Failure | None:
        """Once it works, a description that has since been spoiled changes nothing."""
        with suppress(TimeoutError):
            async with asyncio.timeout(max(self._call_timeout_s, _MIN_READY_WAIT_S)):
                await self._loader.read()
        if self._loader.client is not None:
            return None
        hint = "Try again shortly. `callsheet doctor` shows its state."
        waiting = Fault("unreached", f"is still reading its {self._loader.subject}", hint=hint)
        return self._unsent(self._loader.fault or waiting)

    async def ping(self) -> float | Failure:
        if failure := await self.ready():
            return failure
        began = time.perf_counter()
        return await self._round_trip() or (time.perf_counter() - began) * 1000

    @abstractmethod
    async def _round_trip(self) -> Failure | None: ...

    def _timeout_of(self, call: ToolCall) -> CallTimeout:
        return CallTimeout(self._call_timeout_s if call.timeout_s is None else call.timeout_s, call.timeout_setting)

    @property
    def _client(self) -> HttpClient:
        assert self._loader.client is not None
        return self._loader.client

    def _note_trouble(self, failure: Failure | None) -> None:
        """Most failures concern one call. One that would stop every call becomes the connector's state."""
        is_unreached = failure is not None and failure.effect == "unsent"
        is_locked_out = failure is not None and failure.code == "auth_required" and failure.details.get("status") != 403
        self._trouble = failure if is_unreached or is_locked_out else None

    async def _credentials(self) -> Credentials:
        """Raises LoginError. A description that needs a sign-in itself cannot say where that is done."""
        failure = await self.ready()
        if failure is None:
            return self._client.credentials
        if self._api.url:
            return self._loader.fetcher().credentials
        from callsheet_connectors.auth.oauth import LoginError

        raise LoginError(f"{failure.message} To sign in before the description is read, set `baseUrl`.")

    def _sign_in_changed(self, is_signed_in: bool) -> None:
        if is_signed_in:
            self._trouble = None
            self._loader.read_again_soon()

    def _unsent(self, fault: Fault) -> Failure:
        return failure_of(fault, self.name, self._redactor, sent=False, read_only=True)

    def _listed(self, listing: Listing) -> None:
        self.identity = identity_of(self._client.spec)
        try:
            self._on_listing(self.name, listing)
        except Exception as error:
            logger.error("The tools of %s could not be taken in (%s).", self.name, type(error).__name__)
