"""Reads one file of a description, JSON or YAML, into plain JSON values."""

import json
import math
import re
from typing import Any

from callsheet_common.yaml_reading import line_and_cause, with_merged

MAX_BYTES = 64 * 2**20
TOO_LARGE = "is over 64 MB, counting all its files and expanding its aliases"

_SPACES, _INVISIBLES = "\u00a0\u2002-\u200a\u202f\u3000", "\u200b\u2060\ufeff"
_ODD_SPACE, _INVISIBLE = re.compile(f"[{_SPACES}]"), re.compile(f"[{_INVISIBLES}]")
_ODD_SPACE_IN_THE_LAYOUT = re.compile(
    rf"^[ \t]*+(?:-|(?:- )?[^\s:]*+:)?[{_SPACES}]|^[ \t]*+[^\s:{_INVISIBLES}]*+[{_INVISIBLES}]", re.MULTILINE
)
_FENCE_OR_CURLY_KEY = re.compile(r"\s*(?:```|\{\s*\u201c)")


class Unreadable(Exception):
    """Some part of a description cannot be used. The message says why, and can follow a colon."""


def parse(data: bytes, name: str) -> tuple[Any, int]:
    """The file's value, and its size once aliases are expanded. Raises Unreadable, with the name and the line."""
    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise Unreadable(f"{name}, line {line}: the text is not UTF-8") from None
    if not text.isascii() and _ODD_SPACE_IN_THE_LAYOUT.search(text):  # It was copied from a web page or a chat.
        text = _ODD_SPACE.sub(" ", _INVISIBLE.sub("", text))
    if found := _FENCE_OR_CURLY_KEY.match(text):
        cause = "a Markdown fence, ```. Remove it" if "`" in found[0] else 'curly quotes, U+201C. Write " for them'
        raise Unreadable(f"{name} opens with {cause}")
    opening = text.lstrip()[:1]
    if opening == "<":
        raise Unreadable(f"{name} is a web page or XML, not JSON or YAML")
    if opening not in ("{", "/"):
        return _parse_yaml(text, name)
    try:
        return json.loads(text, strict=False, parse_constant=lambda _: None), len(data)
    except json.JSONDecodeError as error:
        try:
            return _parse_yaml(text, name)  # which forgives a trailing comma, and may itself open with a brace
        except Unreadable:
            raise Unreadable(f"{name}, line {error.lineno}: {error.msg.removesuffix(' at')}") from None
    except (RecursionError, ValueError):
        raise Unreadable(f"{name} is nested too deeply, or has a number that is too long") from None


def _parse_yaml(text: str, name: str) -> tuple[Any, int]:
    import yaml12

    size = 0

    def plain(value: Any) -> Any:
        nonlocal size
        size += len(value) + 2 if isinstance(value, str) else 2
        if size > MAX_BYTES:
            raise Unreadable(f"{name} {TOO_LARGE}")
        if isinstance(value, dict):
            return with_merged({_key(plain(key)): plain(item) for key, item in value.items()})
        if isinstance(value, list):
            return [plain(item) for item in value]
        if isinstance(value, yaml12.Yaml):
            return plain(value.value)
        return None if isinstance(value, float) and not math.isfinite(value) else value

    try:
        return plain(yaml12.parse_yaml(text)), size
    except ValueError as error:
        line, cause = line_and_cause(error)
        raise Unreadable(f"{name}, line {line}: {cause}" if line else f"{name}: {cause}") from None
    except RecursionError:
        raise Unreadable(f"{name} is nested too deeply") from None


def _key(key: Any) -> str:
    return key if isinstance(key, str) else json.dumps(key)


def table(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def listed(value: object) -> list[Any]:
    return value if isinstance(value, list) else []


def text_of(value: object) -> str:
    """YAML makes a number of a name such as 404."""
    return str(value).strip() if isinstance(value, str | int | float) else ""
