"""For a tool that needs an id, the tool of its connector that lists or searches such things."""

import re
from collections.abc import Iterator

from callsheet.catalog.actions import action_of, is_a_tools_verb
from callsheet.catalog.keywords import Segment
from callsheet.catalog.refs import listed
from callsheet.catalog.terms import terms_of
from callsheet.catalog.tool import Tool

_ID = re.compile(r"(?:^|[_-])(?i:[gu]?u?ids?|gid|iid|number|index)$|(?<=[a-z])(?:Ids?|IDs?|Number)$")
_PLACEHOLDER = re.compile(r"\{[^{}]*\}")
_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])")
_MAX_ARGUMENTS = 20
_MAX_CANDIDATES = 300


def finder_for(tool: Tool, segment: Segment) -> Tool | None:
    """Of the innermost thing, if it needs several ids. That finder's signature shows what it needs in turn."""
    for argument in reversed(_ids_needed_by(tool)):
        collection = tool.path.partition(f"/{{{argument}}}")[0] if f"/{{{argument}}}" in tool.path else ""
        for thing in _things_named_by(tool, argument, collection):
            holders = min((segment.postings.get(term, {}) for term in thing), key=len)
            best = sorted(holders, key=holders.__getitem__, reverse=True)[:_MAX_CANDIDATES]
            if found := _plainest([segment.tools[at] for at in best], tool, argument, thing, collection):
                return found
    return None


def _plainest(candidates: list[Tool], tool: Tool, argument: str, thing: set[str], collection: str) -> Tool | None:
    """The read at the thing's own path, or else the list whose name says least besides."""
    route = _PLACEHOLDER.sub("{}", collection)
    reads = (each for each in candidates if collection and each.method.upper() == "GET")
    if at_its_path := next((each for each in reads if _PLACEHOLDER.sub("{}", each.path.rstrip("/")) == route), None):
        return at_its_path
    own, nouns = _nouns_of(tool) | thing, {each: _nouns_of(each) for each in candidates if each is not tool}
    named = [each for each, said in nouns.items() if thing <= said and len(said - own) <= 1 and _gives_many(each)]
    named.sort(key=lambda each: (len(nouns[each] - own), len(nouns[each]), each.is_deprecated))
    outer_ids = set(_ids_needed_by(tool)) - {argument}
    return next((each for each in named if outer_ids.issuperset(_ids_needed_by(each))), None)


def _ids_needed_by(tool: Tool) -> list[str]:
    """Outermost first, as far as a path tells."""
    schema = tool.bare_input_schema()
    properties = schema["properties"] if isinstance(schema.get("properties"), dict) else {}
    names = [name for name in listed(schema.get("required"))[:_MAX_ARGUMENTS] if isinstance(name, str)]

    def is_opaque(name: str) -> bool:
        part = properties.get(name)
        return isinstance(part, dict) and part.get("format") == "uuid"

    ids = [name for name in names if _ID.search(name) or is_opaque(name)]
    return sorted(ids, key=lambda name: tool.path.find(f"{{{name}}}"))


def _things_named_by(tool: Tool, argument: str, collection: str) -> Iterator[set[str]]:
    """The terms for what the id is of, by each sign in turn."""
    signs = [_terms_in(collection.rpartition("/")[2]), _terms_in(_ID.sub("", argument)), _terms_in(tool.name)[-1:]]
    return (set(terms) for terms in signs[: 2 if collection else 3] if terms)


def _nouns_of(tool: Tool) -> set[str]:
    return {term for term in _terms_in(tool.name) if not is_a_tools_verb(term)}


def _terms_in(name: str) -> list[str]:
    """Without the term for a whole camel-case name."""
    return terms_of(_HUMP.sub(" ", name))


def _gives_many(tool: Tool) -> bool:
    """A GraphQL field, and many a tool, has only a plural to say so."""
    action = action_of(tool)
    return action == "list" or (action in ("get", None) and tool.declared_read_only and tool.name.endswith("s"))
