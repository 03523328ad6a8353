"""The real `callsheet serve` processes: one on stdio, and one or two on HTTP, all on the same store."""

import asyncio
import contextlib
import os
import sys
from pathlib import Path
from subprocess import DEVNULL, PIPE

import aiohttp
import psutil

from checker.actors.client import Client, Spawn
from checker.programs.generator import Job
from checker.real.clients import HttpClient, StdioClient
from checker.real.ports import unused_port

_START_WAIT_S = 60


class GatewayEnded(Exception):
    """A gateway exited although the checker did not kill it."""


class Gateway:
    def __init__(self, folder: Path, client: StdioClient | HttpClient, port: int | None, spawn: Spawn) -> None:
        self._folder, self._client, self._port, self._spawn = folder, client, port, spawn
        self._process: asyncio.subprocess.Process | None = None
        self._is_being_killed = False

    async def start(self) -> None:
        argv = [sys.executable, "-m", "callsheet", "serve", "--config", str(self._folder / "config.json")]
        with (self._folder / "stderr.txt").open("ab") as log:
            self._process = await asyncio.create_subprocess_exec(
                *argv,
                *([] if self._port is None else ["--http", str(self._port)]),
                stdin=PIPE if self._port is None else DEVNULL,
                stdout=PIPE if self._port is None else DEVNULL,
                stderr=log,
                env=os.environ | {"CALLSHEET_HOME": str(self._folder / "home")},
            )
        self._is_being_killed = False
        self._watching = self._spawn(self._watch(self._process))
        async with asyncio.timeout(_START_WAIT_S):
            if isinstance(self._client, HttpClient):
                await self._client.welcome(url_of(self._port))
            else:
                await self._client.wait_until_ready()

    def kill_workers(self) -> None:
        for child in self._descendants():
            with contextlib.suppress(psutil.Error):
                if "callsheet-worker" in child.cmdline():
                    child.kill()

    async def kill_and_restart(self) -> None:
        self._kill()
        await asyncio.wait([self._watching])
        await self.start()

    async def close(self) -> None:
        descendants = self._descendants()
        self._kill()
        for each in descendants:
            with contextlib.suppress(psutil.Error):
                each.kill()
        if self._process is not None:
            await self._process.wait()

    def _kill(self) -> None:
        self._is_being_killed = True
        if isinstance(self._client, HttpClient):
            self._client.drop(url_of(self._port))
        if self._process is not None and self._process.returncode is None:
            self._process.kill()

    def _descendants(self) -> list[psutil.Process]:
        if self._process is not None and self._process.returncode is None:
            with contextlib.suppress(psutil.Error):
                return psutil.Process(self._process.pid).children(recursive=True)
        return []

    async def _watch(self, process: asyncio.subprocess.Process) -> None:
        if isinstance(self._client, StdioClient):
            assert process.stdin is not None and process.stdout is not None
            await self._client.talk_to(process.stdin, process.stdout)
        code = await process.wait()
        if not self._is_being_killed:
            last_words = (self._folder / "stderr.txt").read_text("utf-8", "replace")[-2000:]
            raise GatewayEnded(f"A gateway exited with {code}. The end of the gateways' stderr:\n{last_words}")


def url_of(port: int | None) -> str:
    return f"http://127.0.0.1:{port}/mcp"


class Gateways:
    def __init__(self, folder: Path, replicas: int, web: aiohttp.ClientSession, spawn: Spawn) -> None:
        ports = [unused_port() for _ in range(replicas)]
        self._stdio_client, self._http_client = StdioClient(), HttpClient(web, spawn, [url_of(port) for port in ports])
        self._on_stdio = Gateway(folder, self._stdio_client, None, spawn)
        self._on_http = [Gateway(folder, self._http_client, port, spawn) for port in ports]

    async def start(self) -> None:
        await asyncio.gather(*(gateway.start() for gateway in (self._on_stdio, *self._on_http)))

    async def close(self) -> None:
        await asyncio.gather(*(gateway.close() for gateway in (self._on_stdio, *self._on_http)))

    def client_for(self, job: Job) -> Client:
        return self._stdio_client if job.over_stdio else self._http_client

    def serving(self, job: Job) -> Gateway:
        """Among replicas, this is the one that runs the job's request only half of the time."""
        return self._on_stdio if job.over_stdio else self._on_http[job.seed % len(self._on_http)]
