"""The text of a new value, in the style of the place where it goes. Lines end in a bare line feed."""

import json
import re
import textwrap
from typing import Any

from callsheet_sandbox.worker.parsers import yaml_text

# Every reader takes these for strings. Most strings are of this kind, and asking the writer takes ten times as long.
_WORDS = re.compile(r"(?!(?i:true|false|null|y|n|yes|no|on|off)\Z)[^\W\d_](?:[^:# ]++|:(?=\S)| (?=\S))*+")
_MAX_SIMPLE_KEY = 200  # A much longer key needs a question mark before it.
_UNSAFE_IN_FLOW = re.compile(r"[,\[\]{}?]|:(?!\w)")


def inline(value: Any, *, in_flow: bool, quote: str = "") -> str:
    """On one line. Strings get `quote`, if they can be written with it."""
    if isinstance(value, str):
        return _string(value, in_flow, quote)
    if isinstance(value, list):
        return f"[{', '.join(inline(item, in_flow=True, quote=quote) for item in value)}]"
    if isinstance(value, dict):
        return f"{{{', '.join(pair(key, item, quote) for key, item in value.items())}}}"
    if type(value) is int:
        return str(value)
    # YAML 1.1 reads 1e-07 as a string, and 1.0e-07 as a number.
    return re.sub(r"^(-?\d+)e", r"\1.0e", json.dumps(value))


def pair(key: str, value: Any, quote: str) -> str:
    return f"{_string(key, True, quote)}: {inline(value, in_flow=True, quote=quote)}"


def with_literals(text: str, prefix: str, literals: list[dict[str, Any]]) -> str:
    """Puts each tagged or specially spelled value where its placeholder is. A tag that is the prefix is removed."""
    if prefix not in text:
        return text
    placeholder = re.compile(rf"""(["']?){prefix}(\d+)\1| +!{prefix}|!{prefix} *""")

    def text_of(found: re.Match[str]) -> str:
        if found[2] is None:
            return ""
        literal = literals[int(found[2])]
        if "spelling" in literal:
            return str(literal["spelling"])
        return f"{literal['tag']} {placeholder.sub(text_of, inline(literal['value'], in_flow=True))}"

    return placeholder.sub(text_of, text)


def needs_lines(value: Any) -> bool:
    return "\n" in value if isinstance(value, str) else isinstance(value, dict | list) and bool(value)


def block(value: Any, column: int) -> str:
    """The lines of a mapping or a list whose keys or dashes stand at that column."""
    if isinstance(value, dict) and len(value) == 1:
        ((key, item),) = value.items()
        if not needs_lines(item) and len(key) < _MAX_SIMPLE_KEY:
            return f"{' ' * column}{_string(key, False, '')}: {inline(item, in_flow=False)}\n"
    return _indented(yaml_text.written(value, spells_out_null=True), column)


def after_indicator(value: Any, column: int, *, is_compact: bool) -> tuple[str, str]:
    """What follows a key's colon or a dash at that column: on its line, and on the lines below."""
    indicator, holder = ("-", [value]) if is_compact else ("k:", {"k": value})
    head, _, below = block(holder, 0).removeprefix(indicator).partition("\n")
    if below.startswith("-"):  # The old value may have been an item, under which a list has to be indented.
        column += 2
    return head, _indented(below, column)


def indented_like(lines: str, old_lines: str) -> str:
    """So that the lines of a block scalar that did not change are the same bytes."""
    return _indented(textwrap.dedent(lines), _indent_of(old_lines)) if old_lines.strip() else lines


def _indent_of(lines: str) -> int:
    return min(len(line) - len(line.lstrip(" ")) for line in lines.split("\n") if line.strip())


def _indented(lines: str, column: int) -> str:
    return re.sub(r"(?m)^(?=.)", " " * column, lines) if column else lines


def _string(value: str, in_flow: bool, quote: str) -> str:
    if quote == "'" and value.isprintable():
        return "'" + value.replace("'", "''") + "'"
    may_be_plain = not quote and value.isprintable() and not (in_flow and _UNSAFE_IN_FLOW.search(value))
    if may_be_plain and (_WORDS.fullmatch(value) or yaml_text.written([value]) == f"- {value}\n"):
        return value
    return yaml_text.double_quoted(value)
