"""ZIP and gzip, unpacked into no more bytes than there is room for."""

import codecs
import gzip
import io
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import suppress
from typing import IO

from callsheet_sandbox.worker.parsers.other_formats import GZIP_MARK, ZIP_MARK, not_a
from callsheet_sandbox.worker.parsers.plain import PIECE_LENGTH, TooLarge, Unreadable, WithBytes

_CP437 = codecs.lookup("cp437")  # zipfile asks for it at the first name, when a confined worker can import nothing.
_ENCRYPTED, _UTF8_NAME = 0x1, 0x800


def gunzip(data: bytes, *, room: int) -> WithBytes:
    """The answer's value is the number of bytes. Raises Unreadable or TooLarge."""
    if not data.startswith(GZIP_MARK):
        raise not_a("gzip", data)
    pieces, size = [], 0
    try:
        for piece in _pieces_of(gzip.GzipFile(fileobj=io.BytesIO(data))):
            if (size := size + len(piece)) > room:
                raise _too_large(room)
            pieces.append(piece)
    except EOFError:
        raise Unreadable(f"The gzip data is cut short, after {len(data):,} bytes. Fetch it again.") from None
    except (gzip.BadGzipFile, zlib.error) as error:
        raise Unreadable(f"The gzip data is damaged, or has other data after its end: {error}.") from None
    return WithBytes(size, pieces)


def unzip(data: bytes, *, room: int) -> WithBytes:
    """The answer's value is each file's name and size. Raises Unreadable or TooLarge."""
    archive = opened(data)
    members = [(name, member) for member in archive.infolist() if not (name := _name_of(member)).endswith("/")]
    if sum(member.file_size for _, member in members) > room:  # zipfile gives no more than a member declares.
        raise _too_large(room)
    pieces = [piece for _, member in members for piece in pieces_of_member(archive, member)]
    names = _distinct([name for name, _ in members])
    return WithBytes([(name, member.file_size) for name, (_, member) in zip(names, members, strict=True)], pieces)


def opened(data: bytes) -> zipfile.ZipFile:
    """Raises Unreadable."""
    try:
        return zipfile.ZipFile(io.BytesIO(data))
    except (zipfile.BadZipFile, NotImplementedError, ValueError) as error:
        if not data.startswith(ZIP_MARK):
            raise not_a("a zip archive", data) from None
        message = f"The file is cut short or damaged, so its list of contents cannot be read ({error}). Fetch it again."
        raise Unreadable(message) from None


def pieces_of_member(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> list[bytes]:
    """Raises Unreadable."""
    subject = f'"{_name_of(member)[:200]}" in the archive'
    if member.flag_bits & _ENCRYPTED:
        raise Unreadable(f"{subject} is encrypted. Have it packed without a password.")
    try:
        pieces = list(_pieces_of(archive.open(member)))
    except MemoryError:
        raise
    except RuntimeError:
        method = zipfile.compressor_names.get(member.compress_type, f"method {member.compress_type}")  # type: ignore[attr-defined]
        raise Unreadable(f"{subject} is packed with {method}. Have it packed with deflate, bzip2 or LZMA.") from None
    except Exception as error:  # Each method of compression has errors of its own.
        raise Unreadable(f"{subject} is damaged ({str(error)[:200] or 'cut short'}). Fetch it again.") from None
    if sum(map(len, pieces)) != member.file_size:
        raise Unreadable(f"{subject} is damaged (cut short). Fetch it again.")
    return pieces


def _pieces_of(stream: gzip.GzipFile | IO[bytes]) -> Iterator[bytes]:
    return iter(lambda: stream.read(PIECE_LENGTH), b"")


def _name_of(member: zipfile.ZipInfo) -> str:
    """macOS writes UTF-8 without saying so, and PowerShell writes backslashes."""
    name = member.filename
    if not member.flag_bits & _UTF8_NAME:
        with suppress(UnicodeError):
            name = _CP437.encode(name)[0].decode()
    return name.replace("\\", "/")


def _distinct(names: list[str]) -> list[str]:
    """The last of a name keeps it, as when an archive is unpacked. Those before it become `name~1`, `name~2`."""
    taken, counts, distinct = set(names), dict[str, int](), []
    for name in reversed(names):
        count = counts.get(name, -1) + 1
        while count and f"{name}~{count}" in taken:
            count += 1
        counts[name] = count
        distinct.append(f"{name}~{count}" if count else name)
    return distinct[::-1]


def _too_large(room: int) -> TooLarge:
    return TooLarge(f"The archive unpacks to more than {room // 2**20} MB, which is half of limits.memoryMb.")
