"""A scratch folder, and the servers and gateways that are started in it and ended with it."""

import contextlib
import itertools
import json
import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import psutil

from checker.real.ports import unused_port
from tests.kit import forking
from tests.kit.clients import PipeClient

CALLSHEET = [sys.executable, "-m", "callsheet"]
DOWNSTREAM = [sys.executable, "-S", str(Path(__file__).with_name("downstream.py"))]


def eventually(look, timeout_s=30):
    """What `look` gives, once that is true."""
    give_up_at = time.monotonic() + timeout_s
    while not (seen := look()):
        assert time.monotonic() < give_up_at, "It never happened."
        time.sleep(0.01)
    return seen


def accepts(port):
    with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port), 1):
        return True
    return False


def is_running(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


class Server:
    """One `downstream.py`. On stdio, whoever is given `entry` starts it."""

    def __init__(self, stage, flags, *, http, diary):
        self._stage, self._diary = stage, stage.new_file(".jsonl", "")
        self._argv = [*DOWNSTREAM, *map(str, flags), *(["--diary", str(self._diary)] if diary else [])]
        self.entry = {"command": self._argv[0], "args": self._argv[1:]}
        self.port = unused_port() if http else 0  # Some tests restart it, so nothing else may take its port.
        if http:
            self.listen()

    def listen(self):
        self.process = self._stage.start([*self._argv, "--port", self.port], stdout=subprocess.PIPE)
        self.port = int(self.process.stdout.readline())
        self.entry = {"url": f"http://127.0.0.1:{self.port}/mcp"}

    def events(self, event):
        noted = (json.loads(line) for line in self._diary.read_text().splitlines(keepends=True) if line.endswith("\n"))
        return [each for each in noted if each["event"] == event]

    @property
    def written(self):
        return [each["args"] for each in self.events("wrote")]


class Stage:
    fork_server = None  # The tests set this, and the benchmarks do not.

    def __init__(self, folder):
        self.folder, self.log = Path(folder), Path(folder, "stderr.txt")
        self.env = {"CALLSHEET_HOME": str(self.folder / "home")}
        self._numbers, self._processes = itertools.count(), []

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        for process in self._processes:
            with contextlib.suppress(psutil.Error):
                for each in [process, *psutil.Process(process.pid).children(True)] if process.poll() is None else ():
                    each.kill()
            with contextlib.suppress(OSError), process:  # which closes its pipes, and waits
                process.kill()

    def new_file(self, suffix, text):
        path = self.folder / f"file{next(self._numbers)}{suffix}"
        path.write_text(text, "utf-8")
        return path

    def start(self, argv, env=None, **options):
        with self.log.open("ab") as log:
            options = {"stderr": log, "stdin": subprocess.DEVNULL, "stdout": log, "cwd": self.folder} | options
            argv, options = list(map(str, argv)), options | {"env": os.environ | self.env | (env or {})}
            if self.fork_server is not None and argv[:3] == CALLSHEET and options.keys() <= forking.OPTIONS:
                self._processes.append(self.fork_server.start(argv[3:], **options))
            else:
                self._processes.append(subprocess.Popen(argv, **options))
        return self._processes[-1]

    def listening(self, argv, port, **options):
        process = self.start(argv, **options)
        eventually(lambda: accepts(port) or process.poll() is not None)
        assert process.poll() is None, self.log.read_text()
        process.port = port
        return process

    def server(self, *flags, http=False, diary=True):
        return Server(self, flags, http=http, diary=diary)

    def server_of(self, tools):
        return self.server("--catalog", self.new_file(".json", json.dumps({"tools": tools})))

    def config(self, servers, **settings):
        entries = {name: server if isinstance(server, dict) else server.entry for name, server in servers.items()}
        return self.new_file(".json", json.dumps({"mcpServers": entries, "callsheet": settings}))

    def piped(self, argv, **options):
        return PipeClient(self.start(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, **options)).handshake()

    def serve(self, config):
        return self.piped([*CALLSHEET, "serve", "--config", config])

    def serve_http(self, config, port=None, **options):
        port = port or unused_port()
        return self.listening([*CALLSHEET, "serve", "--config", config, "--http", port], port, **options)

    def finish(self, argv, stdin="", **options):
        """Run a command to its end. The result has `returncode`, `out` and `err`."""
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        process = self.start(argv, **pipes, encoding="utf-8", **options)
        process.out, process.err = process.communicate(stdin, timeout=240)
        return process

    def command(self, *words, **options):
        done = self.finish([*CALLSHEET, *words], **options)
        assert "Traceback" not in done.err, done.err
        return done

    def logged(self, run, config):
        return json.loads(self.command("runs", run, "--json", "--config", config).out)
