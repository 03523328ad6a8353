"""The tools of one listing, with their indexes. It never changes, so any number of catalogs can share it."""

import asyncio
import time
from collections.abc import Iterable, Mapping
from typing import Any

from callsheet.catalog import keywords
from callsheet.catalog.definitions import Definitions
from callsheet.catalog.meanings import Meanings
from callsheet.catalog.names import Spellings
from callsheet.catalog.tool import Tool

_SLICE_S = 0.002  # of indexing, before other work gets a turn


class ToolSet:
    def __init__(
        self,
        connector: str,
        listed: Iterable[Mapping[str, Any]],
        meanings: Meanings | None = None,
        definitions: Mapping[str, str] | None = None,
    ) -> None:
        shared = Definitions(definitions or {})
        self.tools = Spellings({each["name"]: Tool.from_listing(connector, each, shared) for each in listed})
        self.embedding = meanings.embed_soon(list(self.tools)) if meanings and self.tools.exact else None
        self._segment: keywords.Segment | None = None
        self._indexing = asyncio.Lock()

    async def segment(self) -> keywords.Segment:
        """The keyword index. It is built on first use, in slices so that no run is held up."""
        if self._segment is None:
            async with self._indexing:
                if self._segment is None:
                    self._segment = await self._index()
        return self._segment

    async def _index(self) -> keywords.Segment:
        segment, yield_at = keywords.Segment(), 0.0
        for tool in self.tools:
            if time.perf_counter() > yield_at:
                await asyncio.sleep(0)
                yield_at = time.perf_counter() + _SLICE_S
            segment.add(tool)
        return segment
