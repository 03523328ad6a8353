"""What a YAML text holds that its parsed value does not, and so would be lost if that value were written anew."""

import math
import re
from bisect import bisect_left
from collections.abc import Iterator

from yaml_edit import Mapping, Node

from callsheet_sandbox.worker.parsers import yaml_text
from callsheet_sandbox.worker.parsers.plain import Unreadable
from callsheet_sandbox.worker.parsers.yaml_nodes import Source, collection_of

# These are written back as they stand. JavaScript gives a smaller or longer fraction another form.
_KEPT = re.compile(rb"true|false|0|-?[1-9]\d{0,17}|-?(?=[\d.]{3,16}$)(?:0(?!\.0000)|[1-9]\d*)\.\d*[1-9]")
_MAY_BE_TYPED = re.compile(rb"[-+.\d=].*|true|false|y|n|yes|no|on|off", re.IGNORECASE)
_DOTTED = re.compile(rb"\d+(?:\.\d+){2,}")  # a version or an address, which every reader takes for a string
_DOCUMENT_START = re.compile(rb"^---(?=\s)", re.MULTILINE)

Loss = tuple[int, str]  # an offset, and what stands there


def first_in_each_document(text: str) -> list[str | None]:
    """Phrases such as "the comment on line 3". There are none if the text cannot be looked into."""
    try:
        source = Source(text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n"))
    except Unreadable:
        return []
    bounds = [0, *(_document_start(source, index) for index in range(1, len(source.roots))), len(source.data)]
    return [
        first_in(source, root, comments_within=(bounds[at], bounds[at + 1])) for at, root in enumerate(source.roots)
    ]


def first_in(source: Source, node: Node, *, comments_within: tuple[int, int]) -> str | None:
    return _phrase(source, _first_comment(source, *comments_within) or next(_in_values(source, node), None))


def first_in_moved(source: Source, node: Node) -> str | None:
    """An edit writes the tags and the spellings of values again, so those do not count."""
    in_keys = (loss for loss in _in_values(source, node) if " key " in loss[1])
    return _phrase(source, _first_comment(source, *node.byte_range()) or next(in_keys, None))


def _phrase(source: Source, loss: Loss | None) -> str | None:
    return None if loss is None else f"{loss[1]} on line {source.line_at(loss[0])}"


def _document_start(source: Source, index: int) -> int:
    root_start, earlier_start = source.root(index).byte_range()[0], source.root(index - 1).byte_range()[0]
    marker = _DOCUMENT_START.search(source.data, earlier_start, root_start)
    return marker.start() if marker else root_start


def _first_comment(source: Source, start: int, end: int) -> Loss | None:
    if source.data.find(b"#", start, end) < 0:
        return None
    starts = source.comment_starts
    index = bisect_left(starts, start)
    return (starts[index], "the comment") if index < len(starts) and starts[index] < end else None


def _in_values(source: Source, node: Node | None) -> Iterator[Loss]:
    if node is None:
        return
    if node.is_scalar():
        if is_respelled(spelling := source.text_of(node).strip()):
            yield node.byte_range()[0], f"the spelling {spelling[:40].decode(errors='ignore')}"
    elif (tagged := node.as_tagged()) is not None:
        yield node.byte_range()[0], f"the tag {(tagged.tag() or '!')[:40]}"
    elif isinstance(collection := collection_of(node), Mapping):
        yield from _in_mapping(source, collection)
    elif collection is not None:
        for item in collection.values():
            yield from _in_values(source, item)


def _in_mapping(source: Source, mapping: Mapping) -> Iterator[Loss]:
    names = set()
    for entry in source.entries_of(mapping):
        if entry.name in names:
            yield entry.start, f"the repeated key {entry.name[:40]}"
        names.add(entry.name)
        spelling = source.data[entry.key_start : entry.key_end]
        if spelling != entry.name.encode() and spelling[:1] not in b"\"'|>*":
            yield entry.start, f"the spelling of the key {spelling[:40].decode(errors='ignore')}"
        yield from _in_values(source, entry.value)


def is_respelled(spelling: bytes) -> bool:
    if not _MAY_BE_TYPED.fullmatch(spelling) or _KEPT.fullmatch(spelling) or _DOTTED.fullmatch(spelling):
        return False
    text = spelling.decode()
    try:
        (value,) = yaml_text.parse(f"- {text}")[0]
    except (Unreadable, ValueError):
        return False
    if isinstance(value, str):
        return yaml_text.is_special_in_1_1(value)  # It would get quotes, which change its type for such a reader.
    if not isinstance(value, int | float):
        return False
    # JavaScript has one kind of number, and JSON none that is not finite.
    is_whole = isinstance(value, float) and value.is_integer() and abs(value) < 1e21
    return not math.isfinite(value) or yaml_text.written([int(value) if is_whole else value]) != f"- {text}\n"
