"""Reads a program's opening comment: its description, and the `@param` lines that give its signature. Pure."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise
from typing import Any

from msgspec import Struct

Schema = dict[str, Any]

_MAX_LENGTH = 8_000
_MAX_NESTING = 8
_BEFORE_COMMENT = re.compile(r"\ufeff?\s*(?:(?:```|~~~|#!).*\n\s*)*(?:['\"]use strict['\"];?\s*)?")
_LINE_COMMENTS = re.compile(r"(?:[ \t]*//.*(?:\n|\Z))+")
_PARAM_NAME = re.compile(r"\s*(?:\[\s*([\w$.\[\]-]+?)\s*(?:=\s*(.*?))?\](?!\S)|([\w$.\[\]-]+))[\s:-]*(.*)", re.DOTALL)
_TYPES = {name: name for name in ("string", "number", "integer", "boolean", "null", "object", "array")}
_TYPES |= {"int": "integer", "bool": "boolean", "float": "number"}


class Header(Struct, frozen=True):
    description: str
    input_schema: Schema | None  # None without `@param` lines
    is_read_only: bool


def read_header(code: str) -> Header:
    description, *tags = re.split(r"(?:^|\s)@(?=(?:param|readonly|returns?|example)\b)", _opening_comment(code))
    schema: Schema = {"type": "object"}
    for tag in tags:
        if tag.startswith("param"):
            _add_parameter(schema, tag.removeprefix("param").strip())
    is_read_only = any(tag.startswith("readonly") for tag in tags)
    return Header(description.strip(), schema if "properties" in schema else None, is_read_only)


def with_description(code: str, line: str) -> str:
    """The line goes first in the opening comment, which keeps its tags."""
    at = len(code) - len(_BEFORE_COMMENT.sub("", code, count=1))
    if code.startswith("/*", at):
        return f"{code[:at]}/* {line.replace('*/', '* /')}\n{code[at + 2 :]}"
    return f"{code[:at]}// {line}\n{code[at:]}"


def _opening_comment(code: str) -> str:
    text = _BEFORE_COMMENT.sub("", code[:_MAX_LENGTH], count=1)
    if text.startswith("/*"):
        return "\n".join(line.strip().lstrip("*").strip() for line in text[2:].partition("*/")[0].splitlines())
    found = _LINE_COMMENTS.match(text)
    return "\n".join(line.strip().lstrip("/").strip() for line in found[0].splitlines()) if found else ""


def _add_parameter(root: Schema, text: str) -> None:
    """As JSDoc writes one: `{type} name`, `[name]` or `[name=default]`, and then its description."""
    end = next((at for at, char, depth in _with_depths(text) if char == "}" and not depth), 0) if text[:1] == "{" else 0
    written_type = text[1:end].strip() if end else ""
    if (found := _PARAM_NAME.fullmatch(text[end + 1 :] if end else text)) is None:
        return
    optional_name, default, name, description = found.groups()
    schema = _schema_of(written_type.removesuffix("="), 0)
    if (name or optional_name) == "inputs":
        root |= schema if "properties" in schema else {}
        return
    if description:
        schema["description"] = " ".join(description.split())
    if default:
        schema["default"] = _value_of(default)
    *parents, last = (name or optional_name).removeprefix("inputs.").split(".")[:_MAX_NESTING]
    holder = root
    for parent in parents:
        holder = holder.setdefault("properties", {}).setdefault(parent.removesuffix("[]"), {})
        holder = holder.setdefault("items", {"type": "object"}) if parent.endswith("[]") else holder
    holder.setdefault("properties", {})[last] = schema
    if name and not written_type.endswith("=") and last not in holder.setdefault("required", []):
        holder["required"].append(last)


def _schema_of(text: str, depth: int) -> Schema:
    """A type that is not understood allows anything."""
    text = text.strip()
    if depth > _MAX_NESTING:
        return {}
    if len(branches := _split(text, "|")) > 1 or text.startswith("?"):
        branches = branches if len(branches) > 1 else [text[1:], "null"]
        schemas = [_schema_of(branch, depth + 1) for branch in branches if branch != "undefined"]
        if all("enum" in schema for schema in schemas):
            return {"enum": [value for schema in schemas for value in schema["enum"]]}
        return {"anyOf": schemas} if all(schemas) else {}
    if found := re.fullmatch(r"(.+)\[\]|Array\.?<(.+)>", text, re.DOTALL):
        return {"type": "array", "items": _schema_of(found[1] or found[2], depth + 1)}
    if text[:1] + text[-1:] == "()":
        return _schema_of(text[1:-1], depth + 1)
    if text[:1] + text[-1:] == "{}":
        fields = [(name.strip(), kind) for name, _, kind in (part.partition(":") for part in _split(text[1:-1], ",;"))]
        properties = {name.removesuffix("?"): _schema_of(kind, depth + 1) for name, kind in fields}
        return {"type": "object", "properties": properties, "required": [n for n, _ in fields if not n.endswith("?")]}
    if re.fullmatch(r"'.*'|\".*\"|-?\d+", text):
        return {"enum": [_value_of(text)]}
    kind = "object" if re.match(r"(?:Record|Object)\.?<", text) else _TYPES.get(text.lower())
    return {"type": kind} if kind else {}


def _value_of(text: str) -> Any:
    with suppress(ValueError, RecursionError):
        json.dumps(value := json.loads(text), allow_nan=False)
        return value
    return text.strip().strip("'")


def _split(text: str, separators: str) -> list[str]:
    cuts = [-1, *(at for at, char, depth in _with_depths(text) if char in separators and not depth), len(text)]
    return [part for start, end in pairwise(cuts) if (part := text[start + 1 : end].strip())]


def _with_depths(text: str) -> Iterator[tuple[int, str, int]]:
    """Each character outside quotes, with the number of brackets that are open after it."""
    depth = 0
    for found in re.finditer(r"'[^']*'|\"[^\"]*\"|=>|(.)", text, re.DOTALL):
        if (char := found[1]) is not None:
            depth += (char in "{[(<") - (char in "}])>")
            yield found.start(), char, depth
