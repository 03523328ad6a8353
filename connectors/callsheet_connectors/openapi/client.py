"""Sends requests for one REST API. This is the one place that adds credentials, and only for the base URL's origin.

A request leaves once. It goes again only if its token was refused, with a new one. Only a read follows redirects.
"""

import dataclasses
from collections.abc import Callable
from typing import Literal
from urllib.parse import parse_qsl, quote, urlencode

from msgspec.structs import replace
from yarl import URL

from callsheet_connectors.auth.credentials import Credentials
from callsheet_connectors.auth.store import TokenStore
from callsheet_connectors.faults import Fault
from callsheet_connectors.http.client import HttpClient, checked_headers, refusal_of
from callsheet_connectors.http.headers_helper import with_helper_headers
from callsheet_connectors.http.proxy_tls import is_loopback
from callsheet_connectors.http.response import Response
from callsheet_connectors.openapi import addresses
from callsheet_connectors.openapi.request import HttpRequest
from callsheet_connectors.openapi.route import media_kind
from callsheet_connectors.outcomes import Attempt
from callsheet_connectors.redact import Redactor, origin_of
from callsheet_connectors.spec import ConnectorSpec, RestApi

Redirects = Literal["none", "origin", "any"]  # which of them are followed

_MAX_REDIRECTS = 5
_MAX_RENEWALS = 2
_MAX_ORIGINS = 32
_REDIRECTS = (301, 302, 303, 307, 308)
_HEADERS_FOR_ANY_ORIGIN = ("accept", "range")


