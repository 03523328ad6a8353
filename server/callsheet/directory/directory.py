"""The connectors and their tools, kept in step with each other and with the last listings in the store."""

import asyncio
import contextlib
import hashlib
import json
import time
from collections.abc import AsyncIterator, Iterable, Mapping

from callsheet.catalog.catalog import Catalog
from callsheet.catalog.meanings import Meanings
from callsheet.catalog.names import by_likeness
from callsheet.catalog.tool import Tool
from callsheet.config.folders import state_folder
from callsheet.config.model import Config
from callsheet.core.problems import CallRefused, Problem, quoted
from callsheet.directory.learned_shapes import KNOWLEDGE_TTL_S, LearnedShapes
from callsheet.directory.pacing import Pace
from callsheet.store.base import Change, Store, StoreError
from callsheet.store.tokens import StoredTokens
from callsheet_connectors.connector import Connector
from callsheet_connectors.fleet import Fleet
from callsheet_connectors.outcomes import Listing
from callsheet_connectors.spec import Command, ConnectorSpec, Endpoint
from callsheet_connectors.tasks import TaskOwner
from callsheet_sandbox.seam import Names

_STORE_WAIT_S = 1
_LISTING_WAIT_S = 5
_RENEWAL_WAIT_S = 0.5
_POLL_S = 0.01
_INDEX_EARLY_FROM = 300  # tools; fewer are indexed in a moment by the first search
_MAX_NAMED = 20


