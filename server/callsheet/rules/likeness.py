"""When two values count as the same: two answers to one read, or what a write sent and what a read then shows."""

import base64
import re
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from callsheet.core.digests import digest_of
from callsheet_connectors.files import File, handle_of, is_file

NAMING_MEMBERS = ("id", "login", "username", "name", "key", "slug", "email", "title", "value")

_MASK = re.compile(r".{0,40}[*•●]{3,}.{0,40}|[\[<(]?(?i:redacted|masked|hidden value)[\]>)]?|[\[<(](?i:hidden)[\]>)]")
_MARKUP_OR_PUNCTUATION = re.compile(r"<[^<>]{1,200}>|[\W_]+")
_MAX_UNORDERED = 200
_MARKED = ("utf-8", "utf-16-le", "utf-16-be")


def is_empty(value: Any) -> bool:
    return value is None or (isinstance(value, str | list | dict) and not value)


def is_same(one: Any, other: Any, *, by_id: bool = False) -> bool:
    """For two answers to one read. With `by_id`, another thing that they hold may have changed in itself."""
    if is_file(one) or is_file(other):
        return _have_same_bytes(one, other) if is_file(one) else _have_same_bytes(other, one)
    if isinstance(one, dict) and isinstance(other, dict):
        if by_id and one.get("id") is not None:
            return bool(one["id"] == other.get("id"))
        return all(is_same(one.get(name), other.get(name), by_id=by_id) for name in one.keys() | other.keys())
    if isinstance(one, list) and isinstance(other, list):
        return len(one) == len(other) and all(is_same(*pair, by_id=by_id) for pair in zip(one, other, strict=True))
    return (is_empty(one) and is_empty(other)) or (one == other and isinstance(one, bool) == isinstance(other, bool))


def _have_same_bytes(file: File, other: Any) -> bool:
    """A text is its bytes with any byte order mark, or none."""
    if isinstance(other, str):
        spellings = (other.encode("utf-8", "replace"), *(f"\ufeff{other}".encode(each, "replace") for each in _MARKED))
        return any(len(each) == file.get("size", len(each)) and handle_of(each) == file["file"] for each in spellings)
    if isinstance(other, dict) and isinstance(other.get("base64"), str):
        with suppress(ValueError):
            return bool(handle_of(base64.b64decode(other["base64"])) == file["file"])
    return is_file(other) and bool(other["file"] == file["file"])


def is_same_in_any_order(one: Any, other: Any) -> bool:
    """Some servers give a set's items in another order each time."""
    if not (isinstance(one, list) and isinstance(other, list)):
        return is_same(one, other)
    return len(one) == len(other) and sorted(map(digest_of, one)) == sorted(map(digest_of, other))


def only_refers(sent: Any) -> bool:
    """Whether a write gives only the names of other things, where a read may show those whole."""
    items = sent if isinstance(sent, list) else [sent]
    return not any(isinstance(item, dict) and len(item) > 1 for item in items)


def reads_as(sent: Any, read: Any) -> bool:
    """Whether a read shows just what was sent, if perhaps in another form, as `{id: 3, name: "ana"}` shows `"ana"`."""
    if is_empty(sent) or is_empty(read) or bool in (type(sent), type(read)) or is_file(sent) or is_file(read):
        return is_same(sent, read)
    if isinstance(sent, list):
        return isinstance(read, list) and len(sent) == len(read) and all(map(reads_as, sent, read))
    if isinstance(sent, dict):
        if not isinstance(read, dict):
            return False
        names = sent.keys() if only_refers(sent) and "id" in read else sent.keys() | read.keys()
        return all(reads_as(sent.get(name), read.get(name)) for name in names)
    if isinstance(read, dict):
        return member_that_is(sent, read) is not None
    if isinstance(sent, str) and isinstance(read, str):
        return sent == read or ((instant := instant_of(sent)) is not None and instant == instant_of(read))
    return bool(sent == read or str(sent) == str(read))


def is_stored_as(sent: Any, read: Any) -> bool:
    """Whether a server that tidies what it is given could have made the one of the other."""
    if reads_as(sent, read) or (not sent and not read):
        return True
    if is_file(sent) or is_file(read):
        return False
    if isinstance(sent, dict):
        return isinstance(read, dict) and all(is_stored_as(value, read.get(name)) for name, value in sent.items())
    if isinstance(sent, list):
        is_comparable = isinstance(read, list) and len(read) <= len(sent) <= _MAX_UNORDERED
        return is_comparable and all(any(is_stored_as(item, each) for each in read) for item in sent)
    if isinstance(read, dict):
        return any(is_stored_as(sent, read[name]) for name in NAMING_MEMBERS if name in read)
    if not (isinstance(sent, str) and isinstance(read, str)):
        return False
    is_same_day = instant_of(sent) is not None and instant_of(read) is not None and sent[:10] == read[:10]
    return is_same_day or _letters_of(sent) == _letters_of(read)


def is_start_of(shown: Any, sent: Any) -> bool:
    """As a list that shortens long texts would show it."""
    is_text = isinstance(shown, str) and isinstance(sent, str)
    return is_text and bool(shown) and _letters_of(sent).startswith(_letters_of(shown))


def is_added(before: Any, sent: Any, after: Any) -> bool:
    """Whether a write added to the old value, or its text is only a part of what the read shows."""
    if isinstance(sent, str) and isinstance(after, str):
        is_appended = isinstance(before, str) and before in after and sent in after.replace(before, "", 1)
        return (bool(before) and is_appended) or (bool(sent) and after.find(sent) > 0)
    if isinstance(before, list) and isinstance(after, list):
        return len(after) >= len(before) > 0 and all(each in after for each in before)
    are_numbers = all(type(each) in (int, float) for each in (before, sent, after))
    return are_numbers and abs(abs(after - before) - abs(sent)) < 1e-9


def is_masked(value: Any) -> bool:
    return isinstance(value, str) and _MASK.fullmatch(value) is not None


def is_faithful(value: Any) -> bool:
    """Whether a read's value can be written back. U+FFFD stands for bytes that were not text."""
    if isinstance(value, dict | list):
        return all(map(is_faithful, value.values() if isinstance(value, dict) else value))
    return not (is_masked(value) or (isinstance(value, str) and "\ufffd" in value))


def member_that_is(sent: Any, read: dict[str, Any]) -> str | None:
    named = (name for name in NAMING_MEMBERS if not isinstance(read.get(name), dict | list | None))
    return next((name for name in named if reads_as(sent, read[name])), None)


def instant_of(text: str) -> float | None:
    """In seconds since 1970. A time with no zone is taken as UTC."""
    if 10 <= len(text) <= 40 and text[4] == "-":
        with suppress(ValueError, OverflowError):
            instant = datetime.fromisoformat(text)
            return (instant if instant.tzinfo else instant.replace(tzinfo=UTC)).timestamp()
    return None


def _letters_of(text: str) -> str:
    return _MARKUP_OR_PUNCTUATION.sub("", text).casefold()
