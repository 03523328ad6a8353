"""Fills in what a schema both requires and gives a default for. Servers that publish this expect it to be left out."""

from collections.abc import Mapping
from typing import Any

from callsheet.catalog.refs import resolve

_MAX_DEPTH = 8


def with_defaults(args: dict[str, Any], schema: Mapping[str, Any]) -> dict[str, Any]:
    """A copy of the arguments. Nothing is filled in under `anyOf` and its like, where the right form is not known."""

    def followed(part: Any) -> Mapping[str, Any]:
        if not isinstance(part, Mapping):
            return {}
        target = resolve(schema, part.get("$ref"))
        return {**target, **part} if isinstance(target, dict) else part

    def filled(value: Any, part: Mapping[str, Any], depth: int) -> Any:
        if depth > _MAX_DEPTH:
            return value
        if isinstance(value, list):
            return [filled(item, followed(part.get("items")), depth + 1) for item in value]
        properties, required = part.get("properties"), part.get("required")
        if not (isinstance(value, dict) and isinstance(properties, dict)):
            return value
        whole = {name: filled(item, followed(properties.get(name)), depth + 1) for name, item in value.items()}
        for name in required if isinstance(required, list) else ():
            if isinstance(name, str) and name not in whole and "default" in (own := followed(properties.get(name))):
                whole[name] = own["default"]
        return whole

    return dict(filled(args, followed(schema), 0))
