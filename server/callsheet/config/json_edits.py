"""Changes one member of a JSON document as text, so that the comments and the layout around it stay as they are."""

import json
import re
from collections.abc import Sequence
from typing import Any

from msgspec import Struct

from callsheet.config.files import without_comments

_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*"|[{}\[\],:]|[^\s"{}\[\],:]+')


class _Member(Struct, frozen=True):
    name: str
    start: int
    value_start: int
    end: int
    comma: int | None  # the one after it


def with_member(text: str, place: Sequence[str], name: str, value: Any) -> str:
    """Add a member at the end of the object at `place`, which is made if need be. The text must be valid."""
    bare = without_comments(text)
    opening = bare.index("{")
    for depth, step in enumerate(place):
        members, _ = _members_of(bare, opening)
        if (parent := _last_named(members, step)) is None:
            for inner in reversed(place[depth:]):
                name, value = inner, {name: value}
            break
        if bare[parent.value_start] != "{":  # It is null.
            return with_member(f"{text[: parent.value_start]}{{}}{text[parent.end :]}", place, name, value)
        opening = parent.value_start
    return _appended(text, bare, opening, name, value)


def without_member(text: str, place: Sequence[str], name: str) -> str:
    """Remove a member, as often as it is written. Comments inside it go with it, and all others stay."""
    bare = without_comments(text)
    members, _ = _members_of(bare, bare.index("{"))
    for step in place:
        parent = _last_named(members, step)
        assert parent is not None
        members, _ = _members_of(bare, parent.value_start)
    if (member := _last_named(members, name)) is None:
        return text
    cuts = [(member.start, member.end)]
    comma = member.comma if member.comma is not None or len(members) == 1 else members[-2].comma
    if comma is not None:
        cuts.append((comma, comma + 1))
    for start, end in sorted(cuts, reverse=True):
        text = _cut(text, start, end)
    return without_member(text, place, name)


def _members_of(bare: str, opening: int) -> tuple[list[_Member], int]:
    """The members of the object that opens here, and where it closes."""
    members: list[_Member] = []
    tokens: list[re.Match[str]] = []  # of the present member
    depth = 0
    for token in _TOKEN.finditer(bare, opening + 1):
        if depth or token[0] not in (",", "}"):
            depth += (token[0] in ("{", "[")) - (token[0] in ("}", "]"))
            tokens.append(token)
            continue
        if tokens:
            name, comma = json.loads(tokens[0][0]), token.start() if token[0] == "," else None
            members.append(_Member(name, tokens[0].start(), tokens[2].start(), tokens[-1].end(), comma))
            tokens = []
        if token[0] == "}":
            return members, token.start()
    raise ValueError("The object does not close.")


def _last_named(members: list[_Member], name: str) -> _Member | None:
    return next((member for member in reversed(members) if member.name == name), None)


def _appended(text: str, bare: str, opening: int, name: str, value: Any) -> str:
    members, closing = _members_of(bare, opening)
    outer = _indent_at(text, opening)
    step = found[1] if (found := re.search(r'^([ \t]+)"', bare, re.MULTILINE)) else "  "
    last = members[-1] if members else None
    indent = _indent_at(text, last.start) if last and "\n" in text[opening : last.start] else outer + step
    written = f"{json.dumps(name, ensure_ascii=False)}: {json.dumps(value, indent=step, ensure_ascii=False)}"
    if last is not None and last.comma is not None:  # The file's author likes trailing commas.
        written += ","
    before = text[:closing].rstrip()  # with any comment that follows the last member
    if last is not None and last.comma is None:
        before = f"{before[: last.end]},{before[last.end :]}"
    return f"{before}\n{indent}" + written.replace("\n", f"\n{indent}") + f"\n{outer}{text[closing:]}"


def _indent_at(text: str, at: int) -> str:
    line = text[text.rfind("\n", 0, at) + 1 : at]
    return line[: len(line) - len(line.lstrip(" \t"))]


def _cut(text: str, start: int, end: int) -> str:
    """A line that is left blank goes too."""
    before, after = text[:start], text[end:]
    if before.rstrip(" \t").endswith("\n"):
        after = after.lstrip(" \t")
        if after.startswith("\n"):
            return before.rstrip(" \t") + after[1:]
    return before + after
