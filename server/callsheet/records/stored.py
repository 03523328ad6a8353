"""Structs as the store's text, and back. Their field names are the format, and tests/store/golden holds them to it."""

import json
from typing import Any, TypeVar

import msgspec

from callsheet.core.text import dumps

T = TypeVar("T")


def encode(value: object) -> str:
    try:
        return msgspec.json.encode(value).decode()
    except UnicodeEncodeError:  # A name or a program can hold half a character, which only an escape can carry.
        return dumps(msgspec.to_builtins(value))


def decode(text: str, kind: type[T], **more: Any) -> T:
    """`more` has fields that are stored apart from the text."""
    if not more:
        try:
            return msgspec.json.decode(text, type=kind)
        except msgspec.DecodeError:
            return msgspec.convert(json.loads(text), kind)
    return msgspec.convert(json.loads(text) | more, kind)
