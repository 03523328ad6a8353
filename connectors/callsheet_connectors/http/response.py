"""One HTTP response, whose body is read a piece at a time, and what its status says of a refusal."""

import asyncio
import re
import warnings
from collections.abc import AsyncIterator
from contextlib import closing, suppress

import aiohttp
import httpx2

from callsheet_connectors.addresses import leads_to_sign_in, origin_of
from callsheet_connectors.faults import Fault, errno_name, reason_in
from callsheet_connectors.http import rate_limits
from callsheet_connectors.jsontext import TooDeepError, decode, is_json

_MAX_REFUSAL_BYTES = 2**20
_MAX_REASON_BYTES = 65_536
_REFUSAL_BODY_TIMEOUT_S = 1
_UNASKED_ENCODING = re.compile(r"\b(?:br|zstd|compress)\b", re.IGNORECASE)
_INSUFFICIENT_SCOPE = re.compile(r'\berror\s*=\s*"?insufficient_scope\b')


class Response:
    """Whoever gets one must close it, or read it to its end."""

    def __init__(self, method: str, url: str, answer: aiohttp.ClientResponse) -> None:
        self.method, self.url, self.status, self.headers = method, url, answer.status, answer.headers
        self.body = bytearray()  # as far as `read_up_to` has got
        self.refused_as: Fault | None = None  # once `refusal` has been asked for
        self._answer, self._peeked = answer, b""
        self._loss: BaseException | None = None
        self._decoded = self._decompressed() if "content-encoding" in self.headers else None

    @property
    def content_type(self) -> str:
        """In lower case, and without its parameters."""
        written = self.headers.getall("content-type", [""])[-1]
        return written.partition(";")[0].partition(",")[0].strip().lower() or "application/octet-stream"

    @property
    def declares_a_body(self) -> bool:
        return bool(self.headers.get("content-length", "").lstrip("0"))

    @property
    def size(self) -> int | None:
        """That of its body, if it is announced."""
        has_body = self.method != "HEAD" and self.status not in (204, 304)
        return self._answer.content_length if has_body and self._decoded is None else None

    @property
    def filename(self) -> str | None:
        with warnings.catch_warnings(action="ignore"):  # aiohttp warns of a header that it cannot read.
            return disposition.filename if (disposition := self._answer.content_disposition) else None

    @property
    def has_arrived(self) -> bool:
        """Whether all of its body has."""
        return self._answer.content.is_eof()

    @property
    def leads_to_sign_in(self) -> bool:
        return 300 <= self.status < 400 and leads_to_sign_in(self.url, self.headers.get("location", ""))

    async def read(self) -> bytes:
        """The next piece of the body, or nothing at its end. Raises a Fault once all that did arrive has been read."""
        if piece := self._peeked:
            self._peeked = b""
            return piece
        return await (self._read_as_sent() if self._decoded is None else anext(self._decoded, b""))

    async def peek(self) -> bytes:
        """The piece that `read` will give next. Raises a Fault."""
        self._peeked = await self.read()
        return self._peeked

    async def read_up_to(self, max_bytes: int) -> bytearray:
        """The body, or more than `max_bytes` of it. Raises a Fault."""
        try:
            while len(self.body) <= max_bytes and (piece := await self.read()):
                self.body += piece
        except Fault:
            if not self._is_evidently_whole():
                raise
        return self.body

    async def refusal(self) -> Fault:
        """The facts of a status that is no success. This closes the response."""
        if self.refused_as is None:
            with closing(self), suppress(Fault, TimeoutError):
                async with asyncio.timeout(_REFUSAL_BODY_TIMEOUT_S):  # The status stands even if its body never comes.
                    await self.read_up_to(_MAX_REFUSAL_BYTES)
            self.refused_as = self._as_fault()
        return self.refused_as

    def close(self) -> None:
        """If more of the body was to come, this closes its connection, which is how the server hears of it."""
        if not self.has_arrived:
            self._answer.close()

    def _as_fault(self) -> Fault:
        status, headers, parsed = self.status, self.headers, None
        host = origin_of(self.url) if status >= 500 else None
        fault = Fault("refused", f"answered HTTP {status}", status=status, host=host)
        challenges = headers.getall("www-authenticate", ())
        fault.insufficient_scope = status == 403 and any(map(_INSUFFICIENT_SCOPE.search, challenges))
        with suppress(ValueError, TooDeepError):
            parsed = decode(self.body)
        match parsed:
            case {"jsonrpc": "2.0", "error": {"code": int(code)} as error}:
                fault.rpc_code, fault.rpc_data = code, error.get("data")
            case {"error": "insufficient_scope"} if status == 403:
                fault.insufficient_scope = True
        text = self.body[:_MAX_REASON_BYTES].decode("utf-8", "replace")
        fault.reason = reason_in(parsed) or text
        if self.content_type == "text/html":
            fault.reason = " ".join(re.sub(r"<[^<>]*>", " ", fault.reason).split())
        fault.is_rate_limit = status == 429 or (status == 403 and rate_limits.is_told_in(headers, text))
        wait_ms = rate_limits.wait_for_quota_ms(headers, text) if fault.is_rate_limit else None
        fault.retry_after_ms = wait_ms if fault.is_rate_limit else rate_limits.retry_after_ms(headers)
        return fault

    def _is_evidently_whole(self) -> bool:
        """Some servers end a body by resetting the connection. A JSON object or array shows if it is all there."""
        is_framed = "content-length" in self.headers or "transfer-encoding" in self.headers
        if is_framed or not self.content_type.endswith(("/json", "+json")):
            return False
        with suppress(TooDeepError):
            return self.body.lstrip().startswith((b"{", b"[")) and is_json(bytes(self.body))
        return False

    async def _read_as_sent(self) -> bytes:
        stream = self._answer.content
        if self._loss is None:
            try:
                return await stream.readany()
            except (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError, RuntimeError) as error:
                self._loss = error
        # aiohttp holds back what came just before the loss, which may be a write's whole answer.
        stream.set_exception(None)  # type: ignore[arg-type]
        if rest := stream.read_nowait():
            return rest
        raise lost_connection(self.url, self._loss)

    async def _decompressed(self) -> AsyncIterator[bytes]:
        async def as_sent() -> AsyncIterator[bytes]:
            while piece := await self._read_as_sent():
                yield piece

        encodings = [("content-encoding", each) for each in self.headers.getall("content-encoding") if each.isascii()]
        if unasked := _UNASKED_ENCODING.search(" ".join(self.headers.getall("content-encoding"))):
            raise Fault("garbled", f"sent a body that is compressed with {unasked[0]}, and only gzip was asked for")
        try:
            async for piece in httpx2.Response(200, headers=encodings, content=as_sent()).aiter_bytes():
                yield piece
                await asyncio.sleep(0)  # All of a large body may be here already, and other runs must go on.
        except httpx2.DecodingError:
            raise Fault("garbled", "sent a compressed body that is damaged or cut short") from None


def lost_connection(url: str, error: BaseException | None = None) -> Fault:
    origin, name = origin_of(url), (error and errno_name(error)) or "ECONNRESET"
    return Fault("lost", f"lost its connection to {origin} ({name})", host=origin, errno_name=name)
