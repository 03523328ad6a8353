"""XML that comes as bytes, decoded by their mark or their declaration. With neither, they are UTF-8."""

from typing import Any

from w3lib import encoding

from callsheet_sandbox.worker.parsers import xml_text
from callsheet_sandbox.worker.parsers.plain import Unreadable, line_at


def parse(data: bytes) -> list[Any]:
    """Raises Unreadable."""
    declared = encoding.html_body_declared_encoding(data[: data.find(b">") + 1].lstrip())
    codec, text = encoding.html_to_unicode(f"text/xml; charset={declared or 'utf-8'}", data)
    # The library writes U+FFFD for what does not decode, but a text can hold that character too.
    if "\ufffd" in text:
        try:
            data.decode(codec)
        except (UnicodeError, LookupError):
            line = line_at(text, text.index("\ufffd"))
            raise Unreadable(
                f"Line {line} is not text in the encoding {codec}. If the bytes are XML in another one, name it: "
                'XML.parse(new TextDecoder("windows-1252").decode(bytes)).'
            ) from None
    return xml_text.parse(text)
