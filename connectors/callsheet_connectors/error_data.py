"""The structured data that comes with a server's error, as it may be shown."""

import json
from collections.abc import Callable, Iterator
from typing import Any

from callsheet_connectors.jsontext import TooDeepError, encode, is_json

_MAX_BYTES = 3_000
_PIECE_CHARACTERS = 2**19
_LONGEST_SECRET = 65_536

_parse_at = json.JSONDecoder().raw_decode


def error_details(data: Any, redact: Callable[[str], str]) -> dict[str, Any]:
    """`data` under that name, unless there is none or it is too large."""
    return {"data": redacted(data, redact)} if data is not None and _fits(data) else {}


def redacted(value: Any, redact: Callable[[str], str]) -> Any:
    if isinstance(value, dict):
        return {redact(key): redacted(item, redact) for key, item in value.items()}
    if isinstance(value, list):
        return [redacted(item, redact) for item in value]
    if isinstance(value, float) and encode(value) == b"null":
        return None
    return redact(value) if isinstance(value, str) else value


def redacted_json(json_text: str, redact: Callable[[str], str]) -> Iterator[str]:
    """The same JSON with its names and strings redacted, in pieces, so that the caller can pause between them."""
    taken = 0
    while (start := json_text.find('"', taken)) >= 0:
        yield json_text[taken : start + 1]
        text, taken = _parse_at(json_text, start)
        for piece in _pieces_of(text, redact):
            yield encode(redact(piece)).decode()[1:-1]
        yield '"'
    yield json_text[taken:]


def _pieces_of(text: str, redact: Callable[[str], str]) -> Iterator[str]:
    """A long text is cut only where there is no secret nearby."""
    start = 0
    for cut in range(_PIECE_CHARACTERS, len(text), _PIECE_CHARACTERS):
        if redact(nearby := text[max(cut - _LONGEST_SECRET, 0) : cut + _LONGEST_SECRET]) == nearby:
            yield text[start:cut]
            start = cut
    yield text[start:]


def _fits(data: Any) -> bool:
    try:
        return len(text := encode(data)) <= _MAX_BYTES and is_json(text)
    except TooDeepError:
        return False
