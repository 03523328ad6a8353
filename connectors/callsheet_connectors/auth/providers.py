"""What Google and Microsoft Entra need beside the specification.

A provider is known by the host that its metadata was fetched from, over TLS, and never by what the metadata claims. So
no other authorization server is excused from any check.
"""

import re
from collections.abc import Sequence
from dataclasses import replace
from urllib.parse import urlsplit

from mcp.client import oauth as sdk

from callsheet_connectors.auth.account_marks import mark_of, of_a_new_sign_in, with_mark

_GOOGLE = re.compile(r"https://accounts\.google\.com/?")
_ENTRA = re.compile(
    r"https://(?:login\.microsoftonline\.(?:com|us)|login\.partner\.microsoftonline\.cn|login\.chinacloudapi\.cn"
    r"|login\.windows\.net|sts\.windows\.net|[a-z0-9-]+\.(?:ciamlogin|b2clogin)\.com)/.*"
)
_GOOGLE_REFRESH = {"access_type": "offline", "prompt": "consent"}  # Google gives a refresh token only on a new consent.
_OPENID_SCOPES = ("openid", "profile", "email", "offline_access")


class ProviderSteps(sdk.OAuthSteps):
    """The SDK's steps. The entry's own `authorizationParams` and `scopes` win over what is added here."""

    def __init__(self, refresh_url: str | None = None) -> None:
        super().__init__()
        self._refresh_url = refresh_url
        self.revocation_error: sdk.OAuthError | None = None  # of the latest one, which the SDK only logs

    async def discover(self, ctx: sdk.StepContext, /) -> sdk.Discovery:
        try:
            return await super().discover(ctx)
        except sdk.OAuthError as error:
            if error.reason != "issuer_mismatch":
                raise
            # Entra answers for `common` with `{tenantid}`, and for a tenant's name with its id. Told to skip the check,
            # the SDK keeps as the issuer the address that it asked, which is what is judged here.
            lenient = replace(ctx, settings=replace(ctx.settings, skip_issuer_metadata_validation=True))
            discovery = await super().discover(lenient)
            if not _is_entra(discovery.authorization_server):
                raise
            return discovery

    async def select_scopes(self, ctx: sdk.StepContext, discovery: sdk.Discovery, /) -> list[str]:
        scopes = await super().select_scopes(ctx, discovery)
        if not _is_entra_v2(discovery.authorization_server):
            return scopes
        # A scope must name its API, or Entra takes it for one of Microsoft Graph's.
        api, as_written = discovery.resource.rstrip("/"), (*_OPENID_SCOPES, *(ctx.settings.scopes or ()))
        scopes = [scope if "/" in scope or scope in as_written else f"{api}/{scope}" for scope in scopes]
        if not ctx.settings.scopes and all(scope in _OPENID_SCOPES for scope in scopes):
            scopes.append(f"{api}/.default")
        return scopes if ctx.settings.grant else list(dict.fromkeys([*scopes, "offline_access"]))

    async def start_authorization(
        self,
        ctx: sdk.StepContext,
        discovery: sdk.Discovery,
        client: sdk.RegisteredClient,
        scopes: Sequence[str],
        /,
        **params: str | None,
    ) -> sdk.PendingAuthorization:
        server = discovery.authorization_server
        needed = _without_resource(server)
        if _GOOGLE.fullmatch(server.issuer):
            needed |= _GOOGLE_REFRESH
        if _is_entra(server):
            ctx = replace(ctx, settings=replace(ctx.settings, assume_pkce_support=True))
            needed["prompt"] = "select_account"  # The SDK's `consent` stops a person whose administrator has consented.
        params = {**needed, **ctx.settings.authorization_params, **params}
        return await super().start_authorization(ctx, discovery, client, scopes, **params)

    async def finish_authorization(
        self, ctx: sdk.StepContext, pending: sdk.PendingAuthorization, callback_url: str, /, **params: str | None
    ) -> sdk.Tokens:
        params |= _without_resource(pending.discovery.authorization_server)
        return of_a_new_sign_in(await super().finish_authorization(ctx, pending, callback_url, **params))

    async def refresh(self, ctx: sdk.StepContext, tokens: sdk.Tokens, /, **params: str | None) -> sdk.Tokens:
        server = tokens.authorization_server
        renewing = server.model_copy(update={"token_endpoint": self._refresh_url or server.token_endpoint})
        tokens = tokens.model_copy(update={"authorization_server": renewing})
        renewed = await super().refresh(ctx, tokens, **params | _without_resource(server))
        return with_mark(renewed.model_copy(update={"authorization_server": server}), mark_of(tokens))

    async def request_tokens(
        self,
        ctx: sdk.StepContext,
        discovery: sdk.Discovery,
        client: sdk.RegisteredClient | None,
        scopes: Sequence[str],
        /,
        **params: str | None,
    ) -> sdk.Tokens:
        params |= _without_resource(discovery.authorization_server)
        return await super().request_tokens(ctx, discovery, client, scopes, **params)

    async def revoke(self, ctx: sdk.StepContext, tokens: sdk.Tokens, /) -> bool:
        self.revocation_error = None
        try:
            return await super().revoke(ctx, tokens)
        except sdk.OAuthError as error:
            self.revocation_error = error
            raise


def _is_entra(server: sdk.AuthorizationServerMetadata) -> bool:
    return _ENTRA.fullmatch(server.issuer) is not None


def _is_entra_v2(server: sdk.AuthorizationServerMetadata) -> bool:
    return _is_entra(server) and urlsplit(server.token_endpoint).path.endswith("/v2.0/token")


def _without_resource(server: sdk.AuthorizationServerMetadata) -> dict[str, str | None]:
    """Entra's second version takes the audience from the scopes, and refuses a `resource` that differs from it."""
    return {"resource": None} if _is_entra_v2(server) else {}
