"""One HTTP response. Its connection adds the body as it arrives, and the caller reads it a piece at a time."""

import asyncio
from contextlib import suppress
from dataclasses import replace
from typing import Protocol

from multidict import CIMultiDict
from yarl import URL

from callsheet_connectors.faults import Fault, errno_name
from callsheet_connectors.http.compression import COMPRESSIONS, Decompressor
from callsheet_connectors.jsontext import TooDeepError, is_json
from callsheet_connectors.redact import origin_of

_MAX_UNREAD_BYTES = 2**21


class Source(Protocol):
    """What a response needs of its connection."""

    def set_paused(self, is_paused: bool) -> None: ...

    def close(self) -> None: ...


class Response:
    """Whoever gets one must close it, or read it to its end."""

    def __init__(self, method: str, url: URL, source: Source) -> None:
        self.method, self.url = method, url
        self.status = 0  # until its head has arrived
        self.headers: CIMultiDict[str] = CIMultiDict()
        self.has_arrived = False  # whether all of its body has
        self._source: Source | None = source  # until the body has arrived, or never will
        self._unread: list[bytes] = []
        self._unread_bytes = 0
        self._decompressor: Decompressor | None = None
        self._fault: Fault | None = None
        self._waker: asyncio.Future[None] | None = None

    @property
    def content_type(self) -> str:
        """In lower case, and without its parameters."""
        return self.headers.get("content-type", "").partition(";")[0].strip().lower() or "application/octet-stream"

    @property
    def declares_a_body(self) -> bool:
        return bool(self.headers.get("content-length", "").lstrip("0"))

    async def wait_for_head(self) -> None:
        """Raises a Fault."""
        while not self.status:
            await self._wait()

    async def read(self) -> bytes:
        """The next piece of the body, or nothing at its end. Raises a Fault once all that did arrive has been read."""
        if (decompressor := self._decompressor) is None:
            return await self._read_as_sent()
        await asyncio.sleep(0)  # All of a large body may be here already, and other runs must go on between its pieces.
        while not (piece := decompressor.take()):
            if not (compressed := await self._read_as_sent()):
                decompressor.check_end()
                return b""
            decompressor.add(compressed)
        return piece

    async def read_up_to(self, max_bytes: int) -> bytearray:
        """The body, or more than `max_bytes` of it. Raises a Fault."""
        body = bytearray()
        try:
            while len(body) <= max_bytes and (piece := await self.read()):
                body += piece
        except Fault:
            if not self._is_evidently_whole(body):
                raise
        return body

    def close(self) -> None:
        """If more of the body was to come, this closes its connection, which is how the server hears of it."""
        if self._source is not None:
            self._source.close()

    def note_head(self, status: int) -> None:
        self.status = status
        if (encoding := self.headers.get("content-encoding", "").lower()) in COMPRESSIONS:
            self._decompressor = Decompressor(encoding)
        self._wake()

    def note_body(self, piece: bytes) -> None:
        self._unread.append(piece)
        self._unread_bytes += len(piece)
        if self._unread_bytes > _MAX_UNREAD_BYTES and self._source is not None:
            self._source.set_paused(True)
        self._wake()

    def note_end(self, fault: Fault | None) -> None:
        """With a fault, the rest of it will never arrive."""
        self.has_arrived, self._fault, self._source = fault is None, fault, None
        self._wake()

    def _is_evidently_whole(self, body: bytearray) -> bool:
        """Some servers end a body by resetting the connection. A JSON object or array shows if it is all there."""
        if "content-length" in self.headers or not self.content_type.endswith(("/json", "+json")):
            return False
        with suppress(TooDeepError):
            return body.lstrip().startswith((b"{", b"[")) and is_json(bytes(body))
        return False

    async def _read_as_sent(self) -> bytes:
        while not (self._unread or self.has_arrived):
            await self._wait()
        if self._unread_bytes > _MAX_UNREAD_BYTES and self._source is not None:
            self._source.set_paused(False)
        pieces, self._unread, self._unread_bytes = self._unread, [], 0
        return b"".join(pieces)

    async def _wait(self) -> None:
        if self._fault is not None:
            raise replace(self._fault)
        self._waker = asyncio.get_running_loop().create_future()
        await self._waker

    def _wake(self) -> None:
        if self._waker is not None and not self._waker.done():
            self._waker.set_result(None)


def lost_connection(url: URL, error: BaseException | None = None) -> Fault:
    origin, name = origin_of(str(url)), (error and errno_name(error)) or "ECONNRESET"
    return Fault("lost", f"lost its connection to {origin} ({name})", host=origin, errno_name=name)
