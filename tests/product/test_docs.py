"""The commands, programs and configs of the docs and the examples."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from typing import get_args

import httpx2
import pytest

from callsheet.config.load import load_config
from callsheet.config.model import JobLimits, Limits
from callsheet.core.problems import Code
from callsheet.envelope.warning_codes import WarningCode
from callsheet_connectors.spec import Misconfigured
from tests.kit.agent import Agent
from tests.kit.clients import WebClient
from tests.kit.docs import PAGES, blocks, commands
from tests.kit.outside import ROOT, npm_package, program
from tests.kit.stage import CALLSHEET, Stage, unused_port
from tests.kit.systems import home_at, needs_posix

DEMO = {name: {"command": sys.executable, "args": ["-m", f"callsheet.demo.{name}"]} for name in ("tracker", "crm")}
VARIABLES = dict.fromkeys(("GITHUB_TOKEN", "AGENT_TOKEN", "OPERATOR_TOKEN"), "t" * 32)


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    with Stage(tmp_path_factory.mktemp("docs")) as stage:
        port = unused_port()
        stage.listening([sys.executable, "-m", "callsheet.demo.billing", port], port)
        with Agent(stage, DEMO | {"billing": {"openapi": f"http://127.0.0.1:{port}/openapi.yaml"}}) as agent:
            yield agent


@pytest.fixture(scope="module")
def demo_on_http(tmp_path_factory):
    """Entries for the demo's servers, which start once for all the commands."""
    with Stage(tmp_path_factory.mktemp("servers")) as stage:
        entries = {}
        for name in ("tracker", "crm"):
            port = unused_port()
            code = f"from callsheet.demo.{name} import build; build().run('streamable-http', port={port})"
            stage.listening([sys.executable, "-c", code], port)
            entries[name] = {"url": f"http://127.0.0.1:{port}/mcp"}
        yield entries


@pytest.mark.parametrize("code", blocks("js", "ts"))
def test_a_program_runs(demo, code):
    envelope = demo.run(code)
    assert envelope["ok"] and not envelope.keys() & {"warnings", "unhandledRejections"}, envelope


