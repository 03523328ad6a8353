"""Which connectors can wait at launch, so that they take no time from the first result.

A note in the state folder names those of a config that its last gateway did not call. It only affects timing. It is no
part of the store, since it is wanted before anything slow has been imported.
"""

import hashlib
import json
import os
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from callsheet.config.folders import state_folder
from callsheet.config.model import Config


def unused_last_time(config: Config) -> frozenset[str]:
    with suppress(OSError, ValueError, TypeError):
        return frozenset(json.loads(_note_of(config).read_bytes()))
    return frozenset()


def note_unused(config: Config, names: Collection[str]) -> None:
    with suppress(OSError):
        (note := _note_of(config)).parent.mkdir(0o700, exist_ok=True)
        note.write_text(json.dumps(sorted(names)), "utf-8")


def _note_of(config: Config) -> Path:
    return state_folder() / "unused" / hashlib.blake2b(os.fsencode(config.path or ""), digest_size=8).hexdigest()
