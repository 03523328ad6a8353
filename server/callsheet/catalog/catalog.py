"""Every connector's tools: finding one by name, and ranking them for a query."""

import asyncio
import json
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from callsheet.catalog import keywords
from callsheet.catalog.meanings import Meanings, NotReady
from callsheet.catalog.names import Spellings, by_likeness
from callsheet.catalog.tool import Tool

_SLICE_S = 0.002  # of indexing, before other work gets a turn
_KEYWORD_SHARE = 0.3  # of a hybrid score, where a cosine is at most 1
_STRONG_MATCH = 20  # A keyword score below this earns less than the whole share, even if it is the best.
_MIN_COSINE = 0.1  # for a tool that shares no word with the query
_MAX_SUGGESTIONS = 3


@dataclass(frozen=True, slots=True)
class Ranked:
    tools: list[Tool]
    notice: str | None = None  # why a hybrid search used keywords alone


class Catalog:
    def __init__(self, connectors: Iterable[str], meanings: Meanings | None = None) -> None:
        self.connectors = Spellings({name: name for name in connectors})
        self.version = 0
        self._meanings = meanings
        self._tools: dict[str, Spellings[Tool]] = {name: Spellings({}) for name in self.connectors}
        self._segments: dict[str, keywords.Segment] = {}
        self._indexing = asyncio.Lock()
        self._names_json: str | None = None

    def replace(self, connector: str, listed: Iterable[Mapping[str, Any]]) -> None:
        self._tools[connector] = Spellings({each["name"]: Tool.from_listing(connector, each) for each in listed})
        self._segments.pop(connector, None)
        self._names_json = None
        self.version += 1
        if self._meanings is not None:
            self._meanings.replace(connector, list(self._tools[connector]))

    def tools_of(self, connector: str) -> Spellings[Tool]:
        return self._tools[connector]

    def tools(self) -> Iterator[Tool]:
        return (tool for tools in self._tools.values() for tool in tools)

    def names_json(self) -> str:
        if self._names_json is None:
            names = {name: list(tools.exact) for name, tools in self._tools.items()}
            self._names_json = json.dumps({"tools": names, "aliases": self.connectors.aliases})
        return self._names_json

    def readings(self, address: str) -> Iterator[tuple[str, str]]:
        """Each connector and tool name that an address could mean, since either may have dots of its own."""
        for at in (at for at, char in enumerate(address[:1000]) if char == "."):
            if (connector := self.connectors.get(address[:at])) is not None:
                yield connector, address[at + 1 :]

    def suggest(self, connector: str, name: str) -> list[str]:
        """Addresses for a call that named no tool. Either part may be the mistake."""
        exact = self.connectors.get(connector)
        near = [(1.0, exact)] if exact is not None else by_likeness(connector, self.connectors)[:2]
        scored = [
            (likeness * score, f"{owner}.{found}")
            for likeness, owner in near
            for score, found in by_likeness(name, self._tools[owner].exact)[:_MAX_SUGGESTIONS]
        ]
        scored += [(0.85, tool.address) for tools in self._tools.values() if (tool := tools.get(name))]
        ranked = dict.fromkeys(address for _, address in sorted(scored, key=lambda pair: -pair[0]))
        return list(ranked)[:_MAX_SUGGESTIONS]

    async def search(self, query: str, connector: str | None = None) -> Ranked:
        connectors = list(self.connectors) if connector is None else [connector]
        cosines, notice = {}, None
        if self._meanings is not None:
            try:
                cosines = await self._meanings.similarities(connectors, query)
            except NotReady as why:
                notice = f"Hybrid search used keywords alone. {why}"
        scores = keywords.scores(await self.index(connectors), query)
        if cosines:
            scale = _KEYWORD_SHARE / max(_STRONG_MATCH, max(scores.values(), default=0))
            near = {tool: cosine for tool, cosine in cosines.items() if cosine >= _MIN_COSINE}
            scores = near | {tool: cosines.get(tool, 0) + scale * score for tool, score in scores.items()}
        for tool in self._named(query.strip(), connectors):
            scores[tool] = float("inf")
        return Ranked(sorted(scores, key=scores.__getitem__, reverse=True), notice)

    async def index(self, connectors: Sequence[str]) -> list[keywords.Segment]:
        """Index those that have changed, in slices so that no run is held up."""
        if not all(name in self._segments for name in connectors):
            async with self._indexing:
                while stale := [name for name in connectors if name not in self._segments]:
                    await self._index(stale[0])
        return [self._segments[name] for name in connectors]

    async def _index(self, connector: str) -> None:
        tools, segment = self._tools[connector], keywords.Segment()
        yield_at = 0.0
        for tool in tools:
            if time.perf_counter() > yield_at:
                await asyncio.sleep(0)
                yield_at = time.perf_counter() + _SLICE_S
            segment.add(tool)
        if self._tools[connector] is tools:
            self._segments[connector] = segment

    def _named(self, query: str, connectors: Sequence[str]) -> Iterator[Tool]:
        readings = [*((name, query) for name in connectors), *self.readings(query.removeprefix("tools."))]
        return (tool for owner, name in readings if owner in connectors and (tool := self._tools[owner].get(name)))
