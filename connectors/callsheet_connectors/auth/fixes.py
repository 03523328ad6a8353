"""The setting that mends each way in which OAuth fails."""

import shlex

from mcp.client import oauth as sdk

_CLIENT = "Check `oauth.clientId` and `oauth.clientSecret`."
_REDIRECT = "Set `oauth.redirectUri` to an address that is registered for the client."
_SCOPES = "Set `oauth.scopes` to those that the client may ask for."
_ISSUER = "Set `oauth.issuer` to the authorization server that signs you in, if you trust it."
_AGAIN = "Run `callsheet login {name}` again."

_BY_PROVIDER_CODE = {
    "invalid_client": _CLIENT,
    "unauthorized_client": "Check `oauth.clientId`, and that the client may use this `oauth.grant`.",
    "unsupported_grant_type": "Check `oauth.grant`.",
    "invalid_scope": _SCOPES,
    "insufficient_scope": _SCOPES,
    "invalid_target": "Set `oauth.resource` to the name by which the provider knows this server.",
    "invalid_resource": "Check `oauth.scopes` and `oauth.resource`.",
    "invalid_redirect_uri": _REDIRECT,
    "redirect_uri_mismatch": _REDIRECT,
    "invalid_request": "Check `oauth.authorizationParams`, `oauth.scopes` and `oauth.clientSecret`.",
}
_BY_REASON = {
    "access_denied": "Sign in again, and allow access.",
    "client_issuer_mismatch": _ISSUER,
    "client_rejected": _CLIENT,
    "expired": _AGAIN,
    "insecure_server_url": "Use https:// addresses in `url` and `oauth.issuer`.",
    "invalid_settings": "Check `oauth.authorizationParams` and `oauth.redirectUri`.",
    "iss_mismatch": _ISSUER,
    "iss_not_advertised": "Set `oauth.redirectUri`, or `oauth.clientId` in place of `oauth.clientMetadataUrl`.",
    "issuer_mismatch": "Set `oauth.issuer` to the issuer that the metadata names, if you trust it.",
    "issuer_not_listed": "If the server has moved, run `callsheet logout {name}` first. Else check `oauth.issuer`.",
    "metadata_not_found": "Check `url`, or set `oauth.issuer`. If the server takes an API key, put that in `headers`.",
    "no_authorization_endpoint": 'Nobody can sign in there with a browser. Set `oauth.grant` to "client_credentials".',
    "pkce_not_advertised": "If the provider does support PKCE with S256, set `oauth.assumePkce` to true.",
    "redirect_uri_mismatch": _REDIRECT,
    "resource_mismatch": "Set `url` to the address that the server knows itself by, or set `oauth.resource`.",
    "settings_changed": _AGAIN,
    "store_unavailable": "`callsheet doctor` shows what is wrong with the store.",
    "unknown_state": _AGAIN,
    "unsafe_url": "If that is your own authorization server, name it in `oauth.issuer`.",
}
_OTHERWISE = "Check `url` and `oauth` in the config, then run `callsheet login {name}`."

NO_REFRESH_TOKEN = (
    "The provider gave no refresh token. If it has to be asked for one, add offline_access to `oauth.scopes`, or set "
    "`oauth.authorizationParams`."
)


def fix_for(error: sdk.OAuthError, connector: str) -> str:
    fix = _BY_PROVIDER_CODE.get(error.error_code or "") or _BY_REASON.get(error.reason, _OTHERWISE)
    return fix.format(name=shlex.quote(connector))
