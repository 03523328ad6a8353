"""Decompresses a body as it is read, so that a small one cannot unfold into more than its reader will take."""

import zlib

from callsheet_connectors.faults import Fault

ACCEPTED = "gzip, deflate"
_NOT_ACCEPTED = ("br", "zstd")
# Some servers name a character set as their encoding, so any name but these is taken to mean no compression.
COMPRESSIONS = frozenset({"gzip", "x-gzip", "deflate", *_NOT_ACCEPTED})

_MAX_PIECE_BYTES = 2**20
_FED_BYTES = 65_536
_MAX_FEEDS_PER_PIECE = 1_000
_WITH_ANY_HEADER, _WITH_NO_HEADER = 32 + zlib.MAX_WBITS, -zlib.MAX_WBITS
_OPENING_OF_GZIP = 0x1F


class Decompressor:
    def __init__(self, encoding: str) -> None:
        self._encoding = encoding
        self._compressed = bytearray()
        self._part: zlib._Decompress | None = None  # A gzip body can be several, one after another.

    def add(self, compressed: bytes) -> None:
        self._compressed += compressed

    def take(self) -> bytes:
        """The next piece, or nothing if more must be added first. Raises a Fault."""
        for _ in range(_MAX_FEEDS_PER_PIECE):
            if self._part is None or self._part.eof:
                if self._part is not None and not self._compressed.startswith(bytes([_OPENING_OF_GZIP])):
                    self._compressed.clear()  # Some servers add padding or a line break after the end.
                if not self._compressed:
                    return b""
                self._part = zlib.decompressobj(self._format_of(self._compressed[0]))
            fed = self._compressed[:_FED_BYTES]
            try:
                piece = self._part.decompress(fed, _MAX_PIECE_BYTES)
            except zlib.error:
                break
            left_over = self._part.unused_data if self._part.eof else self._part.unconsumed_tail
            del self._compressed[: len(fed) - len(left_over)]
            if piece or not self._compressed:
                return piece
        raise self._damaged()

    def check_end(self) -> None:
        """Raises a Fault if the body was cut short."""
        if self._part is not None and not self._part.eof:
            raise self._damaged()

    def _format_of(self, first_byte: int) -> int:
        """Some servers leave out the header that `deflate` should have."""
        if self._encoding in _NOT_ACCEPTED:
            hint = "Remove `Accept-Encoding` from the entry's headers."
            raise Fault("garbled", f"sent a body in {self._encoding}, which Callsheet cannot decompress", hint=hint)
        has_header = first_byte == _OPENING_OF_GZIP or first_byte & 0x0F == zlib.DEFLATED
        return _WITH_NO_HEADER if self._encoding == "deflate" and not has_header else _WITH_ANY_HEADER

    def _damaged(self) -> Fault:
        return Fault("garbled", f"sent a body that is not valid {self._encoding}")
