"""Turns OpenAPI's schemas into JSON Schema, by which arguments are checked and signatures are written.

A `$ref` is never inlined. Its target becomes a definition that all the tools share, once for each use that is made of
it. Where the two dialects differ, the result admits more rather than less, since the server has the last word.
"""

import json
import re
from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from typing import Any, Literal

import jsonpointer

from callsheet_connectors.openapi.description.documents import Documents
from callsheet_connectors.openapi.description.parsing import Unreadable, listed, table

Use = Literal["input", "upload", "result"]  # An upload is an input in which binary strings are files.
Schema = dict[str, Any]

FILE: Schema = {
    "type": "object",
    "properties": {"base64": {"type": "string"}, "filename": {"type": "string"}, "mimeType": {"type": "string"}},
    "required": ["base64"],
    "additionalProperties": False,
}

_MAX_DEPTH = 30
_MAX_WRAPPERS = 4
_MAX_SUBTYPES = 100
_COMPONENTS = "#/components/schemas"
_ANNOTATIONS = frozenset({"description", "title", "readOnly", "writeOnly", "nullable", "default", "example"})
_NUMBER = r"-?(?:0|[1-9][0-9]{0,18})(?:\.[0-9]{1,18})?"
_LITERALS = {"integer": _NUMBER, "number": _NUMBER, "boolean": "true|false"}
_MAX_DESCRIPTION_LENGTH = {"input": 600, "upload": 600, "result": 120}
_TYPES = ("string", "number", "integer", "boolean", "array", "object", "null")
_COUNTS = ("minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties")
_BOUNDS = {"minimum": "exclusiveMinimum", "maximum": "exclusiveMaximum"}
_NOT_IN_A_NAME = re.compile(r"[^A-Za-z0-9_.-]+")


def dumps(value: object) -> str:
    return json.dumps(value, separators=(",", ":"))


def is_binary(schema: Schema) -> bool:
    if schema.get("type") == "file" or schema.get("format") == "binary":
        return True
    return "contentMediaType" in schema and "contentEncoding" not in schema and schema.get("type") in (None, "string")


def is_a_part(schema: Schema) -> bool:
    """Whether a field of a multipart body can be a file. Some generators give one the format of base64."""
    return is_binary(schema) or schema.get("format") in ("byte", "base64", "file")


