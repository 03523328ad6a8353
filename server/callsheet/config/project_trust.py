"""Whether a client has on record that the person approved a project's server. A project cannot vouch for itself."""

from pathlib import Path
from typing import Any

from callsheet.config.clients import Client, claude_code_settings, gemini_trusted_folders
from callsheet.config.files import read_document
from callsheet.config.model import ConfigError


def is_approved(server: str, client: Client) -> bool:
    here = Path.cwd()
    match client.name:
        case "Claude Code":
            own_file, own_settings, *of_project = claude_code_settings()
            project = _of_folder(_read(own_file).get("projects"), here)
            trusted = of_project if project.get("hasTrustDialogAccepted") is True else ()
            return any(_enables(each, server) for each in (project, *map(_read, (own_settings, *trusted))))
        case "Codex":
            return _of_folder(_read(client.files[0]).get("projects"), here).get("trust_level") == "trusted"
        case "Gemini CLI":
            return _read(gemini_trusted_folders()).get(str(here)) in ("TRUST_FOLDER", "TRUST_PARENT")
    return False


def _enables(settings: dict[str, Any], server: str) -> bool:
    listed = settings.get("enabledMcpjsonServers")
    return settings.get("enableAllProjectMcpServers") is True or (isinstance(listed, list) and server in listed)


def _of_folder(projects: object, folder: Path) -> dict[str, Any]:
    named = projects.items() if isinstance(projects, dict) else ()
    return next((each for name, each in named if Path(name) == folder and isinstance(each, dict)), {})


def _read(file: Path) -> dict[str, Any]:
    try:
        return read_document(file)
    except ConfigError:
        return {}
