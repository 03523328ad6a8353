"""The event loop of every command, except on Windows."""

import os
from io import FileIO
from typing import Any

import uvloop


class EventLoop(uvloop.Loop):
    """uvloop closes a pipe's descriptor, and then its file object, which closes that number again.

    By then another thread may have opened a file under it, such as the store's. So it gets files that close nothing.
    """

    async def connect_read_pipe(self, protocol_factory: Any, pipe: Any) -> Any:
        return await super().connect_read_pipe(protocol_factory, _handed_over(pipe, "r"))

    async def connect_write_pipe(self, protocol_factory: Any, pipe: Any) -> Any:
        return await super().connect_write_pipe(protocol_factory, _handed_over(pipe, "w"))


def _handed_over(pipe: FileIO, mode: str) -> FileIO:
    with pipe:
        return FileIO(os.dup(pipe.fileno()), mode, closefd=False)
