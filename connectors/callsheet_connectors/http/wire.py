"""Puts one request on the wire, with aiohttp. It adds no credential and follows no redirect.

A write's status depends on two things that aiohttp does not do by default. It must never be sent twice, and it must
count as unsent only when that is certain. tests/connectors/test_http_client.py fails if an upgrade changes either.
"""

import io
import math
import re
import ssl
import time
from contextvars import ContextVar
from http.cookies import BaseCookie
from typing import Any
from weakref import WeakKeyDictionary

import aiohttp
from aiohttp.connector import Connection
from yarl import URL

from callsheet_connectors.addresses import Origin, origin, origin_of
from callsheet_connectors.faults import Fault, errno_name
from callsheet_connectors.http.environment import PROXY_HINT, proxy_for, tls_context
from callsheet_connectors.http.request import Body
from callsheet_connectors.http.response import Response, lost_connection
from callsheet_connectors.outcomes import Attempt
from callsheet_connectors.spec import Tls

# Node and uvicorn close an idle connection after 5 s. A write sent just as they do would be in doubt, and is never
# sent again, so this side lets go first.
_KEEP_ALIVE_S = 4
_SHARE_OF_SERVERS_TIME = 0.8  # for a server that announces less
_IDLE_TIMEOUT = re.compile(r"\btimeout=([0-9]{1,9})", re.IGNORECASE)
_MAX_CONNECTIONS = 512
_CONNECT_TIMEOUT_S = 10
_MAX_HEADER_BYTES = 2**18
_MAX_HEADERS = 1_000
_MAX_SMALL_BODY_BYTES = 2**20
_READ_BUFFER_BYTES = 2**20
_MAX_ORIGINS = 32
_UNSENDABLE = re.compile("[\x00-\x08\x0a-\x1f\x7f\ud800-\udfff]")
_ABOUT_CERTIFICATES = re.compile("CERTIFICATE|UNKNOWN_CA|HANDSHAKE_FAILURE|ACCESS_DENIED")

_attempt: ContextVar[Attempt] = ContextVar("attempt")


class _Connections(aiohttp.TCPConnector):
    """A request counts as sent at all times, except while it waits here for its connection."""

    def __init__(self) -> None:
        super().__init__(limit=_MAX_CONNECTIONS, keepalive_timeout=_KEEP_ALIVE_S)
        self.server_keeps_them_s = math.inf
        self._idle_since: WeakKeyDictionary[Any, float] = WeakKeyDictionary()

    async def connect(self, req: aiohttp.ClientRequest, traces: Any, timeout: aiohttp.ClientTimeout) -> Connection:
        attempt = _attempt.get()
        attempt.sent = False
        while not self._is_fit(connection := await super().connect(req, traces, timeout)):
            connection.close()
        protocol, attempt.sent = connection.protocol, True
        connection.add_callback(lambda: self._idle_since.update({protocol: time.monotonic()}))
        return connection

    def _is_fit(self, connection: Connection) -> bool:
        """Whatever came on a kept connection while it lay idle would be taken for the next request's answer."""
        if (protocol := connection.protocol) is None or (since := self._idle_since.get(protocol)) is None:
            return True
        lasts_s = self.server_keeps_them_s * _SHARE_OF_SERVERS_TIME
        return not protocol.should_close and time.monotonic() - since < lasts_s


class _Cookies(aiohttp.CookieJar):
    """A value goes back as it came. aiohttp would add quotes to some, or take them from all."""

    def filter_cookies(self, request_url: URL = URL()) -> BaseCookie[str]:  # noqa: B008
        if not (fitting := super().filter_cookies(request_url)):
            return fitting
        as_set = {(each.key, each.value): each for each in self}
        return BaseCookie({name: as_set.get((name, each.value), each) for name, each in fitting.items()})


class _NotToBeRepeated(Exception):
    """It carries an error past aiohttp, which answers some by sending a GET, a PUT or a DELETE again."""

    def __init__(self, error: Exception) -> None:
        self.error = error


async def _only_once(request: aiohttp.ClientRequest, handler: aiohttp.ClientHandlerType) -> aiohttp.ClientResponse:
    try:
        return await handler(request)
    except (aiohttp.ClientError, OSError) as error:
        raise _NotToBeRepeated(error) from None


