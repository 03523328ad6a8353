"""Keeps configured secrets out of the store. A document holds a reference in the place of each, and a read fills it in.

A reference is `[secret:DIGEST]`, with the digest of the secret as it was spelled. One that no secret of this process
fits is read as `[lost secret:DIGEST]`. A text's own `[secret:` is stored with a second colon, so that no data can pass
for a reference.
"""

import hashlib
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, cast

from msgspec.structs import replace

from callsheet.config.live import LiveConfig
from callsheet.config.per_caller import secrets_key
from callsheet.config.secrets import secrets_of, secrets_of_callers
from callsheet.store.base import Change, Space, Store
from callsheet_connectors.redact import nested_spellings

LOST = "[lost secret:"
REFERENCE = re.compile(r"\[(?:lost )?secret:[0-9a-f]{12}\]")

_NOBODY = ""
_OPENING = "[secret:"
_STORED = re.compile(r"\[secret:(?::|([0-9a-f]{12})\])")
_SPACES: frozenset[Space] = frozenset({"approval", "job", "kept", "listing", "question", "reads", "record", "things"})

Spellings = list[tuple[str, str]]  # each with its reference, the longest first


def with_secret_references(store: Store, live: LiveConfig) -> Store:
    return cast(Store, _ReferringStore(store, live))


class _ReferringStore:
    def __init__(self, store: Store, live: LiveConfig) -> None:
        self._store, self._live = store, live
        self._by_digest: dict[str, str] = {}
        self._shared: set[str] = set()  # A run that began under an earlier config may still meet one of that config's.
        self._by_caller: dict[str | None, Spellings] = {}
        live.followers.append(self._take_in_config)
        self._take_in_config()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._store, name)

    async def read(self, space: Space, key: str) -> dict[str, str]:
        document = await self._store.read(space, key)
        return {name: self._filled(text) for name, text in document.items()} if space in _SPACES else document

    async def get(self, space: Space, key: str, name: str) -> str | None:
        text = await self._store.get(space, key, name)
        return self._filled(text) if text and space in _SPACES else text

    async def get_many(self, space: Space, key: str, names: Sequence[str]) -> list[str | None]:
        texts = await self._store.get_many(space, key, names)
        return [text and self._filled(text) for text in texts] if space in _SPACES else texts

    async def commit(self, changes: Sequence[Change]) -> bool:
        return await self._store.commit([self._referring(each) if each.space in _SPACES else each for each in changes])

    def _take_in_config(self) -> None:
        self._shared |= secrets_of(self._live.config)
        self._by_caller.clear()
        self._spellings_for(None)

    def _spellings_for(self, caller: str | None) -> Spellings:
        """With no caller, those of all."""
        http = self._live.settings.http
        if caller and (name := secrets_key(http, caller)) not in http.secrets and name not in http.tokens:
            caller = _NOBODY
        if caller not in self._by_caller:
            secrets = self._shared | secrets_of_callers(self._live.settings, caller)
            digests = {_digest_of(each): each for secret in secrets for each in nested_spellings(secret)}
            self._by_digest |= digests
            spellings = ((spelling, f"{_OPENING}{digest}]") for digest, spelling in digests.items())
            self._by_caller[caller] = sorted(spellings, key=lambda each: (-len(each[0]), each[0]))
        return self._by_caller[caller]

    def _referring(self, change: Change) -> Change:
        spellings = self._spellings_for(_NOBODY if change.space == "listing" else change.caller)
        fields, expect = _with_references(change.fields, spellings), _with_references(change.expect, spellings)
        is_unchanged = fields is change.fields and expect is change.expect
        return change if is_unchanged else replace(change, fields=fields, expect=expect)

    def _filled(self, text: str) -> str:
        return _STORED.sub(self._filling, text) if _OPENING in text else text

    def _filling(self, found: re.Match[str]) -> str:
        return self._by_digest.get(found[1], f"{LOST}{found[1]}]") if found[1] else _OPENING


def _with_references(fields: Mapping[str, str | None], spellings: Spellings) -> Mapping[str, str | None]:
    """The same object, if nothing in it needs a change."""
    whole = "\0".join(filter(None, fields.values()))
    present = [each for each in ((_OPENING, f"{_OPENING}:"), *spellings) if each[0] in whole]
    return {name: text and _replaced(text, present) for name, text in fields.items()} if present else fields


def _replaced(text: str, replacements: Iterable[tuple[str, str]]) -> str:
    for old, new in replacements:
        text = text.replace(old, new)
    return text


def _digest_of(spelling: str) -> str:
    return hashlib.blake2b(spelling.encode("utf-8", "replace"), digest_size=6, person=b"reference").hexdigest()
