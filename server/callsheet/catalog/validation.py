"""Checks a call's arguments against its tool's schema. A part of a schema that cannot be used is not checked."""

import json
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any

import jsonpointer

from callsheet.catalog.cost import depth_of, is_affordable
from callsheet.catalog.openings import can_judge_openings, opening_of
from callsheet.catalog.refs import resolve

Issue = dict[str, str]

NO_SUCH_PROPERTY = "no such property"
MAX_ISSUES = 3

_MAX_TEXT_LENGTH = 200
_COMPILED_DEPTH = 8  # a schema that is too costly even for a value this shallow is repaired or dropped
_MANY_VALUES = 200
# A pattern with lookaround that needs more steps than this on a string does not refuse it.
_MAX_BACKTRACKS = 5_000
_DEFINITIONS = ("$defs", "definitions")
_ALTERNATIVES = "one of the forms in the signature"


class Checker:
    def __init__(self, schema: Mapping[str, Any]) -> None:
        text = json.dumps(schema)
        self._has_refs = 'ref"' in text.lower()
        self._schema = _with_nulls(schema) if '"nullable"' in text else dict(schema)
        self._validator = self._compiled(self._schema) if self._schema.keys() - {"type"} else None
        if self._validator is None and isinstance(self._schema.get("properties"), dict):
            self._schema = self._usable_part()
            self._validator = self._compiled(self._schema)
        self._affordable_depths: dict[int, bool] = {}

    def issues(self, args: dict[str, Any]) -> list[Issue]:
        """The first few things that are wrong, by path. They never quote a value."""
        if self._validator is None or not self._can_afford(args):
            return []
        try:
            if self._validator.is_valid(args):
                return []
            errors = self._first_error(args) if _has_many_values(args) else self._validator.iter_errors(args)
            found = (issue for error in errors for issue in self._described(error))
            return list(islice(found, MAX_ISSUES))
        except (ValueError, OverflowError):  # The library takes neither lone surrogates nor very long integers.
            return []

    def _first_error(self, args: dict[str, Any]) -> list[Any]:
        """Asked for all errors, the library gathers every one before it gives the first."""
        from jsonschema_rs import ValidationError

        validator: Any = self._compiled(_with_silent_alternatives(self._schema)) or self._validator
        try:
            if can_judge_openings(json.dumps(self._schema)):
                validator.validate(opening_of(args))
            validator.validate(args)
        except ValidationError as error:
            return [error]
        return []

    def _can_afford(self, args: dict[str, Any]) -> bool:
        if not self._has_refs or (depth := depth_of(args)) <= _COMPILED_DEPTH:
            return True
        if depth not in self._affordable_depths:
            self._affordable_depths[depth] = is_affordable(self._schema, depth)
        return self._affordable_depths[depth]

    def _compiled(self, schema: dict[str, Any]) -> Any:
        import jsonschema_rs  # A gateway that has checked no call yet is spared its memory.

        if self._has_refs and not is_affordable(schema, _COMPILED_DEPTH):
            return None
        patterns = jsonschema_rs.FancyRegexOptions(backtrack_limit=_MAX_BACKTRACKS)
        try:
            # The schema comes from a downstream server. Left online, the library would fetch a remote `$ref`.
            # The mask keeps it from spelling out a large value in messages that are never read.
            return jsonschema_rs.validator_for(
                schema, offline=True, validate_formats=False, pattern_options=patterns, mask="the value"
            )
        except Exception:
            return None

    def _usable_part(self) -> dict[str, Any]:
        shared = {key: self._schema[key] for key in _DEFINITIONS if isinstance(self._schema.get(key), dict)}
        shared = shared if self._compiled(shared) else {}
        properties = {
            name: part if self._compiled(shared | {"properties": {name: part}}) else _type_alone(part)
            for name, part in islice(self._schema["properties"].items(), 200)
        }
        usable: dict[str, Any] = {**shared, "properties": dict.fromkeys(self._schema["properties"], True) | properties}
        for key in ("required", *["additionalProperties"] * ("patternProperties" not in self._schema)):
            if key in self._schema and self._compiled({key: self._schema[key]}):
                usable[key] = self._schema[key]
        return usable

    def _described(self, error: Any) -> Iterator[Issue]:
        steps, kind = list(error.instance_path), error.kind
        keyword = str(error.schema_path[-1]) if error.schema_path else "schema"
        if "Backtrack" in type(kind).__name__ or "RegexEngine" in type(kind).__name__:
            return  # The pattern was too costly to decide.
        if hasattr(kind, "property"):
            wanted = resolve(
                self._schema, "#" + _pointer([*error.schema_path[:-1], "properties", kind.property, "type"])
            )
            yield _issue([*steps, kind.property], "required", wanted if isinstance(wanted, str) else "a value")
        elif keyword.endswith("Properties") and (unexpected := getattr(kind, "unexpected", None)):
            yield from (_issue([*steps, name], keyword, NO_SUCH_PROPERTY) for name in map(str, unexpected))
        elif keyword in ("anyOf", "oneOf", "not"):
            yield _issue(steps, keyword, _ALTERNATIVES)
        elif types := getattr(kind, "types", None):
            yield _issue(steps, "type", " or ".join(types))
        elif "FalseSchema" in type(kind).__name__:
            yield _issue(steps, "false", "nothing here")
        else:
            facts = (
                getattr(kind, name, None) for name in ("options", "expected_value", "limit", "pattern", "multiple_of")
            )
            fact = next((json.dumps(each, ensure_ascii=False) for each in facts if each is not None), "")
            yield _issue(steps, keyword, f"{keyword} {fact}".strip())