class Wire:
    """The connections of one connector. It must be closed."""

    def __init__(self, address_setting: str, *, keeps_cookies: bool) -> None:
        """`address_setting` names what to correct if the server cannot be reached."""
        self._address_setting, self._keeps_cookies = address_setting, keeps_cookies
        self._session: aiohttp.ClientSession | None = None
        self._ways: dict[tuple[Origin | None, Tls | None], tuple[str | None, ssl.SSLContext | bool]] = {}
        self._is_closed = False

    async def send(
        self,
        method: str,
        url: str,
        headers: dict[str, str],
        body: "Body | None",
        attempt: Attempt,
        *,
        tls: Tls | None = None,
        is_harmless: bool = False,
    ) -> Response:
        """The response, once its head has come. Only a harmless request can go twice. Raises a Fault."""
        session, (proxy, context) = self._opened(), self._way_to(url, tls)
        if _UNSENDABLE.search("".join([url, *headers.values()])) or " " in url:
            hint = "Remove any line break, control character or half of a character from it."
            raise Fault("misconfigured", "has a header or an address that cannot be sent", hint=hint)
        is_large = isinstance(body, bytes) and len(body) > _MAX_SMALL_BODY_BYTES
        data = body(attempt.on_piece) if callable(body) else io.BytesIO(body) if body and is_large else body
        address, attempt.sent = URL(url, encoded=True), True
        token = _attempt.set(attempt)
        try:
            answer = await session.request(
                method,
                address,
                headers=headers,
                data=data,
                proxy=proxy,
                ssl=context,
                allow_redirects=False,
                middlewares=() if is_harmless else (_only_once,),
            )
        except (_NotToBeRepeated, aiohttp.ClientError, OSError, UnicodeError) as raised:
            error = raised.error if isinstance(raised, _NotToBeRepeated) else raised
            raise self._fault_of(error, url, proxy, was_sent=attempt.sent) from None
        finally:
            _attempt.reset(token)
        if "keep-alive" in answer.headers and (found := _IDLE_TIMEOUT.search(answer.headers["keep-alive"])):
            self._connections.server_keeps_them_s = int(found[1])
        return Response(method, url, answer)

    async def close(self) -> None:
        self._is_closed = True
        if self._session is not None:
            await self._session.close()

    def _opened(self) -> aiohttp.ClientSession:
        if self._is_closed:
            raise Fault("unreached", "was closed", stale=True)
        if self._session is None:
            self._connections = _Connections()
            jar = _Cookies(unsafe=True) if self._keeps_cookies else None
            self._session = aiohttp.ClientSession(
                connector=self._connections,
                cookie_jar=aiohttp.DummyCookieJar() if jar is None else jar,
                timeout=aiohttp.ClientTimeout(sock_connect=_CONNECT_TIMEOUT_S),
                skip_auto_headers=("content-type",),
                auto_decompress=False,  # aiohttp would take half of a gzip for the whole.
                read_bufsize=_READ_BUFFER_BYTES,
                max_line_size=_MAX_HEADER_BYTES,
                max_field_size=_MAX_HEADER_BYTES,
                max_headers=_MAX_HEADERS,
            )
        return self._session

    def _way_to(self, url: str, tls: Tls | None) -> tuple[str | None, ssl.SSLContext | bool]:
        if (key := (origin(url), tls)) not in self._ways:
            if len(self._ways) == _MAX_ORIGINS:
                self._ways.clear()
            proxy = proxy_for(url)
            is_secure = any(each.lower().startswith("https:") for each in (url, proxy or ""))
            self._ways[key] = proxy, tls_context(tls) if is_secure else True
        return self._ways[key]

    def _fault_of(self, error: BaseException, url: str, proxy: str | None, *, was_sent: bool) -> Fault:
        host, cause = origin_of(url), _first_cause(error)
        name = "ENOTFOUND" if isinstance(cause, UnicodeError) else errno_name(cause)
        if isinstance(cause, ssl.SSLCertVerificationError):
            hint = "If the server's certificate comes from a private authority, name that in `tls.ca` or SSL_CERT_FILE."
            summary, reason = f"cannot trust the certificate of {host}", getattr(cause, "verify_message", "")
            return Fault("misconfigured", summary, reason or str(cause), hint=hint, host=host, errno_name=name)
        # Under TLS 1.3 a server refuses a client only once the request has left, which it then has not read.
        if isinstance(cause, ssl.SSLError) and (_ABOUT_CERTIFICATES.search(name or "") or _is_no_tls(name, was_sent)):
            hint = (
                f"Check that {self._address_setting} should begin with https. If the server wants a client "
                "certificate, give a valid one in `tls.cert` and `tls.key`."
            )
            return Fault("misconfigured", f"could not agree on TLS with {host} ({name})", hint=hint, host=host)
        if was_sent and isinstance(error, aiohttp.ClientResponseError):
            return Fault("garbled", "sent a reply that is not HTTP", host=host)
        if was_sent:
            return lost_connection(url, cause)
        name = name or ("ECONNREFUSED" if isinstance(cause, OSError) else "ECONNRESET")
        summary = f"could not connect to {host} ({name})"
        hint = f"Check that the server is running, and {self._address_setting} in the config."
        if proxy is not None:
            answer = f", which answered HTTP {error.status}" if isinstance(error, aiohttp.ClientHttpProxyError) else ""
            summary, hint = f"{summary} through the proxy at {origin_of(proxy)}{answer}", PROXY_HINT
        return Fault("unreached", summary, hint=hint, host=host, errno_name=name)


def _is_no_tls(name: str | None, was_sent: bool) -> bool:
    return not was_sent and bool(re.search("VERSION|PROTOCOL$|RECORD_LAYER", name or ""))


def _first_cause(error: BaseException) -> BaseException:
    """The system's own error, beneath those that aiohttp has wrapped it in."""
    while isinstance(error, aiohttp.ClientError) and not isinstance(error, TimeoutError) and error.__cause__:
        error = error.__cause__
    return error
