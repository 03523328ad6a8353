"""Sends the requests of one entry. This is the one place that adds credentials, and only for the entry's own origin.

A write leaves again only after an answer which says that it did not run: a refused token, a 307 or a 308.
"""

import dataclasses
from collections.abc import Mapping
from typing import Literal
from urllib.parse import parse_qsl, quote, urlencode

from msgspec.structs import replace

from callsheet_connectors import addresses
from callsheet_connectors.auth.credentials import Credentials
from callsheet_connectors.faults import Fault
from callsheet_connectors.http.entry_headers import EntryHeaders
from callsheet_connectors.http.request import HttpRequest
from callsheet_connectors.http.response import Response
from callsheet_connectors.http.wire import Wire
from callsheet_connectors.outcomes import Attempt
from callsheet_connectors.redact import Redactor
from callsheet_connectors.spec import Api, ConnectorSpec, Endpoint, Tls

# Which redirects are followed. All but a write can also be sent again if their connection is lost.
Following = Literal["write", "none", "origin", "any", "any but a sign-in"]

_MAX_REDIRECTS = 5
_MAX_RENEWALS = 2
_REDIRECTS = (301, 302, 303, 307, 308)
_KEEPING_THE_REQUEST = (307, 308)
_HEADERS_FOR_ANY_ORIGIN = ("accept", "range")
_USUAL_HEADERS = {"accept": "*/*", "user-agent": "callsheet"}
# Only the body decides its framing, or a server could read one request as two. Only gzip shows if it is cut short.
_FRAMING, _COMPRESSION = ("content-length", "transfer-encoding"), {"accept-encoding": "gzip"}
# Case should not matter, but some small servers know these only with their capitals.
_SPELLINGS = {name.lower(): name for name in ("Accept", "Accept-Encoding", "Authorization", "Content-Type", "Cookie")}


