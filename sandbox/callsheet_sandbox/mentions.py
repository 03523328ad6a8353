"""What a program may use, as far as its text tells. Both sides import this, so that a run pays only for that."""

import enum
import re


class Parsers(enum.IntFlag):
    """The groups of native parsers that a worker can be started with."""

    TEXT = enum.auto()
    XML_BYTES = enum.auto()
    FILE_FORMATS = enum.auto()


def _as_word(word: str, after: str = "") -> re.Pattern[str]:
    """A pattern that opens with its letters, and not with a boundary, is searched for many times faster."""
    return re.compile(rf"{word}(?<!\w{word})\b{after}")


_FILE_FORMATS = frozenset({"XLSX", "ZIP", "GZIP", "TOML"})
_LIBRARY = {name: _as_word(name) for name in ("CSV", "YAML", "XML", "HTML", "extract", "subtle", *_FILE_FORMATS)}
# Every worker has these encodings. Any other label, or one that is not written out, may need the library's.
_USUAL_LABEL = r"""["'`](?i:utf-?8|utf-16(?:[lb]e)?|windows-1252|cp1252|latin1|iso-8859-1|(?:us-)?ascii)["'`]"""
_LIBRARY["TextDecoder"] = _as_word("TextDecoder", rf"(?!\(\s*(?:\)|{_USUAL_LABEL}\s*[,)]))")
_WAYS_TO_A_SAVED_PROGRAM = _as_word("saved"), _as_word("tools", r"(?!\.)")


def library_names(code: str, inputs_json: str = "") -> frozenset[str]:
    """A program that looks into `globalThis` can take a name from its inputs."""
    text = f"{code} {inputs_json}" if "globalThis" in code else code
    return frozenset(name for name, pattern in _LIBRARY.items() if pattern.search(text))


def parsers_for(names: frozenset[str]) -> Parsers:
    """The parsers that these parts of the library need. CSV is all JavaScript."""
    parsers = Parsers.TEXT if names - {"CSV"} else Parsers(0)
    if "XML" in names:
        parsers |= Parsers.XML_BYTES
    if names & _FILE_FORMATS:
        parsers |= Parsers.FILE_FORMATS
    return parsers


def may_call_saved(code: str) -> bool:
    return any(way.search(code) for way in _WAYS_TO_A_SAVED_PROGRAM)


def may_retry(code: str) -> bool:
    """A saved program may retry, so its caller's awaits have to be followed too."""
    return "retry" in code or may_call_saved(code)
