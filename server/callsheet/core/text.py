"""JSON as the agent receives it, and its size in bytes."""

import json
import unicodedata
from collections.abc import Callable
from typing import Any

_encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), allow_nan=False).encode


def dumps(value: object) -> str:
    """Compact JSON that is always valid UTF-8: a lone surrogate is written as an escape."""
    text = _encode(value)
    return text if text.isascii() else text.encode("utf-8", "backslashreplace").decode()


def byte_length(text: str) -> int:
    return len(text) if text.isascii() else len(text.encode("utf-8", "backslashreplace"))


def size_of(value: object) -> int:
    return byte_length(_encode(value))


def clip(text: str, max_bytes: int) -> str:
    """The longest start of `text` whose JSON form, quotes included, fits. A cut ends in an ellipsis."""
    if len(text) <= max_bytes and size_of(text) <= max_bytes:
        return text
    fits, too_long = 0, min(len(text), max_bytes)
    while too_long - fits > 1:
        middle = (fits + too_long) // 2
        if size_of(text[:middle] + "…") <= max_bytes:
            fits = middle
        else:
            too_long = middle
    return text[:fits] + "…"


def visible(text: str) -> str:
    """Text for a person to read, with control, direction and other unseen characters written as JSON escapes."""
    if text.replace("\n", "").isprintable():
        return text
    return "".join(json.dumps(char)[1:-1].replace("\x7f", "\\u007f") if _is_unseen(char) else char for char in text)


def _is_unseen(char: str) -> bool:
    return char != "\n" and unicodedata.category(char) in ("Cc", "Cf", "Cs", "Zl", "Zp")


def readable(text: str) -> str:
    """JSON text laid out for a person."""
    return visible(json.dumps(json.loads(text), indent=2, ensure_ascii=False))


def masked_value(value: Any, mask: Callable[[str], str]) -> Any:
    if isinstance(value, dict):
        return {name: masked_value(item, mask) for name, item in value.items()}
    if isinstance(value, list):
        return [masked_value(item, mask) for item in value]
    return mask(value) if isinstance(value, str) else value
