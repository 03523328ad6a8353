"""What is done to a folder on the disk. No path or link leads out of it. Every function blocks, and raises OSError."""

import errno
import os
import re
import secrets
import shutil
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

from callsheet_connectors.texts import marked_like

_PART_PREFIX = ".callsheet-part-"
_MARK_BYTES = 4
# Windows takes these for a device, a stream of a file, or the same name without its last character.
_UNFIT_ON_WINDOWS = re.compile(r":|[^./][. ]+(?:/|$)|(?:^|/)(?:con|prn|aux|nul|com\d|lpt\d)(?:[./]|$)", re.IGNORECASE)


class BadPath(Exception):
    """The message says what is wrong with it."""


def located(root: Path, path: str) -> Path:
    """Where a path really leads. Raises BadPath."""
    if "\\" in path or not path.isprintable() or (sys.platform == "win32" and _UNFIT_ON_WINDOWS.search(path)):
        raise BadPath("`path` holds a character or a name that a path cannot have. Put / between its parts.")
    if path.startswith("/") and path != "/":
        raise BadPath("`path` counts from the folder's top, so it cannot begin with /.")
    top = Path(os.path.realpath(root))
    place = top / path.lstrip("/")
    if not all(Path(os.path.realpath(each)).is_relative_to(top) for each in {place, top / os.path.dirname(path)}):  # noqa: PTH120
        raise BadPath("`path` leads out of the folder.")
    return Path(os.path.realpath(place))


def items_in(root: Path, path: str) -> list[dict[str, Any]]:
    return sorted(
        _items_in(root, located(root, path), Path(os.path.normpath(path.lstrip("/")))), key=lambda e: e["path"]
    )


def _items_in(root: Path, folder: Path, shown_as: Path) -> Iterator[dict[str, Any]]:
    with os.scandir(folder) as entries:
        for entry in (each for each in entries if not each.name.startswith(_PART_PREFIX)):
            path = (shown_as / entry.name).as_posix().encode("utf-8", "replace").decode()
            with suppress(BadPath, OSError):  # A link may lead out or nowhere, and a file may just have gone.
                is_folder = (located(root, path) if entry.is_symlink() else entry).is_dir()
                yield {"path": path, "size": 0 if is_folder else entry.stat().st_size, "isFolder": is_folder}


def opened(file: Path) -> IO[bytes]:
    """Opening a pipe or a device could wait for ever. Raises BadPath too."""
    if file.exists() and not file.is_file():
        raise BadPath(
            "`path` is a folder. Its `list` gives the files in it." if file.is_dir() else "`path` is no file."
        )
    return file.open("rb")


def replace(file: Path, content: str | bytes | Path) -> int:
    """In one step, so that nobody sees half of it. A text keeps the file's byte order mark. Gives the size."""
    start = b""
    with suppress(FileNotFoundError), opened(file) as old:
        start = old.read(_MARK_BYTES)
        if not os.access(file, os.W_OK):
            raise PermissionError(errno.EACCES, "The file is read-only")
    data = marked_like(start, content) if isinstance(content, str) else content
    file.parent.mkdir(parents=True, exist_ok=True)
    part = file.with_name(_PART_PREFIX + secrets.token_hex(8))
    try:
        with part.open("xb") as new:
            with suppress(FileNotFoundError):
                shutil.copymode(file, part)
            if isinstance(data, bytes):
                new.write(data)
            else:
                with data.open("rb") as source:
                    shutil.copyfileobj(source, new, 2**20)
            new.flush()
            os.fsync(new.fileno())
            size = new.tell()
        part.replace(file)
    finally:
        part.unlink(missing_ok=True)
    return size


def delete(root: Path, path: str) -> None:
    """Of a link, only the link goes. Raises BadPath too."""
    opened(located(root, path)).close()
    (root / path).unlink()
