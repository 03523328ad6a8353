"""Shortens a value by its structure. It stays JSON of the same type, and each cut says how much went."""

from itertools import islice
from typing import Any

from callsheet.core.text import clip, size_of

_MIN_FIELD_BYTES = 48  # With less, a field would be a marker and nothing else.


def fits(value: Any, max_bytes: int) -> bool:
    """As JSON. This takes no longer for a value that is far too large."""
    return _size_within(value, max_bytes) <= max_bytes


def shorten(value: Any, max_bytes: int) -> Any:
    """Within `max_bytes` as JSON, unless nothing of its type is that small."""
    if fits(value, max_bytes):
        return value
    if isinstance(value, str):
        return _shorten_string(value, max_bytes)
    if isinstance(value, list):
        return _shorten_array(value, max_bytes)
    return _shorten_object(value, max_bytes) if isinstance(value, dict) else value


def _more(count: int, things: str) -> str:
    return f"… [{count} more {things}]"


def _shorten_string(text: str, max_bytes: int) -> str:
    room = max_bytes - size_of(_more(len(text), "characters"))
    if room < 0:
        return "…" if max_bytes >= size_of("…") else ""
    start = clip(text, room + size_of("…"))[:-1]
    return start + _more(len(text) - len(start), "characters")


def _shorten_array(items: list[Any], max_bytes: int) -> list[Any]:
    room = max_bytes - size_of([_more(len(items), "items")])
    if room < 0:
        return []
    kept: list[Any] = []
    for item in items:
        if (size := _size_within(item, room) + 1) > room:
            # A part of the next item is worth having only if most of the room would otherwise go unused.
            if (not kept or room > max_bytes // 2) and size_of(part := shorten(item, room - 1)) < room and part:
                kept.append(part)
            break
        kept.append(item)
        room -= size
    return kept if len(kept) == len(items) else [*kept, _more(len(items) - len(kept), "items")]


def _shorten_object(fields: dict[str, Any], max_bytes: int) -> dict[str, Any]:
    """Small fields stay whole, and the large ones share what is left."""
    marker_key = "…"
    while marker_key in fields:
        marker_key += "…"
    room = max_bytes - size_of({marker_key: _more(len(fields), "keys")})
    if room < 0:
        return {}
    names, least = [], 0
    for name, item in islice(fields.items(), room // 5):
        overhead = _size_within(name, room) + 2
        is_scalar = not isinstance(item, str | list | dict)
        needed = size_of(item) if is_scalar else min(_size_within(item, _MIN_FIELD_BYTES), _MIN_FIELD_BYTES)
        if least + overhead + needed <= room:
            names.append(name)
            room, least = room - overhead, least + needed
    shortened = {name: fields[name] for name in names}
    flexible = [name for name in names if isinstance(fields[name], str | list | dict)]
    room -= sum(size_of(item) for item in shortened.values() if not isinstance(item, str | list | dict))
    generous = min(room, 8 * room // max(len(flexible), 1))
    flexible.sort(key=lambda name: _size_within(fields[name], generous))
    for done, name in enumerate(flexible):
        shortened[name] = shorten(fields[name], room // (len(flexible) - done))
        room -= size_of(shortened[name])
    return shortened if len(names) == len(fields) else shortened | {marker_key: _more(len(fields) - len(names), "keys")}


def _size_within(value: Any, limit: int) -> int:
    """The size as JSON, or any number over the limit. The work is bounded by the limit, not by the value."""
    size, pending = 0, [value]
    while pending and size <= limit:
        item = pending.pop()
        if isinstance(item, list | dict):
            size += 1 + max(len(item), 1) + len(item) * isinstance(item, dict)
            if size <= limit:
                pending += item if isinstance(item, list) else [*item, *item.values()]
        else:
            size += len(item) if isinstance(item, str) and len(item) > limit else size_of(item)
    return size