class Directory:
    def __init__(self, config: Config, store: Store, background: TaskOwner) -> None:
        settings = config.settings
        self._config, self._store, self._background = config, store, background
        self._keys = {spec.name: _fingerprint(spec) for spec in config.connectors}
        is_hybrid = settings.search == "hybrid"
        self.meanings = Meanings(settings.search_model, state_folder() / "vectors") if is_hybrid else None
        self.catalog = Catalog(self._keys, self.meanings)
        self.shapes = LearnedShapes(store, background, self._keys)
        self.paces = {
            spec.name: Pace(spec.max_calls_per_second) for spec in config.connectors if spec.max_calls_per_second
        }
        self.connectors: Mapping[str, Connector] = {}
        self._listings: dict[str, Listing] = {}
        self._stored: set[str] = set()
        self._started_at: dict[str, float] = {}
        self._last_writes: dict[str, tuple[str, float]] = {}

    @contextlib.asynccontextmanager
    async def opened(self) -> AsyncIterator[None]:
        settings, specs = self._config.settings, self._config.connectors
        with contextlib.suppress(StoreError, TimeoutError):
            async with asyncio.timeout(_STORE_WAIT_S):
                await self._recall()
        fleet = Fleet(
            specs,
            tokens=StoredTokens(self._store, settings.store_key, must_encrypt=settings.store is not None),
            known=self._listings,
            on_listing=self._on_listing,
            max_result_bytes=settings.limits.max_result_bytes,
            call_timeout_ms=settings.limits.call_timeout_ms,
        )
        self.connectors = fleet.connectors
        self._started_at = {spec.name: asyncio.get_running_loop().time() for spec in specs if not spec.lazy}
        async with fleet:
            if self.meanings is not None:
                self.meanings.start()
            try:
                yield
            finally:
                self.shapes.save_soon()
                if self.meanings is not None:
                    self.meanings.close()

    def names(self) -> Names:
        return Names(self.catalog.version, self.catalog.names_json())

    def peek(self, connector: str, name: str) -> Tool | None:
        """What a call would reach, as far as is known now."""
        exact = self.catalog.connectors.get(connector)
        return None if exact is None else self.catalog.tools_of(exact).get(name)

    def find_connector(self, spelled: str) -> Connector | None:
        exact = self.catalog.connectors.get(spelled)
        return None if exact is None else self.connectors[exact]

    def note_write(self, connector: str, chain: str) -> None:
        self._last_writes[connector] = chain, time.time() * 1000

    def was_written_since(self, connector: str, since_ms: int, *, but_by: str) -> bool:
        """Whether the latest write of this gateway to a connector was another chain's, and came after that time."""
        chain, at_ms = self._last_writes.get(connector, (but_by, 0))
        return chain != but_by and at_ms >= since_ms

    def connector(self, spelled: str) -> Connector:
        """Raises CallRefused."""
        if (exact := self.catalog.connectors.get(spelled)) is None:
            raise CallRefused(Problem("unknown_tool", self._no_connector(spelled)))
        return self.connectors[exact]

    async def resolve(self, spelled_connector: str, name: str) -> tuple[Connector, Tool]:
        """Connect, and find the tool in a current listing. Raises CallRefused."""
        if (exact := self.catalog.connectors.get(spelled_connector)) is None:
            await self.settle(self.connectors)
            raise CallRefused(self.no_tool(spelled_connector, name))
        connector = self.connectors[exact]
        failure = await connector.ready()
        tool = self.peek(exact, name)
        if failure is None and tool is None:
            failure = await connector.refresh()
            tool = self.peek(exact, name)
        if failure is not None:
            raise CallRefused(Problem.from_failure(failure, tool.address if tool else f"{exact}.{name}"))
        if tool is None:
            raise CallRefused(self.no_tool(exact, name))
        return connector, tool

    def no_tool(self, connector: str, name: str) -> Problem:
        suggestions = tuple(self.catalog.suggest(connector, name))
        message = f"No tool {quoted(f'{connector}.{name}')}."
        if suggestions:
            message += f" Did you mean {quoted(suggestions[0])}?"
        elif self.catalog.connectors.get(connector) is None:
            message += f" {self._no_connector(connector)}"
        hint = "Find tools with search_tools, or with await search(query) in a program."
        return Problem("unknown_tool", message, hints=(hint,), suggestions=suggestions)

    async def settle(self, names: Iterable[str]) -> list[str]:
        """Give connectors with no listing their first few seconds, and name those that still have none.

        A listing whose time is up gets a moment to be renewed.
        """
        loop, names = asyncio.get_running_loop(), list(names)
        if stale := [self.connectors[name] for name in names if self.connectors[name].status.is_listing_stale]:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(asyncio.gather(*(each.ready() for each in stale)), _RENEWAL_WAIT_S)
        lacking = [name for name in names if name not in self._listings]
        for name in lacking:
            if name not in self._started_at:
                self._started_at[name] = loop.time()
                self.connectors[name].start()
        while any(
            self.is_starting(name) and loop.time() < self._started_at[name] + _LISTING_WAIT_S for name in lacking
        ):
            await asyncio.sleep(_POLL_S)
        return [name for name in lacking if name not in self._listings]

    async def connect_all(self, timeout_s: float = _LISTING_WAIT_S) -> None:
        """For a command that ends at once, and would otherwise only ever show the listings from last time."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(timeout_s):
                await asyncio.gather(*(connector.ready() for connector in self.connectors.values()))

    def is_starting(self, name: str) -> bool:
        return self.connectors[name].status.state == "starting"

    def _no_connector(self, spelled: str) -> str:
        message = f"There is no connector {quoted(spelled)}."
        if alike := by_likeness(spelled, self.connectors):
            return f"{message} Did you mean {quoted(alike[0][1])}?"
        names = ", ".join(list(self.connectors)[:_MAX_NAMED]) + ", …" * (len(self.connectors) > _MAX_NAMED)
        return f"{message} The connectors are {names}." if names else f"{message} The config lists none."

    async def _recall(self) -> None:
        for spec in self._config.connectors:
            is_usable = isinstance(spec.target, Command | Endpoint)
            if is_usable and (text := await self._store.get("listing", self._keys[spec.name], "listing")):
                kept = json.loads(text)
                self._take_in(spec.name, Listing(tuple(kept["tools"]), kept["instructions"], kept["remembered"]))

    def _on_listing(self, name: str, listing: Listing) -> None:
        if listing != self._listings.get(name) or name not in self._stored:
            self._stored.add(name)
            text = json.dumps(
                {"tools": listing.tools, "instructions": listing.instructions, "remembered": listing.remembered}
            )
            change = Change("listing", self._keys[name], {"listing": text}, KNOWLEDGE_TTL_S)
            self._background.spawn(self._store.commit([change]))
        self._take_in(name, listing)

    def _take_in(self, name: str, listing: Listing) -> None:
        before, self._listings[name] = self._listings.get(name), listing
        if before is None or before.tools != listing.tools:
            self.catalog.replace(name, listing.tools)
            if sum(len(each.tools) for each in self._listings.values()) >= _INDEX_EARLY_FROM:
                self._background.spawn(self.catalog.index(list(self._listings)), is_optional=True)


def _fingerprint(spec: ConnectorSpec) -> str:
    """Changes when the entry points at another server, but not when a credential is rotated."""
    target = spec.target
    place = [target.command, target.args, target.cwd] if isinstance(target, Command) else getattr(target, "url", None)
    included = None if spec.include_tools is None else sorted(spec.include_tools)
    text = json.dumps([spec.name, place, included, sorted(spec.exclude_tools)])
    return hashlib.blake2b(text.encode(), digest_size=16).hexdigest()
