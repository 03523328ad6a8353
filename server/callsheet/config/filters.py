"""What a client's file says, outside a server's own entry, about which servers and tools the person has turned off."""

from collections.abc import Iterator
from fnmatch import fnmatchcase
from typing import Any


def filtered(entries: dict[str, Any], document: dict[str, Any], project: dict[str, Any]) -> dict[str, Any]:
    """The entries, with those settings moved into them as `disabled` and `excludeTools`."""
    section = _table(document.get("mcp"))
    off = {*servers_turned_off(document), *servers_turned_off(project), *_names(section.get("excluded"))}
    off.update(_names(document.get("excludeMCPServers")))
    allowed = section.get("allowed", document.get("allowMCPServers"))  # Gemini CLI, and its older spellings
    result = {}
    for name, entry in entries.items():
        if isinstance(entry, dict):
            if name in off or (isinstance(allowed, list) and name not in allowed):
                entry = entry | {"disabled": True}
            own = entry.get("excludeTools") or []  # One that is no list is left for the entry's reader to refuse.
            if isinstance(own, list) and (excluded := list(_tools_turned_off(name, document))):
                entry = entry | {"excludeTools": [*own, *excluded]}
        result[name] = entry
    return result


def servers_turned_off(settings: dict[str, Any]) -> list[str]:
    """As Claude Code lists them, for a project or in a settings file."""
    return [*_names(settings.get("disabledMcpServers")), *_names(settings.get("disabledMcpjsonServers"))]


def _tools_turned_off(server: str, document: dict[str, Any]) -> Iterator[str]:
    """opencode names a tool `server_tool`, Claude Code `mcp__server__tool`, and Gemini CLI `server__tool` or `tool`."""
    patterns = [name for name, is_on in _table(document.get("tools")).items() if is_on is False]
    patterns += [name for name, verdict in _table(document.get("permission")).items() if verdict == "deny"]
    for pattern in patterns:
        if pattern.startswith(f"{server}_"):
            yield pattern.removeprefix(f"{server}_")
        elif pattern != "*" and pattern.endswith("*") and fnmatchcase(server, pattern):
            yield "*"
    for rule in _names(_table(document.get("permissions")).get("deny")):
        if rule == f"mcp__{server}" or rule.startswith(f"mcp__{server}__"):
            yield rule.removeprefix(f"mcp__{server}").removeprefix("__") or "*"
        elif rule.startswith("mcp__") and "*" in rule:
            servers, _, tools = rule.removeprefix("mcp__").partition("__")
            if fnmatchcase(server, servers):
                yield tools or "*"
    for name in (*_names(document.get("excludeTools")), *_names(_table(document.get("tools")).get("exclude"))):
        yield name.removeprefix(f"{server}__").removeprefix(f"mcp_{server}_")


def _table(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _names(value: object) -> list[str]:
    return [each for each in value if isinstance(each, str)] if isinstance(value, list) else []
