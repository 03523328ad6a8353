"""Who a request to the endpoint comes from."""

import hashlib
import hmac
import logging
from collections.abc import Callable, Collection

from starlette.requests import Request
from starlette.responses import JSONResponse, PlainTextResponse, Response

from callsheet.config.live import LiveConfig
from callsheet.config.model import Config, ConfigError, HttpSettings
from callsheet.config.per_caller import LOCAL
from callsheet.core.policy import Caller
from callsheet.serve.jwts import IssuerUnreachable, JwtChecker
from callsheet.serve.refusals import refusal
from callsheet_connectors.addresses import is_loopback

logger = logging.getLogger(__name__)

METADATA_PATH = "/.well-known/oauth-protected-resource"

_SAFE_TOKEN_LENGTH = 16


def check_exposure(config: Config, host: str) -> None:
    """Raises ConfigError if the endpoint would be open to strangers, or its settings contradict each other."""
    if not config.http_problem and not is_loopback(host) and not config.settings.http.has_callers:
        raise ConfigError(
            f"Callsheet listens on {host} only if callers must authenticate. Set http.tokens or http.jwt."
        )
    _check_callers(config, former_callers=())


def _check_callers(config: Config, former_callers: Collection[str]) -> None:
    http = config.settings.http
    if config.http_problem:
        raise ConfigError(config.http_problem)
    secrets = [*http.tokens.values(), *filter(None, [http.operator_token, http.metrics_token])]
    if len(set(secrets)) < len(secrets):
        raise ConfigError(
            "Two of http.tokens, http.operatorToken and http.metricsToken are the same. Give each a token of its own."
        )
    for name in http.policies:
        if name != "*" and name not in http.tokens and not (http.jwt and name.startswith("jwt:")):
            problem = f'http.policies.{name} names no caller. Use a name from http.tokens, "jwt:SUBJECT" or "*".'
            if name not in former_callers:
                raise ConfigError(problem)
            logger.warning("%s Callsheet will not start again until then.", problem)
    if http.public_url and not http.public_url.startswith(("http://", "https://")):
        raise ConfigError("http.publicUrl must be a whole address, such as https://callsheet.example.com.")
    if any(len(secret) < _SAFE_TOKEN_LENGTH for secret in secrets):
        logger.warning("A token under %d characters can be guessed. Use a long random one.", _SAFE_TOKEN_LENGTH)


def base_url(http: HttpSettings, request: Request) -> str:
    return http.base_url or str(request.base_url).rstrip("/")


class Doorkeeper:
    def __init__(self, live: LiveConfig, on_jwt: Callable[[str, str, float], None]) -> None:
        """`on_jwt` is given the name of each caller who brings one, the token, and when that expires."""
        self._live, self._on_jwt, self._http = live, on_jwt, HttpSettings()
        self._is_open = True  # It never opens again, since a proxy may be passing on the whole world's requests.
        self._jwts: JwtChecker | None = None
        self._former_callers: set[str] = set()  # as `http.policies` names them
        self._follow_config()
        live.followers.append(self._follow_config)

    def review(self, saved: Config) -> list[str]:
        """A caller who is taken out is shut out, even if its policy was left behind. Raises ConfigError."""
        _check_callers(saved, self._former_callers)
        would_open = not self._is_open and not saved.settings.http.has_callers
        return ["having no callers (until then nobody is admitted)"] if would_open else []

    async def admit(self, request: Request) -> Caller | Response:
        if self._is_open:
            return Caller(LOCAL, self._live)
        if not (token := _bearer_token(request)):
            return self._challenge(request, None)
        offered = _digest(token)
        for name in [name for name, digest in self._digests.items() if hmac.compare_digest(digest, offered)]:
            return Caller(f"token:{name}", self._live)
        try:
            if (jwts := self._jwts) and (found := await jwts.bearer_of(token)) and jwts is self._jwts:
                subject, expires_at, scopes = found
                if self._http.jwt and not scopes.issuperset(self._http.jwt.scopes):
                    return self._challenge(request, "insufficient_scope")
                self._on_jwt(f"jwt:{subject}", token, expires_at)
                return Caller(f"jwt:{subject}", self._live)
        except IssuerUnreachable:
            logger.warning("The JWT issuer's keys cannot be fetched. Check http.jwt.issuer and http.jwt.jwksUrl.")
            return refusal(503, "The token's issuer cannot be reached. Try again.", {"retry-after": "5"})
        return self._challenge(request, "invalid_token")

    def refuse_scraper(self, request: Request) -> Response | None:
        """Metrics tell of every caller's work, so a caller's own token does not open them."""
        tokens = [token for token in (self._http.operator_token, self._http.metrics_token) if token]
        offered = _digest(_bearer_token(request))
        if any(hmac.compare_digest(_digest(token), offered) for token in tokens):
            return None
        if self._is_open and not self._http.metrics_token:
            return None
        fix = "Send http.metricsToken or http.operatorToken as Authorization: Bearer TOKEN."
        return PlainTextResponse(fix, 401, {"www-authenticate": 'Bearer realm="callsheet"'})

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

    def _follow_config(self) -> None:
        http = self._live.settings.http
        if http.jwt != self._http.jwt:
            self._jwts = JwtChecker(http.jwt) if http.jwt else None
        self._http, self._is_open = http, self._is_open and not http.has_callers
        self._digests = {name: _digest(token) for name, token in http.tokens.items()}
        self._former_callers.update(http.tokens, http.policies)

    def _challenge(self, request: Request, error: str | None) -> Response:
        parts = ['realm="callsheet"', *([f'error="{error}"'] if error else [])]
        if self._jwts is not None:
            parts.append(f'resource_metadata="{base_url(self._http, request)}{METADATA_PATH}/mcp"')
        if self._http.jwt and self._http.jwt.scopes:
            parts.append(f'scope="{" ".join(self._http.jwt.scopes)}"')
        headers = {"www-authenticate": f"Bearer {', '.join(parts)}"}
        if error == "insufficient_scope" and self._http.jwt:
            needed = " ".join(self._http.jwt.scopes)
            return refusal(403, f"{error}: The token lacks a scope. Get one that has all of: {needed}.", headers)
        return refusal(401, f"{error or 'unauthorized'}: Send a valid token as Authorization: Bearer TOKEN.", headers)


def _bearer_token(request: Request) -> str:
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    return token.strip() if scheme.lower() == "bearer" else ""


def _digest(token: str) -> bytes:
    """Of one length for every token, so that comparing takes the same time."""
    return hashlib.sha256(token.encode("utf-8", "replace")).digest()
