"""A change of text as the page shows it, with the words that differ marked."""

import difflib
import re
from collections.abc import Iterator
from itertools import groupby, pairwise
from typing import Literal

from callsheet.rules.changes import FieldChange
from callsheet.ui.values import shown

Marked = list[tuple[str, bool]]  # stretches of a text, each with whether it differs
LineKind = Literal["removed", "added", "kept", "fold"]

_PIECE = re.compile(r"\w+|[^\S\n]+|\n|[^\w\s]")
_MAX_COMPARED = 250_000  # pieces of one text times pieces of the other
_KINDS: dict[str, LineKind] = {"-": "removed", "+": "added", " ": "kept"}


def marked_values(change: FieldChange) -> tuple[Marked, Marked] | None:
    """Only for two short texts that have words in common."""
    if not (isinstance(change.old, str) and isinstance(change.new, str) and " " in change.old and " " in change.new):
        return None
    return _marked(change.old, change.new) if all(shown(each).is_prose for each in (change.old, change.new)) else None


def marked_lines(diff: str) -> Iterator[tuple[LineKind, Marked]]:
    """A fold stands for the lines that are left out, or says something of the line before it."""
    runs: list[tuple[LineKind, str]] = [
        (kind, "\n".join(line[1:] if kind != "fold" else line for line in lines).replace("\t", "    "))
        for kind, lines in groupby(diff.split("\n"), _kind_of)
    ]
    marks: dict[int, Marked] = {}
    for place, ((kind, old), (next_kind, new)) in enumerate(pairwise(runs)):
        if (kind, next_kind) == ("removed", "added") and (both := _marked(old, new)):
            marks[place], marks[place + 1] = both
    for place, (kind, text) in enumerate(runs):
        if text != "@@ line 1":
            text = text.replace("@@ line ", "… from line ") if kind == "fold" else text
            yield from ((kind, line) for line in _lines_of(marks.get(place) or [(text, False)]))


def _kind_of(line: str) -> LineKind:
    return _KINDS.get(line[:1], "fold")


def _marked(old: str, new: str) -> tuple[Marked, Marked] | None:
    """None if they share too little for marks to help."""
    before, after = _PIECE.findall(old), _PIECE.findall(new)
    if len(before) * len(after) > _MAX_COMPARED:
        return None
    steps = difflib.SequenceMatcher(str.isspace, before, after, autojunk=False).get_opcodes()
    gone = [("".join(before[start:end]), tag != "equal") for tag, start, end, _, _ in steps if start < end]
    come = [("".join(after[start:end]), tag != "equal") for tag, _, _, start, end in steps if start < end]
    shared = sum(len(text.strip()) for text, differs in gone if not differs)
    return (gone, come) if 4 * shared >= min(len(old), len(new)) > 0 else None


def _lines_of(marked: Marked) -> list[Marked]:
    lines: list[Marked] = [[]]
    for text, differs in marked:
        first, *later = text.split("\n")
        lines[-1].append((first, differs))
        lines += ([(each, differs)] for each in later)
    return lines
