"""The note that Callsheet keeps beside a connector's tokens, so that another process can carry on a sign-in."""

import hashlib
import json
from contextlib import suppress
from typing import Any

from callsheet_connectors.auth.store import TokenStore
from callsheet_connectors.spec import Owner

_MAX_TRIES = 5


class SignInNote:
    """Its fields are `begun` (there may be tokens), `issuer` (of a configured client) and `challenge` (the latest)."""

    def __init__(self, store: TokenStore, url: str, connector: str, owner: Owner | None = None) -> None:
        self._store = store
        whose = json.dumps([url, connector, *([owner.id] if owner else [])])
        self._key = f"sign_in/{_digest_of(url)}/{_digest_of(whose)}"

    async def read(self) -> dict[str, Any]:
        return _fields(await self._store.get(self._key))

    async def update(self, **changes: Any) -> None:
        for _ in range(_MAX_TRIES):
            old = await self._store.get(self._key)
            fields = {name: value for name, value in (_fields(old) | changes).items() if value is not None}
            new = json.dumps(fields, sort_keys=True) if fields else None
            if new == old or await self._store.compare_and_set(self._key, old, new, None):
                return


def _digest_of(text: str) -> str:
    return hashlib.sha256(text.encode("utf-8", "replace")).hexdigest()


def _fields(text: str | None) -> dict[str, Any]:
    with suppress(ValueError):
        if isinstance(fields := json.loads(text or "{}"), dict):
            return fields
    return {}
