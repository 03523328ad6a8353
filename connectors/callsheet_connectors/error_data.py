"""The structured data that comes with a server's error, as it may be shown."""

from collections.abc import Callable
from typing import Any

from callsheet_connectors.jsontext import TooDeepError, encode, is_json

_MAX_BYTES = 3_000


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


def _fits(data: Any) -> bool:
    try:
        return len(text := encode(data)) <= _MAX_BYTES and is_json(text)
    except TooDeepError:
        return False
