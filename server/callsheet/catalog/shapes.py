"""Learns what a tool's results look like: keys and types, never values.

A shape is plain JSON, with any of these keys: `types` (of scalars), `items` (of arrays), `fields` and `optional` (of
objects), `values` (of objects whose keys are data), and `json` (of what strings hold). An empty shape has seen nothing.
"""

import re
from collections.abc import Iterable
from functools import reduce
from typing import Any

from callsheet.catalog.embedded import embedded_value

Shape = dict[str, Any]

_MAX_DEPTH = 8
_MAX_FIELDS = 120
_MAX_VALUES_SEEN = 3_000
_MAX_TEXT_SEARCHED = 1_000_000  # characters, in all of one value's strings
_SAMPLE = 12
_LIKE_ENTRIES = 3  # this many records under one object, all alike, are a table by name
_LIKE_COUNTS = 12
_FIELD_NAME = re.compile(r"[@$_]{0,2}[^\W\d_][\w$-]{0,39}|@odata\.[A-Za-z]+")
_ID_LIKE = re.compile(r"\d{3}|[_-]\d+$|\d[^\W\d]+\d|^[^\W\d]\d+$|^[0-9a-f]{12,}$")
_WELL_KNOWN = re.compile(
    r"sha\d+|base64|i18n|a11y|[xy][12]|p\d\d|s3|v\d|ipv[46]|e164|(?:line|address)_?\d", re.IGNORECASE
)


def shape_of(value: Any, text_room: int = _MAX_TEXT_SEARCHED) -> Shape:
    room = _MAX_VALUES_SEEN

    def of(item: Any, depth: int) -> Shape:
        nonlocal room, text_room
        room -= 1
        if isinstance(item, str) and len(item) <= text_room and ("{" in item or "[" in item):
            text_room -= len(item)
            if (held := embedded_value(item)) is not None:
                return {"types": ["string"], "json": shape_of(held, 0)}
        if not isinstance(item, dict | list):
            return {"types": [_type_name(item)]}
        if depth == 0 or room < 0:
            return {"types": ["unknown"]}
        if isinstance(item, list):
            return {"items": _merged(of(each, depth - 1) for each in _sample(item) if room > 0)}
        if len(item) > _MAX_FIELDS or 3 * sum(map(_is_data, item)) >= len(item) > 0:
            return {"values": _merged(of(each, depth - 1) for each in _sample(list(item.values())) if room > 0)}
        fields = {name: of(each, depth - 1) for name, each in item.items() if not _is_data(name)}
        return {"values": _merged(fields.values())} if _is_table(item) else {"fields": fields}

    return of(value, _MAX_DEPTH)


def merge(one: Shape, other: Shape) -> Shape:
    if not one or not other or one == other:
        return one or other
    merged: Shape = {}
    if types := sorted({*one.get("types", ()), *other.get("types", ())}):
        merged["types"] = types
    for key in ("items", "json"):
        if key in one or key in other:
            merged[key] = merge(one.get(key, {}), other.get(key, {}))
    records = [shape for shape in (one, other) if "fields" in shape]
    names = list(dict.fromkeys(name for shape in records for name in shape["fields"]))
    members = [member for shape in records for member in shape["fields"].values()]
    # Objects in one place that share no key and hold one kind of thing are keyed by data.
    is_keyed = len(records) == 2 and len(names) == len(members) > 3 and all(each == members[0] for each in members)
    if (
        "values" in one
        or "values" in other
        or len(names) > _MAX_FIELDS
        or (is_keyed and all(s["fields"] for s in records))
    ):
        merged["values"] = _merged([one.get("values", {}), other.get("values", {}), *members])
    elif records:
        merged["fields"] = {name: _merged(shape["fields"].get(name, {}) for shape in records) for name in names}
        sometimes = [n for n in names if any(n not in s["fields"] or n in s.get("optional", ()) for s in records)]
        merged |= {"optional": sometimes} if sometimes else {}
    return merged


def as_schema(shape: Shape) -> dict[str, Any]:
    """The shape as JSON Schema, with `bigint` as one more type, so that one writer serves both."""
    branches: list[dict[str, Any]] = [{"type": kind} for kind in sorted(shape.get("types", ()), key="null".__eq__)]
    if "json" in shape:
        branches[branches.index({"type": "string"})]["contentSchema"] = as_schema(shape["json"])
    if "items" in shape:
        branches.insert(0, {"type": "array", "items": as_schema(shape["items"])})
    if "values" in shape:
        branches.insert(0, {"type": "object", "additionalProperties": as_schema(shape["values"])})
    if "fields" in shape:
        required = [name for name in shape["fields"] if name not in shape.get("optional", ())]
        properties = {name: as_schema(member) for name, member in shape["fields"].items()}
        branches.insert(0, {"type": "object", "properties": properties, "required": required})
    return branches[0] if len(branches) == 1 else {"anyOf": branches} if branches else {}


def _merged(shapes: Iterable[Shape]) -> Shape:
    return reduce(merge, shapes, {})


def _sample(items: list[Any]) -> list[Any]:
    return items if len(items) <= _SAMPLE else [*items[: _SAMPLE // 2], *items[:: 2 * len(items) // _SAMPLE], items[-1]]


def _type_name(value: Any) -> str:
    if value is None or isinstance(value, bool | str):
        return "null" if value is None else "boolean" if isinstance(value, bool) else "string"
    return "bigint" if isinstance(value, int) and abs(value) >= 2**53 else "number"


def _is_data(name: str) -> bool:
    return not _FIELD_NAME.fullmatch(name) or (_ID_LIKE.search(name) is not None and not _WELL_KNOWN.fullmatch(name))


def _is_table(item: dict[str, Any]) -> bool:
    first = next(iter(item.values()), None)
    if isinstance(first, dict) and first:
        return len(item) >= _LIKE_ENTRIES and all(
            isinstance(v, dict) and v.keys() == first.keys() for v in item.values()
        )
    return len(item) >= _LIKE_COUNTS and all(type(each) in (int, float) for each in item.values())
