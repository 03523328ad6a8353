"""The proxy and the certificate authorities that the environment asks for."""

import ipaddress
import os
import ssl
import urllib.request
from contextlib import suppress
from functools import lru_cache
from urllib.parse import urlsplit

import httpx2

from callsheet_connectors.faults import Fault

_EXTRA_CA_VARIABLES = ("NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE")
_CA_VARIABLES = ("SSL_CERT_FILE", "SSL_CERT_DIR", *_EXTRA_CA_VARIABLES)


def proxy_for(url: str) -> str | None:
    parts = urlsplit(url)
    proxies = urllib.request.getproxies()
    proxy = proxies.get(parts.scheme) or proxies.get("all")
    if (
        not proxy
        or is_loopback(parts.hostname or "")
        or any(map(urllib.request.proxy_bypass, (parts.netloc, parts.hostname or "")))
    ):
        return None
    proxy = proxy if "://" in proxy else f"http://{proxy}"
    if not proxy.startswith(("http://", "https://")):
        hint = "Set HTTPS_PROXY to an HTTP proxy, or list the server's host in NO_PROXY."
        raise Fault("misconfigured", "cannot be reached through a proxy that is not HTTP", hint=hint)
    return proxy


def is_loopback(host: str) -> bool:
    """To a proxy on another machine, this address would mean that machine."""
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host.rstrip(".").rpartition(".")[2] == "localhost"


def tls_context() -> ssl.SSLContext:
    """One context for all connectors, because loading the authorities takes tens of milliseconds."""
    return _tls_context(tuple((name, value) for name in _CA_VARIABLES if (value := os.environ.get(name))))


@lru_cache(maxsize=1)
def _tls_context(settings: tuple[tuple[str, str], ...]) -> ssl.SSLContext:
    try:
        context = httpx2.create_ssl_context()
        for name, value in settings:
            if name in _EXTRA_CA_VARIABLES and os.path.isfile(value):  # noqa: PTH113
                context.load_verify_locations(value)
    except OSError as error:
        hint = f"Check the files named by {', '.join(name for name, _ in settings)}."
        raise Fault("misconfigured", "could not load the certificate authorities", str(error), hint=hint) from None
    return context
