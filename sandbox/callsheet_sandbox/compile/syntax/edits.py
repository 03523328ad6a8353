"""Changes to a text, and the text that results from them."""

from collections.abc import Iterable
from typing import NamedTuple

_CLOSE, _INSERT, _OPEN, _REPLACE = range(4)  # This is their order at one offset.


class Edit(NamedTuple):
    """It replaces its span with its text. If it has a `closer`, the span stays, between the two."""

    start: int
    end: int
    text: str
    closer: str | None = None


def applied(text: str, edits: Iterable[Edit]) -> str:
    """Of two edits around one span, the later is the outer. An edit inside a replaced span is dropped."""
    changes = []
    for order, (start, end, new, closer) in enumerate(edits):
        if closer is None:
            changes.append((start, _REPLACE if end > start else _INSERT, -end, order, end, new))
        else:
            changes += [(start, _OPEN, -end, -order, start, new), (end, _CLOSE, -start, order, end, closer)]
    pieces, at = [], 0
    for start, _, _, _, end, new in sorted(changes):
        if start >= at:
            pieces += [text[at:start], new]
            at = end
    return "".join([*pieces, text[at:]])
