"""Follows a `$ref` within its own schema, and merges the parts of a schema that surely apply together."""

from collections.abc import Mapping
from typing import Any
from urllib.parse import unquote

import jsonpointer

_MAX_MERGED_DEPTH, _MAX_MERGED_PARTS = 3, 6


def resolve(root: Any, ref: object) -> Any:
    """None if it dangles, or points anywhere else."""
    if not isinstance(ref, str) or not (ref == "#" or ref.startswith("#/")):
        return None
    found = root
    for step in unquote(ref).split("/")[1:]:
        name = jsonpointer.unescape(step)
        if isinstance(found, list) and name.isdecimal() and len(name) < 9 and int(name) < len(found):
            found = found[int(name)]
        elif isinstance(found, dict) and name in found:
            found = found[name]
        else:
            return None
    return found


def followed(root: Any, part: Any, depth: int = 0) -> Mapping[str, Any]:
    """The part, merged with its `$ref`, its `allOf`, and its one choice of form other than null."""
    if not isinstance(part, Mapping) or depth > _MAX_MERGED_DEPTH:
        return {}
    choices = [each for each in listed(part.get("anyOf") or part.get("oneOf")) if each != {"type": "null"}]
    beside = [resolve(root, part.get("$ref")), *listed(part.get("allOf")), *(choices if len(choices) == 1 else ())]
    return _merged([*(followed(root, each, depth + 1) for each in beside[:_MAX_MERGED_PARTS] if each), part])


def types_in(root: Any, part: Any, depth: int = 0) -> list[str]:
    """The types that a part admits, in any of its forms. It is empty if it admits any."""
    own = followed(root, part)
    if named := [own["type"]] if isinstance(own.get("type"), str) else listed(own.get("type")):
        return list(map(str, named))
    forms = listed(own.get("anyOf") or own.get("oneOf"))[:_MAX_MERGED_PARTS] if depth < _MAX_MERGED_DEPTH else []
    of_forms = [types_in(root, each, depth + 1) for each in forms]
    return [kind for each in of_forms for kind in each] if all(of_forms) else []


def listed(value: object) -> list[Any]:
    return value if isinstance(value, list) else []


def _merged(parts: list[Mapping[str, Any]]) -> Mapping[str, Any]:
    if len(parts) == 1:
        return parts[0]
    tables = (part["properties"] for part in parts if isinstance(part.get("properties"), dict))
    return {key: value for part in parts for key, value in part.items()} | {
        "properties": {name: own for table in tables for name, own in table.items()},
        "required": [name for part in parts for name in listed(part.get("required"))],
    }
