"""YAML 1.2 with merge keys, to and from plain JSON values."""

import json
import os
import re
from contextlib import suppress
from typing import Any

import yaml12

from callsheet_sandbox.worker.parsers.plain import MAX_DEPTH, Unreadable, key_text, line_at, too_deep

_MAX_ALIAS_GROWTH = 16 * 2**20  # characters, with each node counted as the parser's cost of one
_NODE_COST = 32
_SCALARS = frozenset({str, int, float, bool, type(None)})
_PLACE = re.compile(r"(?:YAML parse error: )?(.*) at byte \d+ line (\d+) column \d+", re.DOTALL)
# The parser recurses once for each level of a block, and cannot survive a stack overflow.
_DEEP_BLOCK = re.compile(rf"\n(?: |[-?:][ \t]+){{{2 * MAX_DEPTH + 1}}}")
_MARK = "callsheet-mark-"
_LITERAL_MARK = f"{_MARK}{os.urandom(8).hex()}-"  # No program sees it, so no value can hold it.
_MARKED_LITERAL = re.compile(rf"{_LITERAL_MARK}(\d+)")
_NAME = r"[^\s,\[\]{}]{1,200}"
_ANCHOR = re.compile(rf"(?<![^\s,\[{{])(?:!\S{{0,200}}[ \t]+)?&({_NAME})(?:[ \t]+!\S*)?")
_ALIAS = re.compile(rf"(?<![^\s,\[{{:])\*({_NAME})")
# Strings that are plain in YAML 1.2, and that the many readers of YAML 1.1 would take for something else.
_SPECIAL_IN_1_1 = re.compile(
    r"y|n|yes|no|on|off|<<|=|[-+]?(?:0b[01_]+|0x[\da-f_]+|[\d.][\d_:]*(?:\.[\d_]*)?)|\d{4}-\d\d?-\d\d?(?:[t ][^\n]*)?",
    re.IGNORECASE,
)
_FIT_FOR_A_BLOCK = re.compile(r"\S(?:[^\n]*\S)?(?:\n+[^\n]*\S)*\n?")


def parse(text: str) -> list[Any]:
    """Every document. Raises Unreadable."""
    text = text.removeprefix("\ufeff")
    if "\0" in text:  # The parser would stop there, and say nothing.
        raise Unreadable(f"Line {line_at(text, text.index(chr(0)))} has a NUL character, which YAML does not allow.")
    if _DEEP_BLOCK.search("\n" + text.replace("\r", "\n")):
        raise too_deep()
    if "&" in text and "*" in text:
        _refuse_alias_bomb(text)
    try:
        return [_plain(document, 0) for document in yaml12.parse_yaml(text, multi=True)]
    except ValueError as error:
        found = _PLACE.fullmatch(str(error))
        problem = f"Line {found[2]}: {found[1]}." if found else f"{error}."
        raise Unreadable(problem + _likely_cause(text)) from None


def _likely_cause(text: str) -> str:
    if text.lstrip().startswith("```"):
        return " The text is in a Markdown fence. Pass what is inside it."
    if (at := text.find(":\xa0")) >= 0:
        return f' Line {line_at(text, at)} has a no-break space after a colon. Use text.replaceAll(":\\xa0", ": ").'
    return ""


def name_of_key(spelling: str) -> str:
    try:
        return key_text(_plain(yaml12.parse_yaml(f"- {spelling}"), 0)[0])
    except ValueError:  # It is an alias, which means nothing outside its document.
        return spelling