class HttpClient:
    """It must be closed."""

    def __init__(self, spec: ConnectorSpec, credentials: Credentials, redactor: Redactor) -> None:
        """Raises a Fault."""
        endpoint = spec.target
        assert isinstance(endpoint, Endpoint)
        self.spec, self.credentials, self._tls = spec, credentials, endpoint.tls
        self.url = addresses.resolved(endpoint.url.strip(), "")
        if addresses.origin(self.url) is None:
            summary, hint = "has an address that is not valid", "Give a whole http:// or https:// address in"
            raise Fault("misconfigured", summary, hint=f"{hint} {endpoint.address_setting}.")
        self.query: dict[str, str] = {}  # that every request carries
        if isinstance(endpoint, Api):
            self.url, _, own_query = self.url.partition("?")
            self.query = dict(parse_qsl(own_query, keep_blank_values=True)) | dict(endpoint.query)
        self._query_text = urlencode(self.query, quote_via=quote)
        self._headers = EntryHeaders(spec.name, endpoint, redactor)
        # Load balancers pin an MCP session to a replica by cookies. An API has none, and they would join its callers.
        self._wire = Wire(endpoint.address_setting, keeps_cookies=not isinstance(endpoint, Api))

    def is_own(self, url: str) -> bool:
        """Whether an address is on the origin that the credentials are for."""
        return addresses.is_within(url, self.url)

    async def send(
        self, request: HttpRequest, attempt: Attempt, following: Following, *, with_credentials: bool = True
    ) -> Response:
        """A response of any status, which the caller must close. Raises a Fault."""
        is_harmless = following != "write"
        for _ in range(_MAX_REDIRECTS + 1):
            if with_credentials and self.is_own(request.url):
                response = await self._send_with_credentials(request, attempt, is_harmless=is_harmless)
            else:
                response = await self._send(request, {}, attempt, is_harmless=is_harmless)
            if response.status not in _REDIRECTS or (onward := self._redirected(request, response, following)) is None:
                return response
            response.close()
            request, attempt.sent = onward, attempt.sent and is_harmless
        raise Fault("refused", "redirected too many times", status=response.status)

    async def close(self) -> None:
        await self._wire.close()

    async def _send_with_credentials(self, request: HttpRequest, attempt: Attempt, *, is_harmless: bool) -> Response:
        if self.query:
            url = addresses.without_parameters(request.url, self.query)
            request = replace(request, url=url + ("&" if "?" in url else "?") + self._query_text)
        configured, bearer, renewals = await self._headers.current(), await self.credentials.bearer(), 0
        while True:
            if attempt.account and bearer.account not in ("", attempt.account):
                attempt.met_another_account = True
                raise Fault("refused", "was signed in to anew during this run, so nothing more was sent")
            token = {"authorization": f"Bearer {bearer.token}"} if bearer.token else {}
            response = await self._send(request, configured | token, attempt, is_harmless=is_harmless)
            if response.status not in (401, 403):
                return response
            refusal = await response.refusal()
            if not (response.status == 401 or refusal.insufficient_scope):
                return response
            refusal.hint = self.credentials.hint
            if renewals == _MAX_RENEWALS:
                return response
            attempt.sent = False  # It did not run, so whatever happens during the renewal leaves nothing in doubt.
            try:
                if response.status == 401 and (anew := await self._headers.after_refusal(configured)) != configured:
                    configured, renewals = anew, _MAX_RENEWALS
                    continue
                challenge = ", ".join(response.headers.getall("www-authenticate", ()))
                bearer, renewals = await self.credentials.after_refusal(bearer.token, challenge, refusal), renewals + 1
            except Fault as fault:
                if fault.status != response.status:
                    raise
                attempt.sent, response.refused_as = True, dataclasses.replace(fault)
                return response

    async def _send(
        self, request: HttpRequest, configured: Mapping[str, str], attempt: Attempt, *, is_harmless: bool
    ) -> Response:
        merged = {**_USUAL_HEADERS, **request.defaults, **configured, **request.headers, **_COMPRESSION}
        if "cookie" in request.defaults and "cookie" in configured:
            merged["cookie"] = _joined_cookies(configured["cookie"], request.defaults["cookie"])
        headers = {_SPELLINGS.get(name, name): value for name, value in merged.items() if name not in _FRAMING}
        tls = self._tls if self._tls is None or self.is_own(request.url) else Tls(ca=self._tls.ca)
        send = self._wire.send
        return await send(request.method, request.url, headers, request.body, attempt, tls=tls, is_harmless=is_harmless)

    def _redirected(self, request: HttpRequest, response: Response, following: Following) -> HttpRequest | None:
        """The request that follows a redirect, if it is one that may be followed."""
        if following == "none" or not (location := response.headers.get("location")):
            return None
        if following in ("write", "any but a sign-in") and response.leads_to_sign_in:
            return None
        url = addresses.secured(addresses.resolved(request.url, location), request.url)
        here, there = addresses.origin(request.url), addresses.origin(url)
        if here is None or there is None:
            return None
        if response.status not in _KEEPING_THE_REQUEST and (following == "write" or request.method != "GET"):
            if following == "write" or (response.status != 303 and request.method != "HEAD"):
                return None
            method = "HEAD" if request.method == "HEAD" else "GET"
            request = HttpRequest(
                method, url, _for_any_origin(request.headers), None, _for_any_origin(request.defaults)
            )
        if addresses.is_within(url, request.url):
            return replace(request, url=url)
        # A download is often on another host. A certificate keeps that from being some service on a private network.
        is_safe = there[0] == "https" or (addresses.is_loopback(here[1]) and addresses.is_loopback(there[1]))
        if following in ("write", "origin") or not is_safe or request.body is not None:
            return None
        headers = _for_any_origin({**request.defaults, **request.headers})
        return HttpRequest(request.method, _without_values(url, self.query), headers)


def _for_any_origin(headers: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in headers.items() if name in _HEADERS_FOR_ANY_ORIGIN}


def _joined_cookies(configured: str, own: str) -> str:
    taken = {pair.partition("=")[0].strip() for pair in configured.split(";")}
    return "; ".join([configured, *(pair for pair in own.split("; ") if pair.partition("=")[0] not in taken)])


def _without_values(url: str, query: dict[str, str]) -> str:
    """A server may copy the whole query into its redirect. A parameter that merely has the same name stays."""
    theirs = parse_qsl(url.partition("?")[2])
    return addresses.without_parameters(url, {name for name, value in theirs if query.get(name) == value})
