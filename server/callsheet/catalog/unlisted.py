"""Finds the arguments that a tool's schema does not list. Servers ignore them, so a guessed `limit` does nothing."""

from collections.abc import Mapping
from typing import Any

from callsheet.catalog.names import by_likeness
from callsheet.catalog.refs import listed, resolve
from callsheet.catalog.validation import Checker

_MAX_PARTS = 200
_MAX_SUGGESTIONS = 5


class ListedNames:
    """The top-level names of one schema, through its references, its choices of form and its conditions."""

    def __init__(self, schema: Mapping[str, Any]) -> None:
        parts = _parts_of(schema)
        self._names: dict[str, None] = {}
        self._patterns: dict[str, bool] = {}
        for part in parts or ():
            self._names |= dict.fromkeys(_table(part.get("properties")))
            self._patterns |= dict.fromkeys(_table(part.get("patternProperties")), True)
        self._takes_any = not self._names or any(map(_allows_others, parts or ()))
        self._names |= {
            name: None for part in parts or () for name in listed(part.get("required")) if type(name) is str
        }

    def strangers_in(self, args: Mapping[str, Any]) -> list[str]:
        strangers = [] if self._takes_any else [name for name in args if name not in self._names]
        return [name for name in strangers if not self._matches_a_pattern(name)] if self._patterns else strangers

    def nearest(self, stranger: str) -> list[str]:
        """A wrong word is seldom like the right one, as `limit` is not like `max_count`, so the others follow."""
        alike = [name for _, name in by_likeness(stranger, self._names)]
        return list(dict.fromkeys([*alike, *self._names]))[:_MAX_SUGGESTIONS]

    def _matches_a_pattern(self, name: str) -> bool:
        return not Checker({"patternProperties": self._patterns, "additionalProperties": False}).issues({name: None})


def _parts_of(schema: Mapping[str, Any]) -> list[Mapping[str, Any]] | None:
    """Every part that can apply to the arguments as a whole. None if some cannot be seen."""
    parts = [schema]
    for part in parts:
        inner = [part.get(key) for key in ("if", "then", "else")]
        inner += [each for key in ("allOf", "anyOf", "oneOf") for each in listed(part.get(key))]
        inner += [each for key in ("dependentSchemas", "dependencies") for each in _table(part.get(key)).values()]
        if "$ref" in part:
            inner.append(resolve(schema, part["$ref"]))
        if ("$ref" in part and inner[-1] is None) or "$dynamicRef" in part or len(parts) > _MAX_PARTS:
            return None
        parts += [each for each in inner if isinstance(each, Mapping) and not any(each is seen for seen in parts)]
    return parts


def _allows_others(part: Mapping[str, Any]) -> bool:
    return any(part.get(key) not in (None, False) for key in ("additionalProperties", "unevaluatedProperties"))


def _table(value: object) -> Mapping[str, Any]:
    return value if isinstance(value, Mapping) else {}