def _has_many_values(args: dict[str, Any]) -> bool:
    room, containers = _MANY_VALUES, list[Any]([args])
    while containers and (room := room - len(container := containers.pop())) >= 0:
        items = container.values() if isinstance(container, dict) else container
        containers += (item for item in items if isinstance(item, dict | list))
    return room < 0


def _with_silent_alternatives(schema: Any) -> Any:
    """Even the first error of an `anyOf` holds all those of its branches. Under two `not`s it holds none."""
    if isinstance(schema, list):
        return [_with_silent_alternatives(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    copy = {key: part if key in ("const", "enum") else _with_silent_alternatives(part) for key, part in schema.items()}
    for keyword in ("anyOf", "oneOf"):
        if isinstance(copy.get(keyword), list) and isinstance(copy.get("allOf", []), list):
            copy["allOf"] = [*copy.get("allOf", []), {"not": {"not": {keyword: copy.pop(keyword)}}}]
    return copy


def _type_alone(part: Any) -> Any:
    kind = part.get("type") if isinstance(part, dict) else None
    return {"type": kind} if kind in ("string", "number", "integer", "boolean", "array", "object") else True


def _with_nulls(schema: Any) -> Any:
    """OpenAPI's `nullable` is not JSON Schema, but servers that publish it do accept null."""
    if isinstance(schema, list):
        return [_with_nulls(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    copy = {key: _with_nulls(value) for key, value in schema.items()}
    if schema.get("nullable") is True:
        if isinstance(copy.get("type"), str):
            copy["type"] = [copy["type"], "null"]
        if isinstance(copy.get("enum"), list):
            copy["enum"].append(None)
    return copy


def _pointer(steps: list[Any]) -> str:
    return "".join(f"/{jsonpointer.escape(str(step))}" for step in steps)


def unlisted_issue(name: str) -> Issue:
    return _issue([name], "additionalProperties", NO_SUCH_PROPERTY)


def _issue(steps: list[Any], code: str, expected: str) -> Issue:
    return {"path": _pointer(steps)[:_MAX_TEXT_LENGTH], "code": code[:40], "expected": expected[:_MAX_TEXT_LENGTH]}
