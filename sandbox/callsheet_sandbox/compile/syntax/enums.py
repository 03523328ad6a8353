"""Writes an enum as an object, and a block that fills it."""

from typing import NamedTuple

from callsheet_sandbox.compile.syntax import expressions, tokens
from callsheet_sandbox.compile.syntax.findings import Role
from callsheet_sandbox.compile.syntax.reader import Mismatch, Reader

_OBJECT = "$enum$"  # A member may have the enum's own name, so the block needs another name for the object.


class _Member(NamedTuple):
    name: str
    key: str  # This is the name as a string literal.
    start: int
    value_start: int | None
    end: int


def enum(reader: Reader, earlier: dict[str, list[str]]) -> None:
    """`earlier` has the members' names of the enums in this block so far. Enums of one name are merged."""
    start, first_note = reader.start, len(reader.notes)
    reader.take("const")
    reader.expect("enum")
    name = reader.take_identifier()
    reader.expect("{")
    head_end = reader.previous_end
    members = []
    while reader.token != "}":
        members.append(_member(reader))
        if reader.token != ",":
            break
        reader.erase_token()
    reader.expect("}")
    reader.insert(reader.previous_end, "}")

    # A value may use any member by its bare name, so each member that is used becomes a constant.
    used = {reader.text[first:last] for role, first, last in reader.notes[first_note:] if role is Role.REFERENCE}
    declaration = "" if name in earlier else f"let {name} = {{}};"
    inherited = "".join(f'const {each} = {_OBJECT}["{each}"];' for each in earlier.get(name, []) if each in used)
    reader.replace(start, head_end, f"{declaration}{{const {_OBJECT} = {name}; {{{inherited}")
    next_value = "0"
    for member in members:
        slot = f"{_OBJECT}[{member.key}]"
        target = f"const {member.name} = {slot} = " if member.name in used else f"{slot} = "
        if member.value_start is None:
            reader.replace(member.start, member.end, target + next_value)
        else:
            reader.replace(member.start, member.value_start, target)
        reader.insert(member.end, f'; if (typeof {slot} === "number") {_OBJECT}[{slot}] = {member.key};')
        next_value = f"{slot} + 1"
    earlier.setdefault(name, []).extend(member.name for member in members)


def _member(reader: Reader) -> _Member:
    start, label = reader.start, reader.token
    if reader.kind == tokens.STRING and not tokens.LINE_BREAK.search(label):
        name, key = label[1:-1], label
    elif reader.kind == tokens.NAME:
        name, key = label, f'"{label}"'
    else:
        raise Mismatch
    reader.advance()
    value_start = None
    if reader.take("="):
        value_start = reader.previous_end
        expressions.assignment(reader)
    return _Member(name, key, start, value_start, reader.previous_end)
