"""A mark for the account that tokens belong to. It stays the same when they are renewed, and holds no secret."""

import hashlib
import json
import secrets
from contextlib import suppress
from typing import Any

import jwt
from mcp.client import oauth as sdk

_FIELD = "callsheet_account"
_UNMARKED = "unmarked"
# One person can have several accounts at one issuer, such as a tenant for staging and another for production.
_IDENTIFYING_CLAIMS = ("iss", "sub", "tid", "tenant", "tenant_id", "org", "org_id", "account_id", "workspace_id")


def mark_of(tokens: sdk.Tokens) -> str:
    return str(tokens.extra.get(_FIELD) or _from_claims(tokens) or _UNMARKED)


def of_a_new_sign_in(tokens: sdk.Tokens) -> sdk.Tokens:
    """Tokens that do not say whose they are may be any account's."""
    return with_mark(tokens, _from_claims(tokens) or secrets.token_hex(8))


def with_mark(tokens: sdk.Tokens, mark: str) -> sdk.Tokens:
    return tokens.model_copy(update={"extra": {**tokens.extra, _FIELD: mark}})


def claims_of(tokens: sdk.Tokens) -> list[dict[str, Any]]:
    """Those of its ID token, and then of its access token, as far as they are JWTs. They came from their issuer."""
    found = []
    for token in (tokens.extra.get("id_token"), tokens.access_token):
        with suppress(jwt.PyJWTError):
            found.append(jwt.decode(str(token), options={"verify_signature": False}))
    return found


def _from_claims(tokens: sdk.Tokens) -> str | None:
    named = [[claims.get(name) for name in _IDENTIFYING_CLAIMS] for claims in claims_of(tokens) if claims.get("sub")]
    return hashlib.blake2b(json.dumps(named).encode(), digest_size=8).hexdigest() if named else None
