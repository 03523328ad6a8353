"""OAuth state in the store, encrypted when a key is configured."""

import base64
import hashlib
import secrets

from callsheet.store.base import Change, Store, StoreError
from callsheet.store.migrations import sign_in_notes
from callsheet_connectors.auth.store import TokenStoreError

_PLAIN, _SEALED = "plain:", "aesgcm:"
_NONCE_BYTES = 12


class StoredTokens:
    def __init__(self, store: Store, secret: str | None, *, must_encrypt: bool) -> None:
        self._store = store
        self._secret = secret
        self._must_encrypt = must_encrypt
        self._cipher_key: bytes | None = None

    async def get(self, key: str) -> str | None:
        return self._open(key, await self._stored(key))

    async def compare_and_set(self, key: str, expected: str | None, value: str | None, ttl_s: int | None) -> bool:
        stored = await self._stored(key)
        if self._open(key, stored) != expected:
            return False
        fields = {"value": None if value is None else self._seal(key, value)}
        try:
            return await self._store.commit([Change("token", key, fields, ttl_s, expect={"value": stored})])
        except StoreError as error:
            raise TokenStoreError(f"{error} {error.fix}") from None

    async def _stored(self, key: str) -> str | None:
        try:
            return await self._store.get("token", key, "value") or await self._carried_over(key)
        except StoreError as error:
            raise TokenStoreError(f"{error} {error.fix}") from None

    async def _carried_over(self, key: str) -> str | None:
        """The last stage of a note's migration, which needs the secret and the key that the note now has."""
        if not (keys := sign_in_notes.earlier_keys(key)):
            return None
        note = sign_in_notes.earlier_note(keys, await self._store.get_many("token", sign_in_notes.SET_ASIDE_KEY, keys))
        if note is not None and (value := self._open(note.key, note.stored)) is not None:
            moved = Change("token", key, {"value": (stored := self._seal(key, value))}, None, expect={"value": None})
            try:
                await self._store.commit([moved, note.taken])
            except StoreError as error:
                if error.is_full:  # The sign-in works all the same, and the next look moves the note.
                    return stored
                raise
        return await self._store.get("token", key, "value")  # Another process may have moved it meanwhile.

    def _seal(self, key: str, value: str) -> str:
        if self._secret is None:
            if self._must_encrypt:
                raise TokenStoreError("OAuth tokens go into Redis only encrypted. Set `storeKey` in the config.")
            return _PLAIN + value
        from cryptography.hazmat.primitives.ciphers.aead import AESGCM

        nonce = secrets.token_bytes(_NONCE_BYTES)
        sealed = AESGCM(self._derived(self._secret)).encrypt(nonce, value.encode(), key.encode())
        return _SEALED + base64.b64encode(nonce + sealed).decode()

    def _open(self, key: str, stored: str | None) -> str | None:
        """A value sealed with another key counts as absent, so that signing in again replaces it."""
        if stored is None:
            return None
        if stored.startswith(_PLAIN) and not self._must_encrypt:
            return stored.removeprefix(_PLAIN)
        if self._secret is None:
            return None
        from cryptography.exceptions import InvalidTag
        from cryptography.hazmat.primitives.ciphers.aead import AESGCM

        try:
            raw = base64.b64decode(stored.removeprefix(_SEALED))
            cipher = AESGCM(self._derived(self._secret))
            return cipher.decrypt(raw[:_NONCE_BYTES], raw[_NONCE_BYTES:], key.encode()).decode()
        except (InvalidTag, ValueError):
            return None

    def _derived(self, secret: str) -> bytes:
        if self._cipher_key is None:
            self._cipher_key = hashlib.pbkdf2_hmac("sha256", secret.encode(), b"callsheet tokens", 100_000)
        return self._cipher_key
