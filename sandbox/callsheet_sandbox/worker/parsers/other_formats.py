"""Says what bytes are, when they are not what a parser was asked to read."""

import re

from callsheet_sandbox.worker.parsers.plain import Unreadable

ZIP_MARK, GZIP_MARK, OFFICE_MARK = b"PK\x03\x04", b"\x1f\x8b", b"\xd0\xcf\x11\xe0"
_DECODE = "await files.text(file), or new TextDecoder().decode(bytes)"
_KINDS = (
    (rb"\Z", "empty"),
    (ZIP_MARK, "a zip archive. Use ZIP.parse, or XLSX.parse for a workbook"),
    (GZIP_MARK, "gzip. Use GZIP.parse"),
    (OFFICE_MARK, "a file of Office, such as an .xls workbook. Use XLSX.parse"),
    (rb"%PDF", "a PDF"),
    (rb"(?:\xef\xbb\xbf)?\s*<", f"HTML or XML. Use HTML.select or XML.parse on the text: {_DECODE}"),
    (rb"\xff\xfe|\xfe\xff|[^\x00-\x08\x0e-\x1f]+\Z", f"plain text. Use CSV.parse or JSON.parse on that: {_DECODE}"),
)


def not_a(wanted: str, data: bytes) -> Unreadable:
    opening = data[:500]
    kind = next((kind for pattern, kind in _KINDS if re.match(pattern, opening)), "of an unknown format")
    return Unreadable(f"The bytes are not {wanted}. They are {kind}. They begin with {repr(opening[:60])[1:]}.")
