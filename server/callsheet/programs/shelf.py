"""The saved programs that one caller has at one moment, and the one place that finds and adds to them."""

import asyncio
from collections.abc import Mapping
from functools import cached_property

from cachetools import LRUCache
from msgspec import Struct

from callsheet.catalog.catalog import Catalog
from callsheet.catalog.meanings import Meanings
from callsheet.catalog.names import by_likeness
from callsheet.catalog.tool import Tool
from callsheet.catalog.tool_set import ToolSet
from callsheet.config.live import LiveConfig
from callsheet.core.problems import CallRefused, Problem, quoted
from callsheet.programs import stored
from callsheet.programs.folder import Contents, Folder
from callsheet.programs.program import CONNECTOR, SavedProgram
from callsheet.programs.stored import NotSaved
from callsheet.store.base import Store, StoreError

_STORE_WAIT_S = 2
_MAX_KEPT_SHELVES = 64
_MAX_NAMED = 20
_SLOW_STORE = StoreError("The store did not answer in time.", "Try again shortly.", passing=True)


class Shelf:
    """It never changes, so a run that has one is not disturbed by a save."""

    def __init__(
        self, programs: Mapping[str, SavedProgram], meanings: Meanings | None = None, failure: StoreError | None = None
    ) -> None:
        self.programs = programs
        self.failure = failure  # why the caller's own programs are missing
        self._meanings = meanings
        self._joined: tuple[int, Catalog] | None = None

    @cached_property
    def tool_set(self) -> ToolSet:
        return ToolSet(CONNECTOR, [program.listed() for program in self.programs.values()], self._meanings)

    @cached_property
    def library(self) -> frozenset[str]:
        return frozenset[str]().union(*(program.library for program in self.programs.values()))

    def tool_named(self, name: str) -> Tool:
        """Raises CallRefused."""
        if (tool := self.tool_set.tools.get(name)) is not None:
            return tool
        if self.failure is not None:
            raise CallRefused(Problem.from_store(self.failure, "Saved programs cannot be read just now."))
        names = list(self.programs)
        suggestions = tuple(f"{CONNECTOR}.{found}" for _, found in by_likeness(name, names)[:3])
        hint = 'To save a program, run its code with save: "NAME".'
        if names:
            hint = f"Use one of {', '.join(names[:_MAX_NAMED])}{', …' * (len(names) > _MAX_NAMED)}. {hint}"
        message = f"No program is saved as {quoted(name)}."
        raise CallRefused(Problem("unknown_tool", message, hints=(hint,), suggestions=suggestions))

    def overlaid_with(self, programs: Mapping[str, SavedProgram]) -> "Shelf":
        return Shelf({**self.programs, **programs}, self._meanings, self.failure)

    def joined_to(self, catalog: Catalog) -> Catalog:
        """The catalog, with these programs as the tools of one more connector."""
        if not self.programs or catalog.connectors.get(CONNECTOR) is not None:
            return catalog
        if self._joined is None or self._joined[0] != catalog.version:
            self._joined = catalog.version, catalog.with_connector(CONNECTOR, self.tool_set)
        return self._joined[1]


NO_PROGRAMS = Shelf({})


class _Kept(Struct, frozen=True):
    version: str
    folder: Contents
    shelf: Shelf


class Shelves:
    def __init__(self, live: LiveConfig, store: Store, meanings: Meanings | None) -> None:
        self._live, self._store, self._meanings = live, store, meanings
        self.scope = live.config.scope
        self._folder = Folder()
        self._kept: LRUCache[str, _Kept] = LRUCache(_MAX_KEPT_SHELVES)  # by caller

    @property
    def is_name_taken(self) -> bool:
        """Whether the config has a connector of its own called `saved`, which then wins."""
        return any(spec.name == CONNECTOR for spec in self._live.config.connectors)

    def in_folder(self) -> Contents:
        return self._folder.contents(self._live.config)

    async def of(self, caller: str) -> Shelf:
        """The folder's programs win over the caller's own. Without the store, they are all that there is."""
        if self.is_name_taken:
            return NO_PROGRAMS
        folder = self.in_folder()
        try:
            async with asyncio.timeout(_STORE_WAIT_S):
                version = await stored.version_of(self._store, caller, self.scope)
                kept = self._kept.get(caller)
                if kept is None or kept.version != version or kept.folder is not folder:
                    own = await stored.programs_of(self._store, caller, self.scope) if version else {}
                    kept = _Kept(version, folder, Shelf(own | folder.programs, self._meanings))
        except (StoreError, TimeoutError) as error:
            return Shelf(folder.programs, self._meanings, error if isinstance(error, StoreError) else _SLOW_STORE)
        self._kept[caller] = kept
        return kept.shelf

    async def check_name(self, caller: str, name: str, code: str, *, may_replace: bool) -> None:
        """Raises NotSaved if a program that has this name is in the way."""
        present = (await self.of(caller)).programs.get(name)
        if present is not None and present.file is not None:
            raise NotSaved(f"{present.address} is in the folder of programs, and cannot be replaced. Use another name.")
        if present is not None and present.code != code and not may_replace:
            raise _exists(name)

    async def save(self, caller: str, program: SavedProgram, *, may_replace: bool) -> None:
        """Raises NotSaved or StoreError."""
        if self.is_name_taken:
            raise NotSaved(f"The config has a connector named {CONNECTOR}, so saved programs could not be called.")
        await self.check_name(caller, program.name, program.code, may_replace=may_replace)
        if not await stored.put(self._store, caller, self.scope, program, may_replace=may_replace):
            present = (await stored.programs_of(self._store, caller, self.scope)).get(program.name)
            if present is None or present.code != program.code:
                raise _exists(program.name)


def _exists(name: str) -> NotSaved:
    return NotSaved(f"{CONNECTOR}.{name} exists, and only execute_code replaces a program. Use that, or another name.")
