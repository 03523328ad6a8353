"""The JSON that a string holds, only to learn its shape.

`JSON.extract` reads a Python literal with Python's own parser, which is slow and belongs in a confined worker. Here its
tokens are only respelled as JSON.
"""

import json
import re
from typing import Any

_SEARCHED_LENGTH = 2_000  # for the opening bracket
_MAX_PYTHON_LENGTH = 100_000
_PYTHON_TOKEN = re.compile(r"""b?'((?:[^'\\]++|\\.)*+)'|b?"((?:[^"\\]++|\\.)*+)"|None|True|False|[()]""")
_AS_JSON = {"None": "null", "True": "true", "False": "false", "(": "[", ")": "]"}


def embedded_value(text: str) -> Any:
    """The first object or array in it, as JSON or as a Python literal. None if there is none."""
    from callsheet_sandbox.data_in_text import ASIDE, spans_in  # A launch does not need its patterns compiled.

    spans = spans_in(text, _SEARCHED_LENGTH, _MAX_PYTHON_LENGTH)
    data = (each for each in spans if each.text == text or not (each.kind == "link" or ASIDE.fullmatch(each.text)))
    if (span := next(data, None)) is None or span.kind == "unended":
        return None
    try:
        return span.value if span.kind == "json" else json.loads(_PYTHON_TOKEN.sub(_as_json, span.text))
    except (ValueError, RecursionError):
        return None


def _as_json(token: re.Match[str]) -> str:
    return _AS_JSON.get(token[0]) or json.dumps(token[1] or token[2] or "")
