"""One text that shows several things, each under its name, as the answer to a read of several files does."""

import re
from collections.abc import Iterator
from typing import Any

from callsheet.rules.things import is_id
from callsheet.rules.words import words_in

_CONTENT = "content"
_SEPARATOR = re.compile(r"\n(?:\n---\n)?\Z")


def sections_in(value: Any, args: dict[str, Any]) -> list[dict[str, str]]:
    """As the items of a list. `args` are the read's, which list the names."""
    text = _text_in(value)
    return [{key: name, _CONTENT: text[start:end]} for key, name, start, end in _spans_in(text, args)]


def with_section(value: Any, args: dict[str, Any], section: dict[str, str]) -> Any:
    text = _text_in(value)
    for key, name, start, end in _spans_in(text, args):
        if section.get(key) == name:
            changed = text[:start] + section[_CONTENT] + text[end:]
            return changed if isinstance(value, str) else value | {_CONTENT: changed}
    return value


def _text_in(value: Any) -> str:
    text = value.get(_CONTENT) if isinstance(value, dict) else value
    return text if isinstance(text, str) else ""


def _spans_in(text: str, args: dict[str, Any]) -> Iterator[tuple[str, str, int, int]]:
    """A name that has no heading of its own, as when its file could not be read, is left out."""
    for argument, names in args.items() if text else ():
        if not (isinstance(names, list) and is_id(argument) and all(isinstance(name, str) for name in names)):
            continue
        headings, at = [], 0
        for name in names:
            if found := re.compile(rf"^{re.escape(name)}:(?:(\n)| )", re.MULTILINE).search(text, at):
                headings.append((name, found))
                at = found.end()
        ends = [*(found.start() for _, found in headings[1:]), len(text)]
        for (name, found), end in zip(headings, ends, strict=False):
            if found[1]:
                separator = _SEPARATOR.search(text, max(found.end(), end - 6), end)
                yield "_".join(words_in(argument)), name, found.end(), separator.start() if separator else end
