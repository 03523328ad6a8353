"""The gateways under comparison: how each is installed, started and given a program."""

import json
import subprocess
import sys
import venv
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tests.kit.clients import PipeClient
from tests.kit.outside import NODE_MODULES, TOOLS, node
from tests.kit.stage import Stage

Servers = dict[str, dict[str, Any]]

_PEERS = TOOLS / "peers"
_BIN = _PEERS / ("Scripts" if sys.platform == "win32" else "bin")
_QUIET = {
    "FASTMCP_CHECK_FOR_UPDATES": "off",
    "FASTMCP_SHOW_SERVER_BANNER": "false",
    "FASTMCP_TELEMETRY_MODE": "off",
    "FASTMCP_LOG_LEVEL": "ERROR",
}


@dataclass(frozen=True)
class Work:
    """One task in both languages. In the Python, CALL(server, args) stands for a peer's way to call `read`."""

    name: str
    target: float  # Callsheet's time over the fastest peer's, at most
    answer: object
    javascript: str
    python: str


class Callsheet:
    name = "Callsheet"

    def launch(self, stage: Stage, servers: Servers) -> PipeClient:
        return stage.serve(stage.config(servers, limits={"maxConcurrentCalls": 100}))

    def run(self, client: PipeClient, work: Work) -> object:
        envelope = client.execute(work.javascript)
        return envelope.get("value", envelope)


class Toolplane:
    name = "toolplane"

    def launch(self, stage: Stage, servers: Servers) -> PipeClient:
        tables = (
            f"[mcp.servers.{name}]\n" + "".join(f"{key} = {json.dumps(value)}\n" for key, value in entry.items())
            for name, entry in servers.items()
        )
        config = stage.new_file(".toml", "\n".join(tables))
        return stage.piped([_BIN / "toolplane", "serve", "mcp", "--config", config], env=_QUIET)

    def run(self, client: PipeClient, work: Work) -> object:
        code = work.python.replace("CALL(web, ", "web_read(**").replace("CALL(local, ", "local_read(**")
        result = json.loads(client.call("execute_code", code=code)["content"][0]["text"])
        return result.get("error") or result["value"]


class FastMcp:
    name = "fastmcp"

    def launch(self, stage: Stage, servers: Servers) -> PipeClient:
        return start_peer(stage, "fastmcp_gateway.py", json.dumps(servers))

    def run(self, client: PipeClient, work: Work) -> object:
        code = work.python.replace("CALL(web,", 'call_tool("web_read",').replace(
            "CALL(local,", 'call_tool("local_read",'
        )
        result = client.call("execute", code=code)
        return result if result.get("isError") else json.loads(result["content"][0]["text"])


class Utcp:
    name = "UTCP"

    def launch(self, stage: Stage, servers: Servers) -> PipeClient:
        script = Path(__file__).with_name("utcp_gateway.cjs")
        env = {"NODE_PATH": str(NODE_MODULES)}
        return stage.piped([node(22), "--no-node-snapshot", script, json.dumps(servers)], env=env)

    def run(self, client: PipeClient, work: Work) -> object:
        """Its tools block, so it makes calls in turn even where the program asks for them at once."""
        code = work.javascript.replace("tools.web.read", "web.web_read").replace("tools.local.read", "local.local_read")
        return json.loads(client.call("execute", code=code)["content"][0]["text"])


def utcp_version() -> str:
    package = NODE_MODULES / "@utcp" / "code-mode" / "package.json"
    if not package.is_file():
        raise SystemExit("UTCP is not installed. With Node 22, run `npm install` in tests/.")
    return json.loads(package.read_text("utf-8"))["version"]


def start_peer(stage: Stage, script: str, *arguments: object) -> PipeClient:
    """One of this folder's scripts, in the peers' environment."""
    return stage.piped([_BIN / "python", Path(__file__).with_name(script), *arguments], env=_QUIET)


def install_peers() -> str:
    """Into an environment of their own, once. Gives their versions."""
    if not (_BIN / "toolplane").exists():
        venv.create(_PEERS, with_pip=True)
        subprocess.run([_BIN / "python", "-m", "pip", "install", "-q", "toolplane", "fastmcp[code-mode]"], check=True)
    script = (
        "from importlib.metadata import version as v; print('toolplane', v('toolplane'), 'and fastmcp', v('fastmcp'))"
    )
    return subprocess.run([_BIN / "python", "-c", script], check=True, capture_output=True, text=True).stdout.strip()
