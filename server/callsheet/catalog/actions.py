"""What a tool does, and what a request asks for, in kinds that do not depend on the choice of an English verb."""

import re
from functools import cache
from typing import Literal

from callsheet.catalog.terms import terms_of
from callsheet.catalog.tool import Tool

Action = Literal["list", "get", "create", "update", "delete"]

# The verbs that tools are named with.
_VERBS: dict[Action, str] = {
    "list": "list search find query",
    "get": "get read fetch retrieve show view describe download",
    "create": "create add insert post",
    "update": "update edit modify set patch replace put write",
    "delete": "delete remove destroy clear",
}
# A request has more words for each, and some of them can mean either of two.
_ALSO_ASKED_WITH: dict[Action, str] = {
    "list": "enumerate browse look count show get fetch retrieve view see",
    "get": "look see inspect open",
    "create": "make open start publish submit send upload attach register write save",
    "update": "change rename close reopen move mark assign archive save configure",
    "delete": "drop erase revoke discard purge kill stop end",
}
_OF_METHOD: dict[str, Action] = {"POST": "create", "PUT": "update", "PATCH": "update", "DELETE": "delete"}
_NAMES_ONE = re.compile(r"\}/?$")


def action_of(tool: Tool) -> Action | None:
    named = list(filter(None, map(_named_actions().get, terms_of(tool.name))))
    if tool.method.upper() == "GET":
        gives_many = "list" in named or (not _NAMES_ONE.search(tool.path) and tool.path.rstrip("/").endswith("s"))
        return "list" if gives_many else "get"
    return named[0] if named else _OF_METHOD.get(tool.method.upper())


def is_a_tools_verb(term: str) -> bool:
    return term in _named_actions()


def actions_asked_by(term: str) -> frozenset[Action]:
    """Empty unless it is a well-known verb."""
    return _asked_actions().get(term, frozenset())


@cache
def _named_actions() -> dict[str, Action]:
    return {term: action for action, verbs in _VERBS.items() for term in terms_of(verbs)}


@cache
def _asked_actions() -> dict[str, frozenset[Action]]:
    terms = {action: terms_of(f"{verbs} {_ALSO_ASKED_WITH[action]}") for action, verbs in _VERBS.items()}
    return {term: frozenset(each for each in terms if term in terms[each]) for some in terms.values() for term in some}
