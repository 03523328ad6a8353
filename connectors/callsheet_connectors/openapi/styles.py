"""Spells a value as its parameter's style asks: in a path, a query, a header, a cookie or a form."""

import re
from collections.abc import Callable, Iterator
from typing import Any
from urllib.parse import quote

from callsheet_connectors.jsontext import encode
from callsheet_connectors.openapi.route import Style

Escape = Callable[[str], str]
Pair = tuple[str, str]

_DELIMITERS = {"spaceDelimited": " ", "pipeDelimited": "|", "tabDelimited": "\t"}
_RESERVED_IN_A_VALUE = ":/?@!$'()*,"  # The other reserved characters would end a query's value, or change it.
_ESCAPE = re.compile("(%[0-9A-Fa-f]{2})")
_IN_A_COOKIE = "!#$%&'()*+/:<=>?@[]^`{|}"


class BadArgument(Exception):
    """The arguments cannot be sent. The message names the argument and the fix, and quotes no value."""


def escaped(text: str) -> str:
    return quote(text, safe="")


def escaped_but_reserved(text: str) -> str:
    return quote(text, safe=_RESERVED_IN_A_VALUE)


def escaped_but_slashes(text: str) -> str:
    return quote(text, safe="/")


def but_for_escapes(escape: Escape) -> Escape:
    return lambda text: "".join(part if at % 2 else escape(part) for at, part in enumerate(_ESCAPE.split(text)))


def escaped_for_cookie(text: str) -> str:
    return quote(text, safe=_IN_A_COOKIE)


def as_text(value: Any) -> str:
    """No style has a spelling for what is nested more deeply than it, so that goes as JSON."""
    return value if isinstance(value, str) else "" if value is None else encode(value).decode()


def joined(name: str, value: Any, style: Style, escape: Escape) -> str:
    """The value as one text, for a path or a header."""
    if style.name == "json":
        return escape(encode(value).decode())
    if style.name == "matrix":
        found = pairs(name, value, Style("form", style.explode), escape)
        return "".join(f";{key}={text}" if text else f";{key}" for key, text in found)
    if isinstance(value, dict) and style.explode:
        parts = [f"{escape(key)}={escape(as_text(item))}" for key, item in value.items()]
    else:
        parts = _flattened(value, escape)
    if style.name == "label":
        return "." + ("." if style.explode else ",").join(parts)
    return _delimiter(style, escape).join(parts)


def pairs(name: str, value: Any, style: Style, escape: Escape) -> list[Pair]:
    """The value as escaped names and values, for a query, a cookie or a form."""
    if style.name == "json":
        return [(escape(name), escape(encode(value).decode()))]
    if style.name == "deepObject" or (style.explode and isinstance(value, list) and any(map(_is_nested, value))):
        return [(escape(key), escape(text)) for key, text in _bracketed(name, value)]
    if not _is_nested(value):
        return [(escape(name), escape(as_text(value)))]
    if not style.explode:
        return [(escape(name), _delimiter(style, escape).join(_flattened(value, escape)))] if value else []
    if isinstance(value, list):
        return [(escape(name), escape(as_text(item))) for item in value]
    inner = {key: Style("deepObject") if isinstance(item, dict) else style for key, item in value.items()}
    return [pair for key, item in value.items() for pair in pairs(key, item, inner[key], escape)]


def _bracketed(name: str, value: Any) -> Iterator[Pair]:
    """As in items[0][price]. An empty value is sent as empty text, which is how such servers clear a field."""
    if not _is_nested(value) or not value:
        yield name, "" if _is_nested(value) else as_text(value)
        return
    for key, item in value.items() if isinstance(value, dict) else enumerate(value):
        yield from _bracketed(f"{name}[{key}]", item)


def _flattened(value: Any, escape: Escape) -> list[str]:
    items = [part for pair in value.items() for part in pair] if isinstance(value, dict) else value
    return [escape(as_text(item)) for item in (items if isinstance(items, list) else [items])]


def _delimiter(style: Style, escape: Escape) -> str:
    return escape(_DELIMITERS[style.name]) if style.name in _DELIMITERS else ","


def _is_nested(value: Any) -> bool:
    return isinstance(value, dict | list)
