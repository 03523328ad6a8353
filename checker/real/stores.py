"""The store under the gateways, and the ways in which it goes out of service. It never loses what it has confirmed."""

import asyncio
import contextlib
import sqlite3
import subprocess
from pathlib import Path
from typing import Protocol

import psutil

from callsheet.store import base
from callsheet.store.redis import RedisStore
from callsheet.store.sqlite import SqliteStore
from checker.programs.ledger import Json
from checker.real.ports import unused_port

_QUOTA_MB = 1_024
_SHORT_S = 0.4
# These are longer than Callsheet waits for each store.
_LONG_LOCK_S = 6
_LONG_FREEZE_S = 4


class Store(Protocol):
    replicas: int  # how many HTTP gateways serve one address

    async def start(self) -> Json:
        """Gives the settings that choose this store."""

    def connect(self) -> base.Store:
        """Callsheet's own client of this store, through which the person decides."""

    async def short_outage(self) -> None: ...

    async def long_outage(self) -> None: ...

    def close(self) -> None: ...


class Sqlite:
    """An outage is another process that holds the write lock."""

    replicas = 1

    def __init__(self, home: Path) -> None:
        self._file = home / "store.sqlite3"

    async def start(self) -> Json:
        return {}

    def connect(self) -> base.Store:
        return SqliteStore(self._file.parent, _QUOTA_MB)

    async def short_outage(self) -> None:
        await self._lock(_SHORT_S)

    async def long_outage(self) -> None:
        await self._lock(_LONG_LOCK_S)

    def close(self) -> None:
        pass

    async def _lock(self, duration_s: float) -> None:
        with contextlib.closing(sqlite3.connect(self._file, timeout=30, isolation_level=None)) as db:
            db.execute("BEGIN IMMEDIATE")
            await asyncio.sleep(duration_s)


class Redis:
    """A short outage is a kill and a restart. A long one is a freeze, in which commits succeed with no reply."""

    replicas = 2

    def __init__(self, folder: Path, program: str) -> None:
        self._port = unused_port()
        self._url = f"redis://127.0.0.1:{self._port}/0"
        self._argv = [program, "--bind", "127.0.0.1", "--port", str(self._port), "--dir", str(folder)]
        self._argv += ["--save", "", "--appendonly", "yes", "--appendfsync", "always"]
        self._process: subprocess.Popen[bytes] | None = None

    async def start(self) -> Json:
        self._process = subprocess.Popen(self._argv, stdout=subprocess.DEVNULL)
        async with asyncio.timeout(60):
            while not await self._answers():
                await asyncio.sleep(0.02)
        return {"store": self._url}

    def connect(self) -> base.Store:
        return RedisStore(self._url)

    async def short_outage(self) -> None:
        self.close()
        await asyncio.sleep(_SHORT_S)
        await self.start()

    async def long_outage(self) -> None:
        assert self._process is not None
        process = psutil.Process(self._process.pid)
        process.suspend()
        await asyncio.sleep(_LONG_FREEZE_S)
        process.resume()

    def close(self) -> None:
        if self._process is not None and self._process.poll() is None:
            # A child that is rewriting the append-only file would outlive the server.
            children = psutil.Process(self._process.pid).children()
            self._process.kill()
            self._process.wait()
            for child in children:
                with contextlib.suppress(psutil.Error):
                    child.kill()

    async def _answers(self) -> bool:
        with contextlib.suppress(OSError):
            reader, writer = await asyncio.open_connection("127.0.0.1", self._port)
            with contextlib.closing(writer):
                writer.write(b"PING\r\n")
                return await reader.readline() == b"+PONG\r\n"
        return False
