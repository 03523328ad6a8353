"""The OAuth state of one endpoint's callers, apart from that of their namesakes on another.

A value that is stored with no scope serves every endpoint, and is renewed where it lies, since a refresh token often
works only once. A new sign-in is the endpoint's own, and hides it from then on.
"""

import hashlib

from callsheet_connectors.auth.store import TokenStore

_NOTHING = "(none)"  # It hides the value with no scope.


class ScopedTokens:
    def __init__(self, tokens: TokenStore, scope: str) -> None:
        self._tokens, self._scope = tokens, scope

    async def get(self, key: str) -> str | None:
        _, stored = await self._find(key)
        return None if stored == _NOTHING else stored

    async def compare_and_set(self, key: str, expected: str | None, value: str | None, ttl_s: int | None) -> bool:
        place, stored = await self._find(key)
        if (None if stored == _NOTHING else stored) != expected:
            return False
        return await self._set(key, place, stored, value, ttl_s)

    async def set_own(self, key: str, value: str | None, ttl_s: int | None) -> None:
        place = self._own(key)
        while not await self._set(key, place, await self._tokens.get(place), value, ttl_s):
            pass

    async def _find(self, key: str) -> tuple[str, str | None]:
        """Where the key's value lies, or would be put, and what is there."""
        own = await self._tokens.get(place := self._own(key))
        unscoped = await self._tokens.get(key) if own is None and place != key else None
        return (place, own) if unscoped is None else (key, unscoped)

    async def _set(self, key: str, place: str, stored: str | None, value: str | None, ttl_s: int | None) -> bool:
        if place != key and (value is None or ttl_s is not None) and await self._tokens.get(key) is not None:
            value, ttl_s = value or _NOTHING, None
        return await self._tokens.compare_and_set(place, stored, value, ttl_s)

    def _own(self, key: str) -> str:
        return f"of/{self._scope}/{hashlib.sha256(key.encode()).hexdigest()}" if self._scope else key
