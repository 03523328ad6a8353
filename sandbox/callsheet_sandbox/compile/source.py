"""A program's syntax tree, and the edits to its text."""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property

import tree_sitter
import tree_sitter_typescript
from tree_sitter import Node

_PARSER = tree_sitter.Parser(tree_sitter.Language(tree_sitter_typescript.language_typescript()))
_LINE_BREAK = re.compile(rb"\r\n?|\n|\xe2\x80[\xa8\xa9]")

# The grammar misreads some ordinary JavaScript, so it parses a copy of the same length with those spots masked.
_TRAPS = re.compile(rb"\bi(?=n(?:stanceof)?[_$\d])|\bu(?=nique\b(?!\s+symbol\b))|\\\\|\\(?=[ux])|\x00")
_TYPESCRIPT_WORDS = (
    rb"abstract|accessor|any|asserts|boolean|declare|global|infer|interface|is|keyof|module|namespace|never|number|"
    rb"object|override|private|protected|public|readonly|satisfies|string|symbol|type|unknown|as(?!\s+[\w$])"
)
_TYPESCRIPT = re.compile(rb"<|(?<![\w$\\])(?=(?:%s)(?![\w$]))." % _TYPESCRIPT_WORDS)

_CLOSE, _OPEN, _REPLACE = range(3)


class Unsupported(Exception):
    """Syntax that a program cannot use. The message says what to write instead."""

    def __init__(self, message: str, line: int) -> None:
        super().__init__(message)
        self.line = line


class Source:
    def __init__(self, data: bytes, *, is_javascript: bool) -> None:
        self._data = data
        masked = _TRAPS.sub(lambda found: found[0] if len(found[0]) > 1 else b"Q", data)
        if is_javascript:
            masked = _TYPESCRIPT.sub(lambda found: b">" if found[0] == b"<" else b"Q", masked)
        self.root = _PARSER.parse(masked).root_node
        self._by_type: defaultdict[str, list[Node]] = defaultdict(list)
        self._edits: list[tuple[int, int, int, int, int, bytes]] = []
        self._counted = 0, 1  # an offset, and its line
        pending = [self.root]
        while pending:
            node = pending.pop()
            self._by_type[node.type].append(node)
            pending += reversed(node.named_children)

    @property
    def is_edited(self) -> bool:
        return bool(self._edits)

    def all(self, *types: str) -> Iterator[Node]:
        for kind in types:
            yield from self._by_type.get(kind, ())

    def text(self, node: Node) -> str:
        return self._data[node.start_byte : node.end_byte].decode()

    def mentions(self, name: str) -> list[Node]:
        """Wherever a variable of this name is declared or used."""
        return self._variables.get(name, [])

    @cached_property
    def _variables(self) -> dict[str, list[Node]]:
        found = defaultdict(list)
        for node in self.all("identifier", "shorthand_property_identifier", "shorthand_property_identifier_pattern"):
            found[self.text(node)].append(node)
        return found

    def line(self, node: Node) -> int:
        """As the engine counts. Asking in order of position costs one pass in all."""
        offset, line = self._counted if self._counted[0] <= node.start_byte else (0, 1)
        self._counted = node.start_byte, line + len(_LINE_BREAK.findall(self._data, offset, node.start_byte))
        return self._counted[1]

    def breaks(self, start: int, end: int) -> str:
        return "\n" * len(_LINE_BREAK.findall(self._data, start, end))

    def splice(self, start: int, end: int, text: str) -> None:
        """Edits inside the span are dropped with it. The caller answers for its line breaks."""
        self._edits.append((start, _REPLACE, -end, len(self._edits), end, text.encode()))

    def replace(self, first: Node, text: str = " ", *, through: Node | None = None) -> None:
        end = (through or first).end_byte
        self.splice(first.start_byte, end, text + self.breaks(first.start_byte, end))

    def wrap(self, first: Node, before: str, after: str, *, through: Node | None = None) -> None:
        """Of two wraps around the same text, the earlier is the outer."""
        start, end, order = first.start_byte, (through or first).end_byte, len(self._edits)
        self._edits.append((start, _OPEN, -end, order, start, before.encode()))
        self._edits.append((end, _CLOSE, -start, -order, end, after.encode()))

    def edited(self) -> str:
        pieces, at = [], 0
        for start, _, _, _, end, text in sorted(self._edits):
            if start >= at:
                pieces += [self._data[at:start], text]
                at = end
        return b"".join([*pieces, self._data[at:]]).decode()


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
