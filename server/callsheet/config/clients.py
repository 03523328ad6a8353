"""Where each client keeps its MCP servers, and how Callsheet's own entry is written there."""

import base64
import json
import os
import shlex
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import quote

from msgspec import Struct

from callsheet.config.folders import claude_package_caches

_PLACEHOLDERS = {
    **dict.fromkeys(("Cursor", "VS Code", "Windsurf"), "${env:NAME}"),
    "Gemini CLI": "${NAME}",
    "opencode": "{env:NAME}",
}


class Client(Struct, frozen=True):
    name: str
    table: str  # the key that its servers are under
    files: tuple[Path, ...]

    def entry(self, command: list[str], variables: list[str]) -> str:
        """What a person pastes into this client, to start Callsheet with this command."""
        program, *args = command
        if self.name == "Claude Code":
            join = subprocess.list2cmdline if sys.platform == "win32" else shlex.join
            passed_on = [word for name in variables for word in ("--env", f"{name}=${{{name}}}")]
            return join(["claude", "mcp", "add", "--scope", "user", "callsheet", *passed_on, "--", *command])
        if self.name == "Codex":
            passed = f"\nenv_vars = {json.dumps(variables)}" if variables else ""  # Codex passes on no others.
            return f"[mcp_servers.callsheet]\ncommand = {json.dumps(program)}\nargs = {json.dumps(args)}{passed}"
        fields: dict[str, object] = (
            {"type": "local", "command": command} if self.name == "opencode" else {"command": program, "args": args}
        )
        return json.dumps({self.table: {"callsheet": fields | self._env(variables)}})

    def _env(self, variables: list[str]) -> dict[str, object]:
        """Where a client has no placeholders, the person types each value. No value is ever printed."""
        placeholder = _PLACEHOLDERS.get(self.name, "PUT THE VALUE OF NAME HERE")
        passed = {name: placeholder.replace("NAME", name) for name in variables}
        return {"environment" if self.name == "opencode" else "env": passed} if passed else {}

    def install_link(self, command: list[str], variables: list[str]) -> str | None:
        """An address that has the client offer to add that entry, if the client takes one."""
        fields = {"command": command[0], "args": command[1:], **self._env(variables)}
        if self.name == "Cursor":
            config = quote(base64.b64encode(json.dumps(fields).encode()), safe="")
            return f"cursor://anysphere.cursor-deeplink/mcp/install?name=callsheet&config={config}"
        if self.name == "VS Code":
            return f"vscode:mcp/install?{quote(json.dumps({'name': 'callsheet', **fields}), safe='')}"
        return None


def _claude_code_file() -> Path:
    return Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home()) / ".claude.json"


def claude_code_settings() -> tuple[Path, ...]:
    """The files in which a person can have turned down a server of this project's `.mcp.json`."""
    own, project = Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home() / ".claude"), Path.cwd() / ".claude"
    return _claude_code_file(), own / "settings.json", project / "settings.json", project / "settings.local.json"


def gemini_trusted_folders() -> Path:
    return Path.home() / ".gemini" / "trustedFolders.json"


def known_clients() -> Iterator[Client]:
    home, here = Path.home(), Path.cwd()
    xdg = Path(os.environ.get("XDG_CONFIG_HOME") or home / ".config")
    apps = {
        "darwin": home / "Library" / "Application Support",
        "win32": Path(os.environ.get("APPDATA") or home / "AppData" / "Roaming"),
    }.get(sys.platform, xdg)
    code = [
        apps / edition / "User" / name
        for edition in ("Code", "Code - Insiders")
        for name in ("mcp.json", "settings.json")
    ]
    opencode = [folder / f"opencode.{suffix}" for folder in (xdg / "opencode", here) for suffix in ("json", "jsonc")]
    zed = apps / "Zed" if sys.platform == "win32" else xdg / "zed"
    local = Path(os.environ.get("LOCALAPPDATA") or home / "AppData" / "Local")
    desktop = [*(cache / "Roaming" for cache in claude_package_caches(local)), apps]

    def both(*steps: str) -> tuple[Path, ...]:
        return home.joinpath(*steps), here.joinpath(*steps)

    yield Client("Claude Code", "mcpServers", (_claude_code_file(), here / ".mcp.json"))
    yield Client(
        "Claude Desktop", "mcpServers", tuple(each / "Claude" / "claude_desktop_config.json" for each in desktop)
    )
    yield Client("Cursor", "mcpServers", both(".cursor", "mcp.json"))
    yield Client("VS Code", "servers", (*code, here / ".vscode" / "mcp.json"))
    yield Client("Windsurf", "mcpServers", (home / ".codeium" / "windsurf" / "mcp_config.json",))
    yield Client("Gemini CLI", "mcpServers", both(".gemini", "settings.json"))
    codex = Path(os.environ.get("CODEX_HOME") or home / ".codex")
    yield Client("Codex", "mcp_servers", (codex / "config.toml", here / ".codex" / "config.toml"))
    yield Client("opencode", "mcp", tuple(opencode))
    yield Client("Zed", "context_servers", (zed / "settings.json", here / ".zed" / "settings.json"))
