"""The shapes that tools have been seen to return. Results are read off the path of a call, and shapes are stored."""

import asyncio
import json
from collections.abc import Mapping
from contextlib import suppress

from callsheet.catalog.shapes import Shape, merge, shape_of
from callsheet.catalog.tool import Tool
from callsheet.store.base import Change, Store, StoreError
from callsheet_connectors.tasks import TaskOwner

KNOWLEDGE_TTL_S = 30 * 86_400

_SAVE_AFTER_S = 1.0
_REREAD_AFTER_S = 2.0
_SAMPLES_PER_TOOL = 3
_LARGE_BYTES = 200_000  # Such a result is read only if nothing is known of its tool.
_MAX_SHAPE_LENGTH = 60_000


class LearnedShapes:
    def __init__(self, store: Store, background: TaskOwner, keys: Mapping[str, str]) -> None:
        self._store, self._background, self._keys = store, background, keys
        self._shapes: dict[tuple[str, str], Shape] = {}
        self._unread: dict[tuple[str, str], list[str]] = {}
        self._unsaved: set[tuple[str, str]] = set()
        self._read_at: dict[str, float] = {}
        self._timer: asyncio.TimerHandle | None = None

    def note(self, tool: Tool, value_json: str) -> None:
        place = tool.connector, tool.name
        is_known = place in self._shapes or place in self._unread
        if tool.output_schema or (is_known and len(value_json) > _LARGE_BYTES):
            return
        self._unread[place] = [*self._unread.get(place, ())[1 - _SAMPLES_PER_TOOL :], value_json]
        if self._timer is None:
            self._timer = asyncio.get_running_loop().call_later(_SAVE_AFTER_S, self.save_soon)

    def shape(self, tool: Tool) -> Shape | None:
        self._read(place := (tool.connector, tool.name))
        return self._shapes.get(place)

    async def load(self, connectors: set[str]) -> None:
        """Take in what earlier and other processes have seen. Without the store, what this one saw is enough."""
        now = asyncio.get_running_loop().time()
        due = [name for name in connectors if now - self._read_at.get(name, -_REREAD_AFTER_S) >= _REREAD_AFTER_S]
        self._read_at |= dict.fromkeys(due, now)
        with suppress(StoreError):
            for connector in due:
                for name, text in (await self._store.read("shapes", self._keys[connector])).items():
                    place = connector, json.loads(name)
                    self._shapes[place] = _bounded_merge(json.loads(text), self._shapes.get(place, {}))

    def save_soon(self) -> None:
        if self._timer is not None:
            self._timer.cancel()
            self._timer = None
            self._background.spawn(self._save())

    async def _save(self) -> None:
        for place in list(self._unread):
            self._read(place)
            await asyncio.sleep(0)
        await self.load({connector for connector, _ in self._unsaved})
        places, self._unsaved = self._unsaved, set()
        changes = [
            Change(
                "shapes", self._keys[place[0]], {json.dumps(place[1]): json.dumps(self._shapes[place])}, KNOWLEDGE_TTL_S
            )
            for place in places
        ]
        if changes:
            await self._store.commit(changes)

    def _read(self, place: tuple[str, str]) -> None:
        for value_json in self._unread.pop(place, ()):
            known = self._shapes.get(place, {})
            with suppress(ValueError):  # an integer with more digits than Python reads
                if (merged := _bounded_merge(known, shape_of(json.loads(value_json)))) != known:
                    self._shapes[place] = merged
                    self._unsaved.add(place)


def _bounded_merge(older: Shape, newer: Shape) -> Shape:
    merged = merge(older, newer)
    return merged if len(json.dumps(merged)) <= _MAX_SHAPE_LENGTH else newer or older