class Schemas:
    def __init__(self, documents: Documents) -> None:
        self._documents = documents
        self._names: dict[tuple[str, Use, bool], str] = {}
        self._texts: dict[str, str] = {}
        self._pending: list[tuple[str, Use, bool]] = []
        self._needs: dict[str, set[str]] = {}
        self._problems: dict[str, str] = {}

    def convert(self, schema: Any, use: Use, needs: set[str]) -> Schema:
        """The names of the definitions that the result refers to are added to `needs`."""
        return self._convert(schema, use, needs, 0)

    def finish(self) -> dict[str, str]:
        """Convert all that was referred to. Gives why a definition is broken, for each that is or needs one that is."""
        while self._pending:
            ref, use, is_base = key = self._pending.pop()
            name = self._names[key]
            try:
                target = self._documents.target(ref)
                self._documents.follow(target)  # to find a circle of bare references
                subtypes = [] if is_base else self._subtypes_of(ref, table(target))
                forms = [self._convert(each, use, self._needs[name], 0) for each in subtypes]
                own = self._convert(target, use, self._needs[name], 0, is_base=is_base or bool(forms))
                self._texts[name] = dumps({"anyOf": [*forms, own]} if forms else own)
            except Unreadable as error:
                self._problems[name] = str(error)
        users = defaultdict(list)
        for name, needed in self._needs.items():
            for each in needed:
                users[each].append(name)
        broken = list(self._problems)
        for name in broken:
            for user in users[name]:
                if user not in self._problems:
                    self._problems[user] = self._problems[name]
                    broken.append(user)
        return self._problems

    @property
    def definitions(self) -> dict[str, str]:
        """Each as JSON text. One that is broken admits anything."""
        return self._texts

    def _convert(self, schema: Any, use: Use, needs: set[str], depth: int, *, is_base: bool = False) -> Schema:
        """A base is a schema that another adds fields to. It admits those, and leads to no subtypes of its own."""
        if not isinstance(schema, dict) or depth > _MAX_DEPTH:
            return {}
        if use == "upload" and is_binary(schema):
            made = dict(FILE)
        elif use == "upload" and is_a_part(schema):
            made = {"anyOf": [FILE, {"type": "string"}]}
        else:
            made = _facts_of(schema, use) | self._parts_of(schema, use, needs, depth + 1, is_base=is_base)
            if isinstance(schema.get("$ref"), str):
                needs.add(name := self._name_of(schema["$ref"], use, is_base=is_base or "properties" in schema))
                made["$ref"] = f"#/$defs/{name}"
        if schema.get("nullable") is True or schema.get("x-nullable") is True:
            made = _or_null(made)
        if isinstance(description := schema.get("description"), str) and description.strip():
            made["description"] = description.strip()[: _MAX_DESCRIPTION_LENGTH[use]]
        return made

    def _parts_of(self, schema: Schema, use: Use, needs: set[str], depth: int, *, is_base: bool) -> Schema:
        def each_of(schemas: Iterable[Any], *, are_bases: bool = False) -> list[Schema]:
            return [self._convert(each, use, needs, depth, is_base=are_bases) for each in schemas]

        sources = ["properties" in schema, *(key in schema for key in ("$ref", "oneOf", "anyOf"))]
        sources += [bool(table(each).keys() - _ANNOTATIONS) for each in listed(schema.get("allOf"))]
        is_joined = is_base or sum(sources) > 1
        is_open = is_joined or (sum(sources) == 1 and "properties" not in schema)
        made: Schema = {}
        one_way = self._one_way_properties(schema, use) if "properties" in schema or "allOf" in schema else set()
        if isinstance(properties := schema.get("properties"), dict) and properties:
            is_closed = schema.get("additionalProperties") is False
            names = [name for name in properties if is_closed or name not in one_way]
            made["properties"] = dict(zip(names, each_of(properties[name] for name in names), strict=True))
        if required := [name for name in map(str, listed(schema.get("required"))) if name not in one_way]:
            made["required"] = list(dict.fromkeys(required))
        if isinstance(others := schema.get("additionalProperties"), dict):
            made["additionalProperties"] = self._convert(others, use, needs, depth) or True
        elif others is True or (others is False and not is_open and "patternProperties" not in schema):
            made["additionalProperties"] = others
        if isinstance(schema.get("items"), dict):
            made["items"] = self._convert(schema["items"], use, needs, depth)
        if fixed := listed(schema.get("prefixItems")) or listed(schema.get("items")):
            made["prefixItems"] = each_of(fixed)
        parts = each_of(listed(schema.get("allOf")), are_bases=is_joined)
        for part in parts:
            if "required" in part:
                part["required"] = [name for name in part["required"] if name not in one_way]
        # The forms under `oneOf` often overlap, and a value that fits two is still one that the server takes.
        keywords = () if is_base and "discriminator" in schema and "properties" in schema else ("oneOf", "anyOf")
        choices = [each_of(forms, are_bases=is_joined) for key in keywords if (forms := listed(schema.get(key)))]
        if choices:
            made["anyOf"] = choices.pop()
        if parts := parts + [{"anyOf": forms} for forms in choices]:
            made["allOf"] = parts
        return made

    def _one_way_properties(self, schema: Schema, use: Use, depth: int = 0) -> set[str]:
        """Those that only a server sends, for an input, and those that it never sends, for a result."""
        flag = "writeOnly" if use == "result" else "readOnly"
        names = {name for name, each in table(schema.get("properties")).items() if self._has(flag, each)}
        for part in listed(schema.get("allOf")) if depth < 3 else ():
            names |= self._one_way_properties(self._peek(part), use, depth + 1)
        return names

    def _has(self, flag: str, schema: Any, depth: int = 0) -> bool:
        """Where nothing may stand beside a `$ref`, generators wrap it and the flag in a list."""
        own = self._peek(schema)
        forms = [each for each in listed(own.get("anyOf") or own.get("oneOf")) if each != {"type": "null"}]
        inner = listed(own.get("allOf")) + (forms if len(forms) == 1 else [])
        if flag in own or depth == _MAX_WRAPPERS:
            return own.get(flag) in (True, "true")
        return any(self._has(flag, each, depth + 1) for each in inner)

    def _subtypes_of(self, ref: str, schema: Schema) -> list[Schema]:
        """Those of a schema that has a discriminator, and that does not list them as its forms."""
        if "discriminator" not in schema or schema.keys() & {"oneOf", "anyOf"}:
            return []
        mapped = [each for each in table(table(schema["discriminator"]).get("mapping")).values() if type(each) is str]
        refs = [each if re.search(r"[#/]|\.(?:json|ya?ml)$", each) else f"{_COMPONENTS}/{each}" for each in mapped]
        wholes = dict.fromkeys(map(self._documents.absolute, [*refs, *self._heirs.get(ref, ())]))
        found = [{"$ref": each} for each in wholes if each != ref and self._peek({"$ref": each})]
        return found if len(found) <= _MAX_SUBTYPES else []

    @cached_property
    def _heirs(self) -> dict[str, list[str]]:
        """For each schema, the root's schemas that extend it."""
        root, heirs = table(self._documents.root), defaultdict(list)
        tables = {_COMPONENTS: table(root.get("components")).get("schemas"), "#/definitions": root.get("definitions")}
        for place, schemas in tables.items():
            for name, schema in table(schemas).items():
                for part in listed(table(schema).get("allOf")):
                    if isinstance(base := table(part).get("$ref"), str):
                        heirs[self._documents.absolute(base)].append(f"{place}/{jsonpointer.escape(name)}")
        return heirs

    def _differs_as_a_base(self, schema: Any, depth: int = 0) -> bool:
        own = self._peek(schema)
        if own.get("additionalProperties") is False or "discriminator" in own:
            return True
        inner = (each for key in ("allOf", "oneOf", "anyOf") for each in listed(own.get(key)))
        return depth < _MAX_WRAPPERS and any(self._differs_as_a_base(each, depth + 1) for each in inner)

    def _peek(self, schema: Any) -> Schema:
        try:
            return table(self._documents.follow(schema))
        except Unreadable:  # It is reported when its definition is made.
            return {}

    def _name_of(self, ref: str, use: Use, *, is_base: bool) -> str:
        key = self._documents.absolute(ref), use, is_base and self._differs_as_a_base({"$ref": ref})
        if key not in self._names:
            stem = _NOT_IN_A_NAME.sub("_", ref.rpartition("/")[2])[:80] + ("" if use == "result" else f".{use}")
            name = f"{stem}.{len(self._names)}" if stem in self._texts or not stem else stem
            self._names[key], self._texts[name], self._needs[name] = name, "{}", set()
            self._pending.append(key)
        return self._names[key]


