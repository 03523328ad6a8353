"""Who a request to the endpoint comes from."""

import hashlib
import hmac
import logging

from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from callsheet.config.model import Config, ConfigError, HttpSettings, Settings
from callsheet.core.policy import Caller, caller_named
from callsheet.serve.jwts import IssuerUnreachable, JwtChecker
from callsheet.serve.origins import is_loopback

logger = logging.getLogger(__name__)

METADATA_PATH = "/.well-known/oauth-protected-resource"

_SAFE_TOKEN_LENGTH = 16


def check_exposure(config: Config, host: str) -> None:
    """Raises ConfigError if the endpoint would be open to strangers, or its settings contradict each other."""
    http = config.settings.http
    if config.http_problem:
        raise ConfigError(config.http_problem)
    if not is_loopback(host) and not http.tokens and http.jwt is None:
        raise ConfigError(
            f"Callsheet listens on {host} only if callers must authenticate. Set http.tokens or http.jwt."
        )
    secrets = [*http.tokens.values(), *filter(None, [http.operator_token])]
    if len(set(secrets)) < len(secrets):
        raise ConfigError("Two of http.tokens and http.operatorToken are the same. Give each a token of its own.")
    for name in http.policies:
        if name != "*" and name not in http.tokens and not (http.jwt and name.startswith("jwt:")):
            raise ConfigError(
                f'http.policies.{name} names no caller. Use a name from http.tokens, "jwt:SUBJECT" or "*".'
            )
    if http.public_url and not http.public_url.startswith(("http://", "https://")):
        raise ConfigError("http.publicUrl must be a whole address, such as https://callsheet.example.com.")
    if any(len(secret) < _SAFE_TOKEN_LENGTH for secret in secrets):
        logger.warning("A token under %d characters can be guessed. Use a long random one.", _SAFE_TOKEN_LENGTH)


def base_url(http: HttpSettings, request: Request) -> str:
    return http.base_url or str(request.base_url).rstrip("/")


class Doorkeeper:
    def __init__(self, settings: Settings) -> None:
        self._settings, self._http = settings, settings.http
        self._digests = {name: _digest(token) for name, token in self._http.tokens.items()}
        self._jwts = JwtChecker(self._http.jwt) if self._http.jwt else None

    async def admit(self, request: Request) -> Caller | Response:
        if not self._digests and self._jwts is None:
            return self._caller("local")
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer" or not (token := token.strip()):
            return self._challenge(request, None)
        offered = _digest(token)
        for name in [name for name, digest in self._digests.items() if hmac.compare_digest(digest, offered)]:
            return self._caller(f"token:{name}")
        try:
            if self._jwts is not None and (subject := await self._jwts.subject_of(token)):
                return self._caller(f"jwt:{subject}")
        except IssuerUnreachable:
            logger.warning("The JWT issuer's keys cannot be fetched. Check http.jwt.issuer and http.jwt.jwksUrl.")
            return JSONResponse({"error": "The token's issuer cannot be reached."}, 503, {"retry-after": "5"})
        return self._challenge(request, "invalid_token")

    async def metadata(self, request: Request) -> Response:
        if self._http.jwt is None:
            return JSONResponse(
                {"error": "This endpoint takes only the bearer tokens that its operator gives out."}, 404
            )
        resource = f"{base_url(self._http, request)}/mcp"
        servers = [self._http.jwt.issuer]
        scopes = {"scopes_supported": self._http.jwt.scopes} if self._http.jwt.scopes else {}
        return JSONResponse(
            {"resource": resource, "authorization_servers": servers, "bearer_methods_supported": ["header"], **scopes}
        )

    def _caller(self, name: str) -> Caller:
        caller = caller_named(self._settings, name)
        assert caller is not None
        return caller

    def _challenge(self, request: Request, error: str | None) -> Response:
        parts = ['realm="callsheet"', *([f'error="{error}"'] if error else [])]
        if self._jwts is not None:
            parts.append(f'resource_metadata="{base_url(self._http, request)}{METADATA_PATH}/mcp"')
        if self._http.jwt and self._http.jwt.scopes:
            parts.append(f'scope="{" ".join(self._http.jwt.scopes)}"')
        body = {
            "error": error or "unauthorized",
            "error_description": "Send a valid token as Authorization: Bearer TOKEN.",
        }
        return JSONResponse(body, 401, {"www-authenticate": f"Bearer {', '.join(parts)}"})


def _digest(token: str) -> bytes:
    """Of one length for every token, so that comparing takes the same time."""
    return hashlib.sha256(token.encode("utf-8", "replace")).digest()
