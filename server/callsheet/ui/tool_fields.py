"""A tool's arguments as rows for a person to read."""

import json
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any

from msgspec import Struct

from callsheet.catalog.refs import followed
from callsheet.catalog.typescript import UNKNOWN, Detail, type_of

_MAX_FIELDS = 300
_MAX_DEPTH = 3
_MAX_TYPE_LENGTH = 600


class Field(Struct, frozen=True):
    name: str  # with the names of the objects around it
    type: str
    is_required: bool
    default: str | None  # as JSON
    description: str


def fields_of(schema: Mapping[str, Any]) -> list[Field]:
    definitions = {key: schema[key] for key in ("$defs", "definitions") if key in schema}

    def under(parent: Mapping[str, Any], prefix: str, depth: int) -> Iterator[Field]:
        properties, required = parent.get("properties"), parent.get("required")
        for name, given in properties.items() if isinstance(properties, dict) and depth < _MAX_DEPTH else ():
            part = followed(schema, given)
            items = followed(schema, part.get("items"))
            has_rows = depth + 1 < _MAX_DEPTH and bool(part.get("properties") or items.get("properties"))
            alone = {**definitions, **given} if isinstance(given, Mapping) else {}
            kind = type_of(alone, Detail(0 if has_rows else 1, 12), _MAX_TYPE_LENGTH) or UNKNOWN
            default = json.dumps(part["default"], ensure_ascii=False) if "default" in part else None
            is_required, description = isinstance(required, list) and name in required, part.get("description")
            yield Field(prefix + name, kind, is_required, default, description if isinstance(description, str) else "")
            yield from under(part, f"{prefix}{name}.", depth + 1)
            yield from under(items, f"{prefix}{name}[].", depth + 1)

    return list(islice(under(followed(schema, schema), "", 0), _MAX_FIELDS))
