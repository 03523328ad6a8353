"""The command by which a client can start this Callsheet. Its paths are whole, since its PATH may be short."""

import json
import shutil
import sys
from contextlib import suppress
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path

# An installer does not note which extras it was asked for, so each is known by a module that only it brings.
_MODULES_OF_EXTRAS = {"otel": "opentelemetry.sdk", "redis": "redis", "semantic": "tokenizers"}


def own_command() -> list[str]:
    if (uvx := shutil.which("uvx")) is not None and _is_in_a_cache(Path(sys.prefix)):
        return [uvx, "--from", _with_extras(_source()), "callsheet"]
    script = Path(sys.argv[0]).absolute()
    return [str(script)] if script.stem == "callsheet" and script.is_file() else [sys.executable, "-m", "callsheet"]


def _is_in_a_cache(environment: Path) -> bool:
    """uvx keeps its environments in its cache, which may be emptied at any time."""
    return any((folder / "CACHEDIR.TAG").is_file() for folder in list(environment.parents)[:3])


def _with_extras(source: str) -> str:
    extras = ",".join(extra for extra, module in _MODULES_OF_EXTRAS.items() if find_spec(module) is not None)
    if not extras:
        return source
    return f"callsheet[{extras}]" if source == "callsheet" else f"callsheet[{extras}] @ {source}"


def _source() -> str:
    """Where this copy was installed from, as the installer noted it."""
    with suppress(metadata.PackageNotFoundError, KeyError, TypeError, ValueError):
        noted = json.loads(metadata.distribution("callsheet").read_text("direct_url.json") or "")
        if (vcs := noted.get("vcs_info")) is None:
            return str(noted["url"])
        revision = f"@{vcs['requested_revision']}" if "requested_revision" in vcs else ""
        return f"{vcs['vcs']}+{noted['url']}{revision}"
    return "callsheet"
