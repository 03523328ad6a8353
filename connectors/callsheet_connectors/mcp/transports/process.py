"""Starts and stops a stdio server's process, together with everything that it starts."""

import asyncio
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from callsheet_connectors.faults import Fault, errno_name
from callsheet_connectors.mcp.transports import windows_command
from callsheet_connectors.mcp.transports.orphans import WATCHER
from callsheet_connectors.redact import clip
from callsheet_connectors.spec import Command, ConnectorSpec

Process = subprocess.Popen[bytes]

_INHERITED = (
    *("HOME", "LANG", "LC_ALL", "LC_CTYPE", "LOGNAME", "PATH", "SHELL", "TERM", "TMPDIR", "TZ", "USER"),
    # A server that opens a browser needs the desktop.
    *("DISPLAY", "WAYLAND_DISPLAY", "XAUTHORITY", "XDG_RUNTIME_DIR"),
    # Behind a company's proxy, npx and uvx cannot fetch a server without these.
    *("HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "no_proxy"),
    *("NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE", "SSL_CERT_DIR", "SSL_CERT_FILE"),
)
_INHERITED_ON_WINDOWS = (
    *("APPDATA", "COMSPEC", "HOMEDRIVE", "HOMEPATH", "LOCALAPPDATA", "PATHEXT", "PROCESSOR_ARCHITECTURE"),
    *("PROGRAMDATA", "PROGRAMFILES", "SYSTEMDRIVE", "SYSTEMROOT", "TEMP", "TMP", "USERNAME", "USERPROFILE", "WINDIR"),
    *("PROGRAMFILES(X86)", "PROGRAMW6432"),  # A server that opens a browser looks for it there.
)
_TILDE = re.compile(r"^((?:--?[\w-]+=)?)~(?=[/\\]|$)")
_EXIT_GRACE_S = 0.4
_TERM_GRACE_S = 1.0
_POLL_S = 0.01

_prestarted: dict[str, tuple[Command, Process]] = {}


def prestart(specs: Sequence[ConnectorSpec]) -> None:
    """Start the servers now, so that they load while Callsheet does. Connectors with these specs adopt them."""
    for spec in specs:
        if isinstance(spec.target, Command) and not spec.lazy and spec.name not in _prestarted:
            with suppress(Fault):  # The connector meets the same fault, and reports it.
                _prestarted[spec.name] = spec.target, _spawn(spec.target)


def start(name: str, command: Command) -> Process:
    """The connector's prestarted process, or else a new one. Raises a Fault."""
    if name in _prestarted and _prestarted[name][0] == command:
        return _prestarted.pop(name)[1]
    return _spawn(command)


async def stop(process: Process) -> None:
    """End a process whose stdin has been closed, and its whole group. Cancelling this only hurries it."""
    try:
        await _until(lambda: process.returncode is not None, _EXIT_GRACE_S)
        if sys.platform != "win32" and _signal_group(process, signal.SIGTERM):
            await _until(lambda: not _signal_group(process, 0), _TERM_GRACE_S)
    finally:
        if sys.platform != "win32":
            _signal_group(process, signal.SIGKILL)
        process.kill()
        WATCHER.forget(process.pid)
    await _until(lambda: process.returncode is not None, _EXIT_GRACE_S)


def from_home(text: str) -> str:
    """No shell runs, so `~/` is expanded here: at the start, or as in `--dir=~/notes`. A bare `~` is a folder too."""
    return _TILDE.sub(lambda found: found[1] + os.path.expanduser("~"), text)  # noqa: PTH111


def environment_of(command: Command) -> dict[str, str]:
    names, own = list(_INHERITED), {name: from_home(value) for name, value in command.env.items()}
    if sys.platform == "win32":
        names = [name.upper() for name in (*_INHERITED, *_INHERITED_ON_WINDOWS)]
        own = {name.upper(): value for name, value in own.items()}
    return {name: os.environ[name] for name in names if name in os.environ} | own


def _spawn(command: Command) -> Process:
    env = environment_of(command)
    cwd = command.cwd and os.path.expanduser(command.cwd)  # noqa: PTH111 (Path's raises for an unknown user)
    if cwd and not Path(cwd).is_dir():
        raise Fault("unreached", "could not start: its cwd is not a folder", cwd, hint="Correct `cwd` in the config.")
    path = env.get("PATH", os.defpath)
    program, *leading_args = _words_of(command.command, path, cwd)
    program = os.path.expanduser(program)  # noqa: PTH111
    try:
        process = _popen([program, *map(from_home, [*leading_args, *command.args])], env, cwd or None)
    except FileNotFoundError:
        raise Fault(
            "unreached",
            "could not start: command not found",
            program,
            hint=_find_hint(program, path),
            errno_name="ENOENT",
        ) from None
    except OSError as error:
        reason = f"{program}: {error.strerror}"
        hint = "Check that `command` names a program that you may run."
        raise Fault("unreached", "could not start", reason, hint=hint, errno_name=errno_name(error)) from None
    except ValueError as error:
        hint = "Correct `command`, `args` or `env` in the config."
        raise Fault("misconfigured", "could not start", str(error), hint=hint) from None
    WATCHER.watch(process.pid)
    return process


def _words_of(command: str, path: str, cwd: str | None) -> list[str]:
    """Some clients take a whole command line as `command`. A file whose name has spaces comes first. No shell runs."""

    def exists(program: str) -> bool:
        program = os.path.expanduser(program)  # noqa: PTH111
        if sys.platform == "win32":
            return windows_command.find_program(program, path.split(os.pathsep), cwd) is not None
        return bool(shutil.which(program, path=path)) or os.path.isfile(os.path.join(cwd or "", program))  # noqa: PTH113, PTH118

    if " " not in command or exists(command):
        return [command]
    with suppress(ValueError, IndexError):
        words = shlex.split(command.replace("\\", "\\\\") if sys.platform == "win32" else command)
        if exists(words[0]):
            return words
    return [command]


def _find_hint(program: str, path: str) -> str:
    if Path(program).name != program:
        return "Check the path in `command`, and that the interpreter on the file's first line exists."
    return f"Install it, or give its full path as `command`. The PATH searched was {clip(path, 900)}"


def _popen(argv: list[str], env: dict[str, str], cwd: str | None) -> Process:
    pipe = subprocess.PIPE
    if sys.platform == "win32":
        from asyncio.windows_utils import Popen  # whose pipes the event loop can use

        system = Path(os.environ.get("SYSTEMROOT", r"C:\Windows"), "System32")
        folders = [*env.get("PATH", "").split(os.pathsep), str(system)]
        if (program := windows_command.find_program(argv[0], folders, cwd)) is None:
            raise FileNotFoundError
        line = subprocess.list2cmdline([program, *argv[1:]])
        if windows_command.is_batch_file(program):
            line = windows_command.batch_command_line(str(system / "cmd.exe"), [program, *argv[1:]])
            env = env | windows_command.BATCH_ENVIRONMENT
        flags = subprocess.CREATE_NO_WINDOW | subprocess.CREATE_NEW_PROCESS_GROUP
        return Popen(line, stdin=pipe, stdout=pipe, stderr=pipe, env=env, cwd=cwd, creationflags=flags)
    return subprocess.Popen(
        argv, stdin=pipe, stdout=pipe, stderr=pipe, bufsize=0, env=env, cwd=cwd, start_new_session=True
    )


def _signal_group(process: Process, number: int) -> bool:
    """Whether there was anything left to signal."""
    try:
        os.killpg(process.pid, number)
    except (ProcessLookupError, PermissionError):  # macOS gives the second for a group of zombies
        return False
    return True


async def _until(done: Callable[[], bool], timeout_s: float) -> None:
    loop = asyncio.get_running_loop()
    deadline = loop.time() + timeout_s
    while not done() and loop.time() < deadline:
        await asyncio.sleep(_POLL_S)
