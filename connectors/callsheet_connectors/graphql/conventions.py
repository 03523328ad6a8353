"""The names that GraphQL APIs share, and what a listing keeps of a schema so that calls need not build it."""

import re
from typing import Literal

from msgspec import Struct, field

ITEMS = ("nodes", "edges", "items")  # of a connection
USER_ERRORS = re.compile(r"(?:^u|U|_u)ser(?:E|_e)rrors$")
ALIAS_MARK = "__callsheet"  # An answer's key loses this, and all that follows it.
TYPE_PREFIX = "graphql "  # of an `Outline` among a listing's definitions


class Outline(Struct, frozen=True, omit_defaults=True):
    """One type. An argument that has a default is written without its `!`."""

    kind: Literal["type", "interface", "union", "input", "enum", "scalar"]
    fields: dict[str, tuple[str, dict[str, str]]] = field(default_factory=dict)  # each one's type, and its arguments'
    members: tuple[str, ...] = ()  # the values of an enum, or the types that a union or an interface can be
    is_connection: bool = False


class RootField(Struct, frozen=True):
    """A field of Query or Mutation. A listed tool has this under `graphql`."""

    operation: Literal["query", "mutation"]
    name: str
    type: str
    arguments: dict[str, str]  # with their types
    has_page_size: bool  # whether the server has a default for `first`
    select: str  # the name of the argument that holds a selection; empty if it gives a scalar
    default: str  # selection
    for_checks: str  # a wider selection, if mutations set fields of its type that the default leaves out
    verdict: dict[str, str]  # the selections that show whether it was refused, by their keys
    words: str  # the names of what can be selected, for search


def named_in(written_type: str) -> str:
    return written_type.strip("[]!")
