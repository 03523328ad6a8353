"""Turns bytes into text by their mark or their label, as a browser does."""


def text_of(data: bytes, content_type: str) -> tuple[str, bool]:
    """The text, and whether all of the bytes were text in that encoding. With no mark and no label it is UTF-8."""
    from w3lib import encoding  # A gateway that only ever gets JSON is spared its memory.

    is_markup = content_type.partition(";")[0].strip().lower().endswith(("html", "xml"))
    declared = encoding.html_body_declared_encoding(data) if is_markup else None
    label = encoding.http_content_type_encoding(content_type) or declared or "utf-8"  # With none, it would guess.
    codec, text = encoding.html_to_unicode(f"text/plain; charset={label}", data)
    try:
        # The library writes U+FFFD for what does not decode, but a text can hold that character too.
        if "\ufffd" in text and text.count("\ufffd") != data.decode(codec).count("\ufffd"):
            return text, False
    except (ValueError, LookupError):
        return text, False
    return text, "\0" not in text


def is_an_encoding(label: str) -> bool:
    from w3lib import encoding

    try:
        return "".encode(encoding.http_content_type_encoding(f"text/plain; charset={label}") or "none") is not None
    except (LookupError, ValueError):
        return False


def marked_like(other: bytes, text: str) -> bytes:
    """The text in the encoding that the other bytes' mark names, with that mark. Raises UnicodeEncodeError."""
    from w3lib import encoding

    codec, mark = encoding.read_bom(other)
    return mark + text.removeprefix("\ufeff").encode(codec) if codec and mark else text.encode()
