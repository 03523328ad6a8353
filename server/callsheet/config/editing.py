"""Adds a server to a config, or removes one. An edit is saved only if it reads back as exactly that change."""

import json
from collections.abc import Iterator
from contextlib import suppress
from difflib import get_close_matches
from pathlib import Path
from types import ModuleType
from typing import Any

from callsheet.config.dialects import TABLES, entries_in
from callsheet.config.files import is_toml, parse_document, read_document
from callsheet.config.model import ConfigError
from callsheet.config.saving import rewrite

Place = tuple[str, ...]

_NEW_JSON = json.dumps({"mcpServers": {}, "callsheet": {"history": {"days": 7}}}, indent=2) + "\n"
_NEW_TOML = "[callsheet.history]\ndays = 7\n"
_NOT_SAFE = "{} is laid out in a way that this command cannot change safely. Nothing was changed; edit it by hand."


def add_entry(path: Path, name: str, entry: dict[str, Any], *, may_replace: bool) -> None:
    """Raises ConfigError."""

    def change(text: str) -> str:
        text = text if text.strip() else _NEW_TOML if is_toml(path, text) else _NEW_JSON
        if name in entries_in(parse_document(path, text), path):
            if not may_replace:
                raise ConfigError(f"{path} already has {name}. Choose another name, or pass --replace.")
            text = _without(path, text, name)
        document = parse_document(path, text)
        wanted = [*entries_in(document, path), name]
        for place in (*_places_in(document), (TABLES[0],), ()):
            with suppress(ConfigError, ValueError):
                edited = _editor_of(path, text).with_member(text, place, name, entry)
                after = parse_document(path, edited)
                if _table_at(after, place).get(name) == entry and sorted(entries_in(after, path)) == sorted(wanted):
                    return str(edited)
        raise ConfigError(_NOT_SAFE.format(path))

    rewrite(path, change)


def remove_entry(path: Path, name: str) -> Any:
    """Gives the entry. Raises ConfigError."""
    entries = entries_in(read_document(path), path)
    if name not in entries:
        close = get_close_matches(name, entries, 1)
        advice = f"Did you mean {close[0]}?" if close else f"It has {', '.join(entries) or 'none'}."
        raise ConfigError(f"{path} has no server named {name}. {advice}")
    rewrite(path, lambda text: _without(path, text, name))
    return entries[name]


def _without(path: Path, text: str, name: str) -> str:
    """A name can be in several tables, where the last would hide the others."""
    wanted = parse_document(path, text)
    for place in [*_places_in(wanted)] or [()]:
        if name in (table := _table_at(wanted, place)):
            del table[name]
            text = _editor_of(path, text).without_member(text, place, name)
    if all(line.strip()[:1] in ("", "#") for line in text.splitlines()):  # Nothing would show that it is TOML.
        text += f"\n[{TABLES[0]}]\n"
    after = parse_document(path, text)
    if _pruned(after) != _pruned(wanted) or name in entries_in(after, path):
        raise ConfigError(_NOT_SAFE.format(path))
    return text


def _places_in(document: dict[str, Any]) -> Iterator[Place]:
    """Where the document keeps servers. Those of other projects are left alone."""
    yield from ((key,) for key in (*TABLES, "mcp.servers") if isinstance(document.get(key), dict))
    if isinstance(_table_at(document, ("mcp",)).get("servers"), dict):
        yield "mcp", "servers"
    in_use = entries_in(document, Path())
    projects = (("projects", folder, "mcpServers") for folder in _table_at(document, ("projects",)))
    for place in (("mcp",), *projects):
        if any(_is_same_server(entry, in_use.get(name)) for name, entry in _table_at(document, place).items()):
            yield place


def _is_same_server(written: object, in_use: object) -> bool:
    """Reading a file can add filters to an entry."""
    added = ("disabled", "excludeTools")
    if not isinstance(written, dict) or not isinstance(in_use, dict):
        return False
    return all(written.get(key) is value for key, value in in_use.items() if key not in added)


def _table_at(document: dict[str, Any], place: Place) -> dict[str, Any]:
    for step in place:
        document = inner if isinstance(inner := document.get(step), dict) else {}
    return document


def _pruned(value: Any) -> Any:
    """In TOML a table that was only implied goes with its last member."""
    if not isinstance(value, dict):
        return value
    return {key: item for key, each in value.items() if (item := _pruned(each)) != {}}


def _editor_of(path: Path, text: str) -> ModuleType:
    if is_toml(path, text):
        from callsheet.config import toml_edits

        return toml_edits
    from callsheet.config import json_edits

    return json_edits
