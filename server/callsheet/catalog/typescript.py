"""Writes any JSON Schema as a TypeScript type, in bounded work and space. What cannot be written is `unknown`."""

import json
import math
from typing import Any

from msgspec import Struct

from callsheet.catalog.content_types import ANY_BLOCK, BLOCK_NAMES, block_name
from callsheet.catalog.names import is_identifier
from callsheet.catalog.refs import resolve

UNKNOWN = "unknown"

_MAX_STEPS = 3_000
_MAX_NESTING = 60
_MAX_LITERAL_LENGTH = 200
_PRIMITIVES = {"integer": "number"} | {name: name for name in ("string", "number", "bigint", "boolean", "null")}
_NOTED = ("default", "format", "minimum", "maximum")


class Detail(Struct, frozen=True):
    depth: int  # of objects within objects
    width: int  # properties of an object, or members of a union
    comment_length: int = 0


class _TooLong(Exception):
    pass


def type_of(schema: Any, detail: Detail, max_length: int) -> str | None:
    """None if it does not fit in this much detail."""
    try:
        return _Writer(schema, detail, max_length).write(schema, detail.depth).text
    except _TooLong:
        return None


def comment(text: str, max_length: int) -> str:
    """Text that is safe inside a block comment, on one line."""
    line = " ".join(text[: 4 * max_length].split())
    line = line if len(line) <= max_length else line[:max_length].rstrip() + "…"
    line = line if line.isprintable() else "".join(char if char.isprintable() else " " for char in line)
    return line.replace("*/", "*\\/")


def key(name: str) -> str:
    return name if is_identifier(name) else json.dumps(name, ensure_ascii=not name.isprintable())


class _Type(Struct, frozen=True):
    """A union, so that its members can be merged and bracketed as their place needs."""

    members: tuple[str, ...]
    is_intersection: bool = False

    @property
    def text(self) -> str:
        return " | ".join(self.members) or "never"

    @property
    def bracketed(self) -> str:
        return f"({self.text})" if len(self.members) > 1 or self.is_intersection else self.text


_UNKNOWN = _Type((UNKNOWN,))
_ANY_OBJECT = _Type(("Record<string, unknown>",))


