"""Fills in what a schema both requires and gives a default for. Servers that publish this expect it to be left out."""

from collections.abc import Mapping
from typing import Any

from callsheet.catalog.refs import followed, listed

_MAX_DEPTH = 8


def with_defaults(args: dict[str, Any], schema: Mapping[str, Any]) -> dict[str, Any]:
    """A copy of the arguments. Nothing is filled in under a choice of forms, unless the only other one is null."""

    def filled(value: Any, part: Mapping[str, Any], depth: int) -> Any:
        if depth > _MAX_DEPTH:
            return value
        if isinstance(value, list):
            of_items = followed(schema, part.get("items"))
            has_nothing_to_fill = not of_items.keys() & {"items", "properties"}
            return value if has_nothing_to_fill else [filled(item, of_items, depth + 1) for item in value]
        properties = part.get("properties")
        if not (isinstance(value, dict) and isinstance(properties, dict)):
            return value
        whole = {name: filled(item, followed(schema, properties.get(name)), depth + 1) for name, item in value.items()}
        for name in listed(part.get("required")):
            if (
                isinstance(name, str)
                and name not in whole
                and "default" in (own := followed(schema, properties.get(name)))
            ):
                whole[name] = own["default"]
        return whole

    return dict(filled(args, followed(schema, schema), 0))
