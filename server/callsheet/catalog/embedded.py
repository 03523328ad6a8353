"""Finds the JSON that a string holds, only to learn its shape. Programs have the more thorough JSON.extract."""

import json
import re
from typing import Any

_SEARCHED_LENGTH = 2_000  # for the opening bracket
_OPENING = re.compile(r"""(?:\[\s{0,80}){0,3}\{\s{0,80}(["'])|^\[\s{0,80}(?:(["'])|[\[\d-])""", re.MULTILINE)
_PYTHON_TOKEN = re.compile(r"""b?'((?:[^'\\]++|\\.)*+)'|b?"((?:[^"\\]++|\\.)*+)"|None|True|False|[()]""")
_AS_JSON = {"None": "null", "True": "true", "False": "false", "(": "[", ")": "]"}
_MAX_PYTHON_LENGTH = 100_000
_decode = json.JSONDecoder(strict=False).raw_decode


def embedded_value(text: str) -> dict[str, Any] | list[Any] | None:
    """The first object or array in it, as JSON or as a Python literal."""
    if (opening := _OPENING.search(text, 0, _SEARCHED_LENGTH)) is None:
        return None
    text = text[opening.start() :]
    if "'" in opening.groups():
        text = _PYTHON_TOKEN.sub(_as_json, text[:_MAX_PYTHON_LENGTH])
    try:
        value, end = _decode(text)
    except (ValueError, RecursionError):
        return None
    is_footnote = isinstance(value, list) and end < min(len(text), 8)
    return None if is_footnote else value


def _as_json(token: re.Match[str]) -> str:
    return _AS_JSON.get(token[0]) or json.dumps(token[1] or token[2] or "")
