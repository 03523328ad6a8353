"""HTTP requests to one server: its headers and token, redirects within its origin, and every error as a Fault."""

import asyncio
import re
import time
from collections.abc import Mapping
from contextlib import closing, suppress
from dataclasses import replace

from yarl import URL

from callsheet_connectors.auth.credentials import Credentials
from callsheet_connectors.classify import parse_retry_after_ms
from callsheet_connectors.faults import Fault, reason_in
from callsheet_connectors.http import compression
from callsheet_connectors.http.connecting import ConnectionOpener
from callsheet_connectors.http.cookies import Cookies
from callsheet_connectors.http.pool import ConnectionPool
from callsheet_connectors.http.proxy_tls import proxy_for
from callsheet_connectors.http.request_head import request_head
from callsheet_connectors.http.response import Response
from callsheet_connectors.jsontext import TooDeepError, decode
from callsheet_connectors.outcomes import Attempt
from callsheet_connectors.redact import basic_credentials, origin_of
from callsheet_connectors.spec import Endpoint, RestApi

_MAX_REDIRECTS = 5
_MAX_RENEWALS = 2
_MAX_REFUSAL_BYTES = 65_536
_REFUSAL_BODY_TIMEOUT_S = 1
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_INSUFFICIENT_SCOPE = re.compile(r'\berror\s*=\s*"?insufficient_scope\b')


class HttpClient:
    def __init__(self, endpoint: Endpoint, credentials: Credentials) -> None:
        """Raises a Fault."""
        self._is_rest = isinstance(endpoint, RestApi)
        self.url = _checked_url(endpoint.url)
        self._headers = {"accept": "*/*", "accept-encoding": compression.ACCEPTED, **checked_headers(endpoint)}
        self._credentials = credentials
        self._cookies = Cookies()
        address_setting = "`baseUrl` or `openapi`" if self._is_rest else "`url`"
        self._opener = ConnectionOpener(proxy_for(str(self.url)), address_setting)
        self._pool = ConnectionPool(self._opener)

    async def send(
        self, method: str, url: URL, headers: Mapping[str, str], body: bytes | None, attempt: Attempt
    ) -> Response:
        """A 2xx response, which the caller must close. A request goes again only if the answer says it did not run."""
        token = await self._credentials.token()
        redirects = renewals = 0
        while True:
            response = await self.send_once(method, url, headers, token, body, attempt)
            if 200 <= response.status < 300:
                return response
            fault = await self._refusal(response)
            if 300 <= response.status < 400:
                url, redirects = self._redirect(response, fault, redirects), redirects + 1
            elif response.status == 401 or fault.insufficient_scope:
                fault.hint = self._credentials.hint
                challenge = ", ".join(response.headers.getall("www-authenticate", ()))
                if renewals == _MAX_RENEWALS:
                    raise fault
                token, renewals = await self._credentials.after_refusal(token, challenge, fault), renewals + 1
            else:
                raise fault
            attempt.sent = False

    def within_origin(self, base: URL, reference: str) -> URL | None:
        """Where a reference leads, unless that is another origin. An upgrade to HTTPS on the usual ports is none."""
        try:
            url = base.join(URL(reference))
            here, there = (base.scheme, base.port), (url.scheme, url.port)
        except ValueError:
            return None
        same = url.host == base.host and (here == there or (here, there) == (("http", 80), ("https", 443)))
        return url if same and url.user is None and url.password is None else None

    def close(self) -> None:
        self._pool.close()

    async def send_once(
        self, method: str, url: URL, headers: Mapping[str, str], token: str | None, body: bytes | None, attempt: Attempt
    ) -> Response:
        """A response of any status. Raises a Fault."""
        merged = {"host": url.host_port_subcomponent or "", **self._headers}
        for name, value in headers.items():
            merged[name.lower()] = value
        if token:
            merged["authorization"] = f"Bearer {token}"
        if body is not None:
            merged.setdefault("content-type", "application/json")
        self._cookies.add_to(merged, url)
        target = url.raw_path_qs
        if self._opener.is_forwarded(url):
            target = f"http://{url.host_port_subcomponent}{target}"
            merged |= self._opener.proxy_headers
        # In MCP, a GET opens a stream and a DELETE ends the session. In a REST API, any method can be a write.
        is_harmless = not self._is_rest and method != "POST"
        head = request_head(method, target, merged, body)
        response = await self._pool.send(method, url, head, body, attempt, is_harmless=is_harmless)
        if not self._is_rest:  # A REST API has no session, and its cookies would join its callers.
            self._cookies.take_from(response)
        return response

    async def _refusal(self, response: Response) -> Fault:
        body = b""
        with closing(response), suppress(Fault, TimeoutError):
            async with asyncio.timeout(_REFUSAL_BODY_TIMEOUT_S):  # The status stands even if its body never comes.
                while len(body) < _MAX_REFUSAL_BYTES and (piece := await response.read()):
                    body += piece
        return refusal_of(response, body)

    def _redirect(self, response: Response, fault: Fault, redirects: int) -> URL:
        location = response.headers.get("location")
        fault = replace(fault, reason="", hint="Set `url` to the address that the server is really at.")
        if location is None:
            raise fault
        if (url := self.within_origin(response.url, location)) is None:
            raise replace(
                fault, summary="redirected to another origin, which is not followed", reason=origin_of(location)
            )
        if response.method == "POST" and response.status not in (307, 308):
            raise replace(fault, summary=f"redirected with HTTP {response.status}, which would drop the request's body")
        if redirects == _MAX_REDIRECTS:
            raise replace(fault, summary="redirected too many times")
        return url