class RestClient:
    def __init__(
        self, spec: ConnectorSpec, tokens: TokenStore, redactor: Redactor, on_sign_in: Callable[[], None]
    ) -> None:
        """The `url` of the spec's target is the base URL."""
        assert isinstance(spec.target, RestApi)
        self.spec, self.api, self._redactor = spec, spec.target, redactor
        self.base_url, _, own_query = addresses.resolved(spec.target.url, "").partition("?")
        self.credentials = Credentials(spec, tokens, redactor, on_sign_in=on_sign_in)
        self.query = dict(parse_qsl(own_query, keep_blank_values=True)) | dict(spec.target.query)
        self._origin = addresses.origin(self.base_url)
        self._query_text = urlencode(self.query, quote_via=quote)
        self._headers: dict[str, str] | None = None  # until `headersHelper` has run
        self._is_closed = False
        self._clients: dict[addresses.Origin | None, HttpClient] = {}

    def is_own(self, url: str) -> bool:
        """Whether an address is on the origin that the credentials are for."""
        return addresses.origin(url) == self._origin

    async def send(
        self, request: HttpRequest, attempt: Attempt, *, redirects: Redirects, with_credentials: bool = True
    ) -> Response:
        """A response of any status, which the caller must close. Raises a Fault."""
        for _ in range(_MAX_REDIRECTS + 1):
            if with_credentials and self.is_own(request.url):
                response = await self._send_with_credentials(request, attempt)
            else:
                response = await self._send_bare(request, attempt)
            onward = None if redirects == "none" else self._redirected(request, response)
            if onward is None or (
                redirects == "origin" and addresses.origin(onward.url) != addresses.origin(request.url)
            ):
                return response
            response.close()
            request = onward
        raise Fault("refused", "redirected too many times", status=response.status)

    async def close(self) -> None:
        self.credentials.close()
        self._is_closed = True
        for client in self._clients.values():
            client.close()

    async def _send_with_credentials(self, request: HttpRequest, attempt: Attempt) -> Response:
        if self._headers is None:
            self._headers = checked_headers(await with_helper_headers(self.api, self._redactor))
        client = self._client_for(request.url)
        url, headers = self._with_query(request.url), self._with_configured(request.headers)
        token = await self.credentials.token() or await self._unattended_token()
        renewals = 0
        while True:
            response = await client.send_once(request.method, url, headers, token, request.body, attempt)
            if response.status == 401 and self.api.headers_helper:
                self._headers = None
            if response.status not in (401, 403) or not self.credentials.uses_oauth or renewals == _MAX_RENEWALS:
                return response
            refusal = dataclasses.replace(refusal_of(response, b""), hint=self.credentials.hint)
            if response.status == 403 and not refusal.insufficient_scope:
                return response
            challenge = ", ".join(response.headers.getall("www-authenticate", ()))
            attempt.sent = False  # It did not run, so whatever happens during the renewal leaves nothing in doubt.
            try:
                token, renewals = await self.credentials.after_refusal(token, challenge, refusal), renewals + 1
            except BaseException as error:
                if isinstance(error, Fault) and error.status == response.status:
                    attempt.sent = True
                    return response
                response.close()
                raise
            response.close()

    async def _send_bare(self, request: HttpRequest, attempt: Attempt) -> Response:
        client, url = self._client_for(request.url), URL(request.url, encoded=True)
        return await client.send_once(request.method, url, request.headers, None, request.body, attempt)

    def _client_for(self, url: str) -> HttpClient:
        """None of them holds a credential. Each origin has its own while there is room, as its proxy may differ."""
        if (origin := addresses.origin(url)) not in self._clients:
            if self._is_closed:
                raise Fault("unreached", "was closed")
            if len(self._clients) == _MAX_ORIGINS:
                return next(reversed(self._clients.values()))
            self._clients[origin] = HttpClient(RestApi(origin_of(url)), self.credentials)
        return self._clients[origin]

    async def _unattended_token(self) -> str | None:
        """An API need not answer 401 to a request with no token. Many give 403 or 404, or only what is public."""
        if not (self.credentials.uses_oauth and self.api.oauth and self.api.oauth.grant == "client_credentials"):
            return None
        refusal = Fault("needs_login", "could not get a token", status=401, hint=self.credentials.hint)
        return await self.credentials.after_refusal(None, "", refusal)

    def _with_query(self, url: str) -> URL:
        if self.query:
            url = addresses.without_parameters(url, self.query)
            url += ("&" if "?" in url else "?") + self._query_text
        return URL(url, encoded=True)

    def _with_configured(self, own: dict[str, str]) -> dict[str, str]:
        """The config wins, except that cookies add up, and that it cannot call a form or a file JSON."""
        configured = self._headers or {}
        headers = own | configured
        if "cookie" in own and "cookie" in configured:
            taken = {pair.partition("=")[0].strip() for pair in configured["cookie"].split(";")}
            added = (pair for pair in own["cookie"].split("; ") if pair.partition("=")[0] not in taken)
            headers["cookie"] = "; ".join([configured["cookie"], *added])
        if "content-type" in own and media_kind(own["content-type"]) != "json":
            headers["content-type"] = own["content-type"]
        return headers

    def _redirected(self, request: HttpRequest, response: Response) -> HttpRequest | None:
        """The request that follows a read's redirect, if it is one that may be followed."""
        if response.status not in _REDIRECTS or not (location := response.headers.get("location")):
            return None
        url = addresses.secured(addresses.resolved(request.url, location), request.url)
        here, there = addresses.origin(request.url), addresses.origin(url)
        if here is None or there is None:
            return None
        if request.method not in ("GET", "HEAD") and response.status not in (307, 308):
            if response.status != 303:
                return None
            request = HttpRequest("GET", url, {"accept": request.headers["accept"]})
        if there == here:
            return replace(request, url=url)
        # A download is often on another host. A certificate keeps that from being some service on a private network.
        is_safe = there[0] == "https" or (is_loopback(here[1]) and is_loopback(there[1]))
        if not is_safe or request.body is not None:
            return None
        headers = {name: value for name, value in request.headers.items() if name in _HEADERS_FOR_ANY_ORIGIN}
        return HttpRequest(request.method, _without_values(url, self.query), headers)


def _without_values(url: str, query: dict[str, str]) -> str:
    """A server may copy the whole query into its redirect. A parameter that merely has the same name stays."""
    theirs = parse_qsl(url.partition("?")[2])
    return addresses.without_parameters(url, {name for name, value in theirs if query.get(name) == value})
