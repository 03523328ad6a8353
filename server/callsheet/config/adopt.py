"""Gathers the servers of the clients on this machine into a Callsheet config. No client's file is changed."""

import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from msgspec import Struct, field

from callsheet.config.clients import Client, claude_code_settings, known_clients
from callsheet.config.dialects import TARGET_KEYS, entries_in, nearest_project
from callsheet.config.entries import connector_of, is_enabled
from callsheet.config.files import read_document, read_text
from callsheet.config.filters import filtered
from callsheet.config.model import ConfigError
from callsheet.config.nesting import config_started_by
from callsheet.config.past_servers import PastServers
from callsheet.config.placeholders import Filler
from callsheet.config.project_trust import is_approved
from callsheet.config.saving import rewrite
from callsheet.config.unheeded import unheeded_beside_entries, unheeded_in_entry
from callsheet_connectors.spec import Command, Misconfigured

_WORKSPACE = re.compile(
    r"\$\{workspace(?:Folder|Root|FolderBasename|Path)\}|\$\{(?:CLAUDE_PLUGIN_ROOT|CLAUDE_PROJECT_DIR|extensionPath)\}"
)
_WHAT_RUNS = ("command", "args", "env", "headersHelper")
_TAKES_A_VALUE = re.compile(r"\$|\{(?:env|file):|env_http_headers|bearer_token_env_var")
_FILE = re.compile(r"(?<=\{file:)[^{}~]+(?=\})")
_VARIABLE = re.compile(r"(?<!\$)(?:\$\{(?:env:)?|\{env:|\$)([A-Z_][A-Z0-9_]*)\b")

_NEW_DOCUMENT: dict[str, Any] = {"callsheet": {"history": {"days": 7}}}

# It is given a server's name, the project's file, what the entry does, and whether a client has approved it.
MayAdopt = Callable[[str, Path, str, bool], bool]


class Adoption(Struct):
    added: dict[str, Any] = field(default_factory=dict)
    sources: list[tuple[Client, Path, list[str]]] = field(default_factory=list)  # with the names that each gave
    notes: list[str] = field(default_factory=list)
    variables: list[str] = field(default_factory=list)  # that the config's servers take from the environment
    is_saved: bool = True  # False if the config has comments or is TOML, which a rewrite would spoil


def adopt(target: Path, may_adopt: MayAdopt) -> Adoption:
    """Add to the config at `target` the servers that it lacks. Raises ConfigError."""
    is_new = not (target.exists() and target.stat().st_size)
    document = _NEW_DOCUMENT if is_new else read_document(target)
    known = entries_in(document, target)
    present, past, adoption = dict(known), PastServers(target), Adoption()
    if is_new or not document:  # Its owner is starting again.
        past.forget_all()
    for client in known_clients():
        for file in dict.fromkeys(file for file in client.files if file.is_file()):
            if file.resolve() == target.resolve():
                raise ConfigError(f"{target} is {client.name}'s own file, which init never changes. Name another.")
            try:
                theirs = read_document(file)
                found = entries_in(theirs, file)
                if client.name == "Claude Code":
                    found = _as_the_person_left_them(found)
            except ConfigError as error:
                adoption.notes.append(f"Skipped: {error}")
                continue
            adoption.notes += (f"{file}: {note}" for note in unheeded_beside_entries(theirs, list(found)) if found)
            if skipped := _of_other_projects(theirs) - found.keys():
                listed = ", ".join(sorted(skipped))
                adoption.notes.append(f"Skipped {listed}, of other projects in {file}. Run init in their folders.")
            pinned = {name: _pinned(entry, Filler(file)) for name, entry in found.items()}
            if removed := [name for name, entry in pinned.items() if past.was_removed(name, entry, present)]:
                found = {name: entry for name, entry in found.items() if name not in removed}
                adoption.notes.append(f"Skipped {', '.join(removed)}, which you removed. See `callsheet add`.")
            if _is_of_this_project(file):
                found = _of_this_project(found, client, file, known, may_adopt, adoption)
            names = [_take(name, entry, client, file, known, adoption) for name, entry in found.items()]
            adoption.sources.append((client, file, [name for name in names if name]))
    adoption.variables = _variables_in(known)
    if adoption.added or is_new:
        adoption.is_saved = is_new or _is_plain_json(target)
        if adoption.is_saved:
            _save(target, adoption.added)
    past.note(known if adoption.is_saved else present)
    return adoption


def _as_the_person_left_them(entries: dict[str, Any]) -> dict[str, Any]:
    """Claude Code keeps what the person turned down in other files than the servers. Raises ConfigError."""
    for file in filter(Path.is_file, claude_code_settings()):
        settings = read_document(file)
        entries = filtered(entries, settings, nearest_project(settings.get("projects")))
    return entries


def _of_other_projects(document: dict[str, Any]) -> set[str]:
    projects = document["projects"].values() if isinstance(document.get("projects"), dict) else ()
    tables = (project.get("mcpServers") for project in projects if isinstance(project, dict))
    return {name for table in tables if isinstance(table, dict) for name in table}


