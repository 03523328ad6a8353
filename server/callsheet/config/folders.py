"""Where Callsheet looks for its config and keeps its state."""

import os
from pathlib import Path

import platformdirs

_NAMES = ("config.json", "config.jsonc", "config.toml")


def state_folder() -> Path:
    home = os.environ.get("CALLSHEET_HOME")
    return Path(home).expanduser().absolute() if home else platformdirs.user_state_path("callsheet", appauthor=False)


def usual_config() -> Path:
    """The file in the user's config folder, whether or not it exists."""
    folder = platformdirs.user_config_path("callsheet", appauthor=False, roaming=True)
    return next((folder / name for name in _NAMES if (folder / name).exists()), folder / _NAMES[0])


def config_path(given: str | None) -> Path:
    named = given or os.environ.get("CALLSHEET_CONFIG")
    return Path(os.path.expanduser(named)).absolute() if named else usual_config()  # noqa: PTH111
