"""The connectors and their tools, as one caller has them under one config."""

import asyncio
import contextlib
from collections.abc import Iterable, Mapping

from callsheet.catalog.catalog import Catalog
from callsheet.catalog.meanings import Meanings
from callsheet.catalog.names import Spellings, by_likeness
from callsheet.catalog.shapes import Shape
from callsheet.catalog.tool import Tool
from callsheet.core.problems import CallRefused, Problem, quoted
from callsheet.directory.member import Member
from callsheet.directory.pacing import Pace
from callsheet_connectors import clock
from callsheet_connectors.connector import Connector

_LISTING_WAIT_S = 5
_RENEWAL_WAIT_S = 0.5
_POLL_S = 0.01
_MAX_NAMED = 20


class Shapes:
    """Leads to the learned shapes of each tool's member."""

    def __init__(self, members: Mapping[str, Member]) -> None:
        self._members = members

    def note(self, tool: Tool, value_json: str) -> None:
        self._members[tool.connector].shapes.note(tool, value_json)

    def shape(self, tool: Tool) -> Shape | None:
        """A saved program has no member."""
        return member.shapes.shape(tool.name) if (member := self._members.get(tool.connector)) else None

    async def load(self, connectors: Iterable[str]) -> None:
        for name in connectors:
            await self._members[name].shapes.load()


class Directory:
    def __init__(self, members: Mapping[str, Member], paces: Mapping[str, Pace], meanings: Meanings | None) -> None:
        self.members, self.paces, self.meanings = members, paces, meanings
        self.connectors: Mapping[str, Connector] = {name: member.connector for name, member in members.items()}
        self.catalog = Catalog(members, meanings)
        self.shapes = Shapes(members)
        self._has_recalled = not members
        for member in members.values():
            member.show_in(self.catalog)

    async def recall(self) -> None:
        """A caller's own members look up their stored listings only now. After the first time it does not suspend."""
        if not self._has_recalled:
            if pending := [task for member in self.members.values() if not (task := member.recall()).done()]:
                await asyncio.wait(pending)
            self._has_recalled = True

    def peek(self, connector: str, name: str) -> Tool | None:
        """What a call would reach, as far as is known now."""
        exact = self.catalog.connectors.get(connector)
        return None if exact is None else self.catalog.tools_of(exact).get(name)

    def find_connector(self, spelled: str) -> Connector | None:
        exact = self.catalog.connectors.get(spelled)
        return None if exact is None else self.connectors[exact]

    def note_write(self, connector: str, chain: str) -> None:
        self.members[connector].last_write = chain, clock.now() * 1000

    def was_written_since(self, connector: str, since_ms: int, *, but_by: str) -> bool:
        """Whether the latest write of this gateway to a connector was another chain's, and came after that time."""
        chain, at_ms = self.members[connector].last_write or (but_by, 0)
        return chain != but_by and at_ms >= since_ms

    def connector(self, spelled: str) -> Connector:
        """Raises CallRefused."""
        if (exact := self.catalog.connectors.get(spelled)) is None:
            raise CallRefused(Problem("unknown_tool", self._no_connector(spelled)))
        return self.connectors[exact]

    async def resolve(self, spelled_connector: str, name: str) -> tuple[Connector, Tool]:
        """Connect, and find the tool in a current listing. Raises CallRefused."""
        if (exact := self.catalog.connectors.get(spelled_connector)) is None:
            await self.settle(self.connectors)
            raise CallRefused(self.no_tool(spelled_connector, name))
        connector = self.connectors[exact]
        failure = await connector.ready()
        tool = self.peek(exact, name)
        if failure is None and tool is None:
            failure = await connector.refresh()
            tool = self.peek(exact, name)
        if failure is not None:
            raise CallRefused(Problem.from_failure(failure, tool.address if tool else f"{exact}.{name}"))
        if tool is None:
            raise CallRefused(self.no_tool(exact, name))
        return connector, tool

    def no_tool(self, connector: str, name: str) -> Problem:
        owner = self.find_connector(connector)
        left_out = Spellings(owner.listing.left_out if owner and owner.listing else {})
        if reason := left_out.get(name):
            message = f"{quoted(f'{connector}.{name}')} is left out of its API's tools: {reason}."
            return Problem("unknown_tool", message, hints=("Tell the person, who can mend the description.",))
        suggestions = tuple(self.catalog.suggest(connector, name))
        message = f"No tool {quoted(f'{connector}.{name}')}."
        if suggestions:
            message += f" Did you mean {quoted(suggestions[0])}?"
        elif self.catalog.connectors.get(connector) is None:
            message += f" {self._no_connector(connector)}"
        hint = "Find tools with search_tools, or with await search(query) in a program."
        return Problem("unknown_tool", message, hints=(hint,), suggestions=suggestions)

    async def settle(self, names: Iterable[str]) -> list[str]:
        """Give connectors with no listing their first few seconds, and name those that still have none.

        A listing whose time is up gets a moment to be renewed.
        """
        await self.recall()
        names = list(names)
        if stale := [self.connectors[name] for name in names if self.connectors[name].status.is_listing_stale]:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(asyncio.gather(*(each.ready() for each in stale)), _RENEWAL_WAIT_S)
        lacking = {name: self.members[name] for name in names if self.members[name].listing is None}
        for member in lacking.values():
            member.start()
        while any(
            self.is_starting(name) and clock.monotonic() < (member.started_at or 0) + _LISTING_WAIT_S
            for name, member in lacking.items()
        ):
            await asyncio.sleep(_POLL_S)
        return [name for name, member in lacking.items() if member.listing is None]

    async def connect_all(self, timeout_s: float = _LISTING_WAIT_S) -> None:
        """For a command that ends at once, and would otherwise only ever show the listings from last time."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(timeout_s):
                await asyncio.gather(*(connector.ready() for connector in self.connectors.values()))

    def is_starting(self, name: str) -> bool:
        return self.connectors[name].status.state == "starting"

    def _no_connector(self, spelled: str) -> str:
        message = f"There is no connector {quoted(spelled)}."
        if alike := by_likeness(spelled, self.connectors):
            return f"{message} Did you mean {quoted(alike[0][1])}?"
        names = ", ".join(list(self.connectors)[:_MAX_NAMED]) + ", …" * (len(self.connectors) > _MAX_NAMED)
        return f"{message} The connectors are {names}." if names else f"{message} The config lists none."