def _plain(value: Any, depth: int) -> Any:
    if depth > MAX_DEPTH:
        raise too_deep()
    if isinstance(value, yaml12.Yaml):
        return _plain(value.value, depth)
    # Most keys and items are plain already, and a call for each would take longer than the parser does.
    plain_kinds = _SCALARS if depth < MAX_DEPTH else ()
    if isinstance(value, list):
        return [item if type(item) in plain_kinds else _plain(item, depth + 1) for item in value]
    if not isinstance(value, dict):
        return value
    own = {}
    for key, item in value.items():
        name = key if type(key) is str else key_text(_plain(key, depth + 1))
        own[name] = item if type(item) in plain_kinds else _plain(item, depth + 1)
    if "<<" not in own:
        return own
    sources: list[Any] = merged if isinstance(merged := own["<<"], list) else [merged]
    if not all(isinstance(source, dict) for source in sources):
        return own
    own.pop("<<")
    inherited: dict[str, Any] = {}
    for source in sources:
        inherited |= {key: item for key, item in source.items() if key not in inherited}
    return inherited | own


def _refuse_alias_bomb(text: str) -> None:
    """The parser copies a node for each alias. So a copy of the text is read first, in which each anchor is a tag and
    each alias is a word, and the copies are only counted. What this misses still meets the worker's memory limit.
    """
    sizes: dict[str, int] = {}
    growth = 0

    def size_of(node: Any) -> int:
        nonlocal growth
        if isinstance(node, yaml12.Yaml):
            sizes[(node.tag or "").removeprefix("!")] = size = size_of(node.value)
            return size
        if isinstance(node, dict):
            return _NODE_COST + sum(size_of(key) + size_of(item) for key, item in node.items())
        if isinstance(node, list):
            return _NODE_COST + sum(map(size_of, node))
        if isinstance(node, str) and node.startswith(_MARK) and node in sizes:
            if (growth := growth + sizes[node]) > _MAX_ALIAS_GROWTH:
                raise Unreadable("Its aliases repeat each other until the value is too large, so it was not expanded.")
            return sizes[node]
        return _NODE_COST + (len(node) if isinstance(node, str) else 0)

    marked = _ANCHOR.sub(lambda found: f"!{_MARK}{found[1].encode().hex()}", text)
    marked = _ALIAS.sub(lambda found: f"{_MARK}{found[1].encode().hex()}", marked)
    with suppress(ValueError):  # The real parse names the fault.
        size_of(yaml12.parse_yaml(marked, multi=True))


def stringify(value_json: str) -> str:
    return written(json.loads(value_json))


def written(whole: Any, *, spells_out_null: bool = False) -> str:
    """The writer leaves some strings bare that should be quoted, and has no long integers. Those go in afterwards."""
    literals = []

    def prepared(value: Any, *, is_key: bool = False) -> Any:
        if isinstance(value, dict):
            return {prepared(key, is_key=True): prepared(item) for key, item in value.items()}
        if isinstance(value, list):
            return [prepared(item) for item in value]
        if _needs_a_literal(value, is_key=is_key) or (value is None and spells_out_null):
            literals.append(double_quoted(value) if isinstance(value, str) else json.dumps(value))
            return f"{_LITERAL_MARK}{len(literals) - 1}"
        return value

    text = yaml12.format_yaml(prepared(whole), width=None)
    return _MARKED_LITERAL.sub(lambda found: literals[int(found[1])], text).removesuffix("\n") + "\n"


def _needs_a_literal(value: Any, *, is_key: bool) -> bool:
    if not isinstance(value, str):
        return isinstance(value, int) and abs(value) >= 2**63
    if "\n" in value and (is_key or not _FIT_FOR_A_BLOCK.fullmatch(value)):
        return True
    return not value.replace("\n", "").isprintable() or is_special_in_1_1(value)


def is_special_in_1_1(value: str) -> bool:
    return _SPECIAL_IN_1_1.fullmatch(value) is not None


def double_quoted(value: str) -> str:
    """JSON escapes a character past U+FFFF as two surrogates, and YAML as one number."""

    def joined(found: re.Match[str]) -> str:
        return found[0] if found[0] == "\\\\" else "\\U" + format(ord(json.loads(f'"{found[0]}"')), "08x")

    return re.sub(r"\\\\|\\ud[89ab]\w\w\\ud[c-f]\w\w", joined, json.dumps(value, ensure_ascii=not value.isprintable()))
