"""Where Callsheet looks for its config and keeps its state."""

import os
import sys
from pathlib import Path

import platformdirs

STORE_FILE = "store.sqlite3"

_NAMES = ("config.json", "config.jsonc", "config.toml")


def state_folder() -> Path:
    if home := os.environ.get("CALLSHEET_HOME"):
        return Path(home).expanduser().absolute()
    usual = platformdirs.user_state_path("callsheet", appauthor=False)
    return windows_state_folder(Path.home(), usual.parent) if sys.platform == "win32" else usual


def windows_state_folder(home: Path, local_app_data: Path) -> Path:
    """Outside AppData, where a packaged client's children see other files than a terminal does.

    A store that the first release made stays where it is.
    """
    preferred = home / ".callsheet"
    redirected = (cache / "Local" / "callsheet" for cache in claude_package_caches(local_app_data))
    candidates = (preferred, local_app_data / "callsheet", *redirected)
    return next((folder for folder in candidates if (folder / STORE_FILE).exists()), preferred)


def claude_package_caches(local_app_data: Path) -> list[Path]:
    """Where Windows really puts what Claude Desktop's MSIX package, and its children, write to AppData."""
    return sorted(local_app_data.glob("Packages/Claude_*/LocalCache"))


def usual_config() -> Path:
    """The file in the user's config folder, whether or not it exists."""
    folder = platformdirs.user_config_path("callsheet", appauthor=False, roaming=True)
    return next((folder / name for name in _NAMES if (folder / name).exists()), folder / _NAMES[0])


def config_path(given: str | None) -> Path:
    named = given or os.environ.get("CALLSHEET_CONFIG")
    return Path(os.path.expanduser(named)).absolute() if named else usual_config()  # noqa: PTH111