def refusal_of(response: Response, body: bytes) -> Fault:
    """The facts of a response whose status is not a success."""
    status, headers = response.status, response.headers
    fault = Fault(
        "refused",
        f"answered HTTP {status}",
        status=status,
        host=origin_of(str(response.url)) if status >= 500 else None,
    )
    fault.retry_after_ms = parse_retry_after_ms(headers.get("retry-after"), now_s=time.time())
    challenges = headers.getall("www-authenticate", ())
    fault.insufficient_scope = status == 403 and any(map(_INSUFFICIENT_SCOPE.search, challenges))
    parsed = None
    with suppress(ValueError, TooDeepError):
        parsed = decode(body)
    match parsed:
        case {"jsonrpc": "2.0", "error": {"code": int(code)} as error}:
            fault.rpc_code, fault.rpc_data = code, error.get("data")
        case {"error": "insufficient_scope"} if status == 403:
            fault.insufficient_scope = True
    fault.reason = reason_in(parsed) or body[:_MAX_REFUSAL_BYTES].decode("utf-8", "replace")
    if response.content_type == "text/html":
        fault.reason = " ".join(re.sub(r"<[^<>]*>", " ", fault.reason).split())
    return fault


def _checked_url(text: str) -> URL:
    with suppress(ValueError):
        url = URL(text.strip())
        if url.scheme in ("http", "https") and url.host and url.port:
            return url.with_user(None)
    raise Fault("misconfigured", "has a `url` that is not valid", hint="Give a whole http:// or https:// address.")


def checked_headers(endpoint: Endpoint) -> dict[str, str]:
    headers = {"user-agent": "callsheet"}
    if "@" in URL(endpoint.url.strip()).raw_authority:
        headers["authorization"] = f"Basic {basic_credentials(endpoint.url)}"
    for name, value in endpoint.headers.items():
        if not _HEADER_NAME.fullmatch(name) or not value.strip().replace("\t", " ").isprintable():
            hint = "Remove any line break or control character from it."
            raise Fault("misconfigured", "has a header that cannot be sent", name.partition(":")[0], hint=hint)
        headers[name.lower()] = value.strip()
    return headers
