"""Every connector's tools: finding one by name, and ranking them for a query."""

import asyncio
import itertools
import json
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any

from msgspec import Struct

from callsheet.catalog import keywords
from callsheet.catalog.finders import finder_for
from callsheet.catalog.meanings import Meanings, NotReady
from callsheet.catalog.names import Spellings, by_likeness
from callsheet.catalog.steps import Step, as_one_step, steps_of
from callsheet.catalog.tool import Tool
from callsheet.catalog.tool_set import ToolSet

_KEYWORD_SHARE = 0.3  # of a hybrid score, where a cosine is at most 1
_STRONG_MATCH = 20  # A keyword score below this earns less than the whole share, even if it is the best.
_MIN_COSINE = 0.1  # for a tool that shares no word with the query
_KEPT_OF_A_STEP = 5
_MAX_FINDERS = 4
_MAX_SUGGESTIONS = 3
_NO_TOOLS = ToolSet("", ())

_versions = itertools.count()  # A worker serves one catalog after another, so no two may share a version.


class Ranked(Struct, frozen=True):
    tools: list[Tool]
    notice: str | None = None  # why a hybrid search used keywords alone


class Catalog:
    def __init__(self, connectors: Iterable[str], meanings: Meanings | None = None) -> None:
        self.connectors = Spellings({name: name for name in connectors})
        self.version = next(_versions)
        self._meanings = meanings
        self._sets = dict.fromkeys(self.connectors, _NO_TOOLS)
        self._names_json: str | None = None

    def replace(self, connector: str, listed: Iterable[Mapping[str, Any]]) -> None:
        self.put(connector, ToolSet(connector, listed, self._meanings))

    def put(self, connector: str, tools: ToolSet) -> None:
        self._sets[connector] = tools
        self._names_json, self.version = None, next(_versions)

    def with_connector(self, connector: str, tools: ToolSet) -> "Catalog":
        """A copy that has one more. It does not follow this catalog's later changes."""
        sets = self._sets | {connector: tools}
        copy = Catalog(sets, self._meanings)
        copy._sets = sets
        return copy

    def tools_of(self, connector: str) -> Spellings[Tool]:
        return self._sets[connector].tools

    def tools(self) -> Iterator[Tool]:
        return (tool for each in self._sets.values() for tool in each.tools)

    def names_json(self) -> str:
        if self._names_json is None:
            names = {name: list(each.tools.exact) for name, each in self._sets.items()}
            self._names_json = json.dumps({"tools": names, "aliases": self.connectors.aliases})
        return self._names_json

    def tool_at(self, address: str) -> Tool | None:
        return next(filter(None, (self.tools_of(owner).get(name) for owner, name in self.readings(address))), None)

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
            for score, found in by_likeness(name, self.tools_of(owner).exact)[:_MAX_SUGGESTIONS]
        ]
        scored += [(0.85, tool.address) for each in self._sets.values() if (tool := each.tools.get(name))]
        ranked = dict.fromkeys(address for _, address in sorted(scored, key=lambda pair: -pair[0]))
        return list(ranked)[:_MAX_SUGGESTIONS]

    async def search(self, query: str, connector: str | None = None) -> Ranked:
        connectors = list(self.connectors) if connector is None else [connector]
        sets = {name: self._sets[name] for name in connectors}  # A new listing may arrive during the waits below.
        whole = await self._ranked(as_one_step(query), sets.values())
        segments = {name: await each.segment() for name, each in sets.items()}
        of_steps = []
        for step in steps_of(query, [segment.verbs for segment in segments.values()]):
            await asyncio.sleep(0)
            of_steps.append((await self._ranked(step, sets.values())).tools[:_KEPT_OF_A_STEP])
        # Each step's best tool leads, or the two best of a request that has one step. Then come their finders.
        best = [tools[0] for tools in of_steps if tools] or whole.tools[:2]
        leading = list(dict.fromkeys([*self._named(query.strip(), sets), *best]))
        finders = [finder_for(tool, segments[tool.connector]) for tool in leading[:_MAX_FINDERS]]
        in_turns = itertools.chain(*itertools.zip_longest(whole.tools[:_KEPT_OF_A_STEP], *of_steps))
        ahead = filter(None, [*leading, *finders, *in_turns])
        return Ranked(list(dict.fromkeys([*ahead, *whole.tools])), whole.notice)

    async def _ranked(self, step: Step, sets: Collection[ToolSet]) -> Ranked:
        cosines, notice = {}, None
        if self._meanings is not None:
            try:
                embeddings = [each.embedding for each in sets if each.embedding]
                cosines = await self._meanings.similarities(embeddings, step.text)
            except NotReady as why:
                notice = f"Hybrid search used keywords alone. {why}"
        scores = keywords.scores([await each.segment() for each in sets], step)
        if cosines:
            scale = _KEYWORD_SHARE / max(_STRONG_MATCH, max(scores.values(), default=0))
            near = {tool: cosine for tool, cosine in cosines.items() if cosine >= _MIN_COSINE}
            scores = near | {tool: cosines.get(tool, 0) + scale * score for tool, score in scores.items()}
        return Ranked(sorted(scores, key=scores.__getitem__, reverse=True), notice)

    async def index(self, connectors: Sequence[str]) -> None:
        """Do ahead of time what the first search would have to."""
        for name in connectors:
            await self._sets[name].segment()

    def _named(self, query: str, sets: Mapping[str, ToolSet]) -> Iterator[Tool]:
        readings = [*((name, query) for name in sets), *self.readings(query.removeprefix("tools."))]
        return (tool for owner, name in readings if owner in sets and (tool := sets[owner].tools.get(name)))
