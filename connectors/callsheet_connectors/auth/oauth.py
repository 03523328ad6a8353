"""OAuth for one server, on the SDK's `OAuthApp`: signing in and out, and renewing tokens."""

import dataclasses
import hashlib
import math
import re
import secrets
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from urllib.parse import parse_qsl, urlsplit

import httpx2
import jwt
from mcp.client import oauth as sdk

from callsheet_connectors.addresses import origin, origin_of, without_parameters
from callsheet_connectors.auth.account_marks import mark_of
from callsheet_connectors.auth.bearer import NO_BEARER, Bearer
from callsheet_connectors.auth.fixes import NO_REFRESH_TOKEN, fix_for
from callsheet_connectors.auth.providers import ProviderSteps
from callsheet_connectors.auth.sign_in_note import SignInNote
from callsheet_connectors.auth.sign_out import SignOut
from callsheet_connectors.auth.store import TokenStore, TokenStoreError
from callsheet_connectors.auth.token_exchange import ExchangeSteps, exchange_grant
from callsheet_connectors.faults import Fault
from callsheet_connectors.http.environment import httpx_client
from callsheet_connectors.redact import Redactor, clip
from callsheet_connectors.spec import ConnectorSpec, Endpoint, Tls

_EVERYONE = "callsheet"  # the user of a sign-in that all who share the store share
_MAX_CHALLENGE_CHARS = 4096
_ASSERTION_LIFETIME_S = 300
_SDK_ADVICE = re.compile(r"\. [^.]*(?:ServerSettings|ClientCredentialsAuth).*", re.DOTALL)  # names no setting of ours


class LoginError(Exception):
    """A sign-in or sign-out failed. The message names the fix and holds no secret."""


class _Store:
    def __init__(self, store: TokenStore) -> None:
        self._store = store

    async def get(self, key: sdk.StoreKey, /) -> str | None:
        return await self._store.get(str(key))

    async def compare_and_set(
        self, key: sdk.StoreKey, expected: str | None, value: str | None, ttl: int | None, /
    ) -> bool:
        return await self._store.compare_and_set(str(key), expected, value, ttl)


