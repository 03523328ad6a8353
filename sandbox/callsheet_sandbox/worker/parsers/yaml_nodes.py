"""Where the parts of a YAML text stand, as yaml-edit reads it. Offsets count bytes of UTF-8."""

import re
from dataclasses import dataclass
from functools import cached_property

import yaml_edit
from yaml_edit import Mapping, Node, Sequence

from callsheet_sandbox.worker.parsers import yaml_text
from callsheet_sandbox.worker.parsers.plain import Unreadable

_MAX_SMALL_MAPPING = 100
_FILLER = rb"[\s,]*+(?:#[^\n]*+[\s,]*+)*+"
# This is all that stands between two values of a mapping, if the key is on one line and has no anchor, tag or escape.
_SIMPLE_KEY = re.compile(
    _FILLER
    + rb"""(?:((?!(?i:true|false|null)[ :])[A-Za-z_][\w./-]*+)|("[^"\\\n]*+"|'[^'\n]*+'|[\w/$][^:#,\n]*+(?<! )))"""
    + rb" *+:()\s*+(?:(?:#[^\n]*+|&\S++)\s*+)*+"
)
_COLON = re.compile(rb"(?:\s++|#[^\n]*+)*+:")


@dataclass(slots=True)
class Entry:
    name: str  # as YAML.parse gives it
    start: int
    key_start: int  # past the key's anchor, or a question mark
    key_end: int
    colon_end: int | None
    value: Node | None


class Source:
    def __init__(self, text: str) -> None:
        """Raises Unreadable. Documents that are null are left out, as YAML.parseAll leaves them out."""
        self.data = text.encode()
        try:
            self._file = yaml_edit.YamlFile.parse(text)
        except yaml_edit.YamlError as error:
            place = f"Line {line}" if (line := getattr(error, "line", None)) else "The text"
            raise Unreadable(f"{place} has a form that cannot be edited. Use text.replace(old, new).") from None
        roots = (document.root() for document in self._file.documents())
        self.roots = [root for root in roots if root is not None and not self._is_null(root)]
        self._members: dict[tuple[str | int, ...], dict[str | int, Node | None]] = {}

    @cached_property
    def comment_starts(self) -> list[int]:
        return [comment.byte_range()[0] for comment in self._file.comments()]

    def _is_null(self, node: Node) -> bool:
        return node.is_scalar() and self.text_of(node).strip() in (b"", b"~", b"null", b"Null", b"NULL")

    def root(self, index: int) -> Node:
        if index >= len(self.roots):
            raise Unreadable(f"Document {index + 1} has a form that cannot be edited. Use text.replace(old, new).")
        return self.roots[index]

    def node_at(self, steps: tuple[str | int, ...]) -> Node | None:
        """The first step is a document's index. There is no node behind an alias."""
        if len(steps) == 1:
            return self.root(int(steps[0]))
        if (parent := steps[:-1]) not in self._members:
            collection = None if (node := self.node_at(parent)) is None else collection_of(node)
            if isinstance(collection, Mapping):
                self._members[parent] = {entry.name: entry.value for entry in self.entries_of(collection)}
            else:
                self._members[parent] = {} if collection is None else dict(enumerate(collection.values()))
        return self._members[parent].get(steps[-1])

    def text_of(self, node: Node) -> bytes:
        start, end = node.byte_range()
        return self.data[start:end]

    def is_flow(self, collection: Mapping | Sequence) -> bool:
        return self.data[collection.byte_range()[0]] in b"[{"

    def entries_of(self, mapping: Mapping) -> list[Entry]:
        """yaml-edit's `entries` is slow in a large document, and its `values` in a large mapping."""
        count = len(mapping)
        values = mapping.values() if count <= _MAX_SMALL_MAPPING else [each.value() for each in mapping.entries()]
        at = mapping.byte_range()[0]
        at += self.data[at : at + 1] == b"{"
        entries = []
        for value in values:
            start, end = (at, at) if value is None else value.byte_range()
            if (found := _SIMPLE_KEY.fullmatch(self.data, at, start)) is None:
                break
            word = found[1]
            key_start, key_end = found.span(1 if word else 2)
            name = word.decode() if word else yaml_text.name_of_key(found[2].decode())
            entries.append(Entry(name, key_start, key_start, key_end, found.end(3), value))
            at = end
        return entries if len(entries) == count else [self._entry(each) for each in mapping.entries()]

    def _entry(self, entry: yaml_edit.Entry) -> Entry:
        start, end = entry.byte_range()
        key_start, key_end = (start, start) if (key := entry.key()) is None else key.byte_range()
        colon = _COLON.match(self.data, key_end, end)
        name = yaml_text.name_of_key(self.data[key_start:key_end].decode())
        return Entry(name, start, key_start, key_end, colon.end() if colon else None, entry.value())

    def line_at(self, offset: int) -> int:
        return self.data.count(b"\n", 0, offset) + 1

    def line_start(self, offset: int) -> int:
        return self.data.rfind(b"\n", 0, offset) + 1

    def next_line(self, offset: int) -> int:
        return self.data.find(b"\n", offset) + 1 or len(self.data)


def collection_of(node: Node) -> Mapping | Sequence | None:
    """It looks through a tag."""
    if (mapping := node.as_mapping()) is not None:
        return mapping
    if (tagged := node.as_tagged()) is None:
        return node.as_sequence()
    return tagged.as_sequence() if (mapping := tagged.as_mapping()) is None else mapping
