"""Imports the libraries once, and then forks a `callsheet` command for each request. See `forking.py`.

None of Callsheet's own modules is imported before the fork, so each command starts and ends as it does for a user.
"""

import gc
import importlib
import json
import os
import runpy
import signal
import socket
import sys

LIBRARIES = (
    "click",
    "httpx2",
    "jinja2",
    "jsonschema_rs",
    "jwt",
    "mcp",
    "prometheus_client",
    "psutil",
    "redis.asyncio",
    "rich.console",
    "uvicorn",
    "uvloop",
)


def wait_for_request(requests):
    """Returns only in a new process, with the request's socket and the three standard streams."""
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while descriptors := socket.recv_fds(requests, 1, 4)[1]:
        if os.fork() == 0:
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            requests.close()
            return socket.socket(fileno=descriptors[0]), descriptors[1:]
        for descriptor in descriptors:
            os.close(descriptor)
    os._exit(0)


def fork_and_report(channel, streams):
    """Returns only in the command's process. Its parent reports its id, and later its exit code."""
    if pid := os.fork():
        try:
            for descriptor in streams:
                os.close(descriptor)
            channel.sendall(b"%d\n" % pid)
            channel.sendall(b"%d\n" % os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
        finally:
            os._exit(0)
    channel.close()


def main():
    gc.disable()
    for name in LIBRARIES:
        importlib.import_module(name)
    gc.freeze()
    gc.enable()
    channel, streams = wait_for_request(socket.socket(fileno=int(sys.argv[1])))
    with channel.makefile("rb") as lines:
        request = json.loads(lines.readline())
    fork_and_report(channel, streams)
    for number, descriptor in enumerate(streams):
        os.dup2(descriptor, number)
        os.close(descriptor)
    os.chdir(request["cwd"])
    os.environ.clear()
    os.environ.update(request["env"])
    sys.argv[1:] = request["words"]
    runpy.run_module("callsheet", run_name="__main__", alter_sys=True)


if __name__ == "__main__":
    main()
