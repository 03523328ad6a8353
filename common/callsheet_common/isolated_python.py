"""How to start a Python that reads nothing of the user's environment, working folder or site packages."""

import os
import sys

_SET_PATH = "import sys; sys.path[:] = sys.argv[2:]\n"


def command(code: str, label: str) -> list[str]:
    """The code finds packages where this process does. The label names it in a list of processes."""
    python = sys.executable
    if sys.platform == "win32":
        # A virtual environment's python.exe only launches the real one, whose memory would then go unwatched.
        python = getattr(sys, "_base_executable", python)
    return [python, "-I", "-S", "-c", _SET_PATH + code, label, *filter(os.path.isabs, sys.path)]


def environment() -> dict[str, str]:
    """Only what Python cannot start without."""
    return {"SYSTEMROOT": os.environ.get("SYSTEMROOT", "")} if sys.platform == "win32" else {}
