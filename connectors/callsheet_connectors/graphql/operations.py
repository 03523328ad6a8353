"""Makes the operation for one call. Its arguments go only as variables."""

from functools import lru_cache
from typing import Any

import msgspec
from msgspec import Struct

from callsheet_connectors.faults import Fault
from callsheet_connectors.graphql.connections import Connection, page_at
from callsheet_connectors.graphql.conventions import RootField
from callsheet_connectors.graphql.outlines import Outlines
from callsheet_connectors.graphql.selection import CURSOR_VARIABLE, PAGE_SIZE, BadSelection, goes_backward, selection_of
from callsheet_connectors.http.request import HttpRequest
from callsheet_connectors.jsontext import TooDeepError, encode
from callsheet_connectors.openapi.styles import BadArgument
from callsheet_connectors.outcomes import Listing, ToolCall

_KEPT_SELECTIONS = 128
_HEADERS = {"content-type": "application/json", "accept": "application/graphql-response+json, application/json;q=0.9"}


class Operation(Struct, frozen=True):
    body: bytes
    field: str
    is_mutation: bool = False
    connections: tuple[Connection, ...] = ()


class Operations:
    """It serves one listing."""

    def __init__(self, listing: Listing) -> None:
        self.listing, self._outlines = listing, Outlines(listing.definitions)
        self._roots = {tool["name"]: tool["graphql"] for tool in listing.tools}

        @lru_cache(_KEPT_SELECTIONS)
        def selection(tool: str, *choices: Any) -> Any:
            return selection_of(self._root_of(tool), choices[0], self._outlines, *choices[1:])

        self._selection = selection

    def of(self, call: ToolCall) -> Operation:
        """Raises BadArgument or a Fault."""
        root = self._root_of(call.tool)
        variables = dict(call.args)
        select = variables.pop(root.select, None) if root.select else None
        if strangers := variables.keys() - root.arguments.keys():
            raise BadArgument(f"It has no argument `{min(strangers)[:100]}`.")
        if not isinstance(select, str | None):
            raise BadArgument(f'`{root.select}` must be a string, such as "id title".')
        is_backward = goes_backward({name for name, value in variables.items() if value is not None})
        paged, cursor = page_at(call.address) if call.address else (None, None)
        try:
            selection = self._selection(call.tool, (select or "").strip(), is_backward, paged)
        except BadSelection as error:
            raise BadArgument(f"Its `{root.select}` cannot be used. {error}") from None
        size, is_mutation = "last" if is_backward else "first", root.operation == "mutation"
        is_sized = (
            size not in root.arguments or variables.get(size) is not None or (root.has_page_size and not is_backward)
        )
        if self._outlines.of(root.type).is_connection and not (is_sized or is_mutation):
            variables[size] = PAGE_SIZE
        passed = ", ".join(f"{name}: ${name}" for name in variables)
        declared = [f"${name}: {root.arguments[name]}" for name in variables]
        if selection.cursor_type:
            variables[CURSOR_VARIABLE] = cursor
            declared.append(f"${CURSOR_VARIABLE}: {selection.cursor_type}")
        field = root.name + f"({passed})" * bool(passed) + f" {{ {selection.text} }}" * bool(selection.text)
        query = root.operation + f"({', '.join(declared)})" * bool(declared) + f" {{ {field} }}"
        try:
            return Operation(body_of(query, variables), root.name, is_mutation, selection.connections)
        except TooDeepError:
            raise BadArgument("The arguments are nested too deeply.") from None

    def _root_of(self, tool: str) -> RootField:
        if tool not in self._roots:
            raise Fault("misconfigured", "no longer has this field in its schema")
        return msgspec.convert(self._roots[tool], RootField)


def body_of(query: str, variables: dict[str, Any]) -> bytes:
    return encode({"query": query, "variables": variables})


def post(url: str, body: bytes, headers: dict[str, str]) -> HttpRequest:
    return HttpRequest("POST", url, headers, body, _HEADERS)
