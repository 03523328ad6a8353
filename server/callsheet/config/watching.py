"""Notices that a config, or a file that it names, has been saved, and waits until the saving is over.

It polls by path. That follows links that are repointed and files that are replaced by a rename, on any file system.
"""

import asyncio
import os
import stat
import time
from collections.abc import Iterable
from pathlib import Path

from callsheet.config.files import Files

_POLL_S = 0.5
_QUIET_POLL_S = 0.1
# Half of a JSON document never parses. Half of a TOML or env file may, so its writer is given longer to finish.
_QUIET_JSON_S = 0.2
_QUIET_OTHER_S = 0.7
_COARSEST_CLOCK_S = 2  # Two saves this close together can have one time stamp.

_Stamp = tuple[int, int, int, int] | None


async def wait_for_change(files: Files) -> None:
    """Return once the files hold something other than this, and have held it for a moment."""
    compared: list[_Stamp] | None = None
    while True:
        await asyncio.sleep(_POLL_S)
        if (stamps := _stamps_of(files)) == compared:
            continue
        if (present := contents_of(files)) != files and await _once_quiet(present, files) != files:
            return
        is_too_recent_to_trust = any(each and abs(time.time() - each[0] / 1e9) < _COARSEST_CLOCK_S for each in stamps)
        compared = None if is_too_recent_to_trust else stamps


def contents_of(paths: Iterable[Path]) -> Files:
    return {path: _content_of(path) for path in paths}


def can_be_read_again(path: Path) -> bool:
    """A pipe gives its text once, and a second read could wait for ever."""
    try:
        return stat.S_ISREG(path.stat().st_mode)
    except (OSError, ValueError):
        return True  # It may appear.


async def _once_quiet(present: Files, before: Files) -> Files:
    since = time.monotonic()
    while True:
        are_json = all((data or b"").lstrip()[:1] == b"{" for path, data in present.items() if data != before[path])
        if time.monotonic() - since >= (_QUIET_JSON_S if are_json else _QUIET_OTHER_S):
            return present
        await asyncio.sleep(_QUIET_POLL_S)
        if (latest := contents_of(present)) != present:
            present, since = latest, time.monotonic()


def _content_of(path: Path) -> bytes | None:
    try:
        return path.read_bytes() if can_be_read_again(path) else None
    except (OSError, ValueError):
        return None


def _stamps_of(paths: Iterable[Path]) -> list[_Stamp]:
    stamps: list[_Stamp] = []
    for path in paths:
        try:
            facts = os.stat(path)  # noqa: PTH116 (an idle gateway does only this, and Path's is slower)
            stamps.append((facts.st_mtime_ns, facts.st_ctime_ns, facts.st_size, facts.st_ino))
        except (OSError, ValueError):
            stamps.append(None)
    return stamps
