"""Who a connector is signed in as, as far as its stored tokens say. It is only shown, and decides nothing."""

from msgspec import Struct

from callsheet_connectors.auth.account_marks import claims_of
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
    has_ended: bool = False  # It was revoked or has expired, and cannot be renewed.


def may_sign_in(spec: ConnectorSpec) -> bool:
    return why_no_oauth(spec) is None and not has_own_key(spec)


async def account_of(spec: ConnectorSpec, store: TokenStore) -> Account | None:
    """None if nobody is signed in. No server is asked. Raises LoginError."""
    oauth = OAuth(spec, store, Redactor(spec))
    if (tokens := await oauth.stored_tokens()) is None:
        return None
    names = (claims.get(claim) for claims in claims_of(tokens) for claim in _NAMING_CLAIMS)
    name = next((clip(name, 200) for name in names if isinstance(name, str)), None)
    return Account(name, tuple(sorted(tokens.scopes or ()))[:_MAX_SCOPES], await oauth.has_ended())
