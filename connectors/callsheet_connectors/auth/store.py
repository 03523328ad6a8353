"""Where OAuth tokens are kept. The owner supplies the store, and every process that shares it shares the sign-ins."""

from typing import Protocol


class TokenStoreError(Exception):
    """The store is down or damaged."""


class TokenStore(Protocol):
    """Keys are lowercase ASCII, under 160 characters. Values hold secrets, and are at most 64 KB."""

    async def get(self, key: str) -> str | None:
        """The latest value, or None if it is absent or has expired."""

    async def compare_and_set(self, key: str, expected: str | None, value: str | None, ttl_s: int | None) -> bool:
        """Store `value` (None deletes) in one step if `get` would give `expected`, and say whether it was stored."""
