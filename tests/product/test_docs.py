"""The commands, programs and configs of the docs and the examples."""

import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from callsheet.config.load import load_config
from callsheet.config.model import Limits
from callsheet.core.problems import Code
from callsheet_connectors.spec import Misconfigured
from tests.kit.agent import Agent
from tests.kit.clients import WebClient
from tests.kit.outside import ROOT
from tests.kit.stage import CALLSHEET, Stage, unused_port

PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), ROOT / "examples" / "README.md"]
DEMO = {name: {"command": sys.executable, "args": ["-m", f"callsheet.demo.{name}"]} for name in ("tracker", "crm")}
VARIABLES = dict.fromkeys(("GITHUB_TOKEN", "AGENT_TOKEN", "OPERATOR_TOKEN"), "t" * 32)
# These take more than starting them, and are run here:
ELSEWHERE = {
    "python3 -m venv": ".ci/run",
    "python -m benchmarks.": "tests/product/test_benchmarks.py",
    "python -m tests.connectors.conformance": "tests/connectors/test_conformance.py",
    "callsheet demo": "tests/product/test_install.py",
    "pipx install": "tests/product/test_install.py",
    "callsheet log": "tests/connectors/test_oauth.py",
}


def blocks(*languages):
    fenced = (
        re.findall(r"^```(\w+)\n(.*?)^```", page.read_text("utf-8"), re.MULTILINE | re.DOTALL) for page in sorted(PAGES)
    )
    return [text for found in fenced for language, text in found if language in languages]


COMMANDS = [line for text in blocks("sh") for line in text.splitlines() if not line.startswith(tuple(ELSEWHERE))]


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    with Stage(tmp_path_factory.mktemp("docs")) as stage, Agent(stage, DEMO) as agent:
        yield agent


@pytest.mark.parametrize("code", blocks("js", "ts"))
def test_a_program_runs(demo, code):
    envelope = demo.run(code)
    assert envelope["ok"] and not envelope.keys() & {"warnings", "unhandledRejections"}, envelope


@pytest.mark.parametrize("line", COMMANDS)
def test_a_command_works(stage, open_agent, line):
    stage.env |= {"CALLSHEET_CONFIG": str(stage.config(DEMO)), "HOME": str(stage.folder), "CODEX_HOME": ""}
    stage.env |= {
        "XDG_CONFIG_HOME": "",
        "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]),
    }
    if "RUN" in line:
        line = line.replace(
            "RUN", open_agent({"s": stage.server()}, policy={"writes": "ask"}).run("await tools.s.write()")["run"]
        )
    program, *words = shlex.split(line.rpartition(" -- ")[2])
    assert program.endswith("callsheet")
    if "--http" in words:
        port = unused_port()
        stage.listening([*CALLSHEET, *words[:-1], port], port)
        assert WebClient(port).handshake().execute("return 1")["ok"]
    elif words[0] == "serve":
        assert "tracker" in stage.piped([*CALLSHEET, *words]).greeting["instructions"]
    elif words[0] == "ui":
        assert b"/?key=" in stage.start([*CALLSHEET, *words], stdout=subprocess.PIPE).stdout.readline()
    else:
        done = stage.command(*words, cwd=ROOT if "examples/" in line else stage.folder)
        assert done.returncode == 0 and done.out, done.out + done.err


def test_a_command_that_is_run_elsewhere_is_named_there():
    for line in (line for text in blocks("sh") for line in text.splitlines() if line.startswith("python -m bench")):
        assert (
            f'"{line.split()[2].removeprefix("benchmarks.")}"'
            in (ROOT / ELSEWHERE["python -m benchmarks."]).read_text()
        )


def test_every_example_program_is_among_those_commands():
    assert all(any(file.name in line for line in COMMANDS) for file in (ROOT / "examples" / "programs").iterdir())


@pytest.mark.parametrize(
    "text", [*blocks("json", "jsonc"), *(file.read_text() for file in sorted(ROOT.glob("examples/configs/*")))]
)
def test_a_config_loads_whole(stage, monkeypatch, text):
    for name, value in (VARIABLES | {"GITHUB_MCP_URL": "https://mcp.example.com/mcp"}).items():
        monkeypatch.setenv(name, value)
    config = load_config(str(stage.new_file(".conf", text)))
    assert not any(isinstance(spec.target, Misconfigured) for spec in config.connectors)
    assert config.notices == () and config.http_problem is None
    assert config.connectors or config.settings.model_fields_set


@pytest.mark.parametrize("name", ["careful.jsonc", "codex.toml"])
def test_an_example_config_reaches_its_server_and_guards_it(stage, name):
    server = stage.server(http=True)
    stage.env |= VARIABLES | {"GITHUB_MCP_URL": server.entry["url"]}
    done = stage.command("run", "-e", "await tools.github.write()", "--config", ROOT / "examples" / "configs" / name)
    assert json.loads(done.out)["ok"] == (name == "codex.toml") == bool(server.written)
    assert server.events("session")[0]["headers"]["authorization"] == f"Bearer {VARIABLES['GITHUB_TOKEN']}"


def test_every_link_leads_somewhere():
    for page in PAGES:
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
            target = page.parent / path if path else page
            assert target.exists(), (page.name, path)
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE) if anchor else [""]
            assert anchor in [heading.lower().replace(" ", "-") for heading in headings], (page.name, anchor)


def test_the_tables_have_every_error_code_and_every_limit():
    errors, settings = ((ROOT / "docs" / name).read_text("utf-8") for name in ("errors.md", "configuration.md"))
    assert [code for code in re.findall(r"'(\w+)'", str(Code)) if f"`{code}`" not in errors] == []
    for field in Limits.model_fields.values():
        assert f"{field.default:,}" in next(line for line in settings.splitlines() if f"`{field.alias}`" in line)


def test_each_troubleshooting_heading_is_a_real_message():
    source = "".join(
        file.read_text("utf-8") for folder in ("server", "connectors") for file in (ROOT / folder).rglob("*.py")
    )
    headings = re.findall(r"^### (.*)", (ROOT / "docs" / "troubleshooting.md").read_text("utf-8"), re.MULTILINE)
    assert [heading for heading in headings if heading not in source] == []