@pytest.mark.parametrize("line", commands("callsheet"))
def test_a_command_works(stage, open_agent, demo_on_http, line):
    stage.env |= home_at(stage.folder) | {"CALLSHEET_CONFIG": str(stage.config(demo_on_http))}
    stage.env["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    if "RUN" in line:
        line = line.replace(
            "RUN", open_agent({"s": stage.server()}, policy={"writes": "ask"}).run("await tools.s.write()")["run"]
        )
    executable, *words = shlex.split(line.rpartition(" -- ")[2])
    assert executable.endswith("callsheet")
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


def test_the_sign_in_commands_sign_in_and_out(stage, authority):
    stage.env["CALLSHEET_CONFIG"] = str(stage.config({"NAME": authority.entry}))
    login, logout = (shlex.split(line)[1:] for line in commands("sign-in"))

    def whoami():
        return json.loads(stage.command("run", "-e", "return tools.NAME.whoami()").out)

    process = stage.start([*CALLSHEET, *login, "--no-open"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    consent_url = next(line for line in process.stdout if line.startswith("http")).strip()
    httpx2.get(authority.consent(consent_url), trust_env=False)
    assert process.wait(30) == 0, stage.log.read_text()
    assert whoami()["value"] == "signed in"
    assert stage.command(*logout).returncode == 0
    assert whoami()["error"]["code"] == "auth_required"


@pytest.mark.parametrize("line", commands("conformance"))
def test_the_conformance_command_works(stage, line):
    npm_package("@modelcontextprotocol/conformance")
    done = stage.finish([sys.executable, *shlex.split(line)[1:], "preservation"], cwd=ROOT)
    assert done.returncode == 0 and "1 of 1 pass" in done.out, done.out + done.err


def test_the_workflow_runs_each_set_up_command_as_the_readme_has_it():
    steps = re.findall(r"run: (.*)", (ROOT / ".github" / "workflows" / "test.yml").read_text("utf-8"))
    on_windows = [line.replace("python3", "python").replace("/bin/", "\\Scripts\\") for line in commands("set-up")]
    assert steps == [*commands("set-up"), *on_windows]


@needs_posix
def test_ci_runs_each_set_up_command_as_the_readme_has_it(stage):
    """These commands download packages and start this suite, so CI runs them. Here its script runs against stubs."""
    checkout, calls = stage.folder / "checkout", stage.new_file(".txt", "")
    (checkout / "tests").mkdir(parents=True)
    shutil.copytree(ROOT / ".ci", checkout / ".ci")
    shutil.copy(ROOT / "README.md", checkout)
    script = (checkout / ".ci" / "run").read_text("utf-8")
    on_path = ["bash", "python3", "npm", "micromamba", "apt-get", "sudo"]
    for stub in {*re.findall(r"\.(?:venv|tools/[\w-]+)/bin/[\w-]+", script), *(f"stubs/{name}" for name in on_path)}:
        (checkout / stub).parent.mkdir(parents=True, exist_ok=True)
        (checkout / stub).write_text(f'#!/bin/sh\necho "${{0##*/}} $*" >> {shlex.quote(str(calls))}\n')
        (checkout / stub).chmod(0o755)
    path = os.pathsep.join([str(checkout / "stubs"), os.environ["PATH"]])
    done = stage.finish([program("bash"), checkout / ".ci" / "run"], env={"PATH": path})
    assert done.returncode == 0, done.out + done.err
    assert {f"bash -c {line}" for line in commands("set-up")} <= set(calls.read_text().splitlines())


@pytest.mark.parametrize("line", commands("pipx"))
def test_what_pipx_is_told_to_install_provides_the_command(stage, line):
    """pipx itself needs the network. It hands its argument to pip, and so does this test."""
    pytest.importorskip("pip")
    offline = ["--no-index", "--no-deps", "--no-build-isolation", "--target", stage.folder / "installed"]
    done = stage.finish([sys.executable, "-m", "pip", *shlex.split(line)[1:], *offline], cwd=ROOT)
    assert done.returncode == 0, done.out + done.err
    assert shutil.which("callsheet", path=stage.folder / "installed" / "bin")


def test_every_example_program_is_among_those_commands():
    lines = commands("callsheet")
    assert all(any(file.name in line for line in lines) for file in (ROOT / "examples" / "programs").iterdir())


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
    limits = {field.alias: field for field in Limits.model_fields.values() if field.annotation is not JobLimits}
    limits |= {f"job.{field.alias}": field for field in JobLimits.model_fields.values()}
    rows = [line.split("|") for line in settings.partition("### Limits")[2].splitlines() if line.startswith("| `")]
    for name, field in limits.items():
        assert f"{field.default:,}" in next(row[2] for row in rows if f"`{name}`" in row[1])


def test_the_table_of_warnings_has_exactly_the_codes_that_an_envelope_can_have():
    section = re.split(r"\n#+ Warnings\n", (ROOT / "docs" / "errors.md").read_text("utf-8"))[1].partition("\n#")[0]
    first_cells = " ".join(line.split("|")[1] for line in section.splitlines() if line.startswith("| `"))
    assert sorted(re.findall(r"`(\w+)`", first_cells)) == sorted(get_args(WarningCode))


def test_each_troubleshooting_heading_is_a_real_message():
    source = "".join(
        file.read_text("utf-8") for folder in ("server", "connectors") for file in (ROOT / folder).rglob("*.py")
    )
    errors = (ROOT / "docs" / "errors.md").read_text("utf-8")
    headings = re.findall(r"\n### (.*)", errors.partition("## Common messages")[2])
    assert headings and [heading for heading in headings if heading not in source] == []
