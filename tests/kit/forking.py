"""Starts `callsheet` commands by forking a process that has already imported the libraries.

Importing them is three quarters of a command's start, and the tests start hundreds. Only Linux can fork that safely.
"""

import json
import os
import select
import signal
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path

OPTIONS = {"stdin", "stdout", "stderr", "cwd", "env", "text", "encoding"}  # those of `Popen` that a fork can follow


class ForkServer:
    def __init__(self):
        self._requests, theirs = socket.socketpair()
        argv = [sys.executable, "-P", Path(__file__).with_name("fork_server.py"), str(theirs.fileno())]
        # Python chooses how to buffer and seek its standard streams as it starts, so these are pipes too.
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        with theirs:
            self._process = subprocess.Popen(argv, pass_fds=[theirs.fileno()], **pipes)

    def close(self):
        self._requests.close()
        self._process.kill()
        with self._process:  # which closes its pipes, and waits
            pass

    def start(self, words, **options):
        return Forked(self._requests, words, **options)


class Forked:
    """What the tests use of `subprocess.Popen`."""

    def __init__(self, requests, words, *, stdin, stdout, stderr, cwd, env, text=False, encoding=None):
        self.args, self.returncode = words, None
        self._encoding = encoding or ("utf-8" if text else None)
        self._waiting = threading.Lock()
        self._channel, their_channel = socket.socketpair()
        with their_channel, ExitStack() as handed_over:
            ends = [self._ends_of(*each, handed_over) for each in ((stdin, "w"), (stdout, "r"), (stderr, "r"))]
            (self.stdin, self.stdout, self.stderr), streams = zip(*ends, strict=True)
            socket.send_fds(requests, [b"."], [their_channel.fileno(), *streams])
        self._channel.sendall(json.dumps({"words": words, "cwd": str(cwd), "env": env}).encode() + b"\n")
        self._reports = self._channel.makefile("rb", buffering=0)
        self.pid = int(self._reports.readline())

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        for stream in filter(None, (self.stdout, self.stderr, self.stdin)):
            with suppress(OSError):
                stream.close()
        self.wait()

    def poll(self):
        with suppress(subprocess.TimeoutExpired):
            return self.wait(0)

    def wait(self, timeout=None):
        if self.returncode is None:
            with suppress(ValueError):  # Another thread has just read the exit code.
                if not select.select([self._reports], [], [], timeout)[0]:
                    raise subprocess.TimeoutExpired(self.args, timeout)
            with self._waiting:
                if self.returncode is None:
                    self.returncode = int(self._reports.readline())
                    self._reports.close()
                    self._channel.close()
        return self.returncode

    def send_signal(self, number):
        if self.poll() is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)

    def communicate(self, input=None, timeout=None):
        readers = ThreadPoolExecutor(2)
        outputs = [stream and readers.submit(stream.read) for stream in (self.stdout, self.stderr)]
        readers.shutdown(wait=False)
        if self.stdin is not None and not self.stdin.closed:
            with suppress(BrokenPipeError), self.stdin:
                self.stdin.writelines([input] if input else [])
        self.wait(timeout)
        return tuple(output and output.result(timeout) for output in outputs)

    def _ends_of(self, wanted, mode, handed_over):
        """This process's file for one of the standard streams, if it is a pipe, and the descriptor for the command."""
        if wanted not in (subprocess.PIPE, subprocess.DEVNULL):
            return None, wanted if isinstance(wanted, int) else wanted.fileno()
        if wanted == subprocess.DEVNULL:
            ours, theirs = None, os.open(os.devnull, os.O_RDWR)
        else:
            descriptor, theirs = os.pipe() if mode == "r" else reversed(os.pipe())
            ours = os.fdopen(descriptor, mode if self._encoding else f"{mode}b", encoding=self._encoding)
        handed_over.callback(os.close, theirs)
        return ours, theirs
