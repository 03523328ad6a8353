"""The note that Callsheet keeps beside a connector's tokens, so that another process can carry on a sign-in."""

import hashlib
import json
from contextlib import suppress
from typing import Any

from callsheet_connectors.auth.store import TokenStore
from callsheet_connectors.spec import Owner

_MAX_TRIES = 5


class SignInNote:
    """Its fields are `begun` (there may be tokens), `issuer` (of a configured client) and `challenge` (the latest).

    The first release kept one note for all the connectors on a URL. A connector reads that until it has its own.
    """

    def __init__(self, store: TokenStore, url: str, connector: str, owner: Owner | None = None) -> None:
        self._store = store
        self._key = _key_of(json.dumps([url, connector, *([owner.id] if owner else [])]))
        self._shared_key = None if owner else _key_of(url)

    async def read(self) -> dict[str, Any]:
        return _fields(await self._store.get(self._key) or await self._shared())

    async def update(self, **changes: Any) -> None:
        for _ in range(_MAX_TRIES):
            old, shared = await self._store.get(self._key), await self._shared()
            fields = {name: value for name, value in (_fields(old or shared) | changes).items() if value is not None}
            new = json.dumps(fields, sort_keys=True) if fields or shared else None
            if new == old or await self._store.compare_and_set(self._key, old, new, None):
                return

    async def _shared(self) -> str | None:
        return await self._store.get(self._shared_key) if self._shared_key else None


def _key_of(text: str) -> str:
    return f"sign_in/{hashlib.sha256(text.encode('utf-8', 'replace')).hexdigest()}"


def _fields(text: str | None) -> dict[str, Any]:
    with suppress(ValueError):
        if isinstance(fields := json.loads(text or "{}"), dict):
            return fields
    return {}
