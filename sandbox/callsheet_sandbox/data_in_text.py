"""Finds where a text holds JSON, or something that Python printed. Both `JSON.extract` and the gateway use it."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, Literal, NamedTuple

SCALAR = r"(?:-?\d[\d.eE+-]{0,400}+|true|false|null|True|False|None)"
_OBJECT = r"(?:[A-Za-z_][\w.]{0,80}+\(|<[A-Z][\w.]{0,80}+[ :]|np\.\w)"  # as Python prints one
# Outside brackets, it takes more to tell a printed object from prose such as "Row(s)".
_LONE_OBJECT = rf"[A-Z](?<!\w.)\w{{0,80}}+\((?=\w++=|[\[{{'\"\d]|{_OBJECT})|<[A-Z]\w{{0,80}}+ (?=\w++=)"
# What follows the bracket tells data from prose such as `[ok]` or `[2024-01-01 12:00]`.
OPENING = re.compile(
    rf"(?:\[\s*+(?:[\[(]\s*+){{0,30}}+(?:[\[\]\"']|{SCALAR}\s*+[,\])]|{_OBJECT}|(?=\{{))"
    rf"|\{{\s*+(?:[}}\"']|[\w$-]{{1,80}}+\s*+:|\(?{_OBJECT})"
    rf"|\((?:(?:{SCALAR}|'[^'\n]{{0,200}}+'), ){{0,30}}+(?:{_OBJECT}|(?<= )[\[{{])|{_LONE_OBJECT})"
)
_TOKEN = re.compile(r""""(?:[^"\\]++|\\.)*+"?|'(?:[^'\\\n]++|\\.)*+'?|[\[\]{}()<>]""", re.DOTALL)
ASIDE = re.compile(r"\[[\d,\s]{0,12}\]|\{\s*\}")  # a footnote, or a box to tick
_BRACKETS = {"[": ("[{", "]}"), "{": ("[{", "]}"), "<": ("<", ">")}
_decode = json.JSONDecoder(strict=False).raw_decode


class Span(NamedTuple):
    text: str
    kind: Literal["json", "other", "link", "unended"]  # A link is what may be the words of one, in Markdown.
    value: Any = None  # of JSON


def spans_in(text: str, opens_within: int | None = None, longest_other: int | None = None) -> Iterator[Span]:
    """The two limits are in characters. A span that is no JSON and is too long counts as unended."""
    at = 0
    while opening := OPENING.search(text, at, opens_within or len(text)):
        start = opening.start()
        if text[start] in "[{":
            with suppress(ValueError, RecursionError):  # Plain JSON finds its own end, many times faster.
                value, at = _decode(text, start)
                yield Span(text[start:at], "json", value)
                continue
        depth = 0
        openers, closers = _BRACKETS.get(text[start], ("(", ")"))
        for token in _TOKEN.finditer(text, start, start + (longest_other or len(text))):
            depth += (token[0] in openers) - (token[0] in closers)
            if depth == 0:
                at = token.end()
                yield Span(text[start:at], "link" if text.startswith("](", at - 1) else "other")
                break
        else:
            yield Span(text[start:], "unended")
            return
