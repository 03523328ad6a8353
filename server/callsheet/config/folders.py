"""Where Callsheet looks for its config and keeps its state."""

import os
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path

import platformdirs

STORE_FILE = "store.sqlite3"

_NAMES = ("config.json", "config.jsonc", "config.toml")


def state_folder() -> Path:
    if home := os.environ.get("CALLSHEET_HOME"):
        return Path(home).expanduser().absolute()
    usual = platformdirs.user_state_path("callsheet", appauthor=False)
    return windows_state_folder(Path.home(), usual.parent) if sys.platform == "win32" else usual


@cache  # A process that could not move the folder must not move it later, from under a store that it has yet to open.
def windows_state_folder(home: Path, local_app_data: Path) -> Path:
    """Outside AppData, where a packaged client's children see other files than a terminal does.

    A store that is still in AppData is moved there. Windows refuses to rename a folder while any process has a file in
    it open, so a store is never moved from under its user. It then stays in use where it is, until a later start.
    """
    preferred = home / ".callsheet"
    if (preferred / STORE_FILE).exists() or (old := _folder_in_app_data(local_app_data)) is None:
        return preferred
    with suppress(OSError):
        preferred.rmdir()  # Only an empty folder goes.
    with suppress(OSError):
        old.rename(preferred)
    return old if (old / STORE_FILE).exists() and not (preferred / STORE_FILE).exists() else preferred


def _folder_in_app_data(local_app_data: Path) -> Path | None:
    places = (local_app_data, *(package / "Local" for package in claude_package_caches(local_app_data)))
    return next((place / "callsheet" for place in places if (place / "callsheet" / STORE_FILE).exists()), None)


def claude_package_caches(local_app_data: Path) -> list[Path]:
    """Where Windows really puts what Claude Desktop's MSIX package, and its children, write to AppData."""
    return sorted(local_app_data.glob("Packages/Claude_*/LocalCache"))


def usual_config() -> Path:
    """The file in the user's config folder, whether or not it exists."""
    folder = platformdirs.user_config_path("callsheet", appauthor=False, roaming=True)
    return next((folder / name for name in _NAMES if (folder / name).exists()), folder / _NAMES[0])


def config_rivals(path: Path | None) -> list[Path]:
    """The files that would be taken for the config, if they were made."""
    usual = usual_config()
    return [usual.with_name(name) for name in _NAMES] if path in (None, usual) else []


def config_path(given: str | None) -> Path:
    named = given or os.environ.get("CALLSHEET_CONFIG")
    return Path(os.path.expanduser(named)).absolute() if named else usual_config()  # noqa: PTH111
