"""The tools that `expose` lists beside Callsheet's own. A call of one is a run of one line."""

import hashlib
import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from itertools import count
from typing import Any

from cachetools import LRUCache
from msgspec import Struct

from callsheet.catalog.catalog import Catalog
from callsheet.catalog.tool import Tool
from callsheet.core.policy import Caller, Policy, matches
from callsheet.directory.directory import Directory
from callsheet.gateway.opening import Resources
from callsheet.gateway.requests import one_line_program
from callsheet.programs.program import CONNECTOR
from callsheet.programs.shelf import NO_PROGRAMS, Shelf

_MAX_NAME_LENGTH = 64  # Model providers take no more, and only letters, digits, _ and -.
_ARGUMENT_NAME = re.compile(r"[\w.-]{1,64}", re.ASCII)
_MAX_KEPT_LISTS = 64
_PASSED_HINTS = ("destructiveHint", "idempotentHint", "openWorldHint")


class DirectTool(Struct, frozen=True):
    name: str
    tool: Tool
    hints: Mapping[str, bool]  # its server's
    may_write: bool = False  # It is a saved program that is not known to only read.

    def is_read(self, policy: Policy) -> bool:
        return policy.is_read(self.tool) and not self.may_write

    def as_run(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        """The arguments of the execute tool that does the same."""
        real = {shown: name for name, shown in _shown_names(self.tool.input_schema).items()}
        inputs = {real.get(name, name): value for name, value in arguments.items()}
        return {"code": one_line_program(self.tool.connector, self.tool.name), "inputs": inputs}

    def listed(self, policy: Policy) -> dict[str, Any]:
        """It has no output schema, since its result is an envelope."""
        tool, is_read = self.tool, self.is_read(policy)
        hints = {**self.hints, "readOnlyHint": is_read} | ({"destructiveHint": False} if is_read else {})
        named = {"name": self.name} | ({"title": tool.title} if tool.title else {})
        return named | {
            "description": tool.description,
            "inputSchema": _listable(tool.input_schema),
            "annotations": hints,
        }


class DirectTools:
    def __init__(self, resources: Resources, own_names: Collection[str]) -> None:
        self._resources, self._own_names = resources, own_names
        self._kept: LRUCache[tuple[int, tuple[str, ...]], dict[str, DirectTool]] = LRUCache(_MAX_KEPT_LISTS)

    async def listed_for(self, caller: Caller, *, waits: bool) -> list[dict[str, Any]]:
        """With `waits`, connectors whose tools are not known yet get their first few seconds."""
        tools, policy = await self._of(caller, waits=waits), caller.policy
        return [each.listed(policy) for each in tools.values() if policy.verdict(each.tool) != "deny"]

    async def find(self, caller: Caller, name: str) -> DirectTool | None:
        return (await self._of(caller, waits=False)).get(name) or (await self._of(caller, waits=True)).get(name)

    async def _of(self, caller: Caller, *, waits: bool) -> dict[str, DirectTool]:
        """Names do not depend on policy, so a change of policy never gives one to another tool."""
        patterns, directories = self._resources.live.settings.expose, self._resources.directories
        if not patterns:
            return {}
        release = directories.hold(directory := directories.of(caller.name))
        try:
            if waits:
                wanted = (name for name in directory.connectors if _could_match(patterns, name))
                await directory.settle(name for name in wanted if not caller.policy.denies_all_of(name))
            shelf = await directories.shelves.of(caller.name) if _could_match(patterns, CONNECTOR) else NO_PROGRAMS
        finally:
            release()
        catalog = shelf.joined_to(directory.catalog)
        if (key := (catalog.version, patterns)) not in self._kept:
            self._kept[key] = self._matching(patterns, catalog, directory, shelf)
        return self._kept[key]

    def _matching(
        self, patterns: tuple[str, ...], catalog: Catalog, directory: Directory, shelf: Shelf
    ) -> dict[str, DirectTool]:
        tools = [tool for tool in catalog.tools() if matches(patterns, tool.address)]
        hints = {
            (name, listed["name"]): listed.get("annotations") or {}
            for name in {tool.connector for tool in tools}
            if name in directory.members and (listing := directory.members[name].listing)
            for listed in listing.tools
        }
        direct = {}
        for name, tool in zip(names_of(tools, self._own_names), tools, strict=True):
            given = hints.get((tool.connector, tool.name), {})
            may_write = tool.connector not in directory.members and not shelf.programs[tool.name].is_read_only
            passed = {hint: given[hint] for hint in _PASSED_HINTS if isinstance(given.get(hint), bool)}
            direct[name] = DirectTool(name, tool, passed, may_write)
        return direct


def names_of(tools: Sequence[Tool], taken: Collection[str]) -> list[str]:
    """`connector_tool`. If that is too long, or not one tool's alone, it ends in a digest of the tool's address."""
    plain = [re.sub(r"[^\w-]", "_", f"{tool.connector}_{tool.name}", flags=re.ASCII) for tool in tools]
    uses = Counter([*plain, *taken])
    marked = [_with_digest(name, tool) for name, tool in zip(plain, tools, strict=True)]
    uses.update(marked)  # A server could name one tool after another's digest.
    return [
        name if uses[name] == 1 and len(name) <= _MAX_NAME_LENGTH else other
        for name, other in zip(plain, marked, strict=True)
    ]


def _with_digest(name: str, tool: Tool) -> str:
    digest = hashlib.blake2b(ascii((tool.connector, tool.name)).encode(), digest_size=4).hexdigest()
    return f"{name[: _MAX_NAME_LENGTH - len(digest) - 1]}_{digest}"


def _could_match(patterns: Sequence[str], connector: str) -> bool:
    starts = (re.split(r"[*?\[]", pattern, maxsplit=1)[0] for pattern in patterns)
    return any(start.startswith(f"{connector}.") or f"{connector}.".startswith(start) for start in starts)


def _shown_names(schema: Mapping[str, Any]) -> dict[str, str]:
    """For each argument, a name that model providers take. One that they do not would cost the client its session."""
    names = list(properties) if isinstance(properties := schema.get("properties"), dict) else []
    shown = {name: name for name in names if _ARGUMENT_NAME.fullmatch(name)}
    for name in (name for name in names if name not in shown):
        spelled = name.replace("<", "_lt").replace(">", "_gt").replace("=", "_eq")
        stem = re.sub(r"[^\w.-]+", "_", spelled, flags=re.ASCII).strip("_")[: _MAX_NAME_LENGTH - 4] or "argument"
        shown[name] = next(each for n in count(1) if (each := f"{stem}_{n}" if n > 1 else stem) not in shown.values())
    return shown


def _listable(schema: Mapping[str, Any]) -> dict[str, Any]:
    """Clients refuse a whole list for one malformed schema. The call is still checked against the real one."""
    properties, required = schema.get("properties"), schema.get("required")
    listable = {key: value for key, value in schema.items() if key not in ("properties", "required")}
    listable["type"], shown = "object", _shown_names(schema)
    described = properties.items() if isinstance(properties, dict) else ()
    listable["properties"] = {shown[name]: each if isinstance(each, dict) else {} for name, each in described}
    if isinstance(required, list):
        listable["required"] = [shown.get(name, name) for name in required if isinstance(name, str)]
    return listable
