"""Opens a connection to a server: directly, or through the proxy that the environment names."""

import asyncio
import errno
import socket
import ssl
import time
from contextlib import suppress
from typing import Any

import aiohappyeyeballs
from yarl import URL

from callsheet_connectors.faults import Fault, errno_name
from callsheet_connectors.http.connection import Connection
from callsheet_connectors.http.proxy_tls import tls_context
from callsheet_connectors.http.request_head import request_head
from callsheet_connectors.redact import basic_credentials, origin_of

_CONNECT_TIMEOUT_S = 10
_LOOKUP_LASTS_S = 10
_NEXT_ADDRESS_AFTER_S = 0.25
_PROXY_HINT = "Check HTTPS_PROXY and HTTP_PROXY, or list the server's host in NO_PROXY."


class _ProxyRefused(Exception):
    def __init__(self, status: int) -> None:
        self.status = status


class ConnectionOpener:
    def __init__(self, proxy: str | None, address_setting: str) -> None:
        """`address_setting` names what to correct if the server cannot be reached. Raises a Fault."""
        self._proxy = _checked_proxy(proxy) if proxy else None
        self._address_setting = address_setting
        self._lookups: dict[tuple[str, int], tuple[float, asyncio.Future[Any]]] = {}
        self.proxy_headers: dict[str, str] = {}
        if proxy and self._proxy and "@" in self._proxy.raw_authority:
            self.proxy_headers["proxy-authorization"] = f"Basic {basic_credentials(proxy)}"

    def is_forwarded(self, url: URL) -> bool:
        """Whether a request goes to the proxy itself. One for HTTPS goes through a tunnel, to the server alone."""
        return self._proxy is not None and url.scheme == "http"

    async def open(self, url: URL) -> Connection:
        """Raises a Fault."""
        try:
            connection = await self._open_to(self._proxy or url)
            if self._proxy is not None and url.scheme == "https":
                connection = await self._tunnel(connection, url)
        except (OSError, UnicodeError, _ProxyRefused) as error:
            raise self._unreached(url, error) from None
        if not connection.is_open:
            raise self._unreached(url, ConnectionResetError(errno.ECONNRESET, ""))
        return connection

    async def _open_to(self, url: URL) -> Connection:
        host, tls = url.raw_host or "", tls_context() if url.scheme == "https" else None
        addresses = await self._addresses_of(host, url.port or 0)
        async with asyncio.timeout(_CONNECT_TIMEOUT_S):
            opened = await aiohappyeyeballs.start_connection(addresses, happy_eyeballs_delay=_NEXT_ADDRESS_AFTER_S)
            _, connection = await asyncio.get_running_loop().create_connection(
                Connection, sock=opened, ssl=tls, server_hostname=host.rstrip(".") if tls else None
            )
        return connection

    async def _addresses_of(self, host: str, port: int) -> Any:
        """The calls of a fan-out share one lookup."""
        began_at, lookup = self._lookups.get((host, port), (0, None))
        if lookup is None or (lookup.done() and (_has_failed(lookup) or time.monotonic() > began_at + _LOOKUP_LASTS_S)):
            lookup = asyncio.ensure_future(asyncio.get_running_loop().getaddrinfo(host, port, type=socket.SOCK_STREAM))
            lookup.add_done_callback(_has_failed)  # which reads its error, in case every call has stopped waiting
            self._lookups = {(host, port): (time.monotonic(), lookup)}
        return await asyncio.shield(lookup)

    async def _tunnel(self, to_proxy: Connection, url: URL) -> Connection:
        target, tunnelled = f"{url.host_subcomponent}:{url.port}", Connection()
        try:
            async with asyncio.timeout(_CONNECT_TIMEOUT_S):
                await self._ask_for_tunnel(to_proxy, url, target)
                assert to_proxy.transport is not None
                secured = await asyncio.get_running_loop().start_tls(
                    to_proxy.transport, tunnelled, tls_context(), server_hostname=(url.raw_host or "").rstrip(".")
                )
        except BaseException:
            to_proxy.close()
            raise
        if secured is not None:
            tunnelled.connection_made(secured)
        return tunnelled

    async def _ask_for_tunnel(self, to_proxy: Connection, url: URL, target: str) -> None:
        head = request_head("CONNECT", target, {"host": target, **self.proxy_headers}, None)
        if to_proxy.is_open:
            response = to_proxy.send("CONNECT", url, head, None, lambda _: None)
            with suppress(Fault):
                await response.wait_for_head()
                if not 200 <= response.status < 300:
                    raise _ProxyRefused(response.status)
        if not to_proxy.is_open:
            raise ConnectionResetError(errno.ECONNRESET, "")

    def _unreached(self, url: URL, error: Exception) -> Fault:
        origin = origin_of(str(url))
        name = "ENOTFOUND" if isinstance(error, UnicodeError) else errno_name(error) or "ECONNREFUSED"
        summary = f"could not connect to {origin} ({name})"
        hint = f"Check that the server is running, and {self._address_setting} in the config."
        reason = ""
        if isinstance(error, ssl.SSLCertVerificationError):
            reason = getattr(error, "verify_message", "")
            hint = "If the server's certificate comes from a private authority, name that in SSL_CERT_FILE."
        elif self._proxy is not None:
            answer = f", which answered HTTP {error.status}" if isinstance(error, _ProxyRefused) else ""
            summary += f" through the proxy at {origin_of(str(self._proxy))}{answer}"
            hint = _PROXY_HINT
        return Fault("unreached", summary, reason, hint=hint, host=origin, errno_name=name)


def _has_failed(lookup: asyncio.Future[Any]) -> bool:
    return lookup.cancelled() or lookup.exception() is not None


def _checked_proxy(text: str) -> URL:
    with suppress(ValueError):
        if (url := URL(text)).host and url.port:
            return url
    raise Fault("misconfigured", "cannot be reached through a proxy whose address is not valid", hint=_PROXY_HINT)
