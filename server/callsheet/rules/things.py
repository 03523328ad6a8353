"""Which thing a call names, and which values it shares with others, as far as its arguments show."""

import re
from collections.abc import Iterator
from typing import Any

Named = tuple[str, str]  # an argument's name, and its value as text

_ID = re.compile(r"(?:^|[_-])(?i:u?u?ids?|numbers?|keys?|paths?|sku)$|[a-z](?:Ids?|IDs?|Number|Key|Path)$")
_NAME = re.compile(r"(?:^|[_-])(?i:(?:file|user)?name|email|slug|title|to|url)$|[a-z](?:Name|Email|Url)$")
_MAX_VALUES = 1_000
_LONGEST_VALUE = 2_000


def ids_in(args: Any) -> frozenset[Named]:
    """The arguments that say which thing is meant. A name, which a write can set, counts only without an id."""
    values = list(_scalars_in(args))
    ids = [(name, str(value)) for name, value in values if _ID.search(name)]
    return frozenset(ids or ((name, str(value)) for name, value in values if _NAME.search(name)))


def named_values_in(args: Any) -> frozenset[Named]:
    """Its texts, and its numbers that are ids. Other numbers are too often equal by chance."""
    return frozenset(
        (name, str(value)) for name, value in _scalars_in(args) if isinstance(value, str) or _ID.search(name)
    )


def values_in(args: Any) -> frozenset[str]:
    """The same without their names. A path also counts as its last part."""
    values = {value for _, value in named_values_in(args)}
    return frozenset(values | {value.replace("\\", "/").rpartition("/")[2] for value in values}) - {""}


def _scalars_in(args: Any) -> Iterator[tuple[str, str | int | float]]:
    """At any depth, since a write often holds in a body or a list what another call takes directly."""
    pending: list[tuple[str, Any]] = [("", args)]
    for name, value in pending:
        if isinstance(value, dict | list):
            members = value.items() if isinstance(value, dict) else ((name, item) for item in value)
            pending += (member for member, _ in zip(members, range(_MAX_VALUES - len(pending)), strict=False))
        elif isinstance(value, str):
            if 0 < len(value) <= _LONGEST_VALUE:
                yield name, value
        elif value is not None and not isinstance(value, bool):
            yield name, value
