"""Fills in what a schema both requires and gives a default for. Servers that publish this expect it to be left out."""

from collections.abc import Mapping
from typing import Any

from callsheet.catalog.refs import resolve

_MAX_DEPTH = 8
_MAX_MERGED_DEPTH, _MAX_MERGED_PARTS = 3, 6


def with_defaults(args: dict[str, Any], schema: Mapping[str, Any]) -> dict[str, Any]:
    """A copy of the arguments. Nothing is filled in under a choice of forms, unless the only other one is null."""

    def followed(part: Any, depth: int = 0) -> Mapping[str, Any]:
        """The part, merged with those that surely apply beside it."""
        if not isinstance(part, Mapping) or depth > _MAX_MERGED_DEPTH:
            return {}
        choices = [each for each in _listed(part.get("anyOf") or part.get("oneOf")) if each != {"type": "null"}]
        beside = [
            resolve(schema, part.get("$ref")),
            *_listed(part.get("allOf")),
            *(choices if len(choices) == 1 else ()),
        ]
        return _merged([*(followed(each, depth + 1) for each in beside[:_MAX_MERGED_PARTS] if each), part])

    def filled(value: Any, part: Mapping[str, Any], depth: int) -> Any:
        if depth > _MAX_DEPTH:
            return value
        if isinstance(value, list):
            of_items = followed(part.get("items"))
            has_nothing_to_fill = not of_items.keys() & {"items", "properties"}
            return value if has_nothing_to_fill else [filled(item, of_items, depth + 1) for item in value]
        properties = part.get("properties")
        if not (isinstance(value, dict) and isinstance(properties, dict)):
            return value
        whole = {name: filled(item, followed(properties.get(name)), depth + 1) for name, item in value.items()}
        for name in _listed(part.get("required")):
            if isinstance(name, str) and name not in whole and "default" in (own := followed(properties.get(name))):
                whole[name] = own["default"]
        return whole

    return dict(filled(args, followed(schema), 0))


def _merged(parts: list[Mapping[str, Any]]) -> Mapping[str, Any]:
    if len(parts) == 1:
        return parts[0]
    tables = (part["properties"] for part in parts if isinstance(part.get("properties"), dict))
    return {key: value for part in parts for key, value in part.items()} | {
        "properties": {name: own for table in tables for name, own in table.items()},
        "required": [name for part in parts for name in _listed(part.get("required"))],
    }


def _listed(value: object) -> list[Any]:
    return value if isinstance(value, list) else []