class OAuth:
    def __init__(self, spec: ConnectorSpec, store: TokenStore, redactor: Redactor) -> None:
        assert isinstance(spec.target, Endpoint) and spec.target.oauth
        self._name, self._url, self._settings = spec.name, spec.target.url, spec.target.oauth
        self._store, self._redactor = _Store(store), redactor
        self._user = hashlib.sha256(spec.owner.id.encode()).hexdigest() if spec.owner else _EVERYONE
        self._owner, self._tls = spec.owner, spec.target.tls
        self._note = SignInNote(store, self._url, spec.name, spec.owner)
        self._issuer_note = SignInNote(store, self._url, spec.name)  # The client is the same for every owner.
        self._unattended = self._settings.grant != "authorization_code"
        self._is_exchange = self._settings.grant == "token_exchange"
        self._steps = ExchangeSteps() if self._is_exchange else ProviderSteps(self._settings.refresh_url)
        self._auths: dict[str | None, sdk.UserAuth] = {}  # for the latest issuer

    async def current(self) -> Bearer:
        """The stored access token, renewed if it is about to expire. Raises a Fault."""
        try:
            auth = await self._auth()
            tokens = await auth.get_tokens()
            if tokens and tokens.expires_soon:
                await auth.get_access_token()
                tokens = await auth.get_tokens()
        except sdk.OAuthUnavailableError as error:
            raise self._outage(error) from None
        except (sdk.OAuthError, LoginError, ValueError):
            tokens = None  # The server's refusal will say what is needed.
        if tokens is None:
            return NO_BEARER
        self._redactor.learn(tokens.access_token)
        self._redactor.learn(tokens.refresh_token)
        return Bearer(tokens.access_token, self._account_of(tokens), tokens.expires_at or math.inf)

    async def replace(self, rejected: str | None, header: str, refusal: Fault) -> Bearer:
        """Another token, after the server refused one or asked for one. Raises a Fault."""
        header = header[:_MAX_CHALLENGE_CHARS]
        challenge = self._challenge(header)
        try:
            auth = await self._auth(discover=self._unattended)
            token = await auth.get_access_token(rejected_token=rejected, challenge=challenge)
            tokens = await auth.get_tokens()
            if self._unattended:
                await self._note.update(begun=True)
        except (sdk.OAuthUnavailableError, TokenStoreError) as error:
            raise self._outage(error) from None
        except sdk.AuthorizationRequiredError as error:
            token = rejected or ""
            if error.reason == "no_refresh_token" and not refusal.insufficient_scope:
                refusal = dataclasses.replace(refusal, hint=f"{refusal.hint} {NO_REFRESH_TOKEN}")
        except sdk.OAuthError as error:
            hint = fix_for(error, self._name)
            raise Fault("needs_login", "could not get a token", self._reason(error), hint=hint) from None
        except (LoginError, ValueError) as error:
            raise Fault("needs_login", "could not get a token", self._reason(error), hint=refusal.hint) from None
        if not token or token == rejected:
            with suppress(TokenStoreError):
                await self._note.update(challenge=header or None)  # so that the next sign-in asks for its scopes
            if self._is_exchange and not rejected:
                raise dataclasses.replace(refusal, summary="has no current JWT of yours to exchange for its own token")
            need = "more permissions" if refusal.insufficient_scope else "a sign-in"
            raise dataclasses.replace(refusal, summary=f"needs {need} (HTTP {refusal.status})")
        self._redactor.learn(token)
        # If somebody has signed in just now, the mark is theirs and the token is not. That can only stop a call.
        return Bearer(token, self._account_of(tokens) if tokens else "")

    async def begin(self, redirect_uri: str) -> str:
        if self._unattended:
            raise LoginError(
                f"The `oauth.grant` of {self._name} is {self._settings.grant}, so nobody signs in with a browser."
            )
        async with self._explained(redirect_uri):
            auth = await self._auth(discover=True, redirect_uri=redirect_uri)
            header = (await self._note.read()).get("challenge")
            request = await auth.start_authorization(header and self._challenge(header), session_id=self._user)
            await self._note.update(begun=True)
            return request.url

    async def finish(self, callback_url: str) -> None:
        async with self._explained():
            await (await self._auth()).finish_authorization(self._as_expected(callback_url), session_id=self._user)
            await self._note.update(begun=True, challenge=None)

    async def fetch(self) -> None:
        async with self._explained():
            await (await self._auth(discover=True)).refresh()
            await self._note.update(begun=True)

    async def stored_tokens(self) -> sdk.Tokens | None:
        async with self._explained():
            return await (await self._auth()).get_tokens() if (await self._note.read()).get("begun") else None

    async def has_ended(self) -> bool:
        """Whether the stored tokens are known to be past renewing, so that a person must sign in again."""
        async with self._explained():
            return not self._unattended and (await (await self._auth()).status()).state == "expired"

    async def logout(self) -> SignOut:
        async with self._explained():
            auth = await self._auth()
            tokens = await auth.get_tokens()
            is_revoked = await auth.delete_tokens()
            await self._note.update(begun=None, issuer=None, challenge=None)
        if tokens is None:
            return SignOut(had_tokens=False)
        return SignOut(True, None if is_revoked else self._why_unrevoked(tokens), self._unattended)

    def _why_unrevoked(self, tokens: sdk.Tokens) -> str:
        if not tokens.authorization_server.revocation_endpoint:
            return "No revocation endpoint is known for the provider, so it was not asked to revoke them."
        if (error := self._steps.revocation_error) is None:
            return "Another process was changing them just then."
        self._redactor.learn(tokens.access_token)
        self._redactor.learn(tokens.refresh_token)
        how = "was unavailable" if isinstance(error, sdk.OAuthUnavailableError) else "refused"
        return f"The provider {how} when it was asked to revoke them: {self._reason(error)}."

    def _account_of(self, tokens: sdk.Tokens) -> str:
        """Where nobody signs in, the client is the account."""
        is_client = self._unattended and self._settings.client_id
        return hashlib.sha256(str(self._settings.client_id).encode()).hexdigest()[:16] if is_client else mark_of(tokens)

    async def _auth(self, *, discover: bool = False, redirect_uri: str | None = None) -> sdk.UserAuth:
        issuer = self._settings.issuer
        if self._settings.client_id and not issuer:
            # A configured secret goes only to the issuer that the server named first, whatever it names later.
            issuer = (await self._issuer_note.read()).get("issuer")
            if not issuer and discover:
                issuer = await self._discover_issuer()
                await self._issuer_note.update(issuer=issuer)
        if redirect_uri:
            return self._build(issuer, redirect_uri)
        if issuer not in self._auths:  # Kept, because its locks make concurrent calls share one renewal.
            self._auths = {issuer: self._build(issuer, None)}
        return self._auths[issuer]

    def _as_expected(self, callback_url: str) -> str:
        """With endpoints and no issuer, only the issuer's origin is known. Any `iss` there is the right one."""
        settings, named = self._settings, dict(parse_qsl(urlsplit(callback_url).query)).get("iss", "")
        known = {origin(url) for url in (settings.token_url, settings.authorization_url) if url}
        is_right = settings.token_url and not settings.issuer and origin(named) in known
        return without_parameters(callback_url, ["iss"]) if is_right else callback_url

    async def _discover_issuer(self) -> str:
        if self._settings.token_url:
            return origin_of(self._settings.token_url)
        return (await self._build(None, None).discover()).authorization_server.issuer

    def _given_metadata(self, issuer: str) -> sdk.AuthorizationServerMetadata | None:
        """The SDK refuses these if the token endpoint has left the issuer's origin, so a secret does not follow it."""
        if not self._settings.token_url:
            return None
        return sdk.AuthorizationServerMetadata(
            issuer=issuer,
            token_endpoint=self._settings.token_url,
            authorization_endpoint=self._settings.authorization_url,
            code_challenge_methods_supported=("S256",),
            token_endpoint_auth_methods_supported=("client_secret_post", "client_secret_basic"),
        )

    def _build(self, issuer: str | None, redirect_uri: str | None) -> sdk.UserAuth:
        settings = self._settings
        if self._unattended and not settings.client_id:
            raise LoginError(f"The `oauth.grant` of {self._name} needs an `oauth.clientId`. Add it to the config.")
        client = None
        if issuer and settings.client_id:
            client = sdk.RegisteredClient(
                issuer=issuer,
                client_id=settings.client_id,
                client_secret=settings.client_secret,
                assertion_provider=self._sign_assertion if settings.private_key else None,
                metadata=self._given_metadata(issuer),
            )
        # A provider that publishes no metadata may not know of `resource` either, and `audience` takes its place.
        is_resource_unwanted = (client and client.metadata) or (settings.audience and self._is_exchange)
        left_out = {"resource": None} if is_resource_unwanted and not settings.resource else {}
        granted = self._unattended and client is not None
        server = sdk.ServerSettings(
            client=client,
            issuer=settings.issuer,
            resource=settings.resource,
            grant=self._grant() if granted else None,
            scopes=settings.scopes if settings.scopes or granted else None,
            redirect_uri=redirect_uri,
            authorization_params={**left_out, **settings.authorization_params},
            token_params=left_out,
            assume_pkce_support=settings.assumes_pkce,
            allow_fixed_redirect_uri="{issuer_hash}" not in (redirect_uri or ""),
        )
        app = sdk.OAuthApp(
            "Callsheet",
            store=self._store,
            client_metadata_url=settings.client_metadata_url,
            server_settings={self._url: server},
            steps=self._steps,
            http_client_factory=lambda: _http_client(self._tls),
        )
        return app.auth(self._url, user_id=self._user, account=clip(self._name, 200))

    def _grant(self) -> sdk.Grant:
        if self._is_exchange:
            return exchange_grant(self._settings, self._owner, self._redactor.learn)
        return sdk.client_credentials

    async def _sign_assertion(self, audience: str) -> str:
        settings, now = self._settings, int(time.time())
        assert settings.private_key
        claims = {"iss": settings.client_id, "sub": settings.client_id, "aud": audience, "jti": secrets.token_urlsafe()}
        times = {"iat": now, "exp": now + _ASSERTION_LIFETIME_S}
        return jwt.encode(claims | times, settings.private_key, settings.signing_algorithm or "RS256")

    def _challenge(self, header: str) -> sdk.Challenge | None:
        response = httpx2.Response(401, headers={b"www-authenticate": header.encode("utf-8", "replace")})
        return sdk.Challenge.from_response(response, self._url)

    def _outage(self, error: Exception) -> Fault:
        wait_s = getattr(error, "retry_after", None)
        return Fault(
            "unreached",
            "could not get a token just now",
            self._reason(error),
            hint="The authorization server or Callsheet's store is down. `callsheet doctor` shows which.",
            retry_after_ms=None if wait_s is None else round(wait_s * 1000),
            host=origin_of(self._url),
        )

    def _reason(self, error: Exception) -> str:
        description = getattr(error, "description", None)
        text = _SDK_ADVICE.sub("", str(error)).rstrip(".") + (f" ({description})" if description else "")
        return clip("".join(filter(str.isprintable, self._redactor(text))), 512)

    @asynccontextmanager
    async def _explained(self, redirect_uri: str = "") -> AsyncIterator[None]:
        try:
            yield
        except sdk.PreRegistrationRequiredError as error:
            if urlsplit(fixed := redirect_uri.replace("/{issuer_hash}", "")).path.count("/") > 1:  # It is a page's.
                raise LoginError(
                    f"{origin_of(error.issuer)} does not let clients register themselves. Register one there with the "
                    f"redirect address {fixed}, and set `oauth.clientId` and any `oauth.clientSecret` for {self._name}."
                ) from None
            raise LoginError(
                f"{origin_of(error.issuer)} does not let clients register themselves. Register one there, and set "
                f"`oauth.clientId`, any `oauth.clientSecret` and `oauth.callbackPort` for {self._name} in the config. "
                "Its redirect address is http://localhost:PORT/callback, with that port."
            ) from None
        except sdk.OAuthError as error:
            fix = fix_for(error, self._name)
            raise LoginError(f"OAuth for {self._name} failed: {self._reason(error)}. {fix}") from None
        except TokenStoreError as error:
            raise LoginError(f"The tokens of {self._name} cannot be kept: {self._reason(error)}.") from None
        except ValueError as error:
            raise LoginError(f"The `oauth` settings of {self._name} are not valid: {self._reason(error)}.") from None


def _http_client(tls: Tls | None) -> httpx2.AsyncClient:
    """The entry's authorities hold for its sign-in too. Its certificate is for its own server alone."""
    try:
        return httpx_client(tls and Tls(ca=tls.ca))
    except Fault:
        raise sdk.OAuthError("The certificate settings cannot be used") from None
