"""Keeps Callsheet from starting itself without end."""

import hashlib
import os
import re
import shlex
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path

from callsheet.config.folders import usual_config
from callsheet_connectors.spec import Command, ConnectorSpec

ANCESTORS = "CALLSHEET_ANCESTORS"

_PROGRAM = re.compile(r"(?:.*[\\/])?callsheet(?:\.exe|\[.*\]|[@=].*)?", re.IGNORECASE)


def config_started_by(command: Command) -> Path | None:
    """The config that this command would serve, if it starts Callsheet."""
    words = [command.command, *command.args]
    if "callsheet" in words[-1] and words[-2:-1] in (["-c"], ["-lc"], ["/c"]):
        with suppress(ValueError):
            words = shlex.split(words[-1])
    serving = next((at for at in range(1, len(words)) if words[at] == "serve" and _PROGRAM.fullmatch(words[at - 1])), 0)
    if not serving:
        return None
    flags = [part for word in words[serving:] for part in (word.split("=", 1) if word.startswith("--") else [word])]
    named = flags[flags.index("--config") + 1] if "--config" in flags[:-1] else command.env.get("CALLSHEET_CONFIG")
    return Path(command.cwd or "", os.path.expanduser(named)) if named else usual_config()  # noqa: PTH111


def is_own_descendant(config: Path) -> bool:
    """This catches what no reading of an entry can: a wrapper script, or two configs that start each other."""
    return _mark(config) in os.environ.get(ANCESTORS, "").split()


def with_lineage(spec: ConnectorSpec, config: Path) -> ConnectorSpec:
    """Each server that Callsheet starts is told, in its environment, which configs it descends from."""
    if not isinstance(spec.target, Command):
        return spec
    lineage = f"{os.environ.get(ANCESTORS, '')} {_mark(config)}".strip()
    return replace(spec, target=replace(spec.target, env={**spec.target.env, ANCESTORS: lineage}))


@cache
def _first_resolved(config: Path) -> Path:
    """A link that is repointed later must not make every entry look changed."""
    return config.resolve()


def _mark(config: Path) -> str:
    return hashlib.blake2b(os.fsencode(_first_resolved(config)), digest_size=6).hexdigest()
