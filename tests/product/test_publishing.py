"""The files that a registry and a desktop client read."""

import json
import os
import re
import shlex
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

from callsheet import __version__
from callsheet.cli.main import callsheet
from tests.kit.docs import commands
from tests.kit.outside import ROOT, node, npm_package


def read(name):
    return json.loads((ROOT / name).read_text("utf-8"))


def test_every_file_has_the_packages_version_and_the_readme_has_its_name():
    server, manifest = read("server.json"), read("manifest.json")
    assert {server["version"], server["packages"][0]["version"], manifest["version"]} == {__version__}
    assert f"mcp-name: {server['name']} " in (ROOT / "README.md").read_text("utf-8")


def test_the_bundle_fits_its_schema_and_holds_what_builds_the_package(tmp_path):
    mcpb = npm_package("@anthropic-ai/mcpb") / "dist" / "cli" / "cli.js"
    subprocess.run([node(), mcpb, "pack", ROOT, tmp_path / "callsheet.mcpb"], check=True, capture_output=True)
    with zipfile.ZipFile(tmp_path / "callsheet.mcpb") as bundle:
        names = bundle.namelist()
    packed = {name.partition("/")[0] for name in names}
    assert {"manifest.json", "pyproject.toml", "README.md", "LICENSE"} <= packed
    assert {"server", "connectors", "sandbox", "common"} <= packed
    assert "server/callsheet/catalog/globals.d.ts" in names and not packed & {"tests", ".venv", ".tools"}


def test_the_uvx_command_names_the_packages_script():
    """uvx needs the network. `test_install.py` installs from a git URL without it."""
    ((_uvx, _from, source, script, command),) = map(str.split, commands("uvx"))
    scripts = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["scripts"]
    assert source.startswith("git+") and script in scripts and command in callsheet.commands


def test_the_tutorial_works_from_top_to_bottom(stage):
    stage.env["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    plan, outputs = "", []
    for line in re.findall(r"^```console\n(.*)", (ROOT / "docs" / "tutorial.md").read_text("utf-8"), re.MULTILINE):
        words = shlex.split(line.replace("RUN", plan))[1:]
        done = stage.command(*words, *["--yes"] * (words[0] == "approve"), cwd=ROOT / "examples" / "tutorial")
        assert done.returncode == 0, done.out + done.err
        outputs.append(done.out)
        plan = json.loads(done.out)["run"] if "--plan" in words else plan
    _checked, found, _read, planned, _approved, applied, shown = outputs
    count = json.loads(planned)["plan"]["writes"]["tracker.add_comment"]
    assert "tools.tracker.add_comment(" in found and json.loads(applied)["writes"] == {"applied": count} and count > 1
    assert "Approved" in shown and json.loads(applied)["run"] in shown and "A fix is on its way" in shown


def test_the_image_is_given_every_package_of_the_wheel():
    built = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["tool"]["hatch"]["build"]["targets"]["wheel"]
    copied = re.findall(r"^COPY (\w+) /source/", (ROOT / "examples/deploy/Dockerfile").read_text("utf-8"), re.MULTILINE)
    assert set(copied) == {package.partition("/")[0] for package in built["packages"]}
