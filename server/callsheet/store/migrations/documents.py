"""What a step of the migration is given, and what it gives back.

A step is pure. To read another document it yields that document's name, and the backend sends it in. So one step serves
both SQLite, which answers at once, and Redis, which must be awaited.
"""

import hashlib
import json
from collections.abc import Generator, Mapping
from typing import Literal, TypeVar, cast

from msgspec import Struct

from callsheet.store.base import Change, Space

T = TypeVar("T")

OldSpace = Space | Literal["undelivered"]
Name = tuple[OldSpace, str]

DAY_S = 86_400
WEEK_S = 7 * DAY_S


class Document(Struct, frozen=True):
    space: OldSpace
    key: str
    fields: Mapping[str, str]  # empty if there is no such document
    ttl_s: int | None  # what is left of its life

    def edited(self, fields: Mapping[str, str | None], gives_way: int | None = None) -> Change:
        """It keeps the document's expiry and its place in the order of creation."""
        return Change(cast(Space, self.space), self.key, fields, self.ttl_s, gives_way=gives_way)


Reading = Generator[Name, Document, T]


def as_json(value: object) -> str:
    return json.dumps(value, separators=(",", ":"))


def digest_of(value: object) -> str:
    """As formats 2 and 3 make it."""
    return digest_of_text(json.dumps(value, sort_keys=True, separators=(",", ":")))


def digest_of_text(text: str) -> str:
    return hashlib.blake2b(text.encode(), digest_size=16).hexdigest()
