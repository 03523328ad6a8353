"""Reads large JSON without making its objects, which for a table of 20 MB would hold up every other run for a second.

Everything here raises ValueError for text that it cannot take. The caller can then parse that text the ordinary way.
"""

from collections.abc import Iterator, Mapping
from typing import Any, TypedDict

import msgspec
from msgspec import Raw, Struct

LARGE_BYTES = 262_144

_NOT_STRUCTURE = bytes(set(range(256)) - set(b'"[]{}'))
_AS_BRACKETS = bytes.maketrans(b"{}", b"[]")
_ITEMS_PER_SAMPLE = 12
_MAX_MEMBERS_SAMPLED = 200


class Unparsed(Struct, frozen=True):
    """Stands for a value in a parsed message. Its text is known to be JSON."""

    text: str


class _Message(TypedDict, total=False):
    jsonrpc: Raw
    id: Raw
    method: Raw
    error: Raw
    params: dict[str, Raw]
    result: dict[str, Raw]


def members_of(data: Any) -> dict[str, Any]:
    """The members of an object, each as a view of its JSON text."""
    return dict(_decoded(data, dict[str, Raw]))


def items_in(data: Any) -> list[Any]:
    """The items of an array, each as a view of its JSON text."""
    return list(_decoded(data, list[Raw]))


def message_from(data: Any) -> dict[str, Any]:
    """A JSON-RPC message, in one pass. Its `params` or `result` is as `members_of` gives it, and the rest are views."""
    return dict(_decoded(data, _Message))


def parsed(data: Any) -> Any:
    return _decoded(data, Any)


def encoded(value: Mapping[str, Any]) -> bytes:
    """The JSON of an object. `Unparsed` may stand for a member, and a view from `members_of` for any value."""
    return msgspec.json.encode(
        {name: Raw(part.text) if isinstance(part, Unparsed) else part for name, part in value.items()}
    )


def result_from(members: Mapping[str, Any]) -> dict[str, Any]:
    return {name: result_member(name, part) for name, part in members.items()}


def result_member(name: str, data: Any) -> Any:
    """A result's structured content stays text if it is large, since it is only to be passed on."""
    is_passed_on = name == "structuredContent" and len(data) >= LARGE_BYTES
    return Unparsed(str(data, "utf-8")) if is_passed_on else parsed(data)


def compacted(text: str) -> str:
    """The same JSON, with no spaces between its values."""
    try:
        return msgspec.json.format(text, indent=-1)
    except (msgspec.DecodeError, RecursionError) as error:
        raise ValueError(type(error).__name__) from None


def check(data: bytes) -> None:
    _decoded(data, Raw)


def is_deeper_than(data: bytes, levels: int) -> bool:
    """For text that is known to be JSON."""
    if b"\\" in data:
        data = data.replace(b"\\\\", b"").replace(b'\\"', b"")
    brackets = data.translate(_AS_BRACKETS, _NOT_STRUCTURE).replace(b'""', b"")
    if b'"' in brackets:  # Some strings hold brackets.
        brackets = b"".join(brackets.split(b'"')[::2])
    for _ in range(levels):
        brackets = brackets.replace(b"[]", b"")  # which takes away the innermost level
    return bool(brackets)


def sample_of(data: Any) -> Any:
    """The value, with only a few items of each large array, and no more of a large string than its opening."""
    if len(data) < LARGE_BYTES:
        return parsed(data)
    opening = bytes(memoryview(data)[:64]).lstrip()[:1]
    if opening == b"{":
        members = list(members_of(data).items())
        return {name: sample_of(part) for name, part in _spread(members, _MAX_MEMBERS_SAMPLED)}
    if opening == b"[":
        return [sample_of(item) for item in _spread(items_in(data), _ITEMS_PER_SAMPLE)]
    value = parsed(data)
    return value[:LARGE_BYTES] if isinstance(value, str) else value


def _spread(items: list[Any], count: int) -> Iterator[Any]:
    """At most about this many, with the first and the last."""
    yield from items[: -1 : max(len(items) // count, 1)]
    yield from items[-1:]


def _decoded(data: Any, kind: Any) -> Any:
    try:
        return msgspec.json.decode(data, type=kind)
    except (msgspec.DecodeError, RecursionError) as error:
        raise ValueError(type(error).__name__) from None
