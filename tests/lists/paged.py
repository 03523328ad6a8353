"""A list of 23 rows, of which no server gives more than five at a time, and a walk through it with no gateway."""

from urllib.parse import parse_qsl, urlsplit

from callsheet.catalog.tool import Tool
from callsheet.lists.items import value_at
from callsheet.lists.walk import Walk
from callsheet.lists.ways import Page
from callsheet_connectors.addresses import is_within, links_in, resolved
from callsheet_connectors.spec import NamedPaging

HERE = "https://api.example/v1/rows"
ROWS = [{"id": n} for n in range(1, 24)]
_MAX_CALLS = 30


def rows(start, of=ROWS):
    return of[int(start) : int(start) + 5]


def numbered(page, of=ROWS):
    """The count is from 1."""
    return rows(5 * (max(int(page), 1) - 1), of)


def more(start):
    return int(start) + 5 < len(ROWS)


def after(start):
    return str(int(start) + 5) if more(start) else None


def if_more(start, **members):
    return members if more(start) else {}


def schema_of(parameters):
    """`parameters` is like "cursor limit#", where # marks an integer and a dot a member of an object."""
    schema = {"type": "object", "properties": {}}
    for written in parameters.split():
        *outer, name = written.split(".")
        level = schema
        for each in outer:
            level = level["properties"].setdefault(each, {"type": "object", "properties": {}})
        level["properties"][name.rstrip("#")] = {"type": "integer" if name.endswith("#") else "string"}
    return schema


def tool_of(parameters):
    return Tool.from_listing("api", {"name": "list", "inputSchema": schema_of(parameters)})


def answered(server, args):
    """A server is a function of the arguments, which gives a body, or a body and headers."""
    given = server(**args)
    body, headers = given if isinstance(given, tuple) else (given, {})
    return body, {name: str(text) for name, text in headers.items()}


def walked(parameters, server, args=None, **named):
    """The items, or why the list is not whole; and the number of calls."""
    walk = Walk(tool_of(parameters), args or {}, NamedPaging(**named) if named else None, needs_items=True)
    ask, items = walk.first, []
    for calls in range(1, _MAX_CALLS):
        body, headers = answered(server, dict(parse_qsl(urlsplit(ask.address).query)) if ask.address else ask.args)
        links = (resolved(HERE, to) for relation, to, _ in links_in(headers.get("link", "")) if relation == "next")
        link = next((each for each in links if is_within(each, HERE)), None)
        taken = walk.take(Page(ask, body, headers, ask.address or HERE, link))
        if taken.why_incomplete:
            return taken.why_incomplete, calls
        if taken.is_kept and taken.found.path is not None:
            kept = (each for at, each in enumerate(value_at(body, taken.found.path) or ()) if at not in taken.repeated)
            items += [each["node"] if taken.found.are_edges else each for each in kept]
        if (ask := taken.next) is None:
            return items, calls
    raise AssertionError("The walk does not end.")
