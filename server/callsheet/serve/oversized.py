"""Finds a tool call that is far too large before it is parsed, which would take a hundred times its size in memory."""

from contextlib import suppress
from typing import Any

from callsheet.core.problems import CallRefused, code_too_large
from callsheet_connectors import large_json

_SIZE = "callsheet/bytesLeftOut"  # the one argument of a call whose own have been taken out
_LEAST_BYTES = large_json.LARGE_BYTES  # A smaller call costs little, and its run refuses it.


def without_oversized_arguments(message: bytes, max_code_bytes: int) -> bytes:
    """The message as it is, or with a note of their size in place of arguments that no run would take."""
    if len(message) > max(max_code_bytes, _LEAST_BYTES):
        with suppress(ValueError, KeyError):
            members = large_json.message_from(message)
            params = members["params"]
            if large_json.parsed(members["method"]) == "tools/call":
                arguments = memoryview(params["arguments"])
                if _is_surely_over(arguments, max_code_bytes + _LEAST_BYTES):
                    return large_json.encoded(members | {"params": params | {"arguments": {_SIZE: len(arguments)}}})
    return message


def refuse_if_oversized(arguments: dict[str, Any] | None, max_code_bytes: int) -> None:
    """Raises CallRefused."""
    if arguments and isinstance(size := arguments.get(_SIZE), int):
        raise CallRefused(code_too_large(size, max_code_bytes))


def _is_surely_over(text: memoryview, max_bytes: int) -> bool:
    """The opening of a text that is far too large is usually enough to tell."""
    return _least_size_of(bytes(text[: 2 * max_bytes])) > max_bytes or _least_size_of(bytes(text)) > max_bytes


def _least_size_of(text: bytes) -> int:
    """The limit counts compact JSON, and a client may have added spaces and escapes."""
    return len(text.translate(None, b" \t\r\n\\")) - 4 * text.count(b"\\u")
