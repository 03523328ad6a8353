"""Learns what a tool's results look like: keys and types, never values.

A shape is plain JSON, with any of these keys: `types` (of scalars), `items` (of arrays), `fields` and `optional` (of
records), `forms` (of a few unrelated records in one place), `open` (beside the `fields` that more of those all had),
`values` (of objects whose keys are data), and `json` (of what strings hold). An empty shape has seen nothing.
"""

import re
from collections.abc import Iterable
from functools import reduce
from typing import Any

from callsheet.catalog.embedded import embedded_value

Shape = dict[str, Any]

_MAX_DEPTH = 8
_MAX_FIELDS = 120
_MAX_FORMS = 3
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
    records = [*_records_in(one), *_records_in(other)]
    members = [member for record in records for member in record["fields"].values()]
    count = len({name for record in records for name in record["fields"]})
    # Objects in one place that share no key and hold one kind of thing are keyed by data.
    is_keyed = len(records) == 2 and count == len(members) > 3 and all(each == members[0] for each in members)
    if "values" in one or "values" in other or (is_keyed and all(record["fields"] for record in records)):
        return merged | {"values": _merged([one.get("values", {}), other.get("values", {}), *members])}
    if not records:
        return merged
    forms = reduce(_with_record, _records_in(other), _records_in(one))
    if len(forms) > _MAX_FORMS or any("open" in record for record in records):
        return merged | _in_common(records)
    if any(len(form["fields"]) > _MAX_FIELDS for form in forms):
        return merged | {"values": _merged(members)}
    return merged | (forms[0] if len(forms) == 1 else {"forms": forms})


def without_varying_rows(shape: Shape) -> Shape:
    """For a tool whose arguments choose its columns. There, rows that differ at all are of different tables."""
    kept = shape | {key: without_varying_rows(shape[key]) for key in ("items", "json", "values") if key in shape}
    if "fields" in shape:
        kept["fields"] = {name: without_varying_rows(member) for name, member in shape["fields"].items()}
    if "forms" in shape:
        kept["forms"] = [without_varying_rows(form) for form in shape["forms"]]
    if shape.get("items", {}).keys() & {"optional", "forms", "open"}:
        kept["items"] = {"fields": {}, "open": True}
    return kept


def as_schema(shape: Shape) -> dict[str, Any]:
    """The shape as JSON Schema, with `bigint` as one more type, so that one writer serves both."""
    branches: list[dict[str, Any]] = [{"type": kind} for kind in sorted(shape.get("types", ()), key="null".__eq__)]
    if "json" in shape:
        branches[branches.index({"type": "string"})]["contentSchema"] = as_schema(shape["json"])
    if "items" in shape:
        branches.insert(0, {"type": "array", "items": as_schema(shape["items"])})
    if "values" in shape:
        branches.insert(0, {"type": "object", "additionalProperties": as_schema(shape["values"])})
    branches[:0] = map(_schema_of_record, _records_in(shape))
    return branches[0] if len(branches) == 1 else {"anyOf": branches} if branches else {}


def _schema_of_record(record: Shape) -> dict[str, Any]:
    properties = {name: as_schema(member) for name, member in record["fields"].items()}
    schema = {"type": "object", "properties": properties, "required": _required(record)}
    return schema | {"additionalProperties": True} if "open" in record else schema


def _records_in(shape: Shape) -> list[Shape]:
    if "fields" in shape:
        return [{key: shape[key] for key in ("fields", "optional", "open") if key in shape}]
    return list(shape.get("forms", ()))


def _required(record: Shape) -> list[str]:
    optional = set(record.get("optional", ()))
    return [name for name in record["fields"] if name not in optional]


def _with_record(forms: list[Shape], record: Shape) -> list[Shape]:
    """The record joins the form that is most like it, or else is one more."""
    if not (related := [form for form in forms if _are_related(form, record)]):
        return [*forms, record]
    nearest = min(related, key=lambda form: len(form["fields"].keys() ^ record["fields"].keys()))
    return [_joined(form, record) if form is nearest else form for form in forms]


def _are_related(one: Shape, other: Shape) -> bool:
    """Whether optional fields explain how two records differ. They do not if the differences outweigh the rest."""
    ours, theirs = one["fields"].keys(), other["fields"].keys()
    shared, fewest_own = len(ours & theirs), min(len(ours - theirs), len(theirs - ours))
    missed = len(_required(one) - theirs) + len(_required(other) - ours)
    return fewest_own == 0 or (fewest_own < shared and missed <= shared)


def _joined(one: Shape, other: Shape) -> Shape:
    names, always = one["fields"] | other["fields"], set(_required(one)) & set(_required(other))
    fields = {name: merge(one["fields"].get(name, {}), other["fields"].get(name, {})) for name in names}
    optional = [name for name in names if name not in always]
    return {"fields": fields, "optional": optional} if optional else {"fields": fields}


def _in_common(records: list[Shape]) -> Shape:
    always = set.intersection(*(set(_required(record)) for record in records))
    names = [name for name in records[0]["fields"] if name in always]
    return {"fields": {name: _merged(record["fields"][name] for record in records) for name in names}, "open": True}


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
