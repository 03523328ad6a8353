"""Ends the servers' processes if Callsheet itself is killed, when none of its own code can run.

On POSIX a small shell, in a session of its own, reads the list of process groups from a pipe. The pipe closes however
Callsheet ends. On Windows each server is in a job object, which the system ends when its last handle closes.
"""

import logging
import os
import subprocess
import sys
from contextlib import suppress
from typing import Any

logger = logging.getLogger(__name__)

_SCRIPT = """
while read -r line; do watched=$line; done
[ -n "$watched" ] || exit 0
for group in $watched; do kill -s TERM -- "-$group"; done
sleep 1
for group in $watched; do kill -s KILL -- "-$group"; done
"""


class _ShellWatcher:
    def __init__(self) -> None:
        self._groups: set[int] = set()
        self._shell: subprocess.Popen[bytes] | None = None

    def watch(self, pid: int) -> None:
        self._groups.add(pid)
        self._tell()

    def forget(self, pid: int) -> None:
        self._groups.discard(pid)
        self._tell()

    def _tell(self) -> None:
        try:
            if self._shell is None or self._shell.poll() is not None:
                self._shell = subprocess.Popen(
                    ["/bin/sh", "-c", _SCRIPT, "callsheet-watcher"],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                    bufsize=0,
                    cwd="/",
                    env={"PATH": os.pathsep.join((os.defpath, os.environ.get("PATH", "")))},
                    start_new_session=True,
                )
            assert self._shell.stdin
            self._shell.stdin.write(" ".join(map(str, self._groups)).encode() + b"\n")
        except OSError as error:
            logger.warning("Servers may outlive Callsheet if it is killed: no watcher (%s).", error.strerror)


if sys.platform == "win32":
    import pywintypes
    import win32api
    import win32con
    import win32job

    class _JobWatcher:
        def __init__(self) -> None:
            self._jobs: dict[int, Any] = {}

        def watch(self, pid: int) -> None:
            with suppress(pywintypes.error):  # The process may have ended already.
                job = win32job.CreateJobObject(None, "")
                limits = win32job.QueryInformationJobObject(job, win32job.JobObjectExtendedLimitInformation)
                limits["BasicLimitInformation"]["LimitFlags"] |= win32job.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE
                win32job.SetInformationJobObject(job, win32job.JobObjectExtendedLimitInformation, limits)
                process = win32api.OpenProcess(win32con.PROCESS_SET_QUOTA | win32con.PROCESS_TERMINATE, False, pid)
                win32job.AssignProcessToJobObject(job, process)
                self._jobs[pid] = job

        def forget(self, pid: int) -> None:
            if job := self._jobs.pop(pid, None):
                job.Close()

    WATCHER = _JobWatcher()
else:
    WATCHER = _ShellWatcher()
