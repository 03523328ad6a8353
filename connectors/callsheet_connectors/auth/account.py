"""Who a connector is signed in as, as far as its stored tokens say. It is only shown, and decides nothing."""

from contextlib import suppress

import jwt
from msgspec import Struct

from callsheet_connectors.auth.credentials import has_own_key, why_no_oauth
from callsheet_connectors.auth.oauth import OAuth
from callsheet_connectors.auth.store import TokenStore
from callsheet_connectors.redact import Redactor, clip
from callsheet_connectors.spec import ConnectorSpec

_NAMING_CLAIMS = ("email", "preferred_username", "upn", "name", "sub")
_MAX_SCOPES = 20


class Account(Struct, frozen=True):
    name: str | None
    scopes: tuple[str, ...]


def may_sign_in(spec: ConnectorSpec) -> bool:
    return why_no_oauth(spec) is None and not has_own_key(spec)


async def account_of(spec: ConnectorSpec, store: TokenStore) -> Account | None:
    """None if nobody is signed in. No server is asked. Raises LoginError."""
    if (tokens := await OAuth(spec, store, Redactor(spec)).stored_tokens()) is None:
        return None
    names = (_name_in(token) for token in (tokens.extra.get("id_token"), tokens.access_token))
    return Account(next(filter(None, names), None), tuple(sorted(tokens.scopes or ()))[:_MAX_SCOPES])


def _name_in(token: object) -> str | None:
    with suppress(jwt.PyJWTError):
        claims = jwt.decode(str(token), options={"verify_signature": False})
        return next((clip(name, 200) for claim in _NAMING_CLAIMS if isinstance(name := claims.get(claim), str)), None)
    return None
