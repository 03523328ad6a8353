"""Reads as its schema's type a value that is sent as text. In a path, a query, a header or a form, "7" is 7."""

import json
import re
from collections.abc import Collection, Mapping
from typing import Any

from callsheet.catalog.refs import followed, listed, types_in

_NUMBER = re.compile(r"[-+]?[0-9]{1,30}(?:\.[0-9]{1,30})?(?:[eE][-+]?[0-9]{1,2})?")
_MAX_DEPTH = 4


def as_declared(args: dict[str, Any], schema: Mapping[str, Any], sent_as_text: Collection[str]) -> dict[str, Any]:
    """A copy to check in place of the arguments, which would be the same on the wire. Null leaves one out."""

    def declared(value: Any, part: Any, depth: int) -> Any:
        own, types = followed(schema, part), types_in(schema, part)
        if depth > _MAX_DEPTH:
            return value
        if isinstance(value, dict):
            return members(value, own, value, depth)
        if "array" in types and (isinstance(value, list) or len({*types} - {"null"}) == 1):
            return [declared(each, own.get("items"), depth + 1) for each in listed(value) or [value] * (value != [])]
        if isinstance(value, list):
            return declared(value[0], part, depth + 1) if len(value) == 1 and types else value
        text = value if isinstance(value, str) else json.dumps(value)
        for option in listed(own.get("enum")):
            if text == (option if isinstance(option, str) else json.dumps(option)):
                return option
        if {"integer", "number"} & {*types} and _NUMBER.fullmatch(text):
            return int(text) if text.lstrip("+-").isdecimal() else float(text)
        if "boolean" in types and text in ("true", "false"):
            return text == "true"
        return text if "string" in types else value

    def members(value: dict[str, Any], own: Mapping[str, Any], names: Collection[str], depth: int) -> dict[str, Any]:
        parts = properties if isinstance(properties := own.get("properties"), dict) else {}
        kept = {name: item for name, item in value.items() if item is not None or name not in names}
        return {
            name: declared(item, parts.get(name), depth + 1) if name in names else item for name, item in kept.items()
        }

    return members(args, followed(schema, schema), sent_as_text, 0)
