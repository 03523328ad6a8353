"""Callsheet, installed away from its checkout."""

import shutil
import site
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

from tests.kit.outside import ROOT, program

SHIPPED = ("pyproject.toml", "README.md", "LICENSE", ".gitignore", "server", "connectors", "sandbox", "common")
OFFLINE = ["--no-index", "--no-deps", "--no-build-isolation", "--disable-pip-version-check", "-q"]


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_demo_runs_from_an_installed_copy(stage, source):
    pytest.importorskip("pip")
    (copy := stage.folder / "source").mkdir()
    for name in SHIPPED:
        (shutil.copytree if (ROOT / name).is_dir() else shutil.copy)(ROOT / name, copy / name)
    if source == "wheel":
        subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel"], cwd=copy, check=True)
        (target,) = (copy / "dist").glob("*.whl")
    else:
        git = [program("git"), "-C", copy, "-c", "user.name=Test", "-c", "user.email=test@example.com"]
        for words in (["init", "-q"], ["add", "."], ["commit", "-qm", "Copy"]):
            subprocess.run([*git, *words], check=True)
        target = f"git+{copy.as_uri()}"

    # The new environment borrows this one's libraries, but not the hook that finds the checkout.
    venv.create(home := stage.folder / "env", symlinks=sys.platform != "win32")
    paths = sysconfig.get_paths("venv", {"base": str(home), "platbase": str(home)})
    Path(paths["purelib"], "borrowed.pth").write_text("\n".join(site.getsitepackages()))
    python = Path(paths["scripts"], "python")
    subprocess.run([python, "-m", "pip", "install", *OFFLINE, "--ignore-installed", target], check=True)
    shutil.rmtree(copy, ignore_errors=True)

    assert stage.finish([python, "-c", "import callsheet_sandbox as s; print(s.__file__)"]).out.startswith(str(home))
    if source == "git":  # pip has built the same wheel.
        assert "callsheet" in stage.finish([Path(paths["scripts"], "callsheet"), "--version"]).out
        return
    done = stage.finish([Path(paths["scripts"], "callsheet"), "demo"])
    assert done.returncode == 0, done.out + done.err
    assert all(words in done.out for words in ('priority: "urgent"', "plan_changed", "Undone: 3 writes. Left: 0."))
    assert all(
        Path(paths["purelib"], "callsheet", name).exists() for name in ("ui/static/page.css", "store/commit.lua")
    )
