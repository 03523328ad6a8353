"""HTTP requests to one server: its headers and token, redirects within its origin, and every error as a Fault.

aiohttp carries them, because it spends a fraction of httpx2's time on each and its pool keeps up with a fan-out.
"""

import asyncio
import io
import re
import ssl
import time
from collections.abc import Mapping
from contextlib import closing, suppress
from dataclasses import replace

import aiohttp
from yarl import URL

from callsheet_connectors.auth.credentials import Credentials
from callsheet_connectors.classify import parse_retry_after_ms
from callsheet_connectors.faults import Fault, errno_name, reason_in
from callsheet_connectors.http.pool import ConnectionPool
from callsheet_connectors.http.proxy_tls import proxy_for, tls_context
from callsheet_connectors.jsontext import TooDeepError, decode
from callsheet_connectors.outcomes import Attempt
from callsheet_connectors.redact import basic_credentials, origin_of
from callsheet_connectors.spec import Endpoint, RestApi

Response = aiohttp.ClientResponse

# Node and uvicorn close an idle connection after 5 s. A write sent just as they do would be in doubt, and is never
# sent again, so this side lets go first.
_KEEP_ALIVE_S = 4
_CONNECT_TIMEOUT_S = 10
_MAX_CONNECTIONS = 512
_MAX_PLAIN_BODY_BYTES = 2**20  # aiohttp warns about a larger body unless it comes as a stream.
_MAX_REDIRECTS = 5
_MAX_RENEWALS = 2
_MAX_REFUSAL_BYTES = 65_536
_REFUSAL_BODY_TIMEOUT_S = 1
_NETWORK_ERRORS = (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError)
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_INSUFFICIENT_SCOPE = re.compile(r'\berror\s*=\s*"?insufficient_scope\b')


class HttpClient:
    def __init__(self, endpoint: Endpoint, credentials: Credentials) -> None:
        is_rest = isinstance(endpoint, RestApi)
        self._address_setting = "`baseUrl` or `openapi`" if is_rest else "`url`"
        # Load balancers pin MCP sessions by cookie. A REST API has no session, and its cookies would join its callers.
        cookies = aiohttp.DummyCookieJar() if is_rest else aiohttp.CookieJar(unsafe=True, quote_cookie=False)
        self.url = _checked_url(endpoint.url)
        self.origin = origin_of(endpoint.url)
        self._headers = checked_headers(endpoint)
        self._credentials = credentials
        self._proxy = proxy_for(str(self.url))
        self._tls: ssl.SSLContext | None = None
        self._client = aiohttp.ClientSession(
            connector=ConnectionPool(limit=_MAX_CONNECTIONS, keepalive_timeout=_KEEP_ALIVE_S),
            cookie_jar=cookies,
            timeout=aiohttp.ClientTimeout(sock_connect=_CONNECT_TIMEOUT_S),
            read_bufsize=2**20,
            max_field_size=65_536,
            middlewares=(_never_repeated,) if is_rest else (),
            skip_auto_headers=("content-type",) if is_rest else None,  # A POST with no body has no type.
        )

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

    async def read(self, response: Response) -> bytes:
        """The next piece of a body, or nothing at its end."""
        try:
            return await response.content.readany()
        except _NETWORK_ERRORS as error:
            raise self.lost(error) from None

    def lost(self, error: BaseException | None = None) -> Fault:
        return _lost(self.origin, error)

    def within_origin(self, base: URL, reference: str) -> URL | None:
        """Where a reference leads, unless that is another origin. An upgrade to HTTPS on the usual ports is none."""
        try:
            url = base.join(URL(reference))
            here, there = (base.scheme, base.port), (url.scheme, url.port)
        except ValueError:
            return None
        same = url.host == base.host and (here == there or (here, there) == (("http", 80), ("https", 443)))
        return url if same and url.user is None and url.password is None else None

    async def close(self) -> None:
        await self._client.close()

    async def send_once(
        self, method: str, url: URL, headers: Mapping[str, str], token: str | None, body: bytes | None, attempt: Attempt
    ) -> Response:
        """A response of any status. Raises a Fault."""
        if self._client.closed:
            raise Fault("unreached", "was closed", stale=True)
        if self._tls is None and url.scheme == "https":
            self._tls = tls_context()
        merged = {**self._headers, **headers}
        if token:
            merged["authorization"] = f"Bearer {token}"
        if body is not None:
            merged.setdefault("content-type", "application/json")
        data = io.BytesIO(body) if body and len(body) > _MAX_PLAIN_BODY_BYTES else body
        ConnectionPool.expect_request(attempt)
        try:
            return await self._client.request(
                method,
                url,
                headers=merged,
                data=data,
                allow_redirects=False,
                proxy=self._proxy,
                ssl=self._tls or True,
            )
        # The library's messages quote the whole URL, so none is passed on.
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError, aiohttp.ClientHttpProxyError) as error:
            raise self._unreached(error) from None
        except aiohttp.ClientResponseError:
            raise Fault("garbled", "sent a reply that is not HTTP", host=self.origin) from None
        except _NETWORK_ERRORS as error:
            raise self.lost(error) from None

    def _unreached(self, error: aiohttp.ClientError) -> Fault:
        hint = f"Check that the server is running, and {self._address_setting} in the config."
        cause: BaseException = error
        if isinstance(error, aiohttp.ClientConnectorCertificateError):
            cause = error.certificate_error
            hint = "If the server's certificate comes from a private authority, name that in SSL_CERT_FILE."
        elif isinstance(error, aiohttp.ClientConnectorError):
            cause = error.os_error
        name = errno_name(cause) or "ECONNREFUSED"
        summary = f"could not connect to {self.origin} ({name})"
        if self._proxy and cause is not getattr(error, "certificate_error", None):
            answer = f", which answered HTTP {error.status}" if isinstance(error, aiohttp.ClientHttpProxyError) else ""
            summary += f" through the proxy at {origin_of(self._proxy)}{answer}"
            hint = "Check HTTPS_PROXY and HTTP_PROXY, or list the server's host in NO_PROXY."
        reason = getattr(cause, "verify_message", "")
        return Fault("unreached", summary, reason, hint=hint, host=self.origin, errno_name=name)

    async def _refusal(self, response: Response) -> Fault:
        body = b""
        with closing(response), suppress(Fault, TimeoutError):
            async with asyncio.timeout(_REFUSAL_BODY_TIMEOUT_S):  # The status stands even if its body never comes.
                while len(body) < _MAX_REFUSAL_BYTES and (piece := await self.read(response)):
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


async def _never_repeated(request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType) -> Response:
    """aiohttp sends a GET, PUT or DELETE again by itself if its connection drops, unless it sees another error."""
    try:
        return await send(request)
    except aiohttp.ClientConnectorError:
        raise
    except (aiohttp.ClientOSError, aiohttp.ServerDisconnectedError) as error:
        raise _lost(origin_of(str(request.url)), error) from None


def _lost(origin: str, error: BaseException | None) -> Fault:
    name = (error and errno_name(error)) or "ECONNRESET"
    return Fault("lost", f"lost its connection to {origin} ({name})", host=origin, errno_name=name)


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
