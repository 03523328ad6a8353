"""Finds and describes tools for one caller."""

from collections.abc import Container, Mapping
from typing import Any

from msgspec import Struct

from callsheet.catalog.declarations import declaration_of_global
from callsheet.catalog.signatures import signature
from callsheet.catalog.tool import Tool
from callsheet.core.arguments import flag_in, text_in, whole_number_in
from callsheet.core.policy import Policy
from callsheet.core.problems import CallRefused, Problem, quoted
from callsheet.directory.directory import Directory
from callsheet.programs.program import CONNECTOR
from callsheet.programs.shelf import NO_PROGRAMS, Shelf

_PAGED = " // paged: .all(args) gives the items of all pages"
_MAX_QUERY_LENGTH = 10_000
_BRIEF_DESCRIPTION_LENGTH = 240
_FULL_DESCRIPTION_LENGTH = 8_000


class Query(Struct, frozen=True):
    text: str = ""
    connector: str | None = None
    limit: int | None = None
    offset: int = 0
    full: bool = False


def query_from(arguments: Mapping[str, Any]) -> Query:
    """Raises CallRefused."""
    limit, offset = whole_number_in(arguments, "limit", 1), whole_number_in(arguments, "offset", 0) or 0
    text = (text_in(arguments, "query") or "")[:_MAX_QUERY_LENGTH]
    return Query(text, text_in(arguments, "connector"), limit, offset, flag_in(arguments, "full"))


class Found(Struct, frozen=True):
    page: list[Tool]
    total: int
    lacking: list[str]  # connectors whose tools are not known
    notice: str | None


class Search:
    def __init__(self, directory: Directory, policy: Policy, shelf: Shelf = NO_PROGRAMS) -> None:
        self.directory, self.policy = directory, policy
        self.shelf = NO_PROGRAMS if directory.find_connector(CONNECTOR) else shelf

    def is_saved(self, connector: str | None) -> bool:
        return connector == CONNECTOR and self.directory.find_connector(CONNECTOR) is None

    async def find(self, query: Query, limit: int, *, unstarted: Container[str] = ()) -> Found:
        """`unstarted` connectors are not connected to, even if their tools are not known. Raises CallRefused."""
        directory, only, notice = self.directory, query.connector, None
        if only is not None and not self.is_saved(only):
            only = directory.connector(only).name
        names = [name for name in directory.connectors if only in (None, name)]
        await directory.settle(name for name in names if name not in unstarted)
        lacking = [name for name in names if directory.members[name].listing is None]
        catalog = self.shelf.joined_to(directory.catalog)
        if only is not None and catalog.connectors.get(only) is None:
            return Found([], 0, lacking, None)
        if query.text.strip():
            ranked = await catalog.search(query.text, only)
            tools, notice = ranked.tools, ranked.notice
        else:
            tools = list(catalog.tools() if only is None else catalog.tools_of(only))
        page = tools[query.offset : query.offset + limit]
        await directory.shapes.load({tool.connector for tool in page} & directory.connectors.keys())
        return Found(page, len(tools), lacking, notice)

    async def describe(self, address: str) -> dict[str, Any]:
        """Raises CallRefused."""
        directory = self.directory
        connector, _, name = address.removeprefix("tools.").partition(".")
        if self.is_saved(connector) and not any(directory.catalog.readings(address)):
            saved = self.shelf.tool_named(name)
            code = {} if self.policy.verdict(saved) == "deny" else {"code": self.shelf.programs[saved.name].code}
            return self.entry(saved, full=True) | {"inputSchema": saved.input_schema} | code
        readings = list(directory.catalog.readings(address)) or list(
            directory.catalog.readings(address.removeprefix("tools."))
        )
        if not readings and (declared := declaration_of_global(address)):
            return {"address": address, "signature": declared}
        if not readings:
            if "." in address:
                raise CallRefused(directory.no_tool(*address.split(".", 1)))
            suggestions = tuple(directory.catalog.suggest("", address))
            message = f'{quoted(address)} is not an address. Write "<connector>.<tool>".'
            raise CallRefused(Problem("unknown_tool", message, suggestions=suggestions))
        known = next(filter(None, (directory.peek(*reading) for reading in readings)), None)
        tool = known or (await directory.resolve(*readings[-1]))[1]
        await directory.shapes.load({tool.connector})
        schemas = {"inputSchema": tool.input_schema} | (
            {"outputSchema": tool.output_schema} if tool.output_schema else {}
        )
        return self.entry(tool, full=True) | schemas

    def entry(self, tool: Tool, *, full: bool) -> dict[str, Any]:
        description = tool.description or tool.title
        verdict: str = self.policy.verdict(tool)
        verdict = "rules" if verdict == "allow" and self.policy.has_rules(tool) else verdict
        program = self.shelf.programs[tool.name] if self.is_saved(tool.connector) else None
        is_paged = program is None and self.policy.is_read(tool) and self._pages(tool)
        return {
            "address": tool.address,
            "name": tool.name,
            "connector": tool.connector,
            "description": description[:_FULL_DESCRIPTION_LENGTH]
            if full
            else brief(description, _BRIEF_DESCRIPTION_LENGTH),
            "signature": signature(tool, self.directory.shapes.shape(tool), full=full) + _PAGED * is_paged,
            "readOnly": self.policy.is_read(tool) and (program is None or program.is_read_only),
            **({} if verdict == "allow" else {"policy": verdict}),
        }

    def _pages(self, tool: Tool) -> bool:
        return tool.pages or tool.name in self.directory.connectors[tool.connector].spec.paging


def brief(text: str, max_length: int) -> str:
    """On one line, and cut at the end of a sentence or a word."""
    line = " ".join(text[: 8 * max_length].split())
    if len(line) <= max_length:
        return line
    sentences = line[:max_length].rpartition(". ")[0]
    if len(sentences) > max_length // 3:
        return sentences + ". …"
    return (line[:max_length].rpartition(" ")[0] or line[:max_length]) + "…"
