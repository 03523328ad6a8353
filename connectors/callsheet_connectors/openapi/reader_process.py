"""Runs the process that reads a description, and hands it the files. `description/main.py` has what they say."""

import asyncio
import hashlib
import json
import subprocess
from contextlib import suppress
from typing import Any

import psutil
from msgspec import Struct, field, to_builtins

from callsheet_common import isolated_python
from callsheet_connectors.faults import Fault
from callsheet_connectors.openapi.description.documents import file_name
from callsheet_connectors.openapi.description.options import Options
from callsheet_connectors.openapi.description.parsing import MAX_BYTES, TOO_LARGE
from callsheet_connectors.openapi.files import LocalFiles, RemoteFiles, broken

_TIMEOUT_S = 180
_MAX_FILES = 10_000
_FILES_AT_ONCE = 8
# The YAML parser expands aliases as it goes, so only its memory shows that a small file is a huge one.
_MEMORY_BYTES = 512 * 2**20
_MEMORY_PER_BYTE = 40
_WATCH_EVERY_S = 0.02


class Reading(Struct):
    tools: list[dict[str, Any]] = field(default_factory=list)
    definitions: dict[str, str] = field(default_factory=dict)
    facts: dict[str, Any] = field(default_factory=dict)
    is_one_file: bool = True
    digest: str = ""  # of all the above


class ReaderProcess:
    """It serves one reading. Its pipes are used from threads, which works under every platform's event loop."""

    def __init__(self, module: str, address: str, files: LocalFiles | RemoteFiles | None = None) -> None:
        """`files` gets those that the description at this address refers to."""
        self._module, self._address, self._files = module, address, files
        self._reading = Reading()
        self._hash = hashlib.sha256()
        self._fetches: dict[str, asyncio.Task[bytes | Fault]] = {}
        self._slots = asyncio.Semaphore(_FILES_AT_ONCE)
        self._bytes_sent = self._bytes_fetched = 0
        self._used_too_much_memory = False

    async def read(self, root: bytes, options: Options) -> Reading:
        """Raises a Fault."""
        name = file_name(self._address)
        try:
            process = _start(self._module)
        except OSError as error:
            raise Fault("unreached", "could not start the process that reads its description", str(error)) from None
        watching = asyncio.create_task(self._watch_memory(process))
        try:
            async with asyncio.timeout(_TIMEOUT_S):
                await self._converse(process, root, options)
        except TimeoutError:
            raise Fault("unreached", f"could not read {name} in {_TIMEOUT_S} s") from None
        except (OSError, EOFError, ValueError):
            cause = TOO_LARGE if self._used_too_much_memory else "stopped the process that reads it"
            raise broken(f"{name} {cause}") from None
        finally:
            for task in (watching, *self._fetches.values()):
                task.cancel()
            process.kill()
            await asyncio.to_thread(_reap, process)
        return self._reading

    async def _converse(self, process: subprocess.Popen[bytes], root: bytes, options: Options) -> None:
        lines: list[Any] = [{"address": self._address, "options": to_builtins(options)}, {"size": len(root)}]
        data = root
        while True:
            self._bytes_sent += len(data)
            match await asyncio.to_thread(self._exchange, process, lines, data):
                case ["load", address, likely]:
                    found = await self._file(address, likely)
                    data = b"" if isinstance(found, Fault) else found
                    lines = [{"error": _reason_of(found)} if isinstance(found, Fault) else {"size": len(data)}]
                case ["broken", reason]:
                    raise broken(reason)
                case ["done", facts]:
                    self._reading.facts, self._reading.digest = facts, self._hash.hexdigest()
                    return

    def _exchange(self, process: subprocess.Popen[bytes], lines: list[Any], data: bytes) -> Any:
        """Send these, take in what the process has made, and give its first other message."""
        assert process.stdin and process.stdout
        process.stdin.write("".join(json.dumps(line) + "\n" for line in lines).encode())
        process.stdin.write(data)
        process.stdin.flush()
        for line in process.stdout:
            self._hash.update(line)
            match json.loads(line):
                case ["tool", tool]:
                    self._reading.tools.append(tool)
                case ["definition", name, text]:
                    self._reading.definitions[name] = text
                case message:
                    return message
        raise EOFError

    async def _file(self, address: str, likely: list[str]) -> bytes | Fault:
        """Raises the Fault of an outage, which must not pass for a fault of some operations."""
        self._reading.is_one_file = False
        for each in (address, *(likely if isinstance(self._files, RemoteFiles) else ())):
            if each not in self._fetches and len(self._fetches) < _MAX_FILES:
                self._fetches[each] = asyncio.create_task(self._fetch(each))
        if address not in self._fetches:
            raise broken(f"it is in more than {_MAX_FILES:,} files")
        if isinstance(found := await self._fetches[address], Fault) and found.is_outage:
            raise found
        return found

    async def _fetch(self, address: str) -> bytes | Fault:
        assert self._files is not None
        async with self._slots:
            try:
                if self._bytes_fetched > MAX_BYTES:
                    raise broken(f"{file_name(self._address)} {TOO_LARGE}")
                data = await self._files.other(address)
            except Fault as fault:
                return fault
        self._bytes_fetched += len(data)
        return data

    async def _watch_memory(self, process: subprocess.Popen[bytes]) -> None:
        with suppress(psutil.Error):
            watched = psutil.Process(process.pid)
            while watched.memory_info().rss <= _MEMORY_BYTES + _MEMORY_PER_BYTE * self._bytes_sent:
                await asyncio.sleep(_WATCH_EVERY_S)
            self._used_too_much_memory = True
            process.kill()


def _start(module: str) -> subprocess.Popen[bytes]:
    return subprocess.Popen(
        isolated_python.command(f"from {module} import main; main()", "callsheet-openapi"),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        env=isolated_python.environment(),
        creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
    )


def _reap(process: subprocess.Popen[bytes]) -> None:
    with suppress(OSError), process:  # which closes its pipes, and waits
        pass


def _reason_of(fault: Fault) -> str:
    return fault.reason if fault.kind == "misconfigured" else f"Callsheet {fault.summary}"
