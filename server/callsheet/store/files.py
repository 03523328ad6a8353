"""The bytes of files, in the state folder. Each caller has a folder of its own, in which a file's name is its SHA-256.

    SHA256       a file. It lasts an hour from when it was last used, or while a list names it.
    SHA256.old   bytes that a write replaced. They last as long as a record, and give way when room runs out.
    CHAIN.needs  the list of the files that an unfinished chain has used. It lasts as long as a record.
    RANDOM.part  bytes that are still arriving.

All gateways of one user share it, with no lock. Gateways on other machines do not.
"""

import asyncio
import hashlib
import math
import os
import secrets
import time
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import Literal

from callsheet.config.model import Limits
from callsheet_connectors.faults import Fault
from callsheet_connectors.files import HANDLE_PREFIX

Keeping = Literal["file", "old", "digest"]  # The last keeps no bytes, and only finds their handle.

_FILE_LASTS_S = 3_600
_RECORD_LASTS_S = 7 * 86_400
_SWEEP_EVERY_S = 60
_COUNT_LASTS_S = 1  # Other gateways add files too, so what is in use is counted again after this.
_OLD, _NEEDS = ".old", ".needs"


class FileStore:
    def __init__(self, folder: Path, limits: Callable[[], Limits]) -> None:
        self._folder, self._limits = folder, limits
        self._used_bytes, self._counted_at = 0, -math.inf
        self._counting = asyncio.Lock()

    def find(self, caller: str, handle: str, extra_s: float = 0) -> Path | None:
        """This counts as a use, after which the file lasts for its hour and for the extra time."""
        with suppress(OSError):
            path = self._path_of(caller, handle)
            os.utime(path, (until := max(path.stat().st_mtime, time.time() + extra_s), until))
            return path
        return old if (old := self._path_of(caller, handle, _OLD)).is_file() else None

    def keep_as_old(self, caller: str, handle: str) -> None:
        with suppress(OSError):
            os.link(self._path_of(caller, handle), self._path_of(caller, handle, _OLD))

    def note_needed(self, caller: str, chain: str, handles: Iterable[str]) -> None:
        """If this fails, the files last their hour, and are then read again."""
        with suppress(OSError), open(self._path_of(caller, chain, _NEEDS), "a", opener=_private) as needs:
            needs.writelines(f"{handle.removeprefix(HANDLE_PREFIX)}\n" for handle in handles)

    def note_finished(self, caller: str, chain: str) -> None:
        with suppress(OSError):
            self._path_of(caller, chain, _NEEDS).unlink()

    async def take(
        self, caller: str, keeping: Keeping, pieces: AsyncIterator[bytes], size: int | None
    ) -> tuple[str, int]:
        """Gives their handle and their size. Raises a Fault, and then leaves nothing behind."""
        digest, written = hashlib.sha256(), 0
        part = None if keeping == "digest" else self._path_of(caller, secrets.token_hex(8), ".part")
        try:
            if part is not None:
                await self._make_room(size or 0, size or 0)
                for folder in (self._folder.parent, self._folder, part.parent):
                    folder.mkdir(0o700, parents=True, exist_ok=True)
            with open(part, "xb", opener=_private) if part else nullcontext() as sink:
                # One piece is written and hashed on two threads while the next one arrives.
                steps, working = [digest.update, *([sink.write] if sink else ())], list[asyncio.Future[object]]()
                try:
                    async for piece in pieces:
                        if part is not None:
                            await self._make_room(len(piece), written + len(piece))
                            self._used_bytes += len(piece)
                        await asyncio.gather(*working)
                        working = [asyncio.get_running_loop().run_in_executor(None, step, piece) for step in steps]
                        written += len(piece)
                finally:
                    await asyncio.gather(*working)
            if part is not None:
                self._name(part, self._path_of(caller, digest.hexdigest(), _OLD * (keeping == "old")))
        except OSError as error:
            hint = "Free some room on the disk that holds Callsheet's state folder, or set CALLSHEET_HOME."
            raise Fault("oversized", f"has a file that could not be stored ({error.strerror})", hint=hint) from None
        finally:
            with suppress(OSError):
                if part is not None:
                    part.unlink()
        return HANDLE_PREFIX + digest.hexdigest(), written

    async def sweep_forever(self) -> None:
        while True:
            if self._folder.is_dir():
                await asyncio.to_thread(self._sweep)
            await asyncio.sleep(_SWEEP_EVERY_S)

    def _path_of(self, caller: str, name: str, suffix: str = "") -> Path:
        folder = hashlib.blake2b(caller.encode("utf-8", "backslashreplace"), digest_size=16).hexdigest()
        return self._folder / folder / (name.removeprefix(HANDLE_PREFIX) + suffix)

    def _name(self, part: Path, path: Path) -> None:
        """Bytes that are there already, as a file or as old bytes, are not stored twice."""
        for same in (path.with_suffix(""), path.with_suffix(_OLD)):
            with suppress(OSError):
                if same.stat().st_size == part.stat().st_size:
                    if same != path and not path.exists():
                        os.link(same, path)
                    return os.utime(path)
        part.replace(path)
        return None

    async def _make_room(self, more_bytes: int, whole_bytes: int) -> None:
        """For more of a file that will then have `whole_bytes`. Raises a Fault."""
        limits = self._limits()
        if whole_bytes > limits.max_file_mb * 2**20:
            hint = "Ask for a part of it, or have the person raise that limit."
            raise Fault("oversized", f"has a file of over {limits.max_file_mb:,} MB (limits.maxFileMb)", hint=hint)
        room = limits.max_files_mb * 2**20 - more_bytes
        async with self._counting:
            if self._used_bytes > room or time.monotonic() - self._counted_at > _COUNT_LASTS_S:
                self._used_bytes, self._counted_at = await asyncio.to_thread(self._free, room), time.monotonic()
        if self._used_bytes > room:
            summary = f"has a file that does not fit in the {limits.max_files_mb:,} MB of limits.maxFilesMb"
            hint = "A file goes an hour after its last use. Go on then, or have the person raise that limit."
            raise Fault("oversized", summary, hint=hint)

    def _free(self, room: int) -> int:
        """Erase old bytes, the oldest first, if that brings what is in use within the room. Gives what is in use."""
        if (used := self._count()) <= room:
            return used
        self._sweep()
        found = sorted(self._stats(), key=lambda each: each[1].st_mtime)
        spare = [(path, stat.st_size) for path, stat in found if path.suffix == _OLD and stat.st_nlink == 1]
        used = self._count()
        for path, size in spare if used - sum(size for _, size in spare) <= room else ():
            if used > room:
                with suppress(OSError):
                    path.unlink()
                    used -= size
        return used

    def _count(self) -> int:
        return sum(stat.st_size // stat.st_nlink for _, stat in self._stats())

    def _sweep(self) -> None:
        now, found, needed = time.time(), list(self._stats()), set[Path]()
        for path in (path for path, stat in found if path.suffix == _NEEDS and now - stat.st_mtime < _RECORD_LASTS_S):
            with suppress(OSError, ValueError):
                needed.update(map(path.with_name, path.read_text().split()))
        for path, _ in found:
            with suppress(OSError):
                lasts_s = _RECORD_LASTS_S if path.suffix in (_OLD, _NEEDS) else _FILE_LASTS_S
                if path not in needed and now - path.stat().st_mtime > lasts_s:
                    path.unlink()

    def _stats(self) -> Iterator[tuple[Path, os.stat_result]]:
        for path in self._folder.glob("*/*"):
            with suppress(OSError):
                yield path, path.stat()


def _private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)