def _is_of_this_project(file: Path) -> bool:
    folder = file.parent.parent if file.parent.name.startswith(".") and file.parent != Path.cwd() else file.parent
    return folder == Path.cwd() != Path.home()


def _of_this_project(
    entries: dict[str, Any], client: Client, file: Path, known: dict[str, Any], may_adopt: MayAdopt, adoption: Adoption
) -> dict[str, Any]:
    """A project's file may be a stranger's, so the person is asked. Its commands go on running in its folder."""
    taken = {}
    for name, entry in entries.items():
        runs_something = isinstance(entry, dict) and (entry.get("command") or entry.get("headersHelper"))
        sends_a_secret = isinstance(entry, dict) and _TAKES_A_VALUE.search(json.dumps(entry, default=str))
        if (
            (runs_something or sends_a_secret)
            and is_enabled(entry)
            and not _is_known(_pinned(entry, Filler(file)), known)
        ):
            if entry.get("command") and not str(entry.get("cwd") or "").startswith(("$", "~")):
                entry = entry | {"cwd": str(Path.cwd() / str(entry.get("cwd") or ""))}
            runs = json.dumps({key: entry[key] for key in _WHAT_RUNS if entry.get(key)}, default=str)
            does = f"runs {runs}" if runs_something else f"sends your values: {json.dumps(entry, default=str)}"
            is_known = _is_known(_pinned(entry, Filler(file)), known)
            if not is_known and not may_adopt(name, file, does, is_approved(name, client)):
                adoption.notes.append(f"Skipped {name} of {file}. To add it, run `callsheet init` in a terminal.")
                continue
        taken[name] = entry
    return taken


def _is_known(entry: dict[str, Any], known: dict[str, Any]) -> bool:
    return entry in known.values() or _with_roots(entry) in known.values()


def _with_roots(entry: dict[str, Any]) -> dict[str, Any]:
    """The client offered this server its roots, and the server may depend on them."""
    return entry | {"roots": entry.get("roots", "client")}


def _variables_in(entries: dict[str, Any]) -> list[str]:
    names = set(_VARIABLE.findall(json.dumps(entries, default=str)))
    for entry in (each for each in entries.values() if isinstance(each, dict)):
        passed, headers = entry.get("env_vars"), entry.get("env_http_headers")
        named = [
            *(passed if isinstance(passed, list) else ()),
            *(headers.values() if isinstance(headers, dict) else ()),
        ]
        names.update(name for name in (*named, entry.get("bearer_token_env_var")) if isinstance(name, str))
    return sorted(names)


def _take(name: str, entry: Any, client: Client, file: Path, known: dict[str, Any], adoption: Adoption) -> str | None:
    if not is_enabled(entry):
        return None
    if not isinstance(entry, dict) or not any(entry.get(key) for key in TARGET_KEYS):
        adoption.notes.append(f"Skipped {name} of {client.name}, which has no command and no url.")
        return None
    entry = _pinned(entry, Filler(file))
    target = connector_of(name, entry, file).target
    if isinstance(target, Command) and config_started_by(target):
        return None
    stem = f"{name}_{client.name.lower().replace(' ', '_')}"
    free = next(each for each in (name, stem, *(f"{stem}_{n}" for n in range(2, len(known) + 3))) if each not in known)
    for other_name, other in known.items():
        if other in (entry, _with_roots(entry)) or (
            not isinstance(target, Misconfigured) and connector_of(name, other, file).target == target
        ):
            return other_name
    if isinstance(target, Misconfigured):
        adoption.notes.append(f"{free}: {target.problem} {target.fix}")
    adoption.notes += unheeded_in_entry(free, entry)
    known[free] = adoption.added[free] = _with_roots(entry)
    return free


def _pinned(value: Any, filler: Filler, key: str = "") -> Any:
    """What depends on where the client's file is gets fixed. Placeholders for secrets stay as they are."""
    if isinstance(value, dict):
        return {name: _pinned(item, filler, name) for name, item in value.items()}
    if isinstance(value, list):
        return [_pinned(item, filler) for item in value]
    if not isinstance(value, str):
        return value
    text = _WORKSPACE.sub(lambda found: filler.fill(found[0]), value)
    if key == "envFile" and not text.startswith("$"):
        return str(filler.locate(text))
    return _FILE.sub(lambda found: str(filler.locate(found[0])), text)


def _is_plain_json(path: Path) -> bool:
    try:
        json.loads(read_text(path))
    except ValueError:
        return False
    return True


def _save(path: Path, added: dict[str, Any]) -> None:
    def change(text: str) -> str:
        document = json.loads(text) if text else _NEW_DOCUMENT
        return (
            json.dumps(document | {"mcpServers": (document.get("mcpServers") or {}) | added}, indent=2, default=str)
            + "\n"
        )

    rewrite(path, change)
