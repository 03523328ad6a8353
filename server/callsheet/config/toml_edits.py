"""Changes one member of a TOML document, keeping the comments and the layout around it."""

from collections.abc import Sequence
from difflib import SequenceMatcher
from typing import Any

import tomlkit
from tomlkit.items import InlineTable


def with_member(text: str, place: Sequence[str], name: str, value: dict[str, Any]) -> str:
    """A new table at the end of the file disturbs nothing. Only an inline table cannot be extended from there."""
    document = tomlkit.parse(text)
    parent: Any = document
    for step in place:
        parent = parent.get(step, {})
    if isinstance(parent, InlineTable):
        parent[name] = _inline(value)
        return document.as_string()
    header = ".".join(tomlkit.key(step).as_string() for step in (*place, name))
    body = tomlkit.dumps({key: _inline(item) if isinstance(item, dict) else item for key, item in value.items()})
    return f"{text.rstrip()}\n\n[{header}]\n{body}".lstrip("\n")


def without_member(text: str, place: Sequence[str], name: str) -> str:
    """Comments after a table's last value introduce what follows it, so they stay although the table owns them."""
    document = tomlkit.parse(text)
    parent: Any = document
    for step in place:
        parent = parent[step]
    del parent[name]
    return _with_closing_comments(text.splitlines(keepends=True), document.as_string().splitlines(keepends=True))


def _inline(value: dict[str, Any]) -> InlineTable:
    table = tomlkit.inline_table()
    table.update({key: _inline(item) if isinstance(item, dict) else item for key, item in value.items()})
    return table


def _with_closing_comments(before: list[str], after: list[str]) -> str:
    """The lines of `after`, with the comments that closed each run of removed lines put back."""
    lines: list[str] = []
    for kind, start, end, new_start, new_end in SequenceMatcher(None, before, after, autojunk=False).get_opcodes():
        lines += after[new_start:new_end]
        if kind != "equal":
            closing: list[str] = []
            for line in reversed(before[start:end]):
                if line.strip() and not line.lstrip().startswith("#"):
                    break
                closing.insert(0, line)
            lines += "".join(closing).lstrip("\n").splitlines(keepends=True)
    return "".join(lines)
