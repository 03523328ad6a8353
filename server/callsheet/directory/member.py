"""One connector with all that is known of it. A shared member is in every caller's directory."""

import asyncio
import hashlib
import json
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from weakref import WeakSet, WeakValueDictionary

from msgspec import Struct, field

from callsheet.catalog.catalog import Catalog
from callsheet.catalog.meanings import Meanings
from callsheet.catalog.tool_set import ToolSet
from callsheet.config.live import LiveConfig
from callsheet.directory.learned_shapes import KNOWLEDGE_TTL_S, LearnedShapes
from callsheet.directory.listing_codec import decode_listing, encode_listing
from callsheet.store.base import Change, Store, StoreError
from callsheet_connectors import clock
from callsheet_connectors.auth.store import TokenStore
from callsheet_connectors.connector import Connector
from callsheet_connectors.identity import identity_of
from callsheet_connectors.outcomes import Listing
from callsheet_connectors.spec import ConnectorSpec, Misconfigured
from callsheet_connectors.tasks import TaskOwner

MakeConnector = Callable[..., Connector]  # with the arguments of `fleet.make_connector`

_STORE_WAIT_S = 1
_INDEX_EARLY_FROM = 300  # tools; fewer are indexed in a moment by the first search


class Listed(Struct, frozen=True, eq=False, weakref=True):
    listing: Listing
    tools: ToolSet


class Supplies(Struct, frozen=True):
    """What all the members of one process share."""

    live: LiveConfig
    store: Store
    tokens: TokenStore
    callers_tokens: TokenStore  # for the connectors that have an owner
    background: TaskOwner
    closing: TaskOwner  # of the connectors that are being closed
    meanings: Meanings | None
    own_url: str | None  # where this process listens, if it is an HTTP endpoint
    make_connector: MakeConnector
    # By a digest of all that was listed. Callers who are told the very same thing share one copy of it.
    listed: WeakValueDictionary[str, Listed] = field(default_factory=WeakValueDictionary)


