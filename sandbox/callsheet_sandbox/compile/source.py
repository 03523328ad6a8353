"""A program's syntax tree, and the edits to its text."""

import re
from collections import defaultdict
from functools import cached_property

import tree_sitter
import tree_sitter_typescript
from tree_sitter import Node

_PARSER = tree_sitter.Parser(tree_sitter.Language(tree_sitter_typescript.language_typescript()))
_LINE_BREAK = re.compile(rb"\r\n?|\n|\xe2\x80[\xa8\xa9]")

# The grammar is TypeScript's, and it misreads some ordinary JavaScript. So it parses a copy of the same length, with
# those spots masked. Each pattern starts with fixed text, which makes the search for it fast.
_TYPESCRIPT_WORDS = (
    b"abstract accessor any asserts boolean declare global infer interface keyof module namespace never number object "
    b"override private protected public readonly satisfies string symbol unique unknown"
)
_MASKS = {
    **{word: b"Q" + word[1:] for word in _TYPESCRIPT_WORDS.split()},
    b"<": b">",  # This is an operator of the same precedence, and it cannot open a list of types.
    b"-->": b"++>",  # The grammar takes this for a comment.
    b"\\\\": b"QQ",
    b"\\u": b"Qu",  # The grammar rejects an incomplete escape, which a tagged template may have.
    b"\\x": b"Qx",
    b"\0": b"Q",
}
_PATTERN_MASKS = (
    (re.compile(rb"type(?!of\b)"), b"Qype"),
    (re.compile(rb"is\b(?<!this)"), b"Qs"),
    (re.compile(rb"as\b(?!\s+[\w$])"), b"Qs"),
    (re.compile(rb"in(?=(?:stanceof)?[_$\d])"), b"Qn"),  # At the start of a line, `in_stock` is taken for `in`.
)

_CLOSE, _OPEN, _REPLACE = range(3)


class Unsupported(Exception):
    """Syntax that a program cannot use. The message says what to write instead."""

    def __init__(self, message: str, line: int) -> None:
        super().__init__(message)
        self.line = line


class Source:
    def __init__(self, data: bytes, outline: bytes | None = None) -> None:
        """The tree is made from `outline`, if there is one. That is a copy of `data` with parts of it masked."""
        self.data = data
        self.root = _PARSER.parse(_masked(outline or data)).root_node
        self._by_type: defaultdict[str, list[Node]] = defaultdict(list)
        self._edits: list[tuple[int, int, int, int, int, bytes]] = []
        self._counted = 0, 1  # an offset, and its line
        pending, by_type = [self.root], self._by_type
        while pending:
            node = pending.pop()
            by_type[node.type].append(node)
            if node.named_child_count:
                pending += node.named_children[::-1]

    def all(self, *types: str) -> list[Node]:
        found: list[Node] = []
        for kind in types:
            if kind in self._by_type:
                found += self._by_type[kind]
        return found

    def text(self, node: Node) -> str:
        return self.data[node.start_byte : node.end_byte].decode()

    def mentions(self, name: str) -> list[Node]:
        """Wherever a variable of this name is declared or used."""
        return self._variables.get(name, []) if name.encode() in self.data else []

    @cached_property
    def _variables(self) -> dict[str, list[Node]]:
        found = defaultdict(list)
        for node in self.all("identifier", "shorthand_property_identifier", "shorthand_property_identifier_pattern"):
            found[self.text(node)].append(node)
        return found

    def end(self, node: Node) -> int:
        """Where a node's code ends. The grammar counts a comment after a closing brace as part of the block."""
        end = node.end_byte
        while end > node.start_byte and (end in self._comment_starts or self.data[end - 1] in b" \t\r\n"):
            end = self._comment_starts.get(end, end - 1)
        return end

    @cached_property
    def _comment_starts(self) -> dict[int, int]:
        return {comment.end_byte: comment.start_byte for comment in self.all("comment")}

    def line(self, node: Node) -> int:
        """As the engine counts. Asking in order of position costs one pass in all."""
        offset, line = self._counted if self._counted[0] <= node.start_byte else (0, 1)
        self._counted = node.start_byte, line + len(_LINE_BREAK.findall(self.data, offset, node.start_byte))
        return self._counted[1]

    def breaks(self, start: int, end: int) -> str:
        return "\n" * len(_LINE_BREAK.findall(self.data, start, end))

    def splice(self, start: int, end: int, text: str) -> None:
        """Edits inside the span are dropped with it. The caller answers for its line breaks."""
        self._edits.append((start, _REPLACE, -end, len(self._edits), end, text.encode()))

    def replace(self, first: Node, text: str = " ", *, through: Node | None = None) -> None:
        end = (through or first).end_byte
        self.splice(first.start_byte, end, text + self.breaks(first.start_byte, end))

    def wrap(self, first: Node, before: str, after: str, *, through: Node | None = None) -> None:
        """Of two wraps around the same text, the earlier is the outer."""
        start, end, order = first.start_byte, self.end(through or first), len(self._edits)
        self._edits.append((start, _OPEN, -end, order, start, before.encode()))
        self._edits.append((end, _CLOSE, -start, -order, end, after.encode()))

    def edited(self) -> str:
        pieces, at = [], 0
        for start, _, _, _, end, text in sorted(self._edits):
            if start >= at:
                pieces += [self.data[at:start], text]
                at = end
        return b"".join([*pieces, self.data[at:]]).decode()


def _masked(data: bytes) -> bytes:
    for text, mask in _MASKS.items():
        data = data.replace(text, mask)
    for pattern, mask in _PATTERN_MASKS:
        data = pattern.sub(mask, data)
    return data


def parts(node: Node | None) -> list[Node]:
    """The named children, without comments."""
    return [child for child in node.named_children if child.type != "comment"] if node else []


def token(node: Node, text: str) -> Node | None:
    return next((child for child in node.children if child.type == text and not child.is_named), None)


def field(node: Node, name: str) -> Node | None:
    return node.child_by_field_name(name)


def required_parameters(function: Node) -> list[Node]:
    """The patterns of the parameters that count towards a function's `length`."""
    if lone := field(function, "parameter"):
        return [lone]
    found = []
    for parameter in parts(field(function, "parameters")):
        pattern = field(parameter, "pattern")
        if pattern is None or pattern.type == "rest_pattern" or field(parameter, "value"):
            break
        if pattern.type != "this":
            found.append(pattern)
    return found
