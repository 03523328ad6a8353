"""A schema's types as JSON Schema, which checks arguments and gives signatures. `catalog/typescript.py` reads `x-`."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

import graphql
from graphql import get_named_type, get_nullable_type, is_leaf_type, is_non_null_type

from callsheet_connectors.graphql.schema.fields import Fields, is_connection, is_plain, items_of

_SCALARS = {
    "String": ["string"],
    "ID": ["string", "integer"],
    "Int": ["integer"],
    "Float": ["number"],
    "Boolean": ["boolean"],
}
_OR_NULL, _WRAPPER, _MEMBER = ".orNull", ".wrapper", ".member"
_MAX_NOTE_LENGTH = 300
_MANY_FIELDS = 12


def as_text(schema: Any) -> str:
    return json.dumps(schema, separators=(",", ":"))


def is_required(argument: Any) -> bool:
    return graphql.is_required_argument(argument)


def one_line(text: str | None, max_length: int = _MAX_NOTE_LENGTH) -> str:
    return " ".join((text or "").split())[:max_length]


class JsonSchemas:
    def __init__(self, fields: Fields) -> None:
        self._fields = fields
        self._wanted: list[tuple[str, Any]] = []
        self._names: set[str] = set()

    def of_arguments(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        properties = {name: self._input(each.type) | _described(each) for name, each in arguments.items()}
        required = [name for name, each in arguments.items() if is_required(each)]
        return {"type": "object", "properties": properties, "required": required, "additionalProperties": False}

    def of_value(self, kind: Any, *, is_wrapper: bool = False) -> dict[str, Any]:
        """A wrapper, such as a payload, is shown together with what it holds."""
        own: Any = get_nullable_type(kind)
        if graphql.is_list_type(own):
            schema = {"type": "array", "items": self.of_value(graphql.GraphQLNonNull(get_nullable_type(own.of_type)))}
        elif graphql.is_scalar_type(own):
            schema = {"type": _SCALARS[own.name][0]} if own.name in _SCALARS else {"x-note": own.name}
        else:
            schema = self._reference(own, _WRAPPER * is_wrapper)
        return schema if is_non_null_type(kind) else schema | {"nullable": True}

    def definitions(self) -> Iterator[tuple[str, str]]:
        """Of all that has been referred to."""
        for name, kind in self._wanted:  # which grows meanwhile
            null = [None] * name.endswith(_OR_NULL)
            if graphql.is_enum_type(kind):
                schema: dict[str, Any] = {"enum": [*kind.values, *null]}
            elif graphql.is_input_object_type(kind):
                schema = self.of_arguments(kind.fields) | ({"type": ["object", "null"]} if null else {})
            elif graphql.is_union_type(kind):
                schema = {"anyOf": [self._reference(each, _MEMBER) for each in self._fields.members_of(kind)]}
            else:
                schema = self._object(kind, is_wrapper=name.endswith(_WRAPPER) or is_connection(kind))
                if named := [kind] if name.endswith(_MEMBER) else self._fields.members_of(kind):
                    schema["properties"] = {"__typename": {"enum": [each.name for each in named]}} | schema[
                        "properties"
                    ]
                    schema["required"].append("__typename")
            yield name, as_text(schema)

    def _input(self, kind: Any) -> dict[str, Any]:
        own: Any = get_nullable_type(kind)
        null = ["null"] * (not is_non_null_type(kind))
        if graphql.is_list_type(own):
            return {"type": ["array", *null], "items": self._input(own.of_type)}
        if not graphql.is_scalar_type(own):
            return self._reference(own, _OR_NULL * bool(null))
        return {"type": _SCALARS[own.name] + null} if own.name in _SCALARS else {"x-note": own.name}

    def _object(self, kind: Any, *, is_wrapper: bool) -> dict[str, Any]:
        """Of many fields, those with short names are mostly the ones that are wanted."""
        fields, properties = self._fields.of(kind), {}
        names = sorted(fields, key=len) if len(fields) > _MANY_FIELDS else list(fields)
        items = items_of(kind) if is_connection(kind) else None
        for name in sorted(names, key=lambda name: (name != items, fields[name].deprecation_reason is not None)):
            field = fields[name]
            schema = self.of_value(field.type) | _described(field)
            if name == items == "edges":
                edge = graphql.GraphQLNonNull(get_named_type(field.type))
                schema["items"] = self.of_value(edge, is_wrapper=True)
            if field.args:
                written = {each: f"{each}: {argument.type}" for each, argument in field.args.items()}
                schema["description"] = f"({', '.join(written.values())}) {schema.get('description', '')}".rstrip()
                if needed := [written[each] for each, argument in field.args.items() if is_required(argument)]:
                    schema["x-note"] = f"({', '.join(needed)})"
            properties[name] = schema
        usual = [name for name, each in fields.items() if is_plain(each) and (is_leaf_type(get_named_type(each.type)))]
        return {"properties": properties, "required": usual, "x-ranked": True, "x-wrapper": is_wrapper}

    def _reference(self, kind: Any, suffix: str = "") -> dict[str, Any]:
        if (name := kind.name + suffix) not in self._names:
            self._names.add(name)
            self._wanted.append((name, kind))
        return {"$ref": f"#/$defs/{name}"}


def _described(part: Any) -> dict[str, str]:
    text = one_line(("Deprecated. " if part.deprecation_reason is not None else "") + (part.description or ""))
    return {"description": text} if text else {}
