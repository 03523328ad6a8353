"""One REST API, as its owner sees it: calls that end in a Reply or a Failure, and never hang."""

import asyncio
import logging
import time
from collections.abc import Callable, Mapping
from contextlib import closing, suppress
from dataclasses import replace
from typing import Any
from urllib.parse import urlsplit

from callsheet_connectors.auth.credentials import Credentials
from callsheet_connectors.auth.store import TokenStore
from callsheet_connectors.classify import failure_of
from callsheet_connectors.faults import Fault
from callsheet_connectors.identity import ServerIdentity, identity_of
from callsheet_connectors.openapi import addresses
from callsheet_connectors.openapi.client import RestClient
from callsheet_connectors.openapi.loader import Loader
from callsheet_connectors.openapi.request import HttpRequest, request_of
from callsheet_connectors.openapi.response import ResponseReader, is_success
from callsheet_connectors.openapi.route import Route, decode_route
from callsheet_connectors.openapi.styles import BadArgument
from callsheet_connectors.outcomes import Attempt, Failure, HttpReply, Listing, Reply, Status
from callsheet_connectors.redact import Redactor, origin_of
from callsheet_connectors.spec import ConnectorSpec, RestApi
from callsheet_connectors.timeout import CALL_TIMEOUT_SETTING, CallTimeout, OnProgress

logger = logging.getLogger(__name__)

_MIN_READY_WAIT_S = 10  # A tight limit on calls should not fail a description that is merely large.
_TRACE_HEADERS = ("traceparent", "tracestate")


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
        self._routes: dict[str, Route | str] = {}  # Each is decoded when it is first called.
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
            return self._unsent(_not_reached_in_time(request))
        except Fault as fault:
            return self._unsent(fault)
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
        try:
            request = self._request(tool, args, attempt, meta)
        except BadArgument as error:
            return Failure("invalid_args", f"{self.name}.{tool} was not called. {error}", "unsent")
        except Fault as fault:
            return self._unsent(fault)
        timeout = CallTimeout(self._call_timeout_s if timeout_s is None else timeout_s, timeout_setting)
        outcome = await self._exchange(request, attempt, timeout, read_only=read_only)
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

    def _request(
        self, tool: str, args: dict[str, Any], attempt: Attempt, meta: Mapping[str, str] | None
    ) -> HttpRequest:
        """Raises BadArgument or a Fault."""
        if (route := self._routes.get(tool)) is None:
            raise Fault("misconfigured", "no longer has this operation in its description")
        if isinstance(route, str):
            route = self._routes[tool] = decode_route(route)
        request = request_of(route, self._server_of(route), args)
        if attempt.page_url is not None:
            if addresses.origin(attempt.page_url) != addresses.origin(request.url):
                hint = "If that is the same server under another name, use that name in `baseUrl`."
                summary = "links its next page to another origin, which is not followed"
                raise Fault("misconfigured", summary, origin_of(attempt.page_url), hint=hint)
            request = replace(request, url=attempt.page_url)
        if attempt.idempotency_key is not None and self._api.idempotency_header:
            request.headers[self._api.idempotency_header.lower()] = attempt.idempotency_key
        request.headers.update({name: meta[name] for name in _TRACE_HEADERS if name in meta} if meta else {})
        return request

    def _server_of(self, route: Route) -> str:
        if route.server is None:
            return self._client.base_url
        if (url := addresses.own_server(route.server, self._described_server, self._client.base_url)) is None:
            raise Fault("misconfigured", "has no whole address for this operation's own server", route.server)
        return url

    async def _exchange(
        self, request: HttpRequest, attempt: Attempt, timeout: CallTimeout, *, read_only: bool
    ) -> HttpReply | Failure:
        client, has_succeeded = self._client, False
        try:
            async with timeout.start():
                response = await client.send(request, attempt, redirects="any" if read_only else "none")
                if has_succeeded := is_success(response.status, read_only=read_only):
                    with closing(response):
                        return await self._responses.success(client, response)
            with closing(response):
                return await self._responses.refusal(client, response, self._hint_for_404(), read_only=read_only)
        except TimeoutError:
            fault = Fault("timeout", timeout.summary) if attempt.sent else _not_reached_in_time(request)
        except Fault as raised:
            fault = raised
        except Exception as error:  # Whatever a library raises, the caller gets a Failure.
            fault = Fault("garbled", f"failed with an unexpected {type(error).__name__}")
        failure = failure_of(fault, self.name, self._redactor, sent=attempt.sent, read_only=read_only)
        if has_succeeded and failure.code == "outcome_unknown" and self.spec.fails_when is None:
            message = (
                f"The write was applied (HTTP {response.status}), but its result did not arrive. {failure.message}"
            )
            hint = "Do not make it again. Get what you need of its result with a read."
            return Failure("connector_call_failed", message, "applied", hint, details={"status": response.status})
        return failure

    @property
    def _described_server(self) -> str:
        return self.listing.remembered["server"] if self.listing else "/"

    def _hint_for_404(self) -> str | None:
        described_path = urlsplit(addresses.resolved("http://host/", self._described_server)).path.rstrip("/")
        if not described_path or urlsplit(self._client.base_url).path.rstrip("/"):
            return None
        return f"If every call fails so, add {described_path[:100]} to `baseUrl`, as the description's server has it."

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
        self._routes = {tool["name"]: tool["route"] for tool in listing.tools}
        self.identity = identity_of(self._client.spec)
        try:
            self._on_listing(self.name, listing)
        except Exception as error:
            logger.error("The tools of %s could not be taken in (%s).", self.name, type(error).__name__)


def _not_reached_in_time(request: HttpRequest) -> Fault:
    origin = origin_of(request.url)
    return Fault("unreached", f"could not connect to {origin} in time", host=origin, errno_name="ETIMEDOUT")
