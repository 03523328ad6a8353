"""Finds the outside programs that some tests run, and skips those tests where one is missing."""

import re
import shutil
import subprocess
from functools import cache
from pathlib import Path

import pytest

from callsheet.config.model import Settings

ROOT = Path(__file__).resolve().parents[2]
NODE_MODULES = ROOT / "tests" / "node_modules"
TOOLS = ROOT / ".tools"  # `.ci/run` puts here what the system lacks


def program(name):
    """The path of a program on PATH or under `.tools`."""
    folders = [*TOOLS.glob("*/bin"), Path("/usr/sbin")]
    found = shutil.which(name) or next(filter(None, (shutil.which(name, path=folder) for folder in folders)), None)
    return found or pytest.skip(f"{name} is not installed; .ci/run installs it")


@cache
def node(major=20):
    """The path of a Node of at least this version."""
    for found in filter(None, (shutil.which("node", path=TOOLS / "node" / "bin"), shutil.which("node"))):
        version = subprocess.run([found, "--version"], capture_output=True, text=True, check=True).stdout
        if int(version.lstrip("v").split(".")[0]) >= major:
            return found
    pytest.skip(f"Node {major} or later is not installed; .ci/run installs it")


def nginx():
    """The path of an nginx that can look its upstreams up again."""
    found = shutil.which("nginx", path=TOOLS / "nginx" / "bin") or program("nginx")
    version = re.search(r"/(\d+)\.(\d+)\.(\d+)", subprocess.run([found, "-v"], capture_output=True, text=True).stderr)
    if not version or tuple(map(int, version.groups())) < (1, 27, 3):
        pytest.skip("nginx 1.27.3 or later is not installed; .ci/run installs it")
    return found


def npm_package(name):
    """The folder of a package from tests/package.json."""
    folder = NODE_MODULES / name
    return folder if folder.is_dir() else pytest.skip(f"{name} is not installed; run `npm install` in tests/")


def search_model():
    """Skips the test unless the default model of hybrid search has been downloaded."""
    cached = pytest.importorskip("huggingface_hub").try_to_load_from_cache
    for name in ("tokenizer.json", "onnx/model.onnx"):
        if not isinstance(cached(Settings().search_model, name), str):
            pytest.skip("The model has not been downloaded; .ci/run downloads it")


def on_loopback():
    """The environment that keeps a Node server off every other interface."""
    return {"NODE_OPTIONS": f'--require "{Path(__file__).with_name("loopback.cjs")}"'}


def reference_server(name, *args):
    """The config entry of one of the protocol's own servers."""
    script = npm_package(f"@modelcontextprotocol/server-{name}") / "dist" / "index.js"
    return {"command": node(), "args": [str(script), *map(str, args)]}
