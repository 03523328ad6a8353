"""Finds the server entries in any client's file."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from callsheet.config.filters import filtered
from callsheet.config.model import ConfigError

TABLES = ("mcpServers", "servers", "mcp_servers", "context_servers")
URL_KEYS = ("url", "serverUrl", "serverURL", "server_url", "baseUrl", "baseURL", "base_url", "uri", "endpoint")
TARGET_KEYS = ("command", *URL_KEYS, "httpUrl", "openapi", "graphql", "folder")

_SECTIONS = (*TABLES, "callsheet", "statusLine", "fileSuggestion", "telemetry", "tools", "mcp")


def entries_in(document: dict[str, Any], path: Path) -> dict[str, Any]:
    """Each server's entry by its name. Where two have one name, the project's wins. Raises ConfigError."""
    entries: dict[str, Any] = {}
    for key, table in _tables(document):
        if not isinstance(table, dict):
            raise ConfigError(f'{path}: `{key}` must be an object of servers by name, such as {{"files": {{...}}}}.')
        entries |= table
    projects = document.get("projects")
    entries |= _of_project(projects, is_only_source=not entries)
    if not entries:  # A plugin's file has its servers at the top, with nothing around them.
        entries = {name: entry for name, entry in document.items() if name not in _SECTIONS and _has_target(entry)}
    return filtered(entries, document, nearest_project(projects))


def nearest_project(projects: object) -> dict[str, Any]:
    """Claude Code's settings for the nearest folder at or above this one that has any."""
    listed = projects.items() if isinstance(projects, dict) else ()
    nearest = _of_nearest_folder({Path(folder): each for folder, each in listed})
    return nearest if isinstance(nearest, dict) else {}


def _of_nearest_folder(by_folder: dict[Path, Any]) -> Any:
    """The value for the nearest folder at or above this one, or None."""
    here = Path.cwd()
    resolved = {folder.resolve(): value for folder, value in by_folder.items() if folder.is_absolute()}
    return next((resolved[folder] for folder in (here, *here.parents) if folder in resolved), None)


def _has_target(value: object) -> bool:
    return isinstance(value, dict) and any(isinstance(value.get(key), str) for key in TARGET_KEYS)


def _tables(document: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    for key in (*TABLES, "mcp.servers"):
        if document.get(key) is not None:
            yield key, document[key]
    if isinstance(section := document.get("mcp"), dict):
        # opencode keeps servers here. VS Code and Gemini keep settings, and some versions a `servers` table.
        yield "mcp", {name: entry for name, entry in section.items() if _is_entry(entry)}
        if section.get("servers") is not None and not _is_entry(section["servers"]):
            yield "mcp.servers", section["servers"]


def _is_entry(value: object) -> bool:
    if not isinstance(value, dict):
        return False
    return any(isinstance(value.get(key), str | list) for key in (*TARGET_KEYS, "type"))


def _of_project(projects: object, *, is_only_source: bool) -> dict[str, Any]:
    """Claude Code's servers for the nearest folder at or above this one, or for the only folder that has any."""
    tables = {
        Path(folder): project["mcpServers"]
        for folder, project in (projects.items() if isinstance(projects, dict) else ())
        if isinstance(project, dict) and isinstance(project.get("mcpServers"), dict) and project["mcpServers"]
    }
    nearest = _of_nearest_folder(tables)
    return dict(nearest or (next(iter(tables.values())) if is_only_source and len(tables) == 1 else {}))
