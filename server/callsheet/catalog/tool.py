"""One downstream tool."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from callsheet.catalog.definitions import Definitions
from callsheet.catalog.paging import PagingArguments
from callsheet.catalog.unlisted import ListedNames
from callsheet.catalog.validation import Checker

ListedSchema = Mapping[str, Any] | str  # An API's are JSON text, which refers to the listing's definitions.

_NO_DEFINITIONS = Definitions({})


@dataclass(frozen=True, eq=False)
class Tool:
    connector: str
    name: str
    address: str
    title: str
    description: str
    listed_input: ListedSchema
    listed_output: ListedSchema | None
    declared_read_only: bool
    says_what_it_does: bool = False  # whether it has either of the hints that tell a read from a write
    is_deprecated: bool = False
    definitions: Definitions = _NO_DEFINITIONS
    is_idempotent: bool = False
    method: str = ""  # This and the next are a REST operation's.
    path: str = ""  # Its placeholders have the names of their arguments.
    is_open_world: bool = False
    sent_as_text: tuple[str, ...] = ()  # the arguments that go in a path, a query, a header or a form
    links_pages: bool = False  # whether its description says that an answer leads to the next page
    shows_files: bool = False  # whether its every answer says which bytes it was read from
    graphql: Mapping[str, Any] | None = None  # a GraphQL field's `RootField`

    @classmethod
    def from_listing(
        cls, connector: str, listed: Mapping[str, Any], definitions: Definitions = _NO_DEFINITIONS
    ) -> "Tool":
        hints = listed.get("annotations") or {}
        title = listed.get("title") or hints.get("title")
        described = listed if isinstance(listed.get("inputSchema"), str) else {}  # No MCP server can claim these.
        method, path = described.get("operation", ("", ""))
        return cls(
            connector,
            listed["name"],
            f"{connector}.{listed['name']}",
            title if isinstance(title, str) else "",
            listed.get("description") or "",
            listed.get("inputSchema") or {},
            listed.get("outputSchema") or None,
            hints.get("readOnlyHint") is True and hints.get("destructiveHint") is not True,
            "readOnlyHint" in hints or hints.get("destructiveHint") is True,
            listed.get("deprecated") is True,
            definitions,
            hints.get("idempotentHint") is True,
            method,
            path,
            hints.get("openWorldHint") is True,
            tuple(described.get("sentAsText", ())),
            described.get("linksPages") is True,
            described.get("showsFiles") is True,
            described.get("graphql"),
        )

    @property
    def is_generated(self) -> bool:
        """Whether it was made from an API's description. Such tools are many, alike, and have large types."""
        return isinstance(self.listed_input, str)

    @property
    def args_for_checks(self) -> dict[str, str]:
        """What Callsheet's own reads add to a key, so that they show all that a write could set."""
        wider = self.graphql and self.graphql["for_checks"]
        return {self.graphql["select"]: wider} if self.graphql and wider else {}

    @property
    def pages(self) -> bool:
        return self.links_pages or self.paging.are_there

    @cached_property
    def paging(self) -> PagingArguments:
        return PagingArguments(self.input_schema)

    @cached_property
    def input_schema(self) -> Mapping[str, Any]:
        return self._completed(self.listed_input)

    @cached_property
    def output_schema(self) -> Mapping[str, Any] | None:
        return self._completed(self.listed_output) if self.listed_output else None

    @cached_property
    def has_defaults(self) -> bool:
        return '"default"' in json.dumps(self.input_schema)

    @cached_property
    def checker(self) -> Checker:
        return Checker(self.input_schema)

    @cached_property
    def listed_names(self) -> ListedNames:
        return ListedNames(self.input_schema)

    def bare_input_schema(self) -> Any:
        """Without the shared definitions. It is not kept, so indexing every tool leaves nothing behind."""
        return json.loads(self.listed_input) if isinstance(self.listed_input, str) else self.listed_input

    def _completed(self, schema: ListedSchema) -> Mapping[str, Any]:
        return self.definitions.completed(schema) if isinstance(schema, str) else schema
