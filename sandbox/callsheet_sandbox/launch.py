"""Starts worker processes. It imports little, so that the first can load while the server does."""

import subprocess
import sys

from callsheet_common import isolated_python

Process = subprocess.Popen[bytes]

_BOOT = "from callsheet_sandbox.worker.main import main; main()"
_FORKER_BOOT = "from callsheet_sandbox.worker.forker import main; main()"
_LABEL = "callsheet-worker"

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
    argv, nowhere = isolated_python.command(_FORKER_BOOT, _LABEL), subprocess.DEVNULL
    return subprocess.Popen(
        argv, stdin=requests, stdout=nowhere, stderr=nowhere, env={}, cwd="/", start_new_session=True
    )


def _spawn() -> Process:
    argv, env, pipe = isolated_python.command(_BOOT, _LABEL), isolated_python.environment(), subprocess.PIPE
    if sys.platform == "win32":
        from asyncio.windows_utils import Popen  # whose pipes the event loop can use

        root, flags = env["SYSTEMROOT"] or None, subprocess.CREATE_NO_WINDOW | subprocess.CREATE_NEW_PROCESS_GROUP
        return Popen(argv, stdin=pipe, stdout=pipe, stderr=pipe, env=env, cwd=root, creationflags=flags)
    return subprocess.Popen(
        argv, stdin=pipe, stdout=pipe, stderr=pipe, bufsize=0, env=env, cwd="/", start_new_session=True
    )
