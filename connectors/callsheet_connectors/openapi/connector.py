"""One REST API, as its owner sees it: calls that end in a Reply or a Failure, and never hang."""

import asyncio
import logging
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from callsheet_connectors.addresses import resolved, secured
from callsheet_connectors.auth.credentials import Credentials
from callsheet_connectors.auth.sign_in import SignIn
from callsheet_connectors.auth.store import TokenStore
from callsheet_connectors.classify import failure_of
from callsheet_connectors.faults import Fault
from callsheet_connectors.files import Sink
from callsheet_connectors.http.client import HttpClient
from callsheet_connectors.http.request import HttpRequest
from callsheet_connectors.identity import ServerIdentity, identity_of
from callsheet_connectors.openapi.bodies import as_resource
from callsheet_connectors.openapi.calls import Calls, not_reached_in_time
from callsheet_connectors.openapi.loader import Loader
from callsheet_connectors.openapi.response import ResponseReader
from callsheet_connectors.openapi.route import Route
from callsheet_connectors.openapi.styles import BadArgument
from callsheet_connectors.outcomes import Attempt, Failure, Listing, Reply, Status, ToolCall
from callsheet_connectors.redact import Redactor
from callsheet_connectors.spec import ConnectorSpec, RestApi
from callsheet_connectors.timeout import CALL_TIMEOUT_SETTING, CallTimeout

logger = logging.getLogger(__name__)

_MIN_READY_WAIT_S = 10  # A tight limit on calls should not fail a description that is merely large.


class RestConnector:
    """The protocols `Connector` and `Offers` say what each public method does."""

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
        self.sign_in = SignIn(self._credentials, self._sign_in_changed)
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
        request = HttpRequest("HEAD", client.url)
        try:
            async with asyncio.timeout(self._call_timeout_s):
                (await client.send(request, Attempt(), "none", with_credentials=False)).close()
        except TimeoutError:
            return self._unsent(not_reached_in_time(request))
        except Fault as fault:
            return self._unsent(fault)
        if self._trouble is not None and self._trouble.code != "auth_required":
            self._trouble = None  # It can be reached again. Only a call can show that it takes the key.
        return (time.perf_counter() - began) * 1000

    def check(self, tool: str, args: dict[str, Any]) -> Failure | None:
        made = self._request(ToolCall(tool, args)) if self._calls else None
        return made if isinstance(made, Failure) and made.code == "invalid_args" else None

    async def call(self, call: ToolCall, attempt: Attempt) -> Reply | Failure:
        if isinstance(made := await self.ready() or self._request(call), Failure):
            return made
        assert self._calls is not None
        timeout = CallTimeout(self._call_timeout_s if call.timeout_s is None else call.timeout_s, call.timeout_setting)
        outcome = await self._calls.exchange(*made, attempt, timeout, read_only=call.read_only, sink=call.answer_to)
        if self._client.is_own(made[0].url):
            self._note_trouble(outcome if isinstance(outcome, Failure) else outcome.failure)
        return outcome

    @property
    def offers(self) -> "RestConnector":
        return self

    async def list_resources(self) -> list[dict[str, Any]] | Failure:
        return []

    async def read_resource(self, uri: str, sink: Sink | None = None) -> list[dict[str, Any]] | Failure:
        if failure := await self.ready():
            return failure
        assert self._calls is not None
        if not self._client.is_own(url := self._whole(uri)):
            message = f"That address is not on the origin of {self.name}, so it was not read."
            return Failure("invalid_args", message, "unsent")
        timeout = CallTimeout(self._call_timeout_s, CALL_TIMEOUT_SETTING)
        reply = await self._calls.exchange(HttpRequest("GET", url), None, Attempt(), timeout, read_only=True, sink=sink)
        return reply if isinstance(reply, Failure) else reply.failure or [as_resource(uri, reply)]

    def calls_at(self, uri: str) -> list[tuple[str, dict[str, Any]]]:
        return self._calls.calls_at(self._whole(uri)) if self._calls else []

    async def list_prompts(self) -> list[dict[str, Any]] | Failure:
        return []

    async def get_prompt(self, name: str, arguments: Mapping[str, str]) -> dict[str, Any] | Failure:
        return Failure("not_found", f"{self.name} is an API, which has no prompts.", "unsent")

    def _whole(self, uri: str) -> str:
        return secured(resolved(self._client.url, uri), self._client.url)

    def _request(self, call: ToolCall) -> tuple[HttpRequest, Route] | Failure:
        assert self._calls is not None
        try:
            return self._calls.request(call)
        except BadArgument as error:
            return Failure("invalid_args", f"{self.name}.{call.tool} was not called. {error}", "unsent")
        except Fault as fault:
            return self._unsent(fault)

    @property
    def _client(self) -> HttpClient:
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

    def _sign_in_changed(self, is_signed_in: bool) -> None:
        if is_signed_in:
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