class _Writer:
    def __init__(self, root: Any, detail: Detail, max_length: int) -> None:
        self._root, self._detail, self._max_length = root, detail, max_length
        self._steps = 0
        self._length_so_far = 0  # of the fields of the objects that are being written, to give up early
        self._open: list[int] = []

    def write(self, schema: Any, depth: int) -> _Type:
        self._steps += 1
        if schema is False:
            return _Type(())
        if not isinstance(schema, dict) or self._steps > _MAX_STEPS or len(self._open) > _MAX_NESTING:
            return _UNKNOWN
        if id(schema) in self._open:
            return _Type((f"{UNKNOWN} /* recursive */",))
        self._open.append(id(schema))
        try:
            written = self._combined(schema, depth)
        finally:
            self._open.pop()
        if schema.get("nullable") is True:
            written = self._union([written, _Type(("null",))])
        if len(written.text) > self._max_length:
            raise _TooLong
        return written

    def _combined(self, schema: dict[str, Any], depth: int) -> _Type:
        if "const" in schema:
            return _literal(schema["const"])
        if options := _listed(schema, "enum"):
            return self._union([_literal(option) for option in options[: self._detail.width + 1]])
        parts = [self.write(resolve(self._root, schema["$ref"]), depth)] if "$ref" in schema else []
        listed = _listed(schema, "allOf")[: self._detail.width]
        seen = {
            str(each) if isinstance(each, dict) and each.keys() == {"$ref"} else at: each
            for at, each in enumerate(listed)
        }
        parts += [self.write(each, depth) for each in seen.values()]
        for keyword in ("anyOf", "oneOf"):
            if branches := _listed(schema, keyword)[: self._detail.width + 1]:
                parts.append(self._alternatives(branches, depth))
        parts = [part for part in parts if part != _UNKNOWN]
        own = self._own(schema, depth)
        if not parts or not (own == _ANY_OBJECT or set(own.members) <= {UNKNOWN, *_PRIMITIVES.values()}):
            parts.insert(0, own)
        parts = list(dict.fromkeys(part for part in parts if set(part.members) - {"null"} != {"object"})) or parts[:1]
        return parts[0] if len(parts) == 1 else _Type((" & ".join(part.bracketed for part in parts),), True)

    def _alternatives(self, branches: list[Any], depth: int) -> _Type:
        """Each of many branches may fit by itself, so this gives up as soon as they do not fit together."""
        written: list[_Type] = []
        members: set[str] = set()
        length = self._length_so_far
        for branch in branches:
            written.append(self.write(branch, depth))
            length += sum(len(member) for member in written[-1].members if member not in members)
            members.update(written[-1].members)
            if length > self._max_length and UNKNOWN not in members and len(members) <= self._detail.width:
                raise _TooLong
        return self._union(written)

    def _own(self, schema: dict[str, Any], depth: int) -> _Type:
        kinds = _listed(schema, "type")[:7] or [schema.get("type")]
        if kinds == [None]:
            is_object = "properties" in schema or isinstance(schema.get("additionalProperties"), dict)
            kinds = ["object" if is_object else "array" if "items" in schema or "prefixItems" in schema else None]
        written = []
        for kind in kinds:
            if kind in ("object", "array"):
                written.append(self._object(schema, depth) if kind == "object" else self._array(schema, depth))
            elif kind == "string" and "contentSchema" in schema and depth > 0:
                held = comment(self.write(schema["contentSchema"], depth).text, self._max_length)
                written.append(_Type((f"string /* holds JSON, which JSON.extract gives: {held} */",)))
            else:
                written.append(_Type((_PRIMITIVES.get(str(kind), UNKNOWN),)))
        return written[0] if len(written) == 1 else self._union(written)

    def _array(self, schema: dict[str, Any], depth: int) -> _Type:
        fixed = _listed(schema, "prefixItems") or _listed(schema, "items")
        rest = schema.get("additionalItems" if isinstance(schema.get("items"), list) else "items")
        if not fixed or len(fixed) > self._detail.width:
            return _Type((f"{self.write(None if fixed else rest, depth).bracketed}[]",))
        least = schema["minItems"] if isinstance(schema.get("minItems"), int) else len(fixed)
        items = [self.write(each, depth) for each in fixed]
        parts = [item.text if at < least else f"{item.bracketed}?" for at, item in enumerate(items)]
        if isinstance(rest, dict) or rest is True:
            parts.append(f"...{self.write(rest, depth).bracketed}[]")
        return _Type((f"[{', '.join(parts)}]",))

    def _object(self, schema: dict[str, Any], depth: int) -> _Type:
        declared = schema["properties"] if isinstance(schema.get("properties"), dict) else {}
        if block := block_name(self._root, declared):
            return _Type((block,))
        required = dict.fromkeys(name for name in _listed(schema, "required") if isinstance(name, str))
        patterned = schema.get("patternProperties")
        others = [schema.get("additionalProperties"), *(patterned.values() if isinstance(patterned, dict) else ())]
        others = [each for each in others[: self._detail.width] if each and isinstance(each, dict)]
        if not declared and not required and not others:
            is_closed = "properties" in schema or schema.get("additionalProperties") is False
            return _Type(("{}",)) if is_closed and schema.get("additionalProperties") in (None, False) else _ANY_OBJECT
        if depth <= 0:
            return _Type(("object",))
        if not declared and not required:
            return _Type((f"{{[key: string]: {self._union([self.write(each, depth - 1) for each in others]).text}}}",))
        defaults = {
            name: each["default"] for name, each in declared.items() if isinstance(each, dict) and "default" in each
        }
        names = [name for name in declared | required if len(name) <= _MAX_LITERAL_LENGTH]
        ranked = names if schema.get("x-ranked") else sorted(names, key=lambda name: name not in required)
        kept, inner_depth = set(ranked[: self._detail.width]), depth - (not schema.get("x-wrapper"))
        fields, outer_length = [], self._length_so_far
        for name in filter(kept.__contains__, names):
            mark = "" if name in required and name not in defaults else "?"
            kind = self.write(declared.get(name), inner_depth).text + self._brief_default(defaults.get(name))
            kind += _brief_note(declared.get(name))
            fields.append(f"{self._note(declared.get(name))}{key(name)}{mark}: {kind}")
            self._length_so_far += len(fields[-1])
            if self._length_so_far > self._max_length:
                raise _TooLong
        self._length_so_far = outer_length
        if left_out := len(declared | required) - len(kept):
            fields.append(f"/* {left_out} more */ [key: string]: unknown")
        elif others or schema.get("additionalProperties") is True:
            fields.append("[key: string]: unknown")
        return _Type((f"{{{'; '.join(fields)}}}",))

    def _brief_default(self, value: Any) -> str:
        """A signature with comments has it there already."""
        if (
            self._detail.comment_length
            or not isinstance(value, str | int | float)
            or len(text := json.dumps(value)) >= 16
        ):
            return ""
        return f" /* = {comment(text, 16)} */"

    def _note(self, schema: Any) -> str:
        if not self._detail.comment_length or not isinstance(schema, dict):
            return ""
        target = resolve(self._root, schema.get("$ref"))
        merged = (target | schema) if isinstance(target, dict) else schema
        described = merged.get("description")
        notes = [comment(described, self._detail.comment_length)] if isinstance(described, str) else []
        for name in _NOTED:
            if isinstance(value := merged.get(name), str | int | float) and len(text := json.dumps(value)) < 16:
                notes.append(f"@{name} {comment(text, 16)}")
        return f"/** {text} */ " if (text := " ".join(filter(None, notes))) else ""

    def _union(self, types: list[_Type]) -> _Type:
        members = list(dict.fromkeys(member for each in types for member in each.members))
        if UNKNOWN in members:
            return _UNKNOWN
        if BLOCK_NAMES.issubset(members):
            members = [ANY_BLOCK, *(member for member in members if member not in BLOCK_NAMES)]
        if len(members) > self._detail.width:
            wider = "string" if all(member.startswith('"') for member in members) else UNKNOWN
            members[self._detail.width :] = [f"{wider} /* and more */"]
        return _Type(tuple(members), len(members) == 1 and any(each.is_intersection for each in types))


def _brief_note(schema: Any) -> str:
    """Such as the arguments that a GraphQL field needs."""
    note = schema.get("x-note") if isinstance(schema, dict) else None
    return f" /* {comment(note, 80)} */" if isinstance(note, str) else ""


def _listed(schema: dict[str, Any], keyword: str) -> list[Any]:
    return value if isinstance(value := schema.get(keyword), list) else []


def _literal(value: Any) -> _Type:
    if isinstance(value, float) and not math.isfinite(value):
        return _Type(("number",))
    text = json.dumps(value, ensure_ascii=not (isinstance(value, str) and value.isprintable()))
    if len(text) > _MAX_LITERAL_LENGTH:
        return _Type(("string",)) if isinstance(value, str) else _UNKNOWN
    return _Type((f"{text}n" if type(value) is int and abs(value) >= 2**53 else text,))