def _facts_of(schema: Schema, use: Use) -> Schema:
    """The keywords that hold no other schema."""
    made: Schema = {}
    written = schema.get("type")
    kinds = [
        "null" if each is None else str(each).lower() for each in (written if isinstance(written, list) else [written])
    ]
    if written and all(kind in _TYPES for kind in kinds):
        made["type"] = kinds[0] if len(kinds) == 1 else list(dict.fromkeys(kinds))

    def typed(value: Any) -> Any:
        """YAML reads `enum: [1, true]` as a number and a boolean whatever the type, and generators quote both."""
        if isinstance(value, str) and kinds[0] in _LITERALS and "string" not in kinds:
            return json.loads(value.lower()) if re.fullmatch(_LITERALS[kinds[0]], value.lower()) else value
        return dumps(value) if kinds == ["string"] and isinstance(value, int | float) else value

    if (options := listed(schema.get("enum"))) and kinds != ["array"]:
        made["enum"] = [typed(each) for each in options]
    if "const" in schema:
        made["enum"] = [typed(schema["const"])]
    if isinstance(schema.get("format"), str):
        made["format"] = schema["format"]
    if schema.get("format") == "int-or-string" or schema.get("x-kubernetes-int-or-string") is True:
        made["type"] = ["string", "integer"]
    if use == "result":
        return made
    if made.get("type") == "string" and schema.get("format") in ("int64", "uint64"):  # Protobuf's JSON takes both.
        made["type"] = ["string", "integer"]
    if schema.get("default") is not None:
        made["default"] = typed(schema["default"])
    made |= {name: schema[name] for name in _COUNTS if type(schema.get(name)) is int and schema[name] >= 0}
    for inclusive, exclusive in _BOUNDS.items():
        if type(schema.get(inclusive)) in (int, float):
            made[exclusive if schema.get(exclusive) is True else inclusive] = schema[inclusive]
        if type(schema.get(exclusive)) in (int, float):
            made[exclusive] = schema[exclusive]
    pattern = schema.get("pattern")
    if isinstance(pattern, str) and not re.fullmatch(r"/.*/[a-z]*", pattern):  # No value would match its slashes.
        made["pattern"] = pattern
    return made


def _or_null(schema: Schema) -> Schema:
    if schema.keys() & {"$ref", "allOf", "anyOf"}:
        return {"anyOf": [schema, {"type": "null"}]}
    if "enum" in schema and None not in schema["enum"]:
        schema["enum"].append(None)
    kinds = listed(schema.get("type")) or [schema.get("type")]
    return schema if kinds == [None] or "null" in kinds else schema | {"type": [*kinds, "null"]}
