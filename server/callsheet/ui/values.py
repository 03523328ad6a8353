"""How one argument of a call is shown to a person, who must be able to tell exactly what it is."""

import json
from typing import Any

from msgspec import Struct

from callsheet.core.text import byte_length
from callsheet.history.payloads import Excerpt
from callsheet.history.run_text import size_text

_FOLD_PAST_LENGTH = 240
_FOLD_PAST_LINES = 5
_PREVIEW_LENGTH = 80
_ONE_LINE_UP_TO = 60


class Shown(Struct, frozen=True):
    text: str
    is_prose: bool  # a string without its quotes; anything else is JSON
    preview: str | None = None  # if it is folded
    extent: str = ""


def shown(value: Any) -> Shown:
    """A string keeps its quotes if it could otherwise pass for another value, or its ends could not be seen."""
    is_prose = isinstance(value, str) and not _needs_quotes(value)
    compact = value if is_prose else json.dumps(value, ensure_ascii=False)
    text = compact if is_prose or len(compact) <= _ONE_LINE_UP_TO else json.dumps(value, indent=2, ensure_ascii=False)
    lines = text.count("\n") + 1
    if len(text) <= _FOLD_PAST_LENGTH and lines <= _FOLD_PAST_LINES:
        return Shown(text, is_prose)
    extent = f"{lines:,} lines, " * (lines > 1) + size_text(byte_length(compact))
    return Shown(text, is_prose, compact.lstrip()[:_PREVIEW_LENGTH].partition("\n")[0], extent)


def arguments_in(excerpt: Excerpt) -> dict[str, Any]:
    """What was cut short, or had a secret outside any string, is no longer JSON, and is shown as the text it is."""
    try:
        args = json.loads(excerpt.text) if excerpt.is_whole else None
    except (ValueError, RecursionError):
        args = None
    return args if isinstance(args, dict) else {"(arguments)" if excerpt.is_whole else "(their start)": excerpt.text}


def _needs_quotes(text: str) -> bool:
    if "\n" in text.strip():
        return False
    if not text or text != text.strip():
        return True
    try:
        json.loads(text)
    except (ValueError, RecursionError):
        return False
    return True
