"""Changes to a text, and the text that results from them."""

from collections.abc import Iterable
from typing import NamedTuple


class Edit(NamedTuple):
    start: int
    end: int
    text: str


def applied(text: str, edits: Iterable[Edit]) -> str:
    """At one offset, insertions come first, in the order given. An edit inside a replaced span is dropped."""
    pieces, at = [], 0
    for start, end, replacement in sorted(edits, key=lambda edit: (edit.start, edit.end > edit.start, -edit.end)):
        if start >= at:
            pieces += [text[at:start], replacement]
            at = end
    return "".join([*pieces, text[at:]])
