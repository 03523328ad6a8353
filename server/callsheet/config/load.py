"""From a file in any client's dialect to the one model."""

import os
from collections.abc import Iterator
from dataclasses import replace
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from callsheet.config import nesting
from callsheet.config.dialects import TABLES, entries_in
from callsheet.config.entries import connector_of, is_enabled
from callsheet.config.files import Files, read_document, remembering
from callsheet.config.folders import config_path
from callsheet.config.model import Config, ConfigError, HttpSettings
from callsheet.config.per_caller import LOCAL, is_per_caller
from callsheet.config.policy_rules import holds_a_rule
from callsheet.config.settings import settings_of
from callsheet.config.unheeded import unheeded_beside_entries, unheeded_in_entry
from callsheet_connectors.spec import Command

_NEAR_POLICY = ("policy", "rules", "Callsheet", "callSheet")


def load_config(given: str | None, *, missing_ok: bool = False) -> Config:
    """`missing_ok` lets the usual file be absent, but not one that was named. Raises ConfigError."""
    path = config_path(given)
    if missing_ok and not (given or os.environ.get("CALLSHEET_CONFIG") or path.exists()):
        return Config()
    return read_config(path, {})


def read_config(path: Path, files: Files) -> Config:
    """Even if it fails, it notes in `files` all that it has read. What is there is not reread. Raises ConfigError."""
    with remembering(files):
        return replace(_config_at(path), files=files)


def _config_at(path: Path) -> Config:
    document = read_document(path)
    if stray := next((key for key, value in document.items() if key in _NEAR_POLICY and holds_a_rule(value)), None):
        raise ConfigError(f"{path}: the rules under `{stray}` would do nothing. Move them to callsheet.policy.rules.")
    settings, http_problem = settings_of(document.get("callsheet") or {}, path)
    entries = entries_in(document, path)
    connectors, per_caller, notices = [], {}, list(_oddities(document, has_servers=bool(entries)))
    notices += unheeded_beside_entries(document, list(entries))
    for name, entry in entries.items():
        if not is_enabled(entry):
            continue
        spec = connector_of(name, entry, path)
        notices += unheeded_in_entry(name, entry)
        if isinstance(spec.target, Command):
            started = nesting.config_started_by(spec.target)
            if started is not None and os.path.realpath(started) == os.path.realpath(path):
                notices.append(f"Skipped {name}, which would start Callsheet on this same config.")
                continue
        if is_per_caller(entry, spec):
            spec, per_caller[name] = replace(spec, lazy=True), entry
        connectors.append(nesting.with_lineage(spec, path))
    notices += _strangers_among_secrets(settings.http)
    return Config(path, tuple(connectors), settings, tuple(notices), http_problem, per_caller)


def refuse_nesting(path: Path | None) -> None:
    if path is not None and nesting.is_own_descendant(path):
        raise ConfigError(f"Callsheet was started by a Callsheet that serves {path} too. Remove that entry from it.")


def _strangers_among_secrets(http: HttpSettings) -> Iterator[str]:
    for name in http.secrets:
        if name not in (*http.tokens, LOCAL) and not (http.jwt and name.startswith("jwt:")):
            yield f'http.secrets.{name} names no caller. Use a name from http.tokens, "jwt:SUBJECT" or "local".'


def _oddities(document: dict[str, Any], *, has_servers: bool) -> Iterator[str]:
    """Other keys belong to the client and are no error, but a policy that is ignored should not go unnoticed."""
    for key in document:
        if key in ("limits", "policy"):
            yield f"`{key}` is ignored at the top level. Move it inside `callsheet`."
        elif key != "callsheet" and get_close_matches(key.lower(), ["callsheet"], 1, 0.8):
            yield f"`{key}` is ignored. Did you mean `callsheet`?"
        elif not has_servers and key not in TABLES and get_close_matches(key.lower(), ["mcpservers"], 1, 0.8):
            yield f"`{key}` is ignored. Did you mean `mcpServers`?"
