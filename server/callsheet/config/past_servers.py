"""Remembers the servers that a config has had, so that `init` does not bring back one that was taken out of it."""

import hashlib
import json
import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from callsheet.config.dialects import TARGET_KEYS
from callsheet.config.folders import state_folder
from callsheet.config.model import ConfigError
from callsheet.config.saving import rewrite

_USUAL_KEYS = ("command", "url", "serverUrl", "httpUrl", "openapi", "args")  # Stored digests are of these.


class PastServers:
    """It is kept in the state folder, as names and digests. Without it, `init` only adds more than it should."""

    def __init__(self, config: Path) -> None:
        self._file = state_folder() / f"servers-{_digest(os.fsdecode(config.resolve()))}.json"
        self._digests: dict[str, str] = {}
        with suppress(OSError, ValueError, TypeError):
            self._digests = dict(json.loads(self._file.read_bytes()))

    def was_removed(self, name: str, entry: Any, present: Mapping[str, Any]) -> bool:
        gone = {past: digest for past, digest in self._digests.items() if past not in present}
        return name in gone or _digest_of_target(entry) in gone.values()

    def forget_all(self) -> None:
        self._digests = {}

    def note(self, entries: Mapping[str, Any]) -> None:
        self._digests |= {name: _digest_of_target(entry) for name, entry in entries.items()}
        with suppress(ConfigError):
            rewrite(self._file, lambda _: json.dumps(self._digests))


def _digest_of_target(entry: Any) -> str:
    if not isinstance(entry, dict):
        return _digest(None)
    usual = [entry.get(key) or None for key in _USUAL_KEYS]
    return _digest(usual if any(usual) else [entry.get(key) for key in TARGET_KEYS])


def _digest(value: object) -> str:
    return hashlib.blake2b(json.dumps(value, default=str).encode(), digest_size=8).hexdigest()
