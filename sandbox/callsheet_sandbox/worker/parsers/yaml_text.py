"""YAML 1.2 with merge keys, to and from plain JSON values."""

import json
import os
import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

import yaml12

from callsheet_common.yaml_reading import line_and_cause, with_merged
from callsheet_sandbox.worker.parsers.plain import MAX_DEPTH, Unreadable, key_text, line_at, too_deep

_MAX_ALIAS_GROWTH = 16 * 2**20  # characters, with each node counted as the parser's cost of one
_NODE_COST = 32
_SCALARS = frozenset({str, int, float, bool, type(None)})
# The parser recurses once for each level of a block, and cannot survive a stack overflow.
_DEEP_BLOCK = re.compile(rf"\n(?: |[-?:][ \t]+){{{2 * MAX_DEPTH + 1}}}")
_MARK = "callsheet-mark-"
_LITERAL_MARK = f"{_MARK}{os.urandom(8).hex()}-"  # No program sees it, so no value can hold it.
_MARKED_LITERAL = re.compile(rf"{_LITERAL_MARK}(\d+)")
_LONG_DIGITS = re.compile(r"[0-9]{19}")
_LONG_INTEGER = r"[-+]?[0-9]{19,}+(?![^\s,\]}:])"
SPELLING_TAG = f"!{_LITERAL_MARK}spelling"
_NAME = r"[^\s,\[\]{}]{1,200}"
_ANCHOR = re.compile(rf"(?<![^\s,\[{{])(?:!\S{{0,200}}[ \t]+)?&({_NAME})(?:[ \t]+!\S*)?")
_ALIAS = re.compile(rf"(?<![^\s,\[{{:])\*({_NAME})")
# Strings that are plain in YAML 1.2, and that the many readers of YAML 1.1 would take for something else.
_SPECIAL_IN_1_1 = re.compile(
    r"y|n|yes|no|on|off|<<|=|[-+]?(?:0b[01_]+|0x[\da-f_]+|[\d.][\d_:]*(?:\.[\d_]*)?)|\d{4}-\d\d?-\d\d?(?:[t ][^\n]*)?",
    re.IGNORECASE,
)
_FIT_FOR_A_BLOCK = re.compile(r"\S(?:[^\n]*\S)?(?:\n+[^\n]*\S)*\n?")


class Tagged(NamedTuple):
    tag: str
    value: Any


def parse(text: str, *, keeps_tags: bool = False) -> list[Any]:
    """Every document. With `keeps_tags`, a tagged value is a Tagged. Raises Unreadable."""
    text = text.removeprefix("\ufeff")
    if "\0" in text:  # The parser would stop there, and say nothing.
        raise Unreadable(f"Line {line_at(text, text.index(chr(0)))} has a NUL character, which YAML does not allow.")
    if _DEEP_BLOCK.search("\n" + text.replace("\r", "\n")):
        raise too_deep()
    if "&" in text and "*" in text:
        _refuse_alias_bomb(text)
    # The parser rounds an integer past 2^63, but gives the text of one that has a tag.
    has_long_digits = not keeps_tags and _LONG_DIGITS.search(text) is not None
    try:
        documents = yaml12.parse_yaml(with_spelling_tags(text, _LONG_INTEGER) if has_long_digits else text, multi=True)
        if has_long_digits:
            rounded = {abs(float(each)) for each in re.findall(_LONG_INTEGER, text)}
            documents = _with_long_integers(documents, rounded)
        return [_plain(document, 0, keeps_tags) for document in documents]
    except ValueError as error:
        line, cause = line_and_cause(error)
        problem = f"Line {line}: {cause}." if line else f"{cause}."
        raise Unreadable(problem + _likely_cause(text)) from None


def with_spelling_tags(text: str, token: str, is_wanted: Callable[[str], bool] = bool) -> str:
    """A token that has a tag already gets no second one. One inside a string gets the tag as more of that string."""
    own_tag = r"!(?:<[^>\s]*+>|[^\s,\]}]++|(?=[ \t]))(?:[ \t]++&\S++)?\s++"
    pattern = rf"(?<![^\s,\[{{])(?:{own_tag}(?:{token})|({token}))|(?<=\":)({token})"

    def tagged(found: re.Match[str]) -> str:
        return f"{SPELLING_TAG} {found[0]}" if found.lastindex and is_wanted(found[0]) else found[0]

    return re.sub(pattern, tagged, text)


def _with_long_integers(value: Any, rounded: set[float]) -> Any:
    """It also takes the tags out of the strings that they landed in. `rounded` tells an integer that got no tag."""
    if isinstance(value, yaml12.Yaml):
        inner = _with_long_integers(value.value, rounded)
        is_integer = value.tag == SPELLING_TAG and isinstance(inner, str) and re.fullmatch(_LONG_INTEGER, inner)
        return int(inner) if is_integer else inner
    if isinstance(value, dict):
        pairs = (_with_long_integers([key, item], rounded) for key, item in value.items())
        return {key_text(key): item for key, item in pairs}
    if isinstance(value, list):
        return [_with_long_integers(item, rounded) for item in value]
    if isinstance(value, float) and abs(value) in rounded and abs(value) >= 2**63:
        raise Unreadable(f"The integer near {value} cannot be read exactly where it stands. Put quotes around it.")
    return value.replace(f"{SPELLING_TAG} ", "") if isinstance(value, str) else value


def _likely_cause(text: str) -> str:
    if text.lstrip().startswith("```"):
        return " The text is in a Markdown fence. Pass what is inside it."
    if (at := text.find(":\xa0")) >= 0:
        return f' Line {line_at(text, at)} has a no-break space after a colon. Use text.replaceAll(":\\xa0", ": ").'
    return ""


def name_of_key(spelling: str) -> str:
    try:
        if re.fullmatch(_LONG_INTEGER, spelling):
            return str(int(spelling))
        return key_text(_plain(yaml12.parse_yaml(f"- {spelling}"), 0)[0])
    except ValueError:  # It is an alias, which means nothing outside its document.
        return spelling


def _plain(value: Any, depth: int, keeps_tags: bool = False) -> Any:
    if depth > MAX_DEPTH:
        raise too_deep()
    if isinstance(value, yaml12.Yaml):
        inner = _plain(value.value, depth, keeps_tags)
        return Tagged(value.tag, inner) if keeps_tags and value.tag else inner
    # Most keys and items are plain already, and a call for each would take longer than the parser does.
    plain_kinds = _SCALARS if depth < MAX_DEPTH else ()
    if isinstance(value, list):
        return [item if type(item) in plain_kinds else _plain(item, depth + 1, keeps_tags) for item in value]
    if not isinstance(value, dict):
        return value
    own = {}
    for key, item in value.items():
        name = key if type(key) is str else key_text(_plain(key, depth + 1))
        own[name] = item if type(item) in plain_kinds else _plain(item, depth + 1, keeps_tags)
    return with_merged(own, _untagged)


def _untagged(value: Any) -> Any:
    return value.value if isinstance(value, Tagged) else value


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
