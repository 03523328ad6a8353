"""One REST API, as its owner sees it: calls that end in a Reply or a Failure, and never hang."""

import asyncio
import logging
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from callsheet_connectors.auth.credentials import Credentials
from callsheet_connectors.auth.store import TokenStore
from callsheet_connectors.classify import failure_of
from callsheet_connectors.faults import Fault
from callsheet_connectors.identity import ServerIdentity, identity_of
from callsheet_connectors.openapi.calls import Calls, not_reached_in_time
from callsheet_connectors.openapi.client import RestClient
from callsheet_connectors.openapi.loader import Loader
from callsheet_connectors.openapi.request import HttpRequest
from callsheet_connectors.openapi.response import ResponseReader
from callsheet_connectors.openapi.styles import BadArgument
from callsheet_connectors.outcomes import Attempt, Failure, Listing, Reply, Status
from callsheet_connectors.redact import Redactor
from callsheet_connectors.spec import ConnectorSpec, RestApi
from callsheet_connectors.timeout import CALL_TIMEOUT_SETTING, CallTimeout, OnProgress

logger = logging.getLogger(__name__)

_MIN_READY_WAIT_S = 10  # A tight limit on calls should not fail a description that is merely large.


class RestConnector:
    """The `Connector` protocol says what each public method does."""

    session_token = ""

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
        assert isinstance(spec.target, RestApi)
        self.name, self.spec, self._api = spec.name, spec, spec.target
        self.identity: ServerIdentity = identity_of(spec)
        self._on_listing = on_listing
        self._redactor = Redactor(spec)
        self._loader = Loader(spec, tokens, self._redactor, known, self._listed)
        self._responses = ResponseReader(spec, self._redactor, max_result_bytes)
        self._call_timeout_s = call_timeout_ms / 1000
        self._calls: Calls | None = None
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
            return Status("ready", None, "rest", self.listing.remembered["version"] if self.listing else None)
        if loader.client is None and loader.fault and loader.fault.kind == "misconfigured":
            return Status("misconfigured", failure)
        return Status("auth_required" if failure.code == "auth_required" else "down", failure)

    @property
    def uses_oauth(self) -> bool:
        return self._api.signs_in

    def redact(self, text: str) -> str:
        return self._redactor(text)

    def start(self) -> None:
        if self._loader.client is None:
            self._loader.start()

    def set_limits(self, *, max_result_bytes: int, call_timeout_ms: int) -> None:
        self._responses.max_result_bytes, self._call_timeout_s = max_result_bytes, call_timeout_ms / 1000

    async def close(self) -> None:
        await self._loader.close()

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
        return self._unsent(self._loader.fault or Fault("unreached", "is still reading its description", hint=hint))

    async def ping(self) -> float | Failure:
        """Any answer to a HEAD of the base URL will do, since no operation is known to be harmless and to exist."""
        if failure := await self.ready():
            return failure
        client, began = self._client, time.perf_counter()
        request = HttpRequest("HEAD", client.base_url, {})
        try:
            async with asyncio.timeout(self._call_timeout_s):
                (await client.send(request, Attempt(), redirects="none", with_credentials=False)).close()
        except TimeoutError:
            return self._unsent(not_reached_in_time(request))
        except Fault as fault:
            return self._unsent(fault)
        if self._trouble is not None and self._trouble.code != "auth_required":
            self._trouble = None  # It can be reached again. Only a call can show that it takes the key.
        return (time.perf_counter() - began) * 1000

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
        if failure := await self.ready():
            return failure
        assert self._calls is not None
        try:
            request = self._calls.request(tool, args, attempt, meta or {})
        except BadArgument as error:
            return Failure("invalid_args", f"{self.name}.{tool} was not called. {error}", "unsent")
        except Fault as fault:
            return self._unsent(fault)
        timeout = CallTimeout(self._call_timeout_s if timeout_s is None else timeout_s, timeout_setting)
        outcome = await self._calls.exchange(request, attempt, timeout, read_only=read_only)
        if self._client.is_own(request.url):
            self._note_trouble(outcome if isinstance(outcome, Failure) else outcome.failure)
        return outcome

    async def list_resources(self) -> list[dict[str, Any]] | Failure:
        return []

    async def read_resource(self, uri: str) -> list[dict[str, Any]] | Failure:
        return Failure("not_found", f"{self.name} is a REST API, which has operations and no resources.", "unsent")

    async def begin_login(self, redirect_uri: str) -> str:
        return await (await self._credentials()).oauth().begin(redirect_uri)

    async def finish_login(self, callback_url: str) -> None:
        credentials = await self._credentials()
        await credentials.oauth().finish(callback_url)
        await self._take_up_sign_in(credentials)

    async def fetch_token(self) -> None:
        credentials = await self._credentials()
        await credentials.oauth().fetch()
        await self._take_up_sign_in(credentials)

    async def logout(self) -> bool:
        credentials = await self._credentials()
        had_tokens = await credentials.oauth().logout()
        await credentials.reload()
        return had_tokens

    @property
    def _client(self) -> RestClient:
        assert self._loader.client is not None
        return self._loader.client

    def _note_trouble(self, failure: Failure | None) -> None:
        """Most failures concern one call. One that would stop every call becomes the connector's state."""
        is_unreached = failure is not None and failure.effect == "unsent"
        is_locked_out = failure is not None and failure.details.get("status") == 401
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

    async def _take_up_sign_in(self, credentials: Credentials) -> None:
        await credentials.reload()
        self._trouble = None
        self._loader.read_again_soon()

    def _unsent(self, fault: Fault) -> Failure:
        return failure_of(fault, self.name, self._redactor, sent=False, read_only=True)

    def _listed(self, listing: Listing) -> None:
        self._calls = Calls(listing, self._client, self._responses, self._redactor)
        self.identity = identity_of(self._client.spec)
        try:
            self._on_listing(self.name, listing)
        except Exception as error:
            logger.error("The tools of %s could not be taken in (%s).", self.name, type(error).__name__)
