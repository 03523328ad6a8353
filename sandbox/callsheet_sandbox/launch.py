"""Starts worker processes. It imports little, so that the first can load while the server does."""

import os
import subprocess
import sys

Process = subprocess.Popen[bytes]

# Isolated mode reads no environment and no working folder, so the worker is told where this process finds packages.
_BOOT = "import sys; sys.path[:] = sys.argv[2:]; from callsheet_sandbox.worker.main import main; main()"
_FORKER_BOOT = "import sys; sys.path[:] = sys.argv[2:]; from callsheet_sandbox.worker.forker import main; main()"

_prestarted: list[Process] = []


def prestart() -> None:
    """Start a worker now. The first pool adopts it."""
    if not _prestarted:
        try:
            _prestarted.append(_spawn())
        except OSError:
            return  # The pool meets the same error, and reports it.


def launch() -> Process:
    return _prestarted.pop() if _prestarted else _spawn()


def launch_forker(requests: int) -> Process:
    """It reads its requests from this socket."""
    argv, nowhere = [sys.executable, *_arguments(_FORKER_BOOT)], subprocess.DEVNULL
    return subprocess.Popen(
        argv, stdin=requests, stdout=nowhere, stderr=nowhere, env={}, cwd="/", start_new_session=True
    )


def _arguments(boot: str) -> list[str]:
    return ["-I", "-S", "-c", boot, "callsheet-worker", *filter(os.path.isabs, sys.path)]


def _spawn() -> Process:
    arguments = _arguments(_BOOT)
    pipe = subprocess.PIPE
    if sys.platform == "win32":
        from asyncio.windows_utils import Popen  # whose pipes the event loop can use

        # A virtual environment's python.exe only launches the real one, whose memory would then go unwatched.
        argv = [getattr(sys, "_base_executable", sys.executable), *arguments]
        root, flags = (
            os.environ.get("SYSTEMROOT", ""),
            subprocess.CREATE_NO_WINDOW | subprocess.CREATE_NEW_PROCESS_GROUP,
        )
        env = {"SYSTEMROOT": root}  # Python cannot start without it.
        return Popen(argv, stdin=pipe, stdout=pipe, stderr=pipe, env=env, cwd=root or None, creationflags=flags)
    argv = [sys.executable, *arguments]
    return subprocess.Popen(
        argv, stdin=pipe, stdout=pipe, stderr=pipe, bufsize=0, env={}, cwd="/", start_new_session=True
    )
