"""Refuses requests that a web page could have aimed at this server, on whatever address it listens."""

import ipaddress
from contextlib import suppress
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from callsheet.config.model import HttpSettings
from callsheet.serve.refusals import refusal
from callsheet_connectors.addresses import is_loopback


def _is_address(host: str) -> bool:
    with suppress(ValueError):
        return bool(ipaddress.ip_address(host))
    return False


def _split(netloc: str) -> tuple[str, int | None]:
    with suppress(ValueError):
        parts = urlsplit(f"//{netloc}")
        if parts.netloc == netloc and "@" not in netloc:
            return parts.hostname or "", parts.port
    return "", None


class OriginGuard:
    def __init__(self, app: ASGIApp, settings: HttpSettings, listening_host: str) -> None:
        self._app = app
        public = urlsplit(settings.public_url or "")
        named = (public.netloc, listening_host, *(host.removesuffix(":*") for host in settings.allowed_hosts))
        self._hosts = {"localhost", *(_split(host)[0] for host in named)} - {""}
        own = [f"{public.scheme}://{public.netloc}"] if public.netloc else []
        self._origins = {origin.lower().rstrip("/") for origin in (*own, *settings.allowed_origins)}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refused = self._refusal(Headers(scope=scope)) if scope["type"] == "http" else None
        await (refused or self._app)(scope, receive, send)

    def _refusal(self, headers: Headers) -> Response | None:
        host, port = _split(headers.get("host", ""))
        # Rebinding needs a name, so a bare address is safe. Load balancers and probes use those.
        if host not in self._hosts and not _is_address(host):
            return refusal(421, "This Host is not allowed. Set http.publicUrl, or list it in http.allowedHosts.")
        origin = headers.get("origin", "").lower()
        if not origin or origin in self._origins:
            return None
        origin_host, origin_port = _split(origin.partition("://")[2])
        if origin_port == port and (origin_host == host or (is_loopback(origin_host) and is_loopback(host))):
            return None
        return refusal(403, "This Origin is not allowed. Set http.publicUrl, or list it in http.allowedOrigins.")
