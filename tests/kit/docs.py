"""The pages of the docs, and the fenced blocks in them."""

import re

from tests.kit.outside import ROOT

_WITH_A_README = ("benchmarks", "checker", "examples")
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *(ROOT / name / "README.md" for name in _WITH_A_README)])


def blocks(*languages):
    fenced = (re.findall(r"^```(\w+)\n(.*?)^```", page.read_text("utf-8"), re.MULTILINE | re.DOTALL) for page in PAGES)
    return [text for found in fenced for language, text in found if language in languages]


def _kind_of(line):
    starts = {
        "benchmark": "python -m benchmarks.",
        "checker": "python -m checker ",
        "conformance": "python -m tests.connectors.conformance",
        "sign-in": ("callsheet login ", "callsheet logout "),
        "set-up": "python3 -m venv ",
        "pipx": "pipx install ",
        "uvx": "uvx ",
    }
    return next((kind for kind, start in starts.items() if line.startswith(start)), "callsheet")


def commands(kind):
    """The documented shell lines of one kind. Each line has one kind, and each kind has a test that runs its lines."""
    found = [line for text in blocks("sh") for line in text.splitlines() if _kind_of(line) == kind]
    assert found, f"The docs have no command of the kind {kind}."
    return found
