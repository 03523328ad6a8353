"""A stored file as a request's body, or as one part of it."""

from collections.abc import Callable
from typing import NoReturn

import aiohttp
from aiohttp.abc import AbstractStreamWriter

from callsheet_connectors.files import StoredFile


class FilePayload(aiohttp.Payload):
    """Unlike aiohttp's own, it opens its file only while it is being sent, and says how far it has got."""

    _autoclose = True

    def __init__(self, file: StoredFile, on_piece: Callable[[bytes], None]) -> None:
        super().__init__(file)
        self._file, self._size, self._on_piece = file, file.size, on_piece

    async def write(self, writer: AbstractStreamWriter) -> None:
        async for piece in self._file.pieces():
            await writer.write(piece)
            self._on_piece(piece)

    def decode(self, encoding: str = "utf-8", errors: str = "strict") -> NoReturn:
        raise TypeError("A file is only streamed.")
