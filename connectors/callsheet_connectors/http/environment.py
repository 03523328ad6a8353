"""The proxy and the certificates that a request goes with. Every HTTP client here takes them from this file."""

import ipaddress
import os
import ssl
import urllib.request
from contextlib import suppress
from functools import lru_cache
from urllib.parse import urlsplit

import httpx2

from callsheet_connectors.addresses import is_loopback, origin
from callsheet_connectors.faults import Fault
from callsheet_connectors.spec import CA_VARIABLES, EXTRA_CA_VARIABLES, Tls

PROXY_HINT = "Check HTTPS_PROXY and HTTP_PROXY, or list the server's host in NO_PROXY."


def proxy_for(url: str) -> str | None:
    """Loopback has none, since to a proxy on another machine it would mean that machine. Raises a Fault."""
    parts, proxies = urlsplit(url), urllib.request.getproxies()
    proxy, host = proxies.get(parts.scheme) or proxies.get("all"), parts.hostname or ""
    if not proxy or is_loopback(host) or any(map(urllib.request.proxy_bypass, (parts.netloc, host))):
        return None
    if any(_is_in_network(host, each.strip()) for each in proxies.get("no", "").split(",")):
        return None
    proxy = proxy if "://" in proxy else f"http://{proxy}"
    if origin(proxy) is None:
        raise Fault("misconfigured", "cannot be reached through a proxy that is no HTTP address", hint=PROXY_HINT)
    return proxy


def _is_in_network(host: str, network: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host) in ipaddress.ip_network(network, strict=False)
    return False


def tls_context(own: Tls | None = None) -> ssl.SSLContext:
    """Entries with no `tls` share one, because loading the authorities takes tens of milliseconds. Raises a Fault."""
    variables = tuple((name, value) for name in CA_VARIABLES if (value := os.environ.get(name)))
    if own is None or not own.files:
        return _shared_context(variables)
    context = _new_context(variables)
    try:
        if own.ca:
            context.load_verify_locations(own.ca)
        if own.cert:  # Without a passphrase to try, OpenSSL would ask for one on the terminal.
            context.load_cert_chain(own.cert, own.key, password=lambda: own.passphrase)
    except OSError as error:
        hint = "Check the files in its `tls`. They must be PEM, and an encrypted key needs `tls.passphrase`."
        raise Fault("misconfigured", "could not load its certificates", str(error), hint=hint) from None
    return context


def _new_context(variables: tuple[tuple[str, str], ...]) -> ssl.SSLContext:
    try:
        context = httpx2.create_ssl_context()
        for name, value in variables:
            if name in EXTRA_CA_VARIABLES and os.path.isfile(value):  # noqa: PTH113
                context.load_verify_locations(value)
    except OSError as error:
        hint = f"Check the files named by {', '.join(name for name, _ in variables)}."
        raise Fault("misconfigured", "could not load the certificate authorities", str(error), hint=hint) from None
    return context


_shared_context = lru_cache(maxsize=1)(_new_context)


def httpx_client(tls: Tls | None = None) -> httpx2.AsyncClient:
    """For the SDK's OAuth, and for fetching an issuer's keys. Raises a Fault."""
    return httpx2.AsyncClient(transport=_ByProxy(tls_context(tls)), trust_env=False)


class _ByProxy(httpx2.AsyncBaseTransport):
    def __init__(self, context: ssl.SSLContext) -> None:
        self._context = context
        self._transports: dict[str | None, httpx2.AsyncHTTPTransport] = {}

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        try:
            proxy = proxy_for(str(request.url))
        except Fault as fault:
            raise httpx2.ProxyError(f"It {fault.summary}. {fault.hint}") from None
        if proxy not in self._transports:
            self._transports[proxy] = httpx2.AsyncHTTPTransport(verify=self._context, proxy=proxy)
        return await self._transports[proxy].handle_async_request(request)

    async def aclose(self) -> None:
        for transport in self._transports.values():
            await transport.aclose()
