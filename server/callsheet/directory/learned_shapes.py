"""The shapes that tools have been seen to return. Results are read off the path of a call, and shapes are stored."""

import asyncio
import json
from contextlib import suppress

from callsheet.catalog.shapes import Shape, merge, shape_of
from callsheet.catalog.tool import Tool
from callsheet.store.base import Change, Store, StoreError
from callsheet_connectors.jsontext import sample_of
from callsheet_connectors.tasks import TaskOwner

KNOWLEDGE_TTL_S = 30 * 86_400

_SAVE_AFTER_S = 1.0
_REREAD_AFTER_S = 2.0
_SAMPLES_PER_TOOL = 3
_LARGE_BYTES = 200_000  # Such a result is read only if nothing is known of its tool.
_MAX_SHAPE_LENGTH = 60_000


class LearnedShapes:
    """Those of one connector's tools, by the tool's name."""

    def __init__(self, store: Store, background: TaskOwner, key: str) -> None:
        self._store, self._background, self._key = store, background, key
        self._shapes: dict[str, Shape] = {}
        self._unread: dict[str, list[str]] = {}
        self._unsaved: set[str] = set()
        self._read_at = float("-inf")
        self._timer: asyncio.TimerHandle | None = None

    def note(self, tool: Tool, value_json: str) -> None:
        name = tool.name
        is_known = name in self._shapes or name in self._unread
        if tool.output_schema or (is_known and len(value_json) > _LARGE_BYTES):
            return
        self._unread[name] = [*self._unread.get(name, ())[1 - _SAMPLES_PER_TOOL :], value_json]
        if self._timer is None:
            self._timer = asyncio.get_running_loop().call_later(_SAVE_AFTER_S, self.save_soon)

    def shape(self, name: str) -> Shape | None:
        self._read(name)
        return self._shapes.get(name)

    async def load(self) -> None:
        """Take in what earlier and other processes have seen. Without the store, what this one saw is enough."""
        if (now := asyncio.get_running_loop().time()) - self._read_at < _REREAD_AFTER_S:
            return
        self._read_at = now
        with suppress(StoreError):
            for field, text in (await self._store.read("shapes", self._key)).items():
                name = json.loads(field)
                self._shapes[name] = _bounded_merge(json.loads(text), self._shapes.get(name, {}))

    def save_soon(self) -> None:
        if self._timer is not None:
            self._timer.cancel()
            self._timer = None
            self._background.spawn(self._save())

    async def _save(self) -> None:
        for name in list(self._unread):
            self._read(name)
            await asyncio.sleep(0)
        if self._unsaved:
            await self.load()
        names, self._unsaved = self._unsaved, set()
        if fields := {json.dumps(name): json.dumps(self._shapes[name]) for name in names}:
            await self._store.commit([Change("shapes", self._key, fields, KNOWLEDGE_TTL_S)])

    def _read(self, name: str) -> None:
        for value_json in self._unread.pop(name, ()):
            known = self._shapes.get(name, {})
            with suppress(ValueError):  # an integer with more digits than Python reads
                if (merged := _bounded_merge(known, shape_of(sample_of(value_json)))) != known:
                    self._shapes[name] = merged
                    self._unsaved.add(name)


def _bounded_merge(older: Shape, newer: Shape) -> Shape:
    merged = merge(older, newer)
    return merged if len(json.dumps(merged)) <= _MAX_SHAPE_LENGTH else newer or older
