"""Bounds the work of checking a value against a schema, before a library that cannot be interrupted begins it."""

from collections.abc import Iterator
from typing import Any

from callsheet.catalog.refs import resolve

_MAX_COST = 20_000
_MAX_STEPS = 50_000
_IN_PLACE = ("allOf", "anyOf", "oneOf", "not", "if", "then", "else")
_IN_PLACE_BY_NAME = ("dependentSchemas", "dependencies")
_FOR_ANY_CHILD = ("additionalProperties", "additionalItems", "unevaluatedProperties", "unevaluatedItems", "contains")


class _TooCostly(Exception):
    pass


def is_affordable(root: Any, depth: int) -> bool:
    """Whether the subschemas that apply along any one path of a value this deep are few enough."""
    costs: dict[tuple[int, int], int | None] = {}

    def cost(schema: Any, levels: int) -> int:
        if not isinstance(schema, dict) or levels < 0:
            return 0
        if (key := (id(schema), levels)) in costs:
            if (known := costs[key]) is None:  # a cycle that consumes nothing of the value
                raise _TooCostly
            return known
        costs[key] = None
        if len(costs) > _MAX_STEPS or "$dynamicRef" in schema or "$recursiveRef" in schema:
            raise _TooCostly
        same = [*_under(schema, _IN_PLACE), *_named(schema, _IN_PLACE_BY_NAME)]
        if "$ref" in schema:
            same.append(target := resolve(root, schema["$ref"]))
            if target is None:
                raise _TooCostly
        every = (*_under(schema, (*_FOR_ANY_CHILD, "propertyNames")), *_named(schema, ("patternProperties",)))
        one = (*_under(schema, ("items", "prefixItems")), *_named(schema, ("properties",)))
        total = 1 + sum(cost(each, levels) for each in same) + sum(cost(each, levels - 1) for each in every)
        total += max((cost(each, levels - 1) for each in one), default=0)
        total *= (
            2 if "unevaluatedProperties" in schema or "unevaluatedItems" in schema else 1
        )  # They check it all again.
        if total > _MAX_COST:
            raise _TooCostly
        costs[key] = total
        return total

    try:
        cost(root, depth)
    except (_TooCostly, RecursionError):
        return False
    return True


def _under(schema: dict[str, Any], keywords: tuple[str, ...]) -> Iterator[Any]:
    for keyword in keywords:
        if keyword in schema:
            yield from schema[keyword] if isinstance(schema[keyword], list) else [schema[keyword]]


def _named(schema: dict[str, Any], keywords: tuple[str, ...]) -> Iterator[Any]:
    for keyword in keywords:
        if isinstance(schema.get(keyword), dict):
            yield from schema[keyword].values()


def depth_of(value: Any) -> int:
    depth, level = 0, [value]
    while containers := [each.values() if type(each) is dict else each for each in level if type(each) in (dict, list)]:
        depth, level = depth + 1, [item for container in containers for item in container]
    return depth
