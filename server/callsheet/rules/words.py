"""What the name of a tool, an argument or a field says of it."""

import re
from functools import lru_cache
from typing import Any

from callsheet.catalog.tool import Tool

READING = frozenset({"get", "read", "load", "fetch", "retrieve"})
SETTING = frozenset({"update", "edit", "set", "write", "put", "patch", "modify", "save"})
DELETING = frozenset({"delete", "remove"})

_REPLACING = SETTING | {"store", "replace", "overwrite", "upsert"}
_ADDING = frozenset({"add", "create", "post", "send", "comment", "reply"})
_NO_NOUNS = (
    READING | _REPLACING | DELETING | _ADDING - {"post", "comment", "reply"} | {"list", "search", "find", "or", "and"}
)
_OF_ANY_THING = frozenset({"by", "id", "detail", "info", "content", "data", "a", "an", "the", "all"})
_OF_A_TIME = frozenset({"at", "on", "time", "timestamp", "date", "updated", "modified", "created", "etag"})
_OF_A_COUNT = frozenset({"count", "counter", "total", "num", "size"})
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[^\W\d_A-Za-z]+")
_PLURAL = re.compile(r"(?<=[^aeiou])ies$|(?<=ch|sh|us|ss)es$|(?<=x)es$|(?<=[^su])s$")
_INSTANT = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d[\d:.]*(?:Z|[+-]\d\d:?\d\d)?")


@lru_cache(maxsize=8_192)
def words_in(name: str) -> tuple[str, ...]:
    """In lower case, and in the singular."""
    words = (word.lower() for word in _WORD.findall(name[:200]))
    return tuple(_PLURAL.sub(lambda found: "y" * (found[0] == "ies"), word) for word in words)


@lru_cache(maxsize=8_192)
def plain(name: str) -> str:
    """The same for `due_date`, `dueDate` and `Due-Date`."""
    return re.sub(r"[\W_]", "", name.lower())


def nouns_of(tool: Tool) -> tuple[str, ...]:
    """What it is about, the main word last. A REST operation's path says that better than its name."""
    names = [part for part in tool.path.split("/") if "{" not in part][::-1] if tool.path else [tool.name]
    return next(filter(None, map(_nouns_in, names)), ())


@lru_cache(maxsize=8_192)
def _nouns_in(name: str) -> tuple[str, ...]:
    nouns = [word for word in words_in(name) if word not in _NO_NOUNS]
    while len(nouns) > 1 and nouns[-1] in _OF_ANY_THING:
        nouns.pop()
    return tuple(nouns)


def sets_fields(tool: Tool) -> bool:
    """Whether it gives the thing that it names new values, as `add_comment` and `git_commit` do not."""
    if tool.method:
        return tool.method in ("PUT", "PATCH") or (tool.method == "POST" and tool.path.endswith("}"))
    return not _REPLACING.isdisjoint(words_in(tool.name))


def adds(tool: Tool) -> bool:
    """Whether it makes something new beside the thing that it names. POST `/comments` does, and `/close` does not."""
    if tool.method:
        return tool.method == "POST" and tool.path.rstrip("/").endswith("s")
    return not sets_fields(tool) and not _ADDING.isdisjoint(words_in(tool.name))


def deletes(tool: Tool) -> bool:
    return tool.method == "DELETE" if tool.method else not DELETING.isdisjoint(words_in(tool.name))


def is_a_version(name: str) -> bool:
    """A server that guards against lost updates wants this sent back as it was read, and then moves it on."""
    return "".join(words_in(name)[-1:]) in ("version", "revision", "rev", "etag")


def is_time_or_count(name: str, value: Any) -> bool:
    """Such a field changes when nobody has edited the thing. A number with a plural name is a count."""
    if isinstance(value, str) and _INSTANT.fullmatch(value):
        return True
    if not (words := words_in(name)) or isinstance(value, bool | list | dict):
        return False
    is_count = not _OF_A_COUNT.isdisjoint(words) or not plain(name).endswith(words[-1])
    return words[-1] in _OF_A_TIME or (isinstance(value, int) and is_count and not name[-1].isdigit())
