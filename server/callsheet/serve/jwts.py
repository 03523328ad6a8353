"""Checks a JWT against its issuer's published keys."""

import asyncio
import time
from contextlib import suppress
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import httpx2
import jwt

from callsheet.config.model import JwtSettings
from callsheet_connectors.faults import Fault
from callsheet_connectors.http.environment import httpx_client

# Never `none`, and never a shared secret, which a published key could be passed off as.
_ALGORITHMS = ("RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "ES512", "EdDSA")
_KEYS_FRESH_S = 300
_FETCH_SPACING_S = 1  # so that made-up key ids cannot turn this server against the issuer
_FETCH_TIMEOUT_S = 5
_CLOCK_SKEW_S = 30  # for a token that is not valid yet; an expired one gets none


class IssuerUnreachable(Exception):
    """The issuer's keys cannot be had, so no token can be judged."""


class Bearer(NamedTuple):
    subject: str
    expires_at: float
    scopes: frozenset[str]


class JwtChecker:
    def __init__(self, settings: JwtSettings) -> None:
        self._settings = settings
        self._keys: list[dict[str, Any]] | None = None
        self._fetched_at = float("-inf")
        self._fetching: asyncio.Task[None] | None = None

    async def bearer_of(self, token: str) -> Bearer | None:
        """None if the token is not good here. Raises IssuerUnreachable."""
        try:
            header = jwt.get_unverified_header(token)
        except jwt.PyJWTError:
            return None
        if header.get("alg") not in _ALGORITHMS:
            return None
        if time.monotonic() - self._fetched_at > _KEYS_FRESH_S or not self._keys_for(header):
            await self._refresh()
        if self._keys is None:
            raise IssuerUnreachable
        return next(filter(None, (self._verified(token, key, header["alg"]) for key in self._keys_for(header))), None)

    def _keys_for(self, header: dict[str, Any]) -> list[dict[str, Any]]:
        return [
            key
            for key in self._keys or ()
            if header.get("kid") in (None, key.get("kid"))
            and key.get("alg") in (None, header["alg"])
            and key.get("use") in (None, "sig")
        ]

    def _verified(self, token: str, key: dict[str, Any], algorithm: str) -> Bearer | None:
        settings = self._settings
        with suppress(jwt.PyJWTError, ValueError, TypeError):
            claims = jwt.decode(
                token,
                jwt.PyJWK(key, algorithm),
                [algorithm],
                {"require": ["exp", "iss", "aud"]},
                audience=settings.audience,
                issuer=settings.issuer,
                leeway=_CLOCK_SKEW_S,
            )
            subject, expires_at = claims.get(settings.caller_claim), float(claims["exp"])
            if isinstance(subject, str) and subject and expires_at > time.time():
                return Bearer(subject, expires_at, _scopes_in(claims.get("scope")) | _scopes_in(claims.get("scp")))
        return None

    async def _refresh(self) -> None:
        if self._fetching is None or self._fetching.done():
            self._fetching = asyncio.create_task(self._fetch())
        await asyncio.shield(self._fetching)

    async def _fetch(self) -> None:
        """If the issuer is down, the keys that it last published stay in use."""
        await asyncio.sleep(max(self._fetched_at + _FETCH_SPACING_S - time.monotonic(), 0))
        with suppress(httpx2.HTTPError, httpx2.InvalidURL, Fault, TimeoutError, ValueError, LookupError, TypeError):
            async with asyncio.timeout(_FETCH_TIMEOUT_S), httpx_client() as client:
                response = await client.get(self._settings.jwks_url or await self._published_url(client))
                self._keys = [key for key in response.raise_for_status().json()["keys"] if isinstance(key, dict)]
        self._fetched_at = time.monotonic()

    async def _published_url(self, client: httpx2.AsyncClient) -> str:
        issuer = urlsplit(self._settings.issuer)
        origin, path = f"{issuer.scheme}://{issuer.netloc}", issuer.path.rstrip("/")
        for url in (
            f"{origin}{path}/.well-known/openid-configuration",
            f"{origin}/.well-known/oauth-authorization-server{path}",
        ):
            if (response := await client.get(url)).is_success and response.json()["issuer"] == self._settings.issuer:
                return str(response.json()["jwks_uri"])
        raise LookupError("The issuer publishes no metadata.")


def _scopes_in(claim: object) -> frozenset[str]:
    """Issuers write either claim as a list, or as one text with spaces."""
    listed = claim.split(" ") if isinstance(claim, str) else claim if isinstance(claim, list) else []
    return frozenset(each for each in listed if isinstance(each, str))