class Member:
    def __init__(self, spec: ConnectorSpec, supplies: Supplies) -> None:
        self.spec, self._supplies = spec, supplies
        self._key = _fingerprint(spec)
        self.shapes = LearnedShapes(supplies.store, supplies.background, self._key)
        self.started_at: float | None = None
        self.answered_at = 0.0  # when a call last had a reply, in seconds since 1970
        self.last_write: tuple[str, float] | None = None  # the chain that made it, and when, in milliseconds
        self._listed: Listed | None = None
        self._is_stored = False
        self._adopted: tuple[str, int] | None = None  # the key and the hash of another process's listing
        self._recalling: asyncio.Task[None] | None = None
        self._catalogs: WeakSet[Catalog] = WeakSet()

    @cached_property
    def connector(self) -> Connector:
        """If `recall` came first, it skips the probes that worked out the server's protocol last time."""
        return self._make_connector()

    @property
    def listing(self) -> Listing | None:
        return self._listed.listing if self._listed else None

    @property
    def listing_key(self) -> str:
        return self._key

    @property
    def tokens(self) -> TokenStore:
        return self._supplies.callers_tokens if self.spec.owner else self._supplies.tokens

    def show_in(self, catalog: Catalog) -> None:
        self._catalogs.add(catalog)
        if self._listed is not None:
            catalog.put(self.spec.name, self._listed.tools)

    def start(self) -> None:
        """Begin connecting, unless that has been done."""
        if self.started_at is None:
            self.started_at = clock.monotonic()
            self.connector.start()

    def recall(self) -> asyncio.Task[None]:
        """Take in the listing that an earlier process stored. It is looked up once, and briefly."""
        if self._recalling is None:
            self._recalling = self._supplies.background.spawn(self._recall(), is_optional=True)
        return self._recalling

    async def adopt(self, key: str) -> None:
        """Show the tools that a gateway has stored for this entry, which its environment may fill in otherwise.

        It is only for a process that serves no agent. Raises StoreError.
        """
        text, digest = await self._stored_under(key)
        if (self._adopted or (self._key,))[0] != key:
            self.shapes = LearnedShapes(self._supplies.store, self._supplies.background, key)
        if self._adopted != (version := (key, hash((text, digest)))):
            if (listing := await self._listing_in(text, digest)) is not None:
                self._take_in(listing, digest or self._digest_of(listing))
            self._adopted = version

    async def close(self) -> None:
        self.shapes.save_soon()
        await self.connector.close()

    def _make_connector(self, tokens_apart: TokenStore | None = None) -> Connector:
        """One with other tokens may be shown another account's tools, so what it lists is not taken in."""
        limits, was_shared = self._supplies.live.settings.limits, self._is_shared()
        return self._supplies.make_connector(
            self.spec,
            tokens=tokens_apart or self.tokens,
            known=self.listing,
            on_listing=self._on_listing if tokens_apart is None else lambda *_: None,
            max_result_bytes=limits.max_result_bytes,
            call_timeout_ms=limits.call_timeout_ms,
            is_shared=lambda: was_shared or self._is_shared(),
        )

    def _is_shared(self) -> bool:
        is_endpoint, http = self._supplies.own_url is not None, self._supplies.live.settings.http
        return is_endpoint and self.spec.owner is None and http.has_several_callers

    async def _recall(self) -> None:
        if isinstance(self.spec.target, Misconfigured):
            return
        with suppress(StoreError, TimeoutError):
            async with asyncio.timeout(_STORE_WAIT_S):
                text, digest = await self._stored_under(self._key)
            listing = await self._listing_in(text, digest)
            if self._listed is None and listing is not None:
                self._take_in(listing, digest or self._digest_of(listing))

    async def _stored_under(self, key: str) -> tuple[str | None, str | None]:
        """A listing's text, unless this process has it already, and its digest if callers share it."""
        store = self._supplies.store
        text, digest = await store.get_many("listing", key, ["listing", "same_as"])
        if digest is not None and digest not in self._supplies.listed:
            text = await store.get("listing", digest, "listing")
        return text, digest

    async def _listing_in(self, text: str | None, digest: str | None) -> Listing | None:
        listed = self._supplies.listed.get(digest or "")
        return listed.listing if listed else await decode_listing(text) if text else None

    def _on_listing(self, name: str, listing: Listing) -> Listing | None:
        if listing != self.listing or not self._is_stored:
            self._is_stored, digest = True, self._digest_of(listing)
            self._take_in(listing, digest)
            self._supplies.background.spawn(self._store(listing, digest))
        return self.listing

    async def _store(self, listing: Listing, digest: str) -> None:
        key = self._key if self.spec.owner is None else digest  # Callers who are told the same share one copy.
        changes = [Change("listing", key, {"listing": await encode_listing(listing)}, KNOWLEDGE_TTL_S)]
        if self.spec.owner is not None:
            changes.append(Change("listing", self._key, {"same_as": digest}, KNOWLEDGE_TTL_S))
        if listing == self.listing:  # A newer one may have come meanwhile.
            await self._supplies.store.commit(changes)

    def _digest_of(self, listing: Listing) -> str:
        """Of all that was listed. A REST API's listing is large, and brings its own."""
        facts = listing.remembered.get("digest") or [listing.tools, listing.instructions, listing.remembered]
        return hashlib.blake2b(json.dumps([self.spec.name, facts]).encode(), digest_size=32).hexdigest()

    def _take_in(self, listing: Listing, digest: str) -> None:
        supplies, name, before = self._supplies, self.spec.name, self._listed
        if (listed := supplies.listed.get(digest)) is None:
            if before and (before.listing.tools, before.listing.definitions) == (listing.tools, listing.definitions):
                tools = before.tools
            else:
                tools = ToolSet(name, listing.tools, supplies.meanings, listing.definitions)
            listed = supplies.listed[digest] = Listed(listing, tools)
            self._index_early_if_large()
        self._listed = listed
        if before is None or before.tools is not listed.tools:
            for catalog in self._catalogs:
                catalog.put(name, listed.tools)

    def _index_early_if_large(self) -> None:
        async def index() -> None:
            for each in everything:
                await each.tools.segment()

        everything = list(self._supplies.listed.values())
        if sum(len(each.listing.tools) for each in everything) >= _INDEX_EARLY_FROM:
            self._supplies.background.spawn(index(), is_optional=True)


def _fingerprint(spec: ConnectorSpec) -> str:
    """Changes when the entry points at another server, but not when a shared credential is rotated."""
    place = spec.target.source or identity_of(spec).place
    included = None if spec.include_tools is None else sorted(spec.include_tools)
    parts = [spec.name, place, included, sorted(spec.exclude_tools)]
    if spec.owner is not None:  # A caller's new key may be another account, which is shown other things.
        parts += [spec.owner.id, spec.secrets]
    return hashlib.blake2b(json.dumps(parts).encode(), digest_size=16).hexdigest()
