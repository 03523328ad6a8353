"""The files that a registry and a desktop client read."""

import json
import subprocess
import zipfile

from callsheet import __version__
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
    assert {"manifest.json", "pyproject.toml", "README.md", "LICENSE", "server", "connectors", "sandbox"} <= packed
    assert "server/callsheet/catalog/globals.d.ts" in names and not packed & {"tests", ".venv", ".tools"}
