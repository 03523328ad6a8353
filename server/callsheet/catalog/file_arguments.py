"""Finds the files in a call's arguments, and says in which form each can go to its tool."""

import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Literal

from callsheet.catalog.refs import followed, listed
from callsheet_connectors.files import HANDLE_PREFIX, File, is_file

# As a string of base64; where {base64} goes; or not at all.
Form = Literal["text", "object", "unfit"]

_BASE64 = re.compile(r"base[-_ ]?64|(?<![a-z0-9])b64|B64", re.IGNORECASE)
_MAX_FORMS_DEPTH = 3


def may_hold_files(args_json: str) -> bool:
    return f'"file":"{HANDLE_PREFIX}' in args_json


def with_files_as(args: Any, schema: Mapping[str, Any], make: Callable[[File, Form], Any]) -> Any:
    """A copy, with what `make` gives in the place of each file."""

    def copied(value: Any, name: str, parts: list[Any]) -> Any:
        if not isinstance(value, dict | list):
            return value
        forms = [form for part in parts for form in _forms_of(schema, part)]
        if name and is_file(value):
            return make(value, _form_for(name, forms))
        if isinstance(value, list):
            return [copied(item, name, [form.get("items") for form in forms]) for item in value]
        return {key: copied(item, key, list(_parts_for(key, forms))) for key, item in value.items()}

    return copied(args, "", [schema])


def placeholder_for(file: File, form: Form) -> Any:
    """What a schema is checked against, so that the bytes need not be read for that."""
    return {"text": "AAAA", "object": {"base64": "AAAA"}, "unfit": file}[form]


def _forms_of(root: Mapping[str, Any], part: Any, depth: int = 0) -> Iterator[Mapping[str, Any]]:
    own = followed(root, part)
    choices = listed(own.get("anyOf") or own.get("oneOf")) if depth < _MAX_FORMS_DEPTH else []
    if not choices or own.keys() & {"type", "properties"}:
        yield own
    noted = {name: own[name] for name in ("description", "format", "contentEncoding") if name in own}
    yield from (noted | dict(form) for each in choices for form in _forms_of(root, each, depth + 1))


def _parts_for(name: str, forms: list[Mapping[str, Any]]) -> Iterator[Any]:
    for form in forms:
        if isinstance(properties := form.get("properties"), dict) and name in properties:
            yield properties[name]
        elif isinstance(others := form.get("additionalProperties"), dict):
            yield others


def _form_for(name: str, forms: list[Mapping[str, Any]]) -> Form:
    if any(isinstance(form.get("properties"), dict) and "base64" in form["properties"] for form in forms):
        return "object"
    kinds = [listed(form.get("type")) or [form.get("type")] for form in forms] or [[None]]
    for form, types in zip(forms or [{}], kinds, strict=True):
        is_marked = form.get("format") in ("byte", "binary") or _BASE64.search(
            f"{name} {form.get('contentEncoding')} {form.get('format')} {form.get('description')}"
        )
        if is_marked and ("string" in types or types == [None]):
            return "text"
    is_open = any(types in ([None], ["object"]) for types in kinds) and not any(f.get("properties") for f in forms)
    return "object" if is_open else "unfit"
