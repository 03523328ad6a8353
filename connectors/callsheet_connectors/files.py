"""A file, as a program holds it and as a connector sends it. Its handle is its SHA-256, so a resume gets it again."""

import asyncio
import hashlib
import re
from collections.abc import AsyncIterator, Callable
from pathlib import Path
from typing import IO, Any, Protocol, TypeGuard

File = dict[str, Any]  # {file, size, mimeType, filename?}

HANDLE_PREFIX = "sha256:"
ANY_BYTES = "application/octet-stream"
SHOWN_BYTES = 2**20  # Up to this size, an answer that is kept as a file is also read as a value.

_HANDLE = re.compile(rf"{HANDLE_PREFIX}[0-9a-f]{{64}}")
_PIECE_BYTES = 2**20
_OTHER_CHARSET = re.compile(r"""charset\s*=\s*"?+(?!utf-?8)([\w.:-]{1,40})""", re.IGNORECASE | re.ASCII)
_MEDIA_TYPE = re.compile(r"[\w.+-]{1,60}/[\w.+-]{1,100}", re.ASCII)


class Sink(Protocol):
    """Where a connector puts bytes that are to stay out of the program."""

    async def take(self, pieces: AsyncIterator[bytes], size: int | None) -> tuple[str, int]:
        """Gives their handle and their size. `size` is what the server has announced. Raises a Fault."""


class StoredFile:
    """It stands in a call's arguments in the place of a file. It is no dataclass, so that no encoder can write it."""

    def __init__(self, path: Path, size: int, mime_type: str, filename: str | None = None) -> None:
        self.path, self.size, self.mime_type, self.filename = path, size, mime_type, filename

    async def pieces(self) -> AsyncIterator[bytes]:
        """Raises OSError."""
        with self.path.open("rb") as source:
            async for piece in pieces_of(source):
                yield piece


def is_file(value: Any) -> TypeGuard[File]:
    return type(value) is dict and type(own := value.get("file")) is str and _HANDLE.fullmatch(own) is not None


def handle_of(data: bytes) -> str:
    return HANDLE_PREFIX + hashlib.sha256(data).hexdigest()


def file_with(handle: str, size: int, content_type: str, filename: str | None = None) -> File:
    """Its type keeps a character set other than UTF-8, without which the bytes could not be read as text."""
    known, charset = _MEDIA_TYPE.match(content_type.strip()), _OTHER_CHARSET.search(content_type)
    mime_type = (known[0].lower() + (f"; charset={charset[1]}" if charset else "")) if known else ANY_BYTES
    name = re.split(r"[/\\]", filename or "")[-1].strip()[-255:]  # A server's name for it leads to no other folder.
    is_a_name = bool(name.strip(".")) and name.isprintable()
    return {"file": handle, "size": size, "mimeType": mime_type} | ({"filename": name} if is_a_name else {})


async def pieces_of(source: IO[bytes]) -> AsyncIterator[bytes]:
    while piece := await asyncio.to_thread(source.read, _PIECE_BYTES):
        yield piece


async def one_piece(data: bytes) -> AsyncIterator[bytes]:
    yield data


async def watched(pieces: AsyncIterator[bytes], on_piece: Callable[[bytes], object]) -> AsyncIterator[bytes]:
    async for piece in pieces:
        on_piece(piece)
        yield piece
