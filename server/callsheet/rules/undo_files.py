"""Works out what takes back a chain's writes to one file. Its old bytes are known exactly, so only those will do."""

import json
from collections.abc import Callable, Sequence
from typing import Any

from callsheet.rules.entry import Entry
from callsheet.rules.fields import value_at
from callsheet.rules.likeness import is_same
from callsheet.rules.looks import Look
from callsheet.rules.things import WHOLE, CannotUndo
from callsheet_connectors.files import File, handle_of


def content_to_restore(
    writes: Sequence[Entry], now: Look, has_bytes: Callable[[str], bool], *, takes_text: bool
) -> tuple[Any] | None:
    """A text, a file, or None to delete it. Gives nothing if the file is already as it was. Raises CannotUndo."""
    old, old_text, lefts = None, None, list[Any]()
    for write in writes:
        if (thing := write.thing) is None or not thing.was_read:
            raise CannotUndo("Its file could not be read before it was written.")
        if not any(_is_content_of(each, thing.old_file) for each in lefts):  # It is the first, or follows an edit.
            old, old_text, lefts = thing.old_file, (thing.before or {}).get(WHOLE), []
        place = next(iter(thing.places.values()), None)
        left = None if place is None else value_at(json.loads(write.args_json), place)
        lefts = [left] if write.status == "applied" else [*lefts, left]
    if _is_content_of(old, now.file):
        return None
    if not any(_is_content_of(each, now.file) for each in lefts):
        raise CannotUndo(f"Somebody has {'changed' if now.file else 'deleted'} its file since.")
    # A text can be shown as a diff. It gives the same bytes only where no byte order mark is involved.
    has_no_mark = now.file is None or _is_plain((now.view or {}).get(WHOLE), now.file)
    if old is None or (takes_text and has_no_mark and _is_plain(old_text, old)):
        return (old and old_text,)
    if not has_bytes(old["file"]):
        raise CannotUndo("Its old bytes are not kept here. They did not fit in limits.maxFilesMb, or have given way.")
    return (old,)


def _is_content_of(content: Any, file: File | None) -> bool:
    return content is file if content is None or file is None else is_same(content, file)


def _is_plain(text: Any, file: File) -> bool:
    return isinstance(text, str) and handle_of(text.encode("utf-8", "replace")) == file["file"]
