"""Token exchange (RFC 8693): the authorization server trades a caller's own token for one that a server takes."""

from collections.abc import Callable, Mapping, Sequence

from mcp.client import oauth as sdk

from callsheet_connectors.auth.providers import ProviderSteps
from callsheet_connectors.spec import OAuthSettings, Owner

_GRANT_TYPE = "urn:ietf:params:oauth:grant-type:token-exchange"
_TOKEN_TYPES = "urn:ietf:params:oauth:token-type:"


def exchange_grant(settings: OAuthSettings, owner: Owner | None, keep_secret: Callable[[str], None]) -> sdk.Grant:
    async def grant(context: sdk.GrantContext) -> Mapping[str, str]:
        # A server names its own authorization server, and must not be able to have the caller's token sent there.
        if settings.issuer is None or context.issuer.rstrip("/") != settings.issuer.rstrip("/"):
            raise sdk.OAuthError("The server names another authorization server", reason="issuer_not_listed")
        if (own_token := owner.own_token() if owner else None) is None:
            raise sdk.AuthorizationRequiredError("There is no current token to exchange", reason="no_tokens")
        keep_secret(own_token)
        kind = settings.subject_token_type
        return {
            "grant_type": _GRANT_TYPE,
            "subject_token": own_token,
            "subject_token_type": kind if ":" in kind else _TOKEN_TYPES + kind,
            **({"audience": settings.audience} if settings.audience else {}),
        }

    return grant


class ExchangeSteps(ProviderSteps):
    async def request_tokens(
        self,
        ctx: sdk.StepContext,
        discovery: sdk.Discovery,
        client: sdk.RegisteredClient | None,
        scopes: Sequence[str],
        /,
        **params: str | None,
    ) -> sdk.Tokens:
        tokens = await super().request_tokens(ctx, discovery, client, scopes, **params)
        if tokens.access_token == params.get("subject_token"):
            raise sdk.OAuthError("The exchange gave back the caller's own token, which no server may have")
        return tokens
