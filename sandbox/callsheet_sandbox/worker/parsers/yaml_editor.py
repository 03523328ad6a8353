"""Makes changes to a YAML text, and leaves every other byte. guest/library/yaml_changes.js describes a change.

yaml-edit finds the nodes, and the bytes are spliced here: each of its own setters takes time in proportion to the
node's siblings, drops a tag, and moves no comment with its item.
"""

import json
import re
from dataclasses import dataclass
from itertools import chain
from typing import Any

from yaml_edit import Mapping, Node, Sequence

from callsheet_sandbox.worker.parsers import yaml_losses, yaml_text, yaml_writing
from callsheet_sandbox.worker.parsers.plain import Unreadable
from callsheet_sandbox.worker.parsers.yaml_lines import Splice, end_of_member, lines_of, rearranged, spliced
from callsheet_sandbox.worker.parsers.yaml_nodes import Entry, Source, collection_of

_PROPERTIES = re.compile(rb"(?:(?:\s++|#[^\n]*+)*+(?:!<[^>]*+>|[&!][^\s,\[\]{}]*+))*+")  # anchors and tags
_TAG = re.compile(rb"(?:\s++|#[^\n]*+|&\S++)*+(!<[^>]*+>|![^\s,\[\]{}]*+)")
_FILLER = re.compile(rb"(?:\s++|#[^\n]*+)*+")
_FLOW_FILLER = re.compile(rb"(?:[\s,]++|#[^\n]*+)*+")
_COMMA = re.compile(rb"[ \t]*+,")
_FLOW_LINE_END = re.compile(rb"[ \t]*+,?[ \t]*+(?:#[^\n]*+)?\r?\n")
_BLOCK_HEADER = re.compile(rb"[|>][-+\d]*+")
_NEXT_COMMENT = re.compile(rb"(?:[ \t]*+\r?\n)*+( *+)#")
_BY_TEXT = "Use text.replace(old, new) for this change."

Change = dict[str, Any]
Order = list[int | Change]  # the indexes of the members that stay, and the members that are new


@dataclass(slots=True)
class _Place:
    """Where a value stands."""

    lead: int  # just past its colon or dash, or where it begins in a flow sequence
    column: int  # of its key or dash, or -1 for a document's root
    in_flow: bool = False
    is_item: bool = False


def edit(request: str) -> dict[str, Any]:
    """The request is one line of JSON, and then the text. Raises Unreadable."""
    changes_json, _, given = request.partition("\n")
    changes = json.loads(changes_json)
    text = given.removeprefix("\ufeff")
    ends_lines_in_cr = "\r" in text and "\n" not in text
    editor = _Editor(text.replace("\r", "\n") if ends_lines_in_cr else text, changes["prefix"])
    editor.refuse_lossy_moves(changes["moved"])
    edited = yaml_writing.with_literals(editor.edited(changes["documents"]), changes["prefix"], changes["literals"])
    edited = given[: len(given) - len(text)] + (edited.replace("\n", "\r") if ends_lines_in_cr else edited)
    try:
        documents = yaml_text.parse(edited)
    except Unreadable as error:
        advice = "Remove or move its aliases with it." if "anchor" in str(error) else _BY_TEXT
        raise Unreadable(f"The edited text would not be valid YAML. {error} {advice}") from None
    return {"text": edited, "documents": documents, "leftToAliases": editor.left_to_aliases}


class _Editor:
    def __init__(self, text: str, placeholder_prefix: str) -> None:
        self._placeholder_prefix = placeholder_prefix
        self.left_to_aliases: list[int] = []
        self._line_end = "\r\n" if text.partition("\n")[0].endswith("\r") else "\n"
        self._added_end = "" if text.endswith("\n") else self._line_end
        self._source = Source(text + self._added_end)
        self._data = self._source.data
        self._new_block_lines: list[str] = []

    def refuse_lossy_moves(self, moves: list[dict[str, Any]]) -> None:
        for move in moves:
            if (node := self._source.node_at(tuple(move["steps"]))) is None:
                continue
            if loss := yaml_losses.first_in_moved(self._source, node):
                raise Unreadable(
                    f"{move['path']} would be written anew in another place, without {loss}. Put a "
                    f"structuredClone() of it there to accept that, or use text.replace(old, new)."
                )

    def edited(self, documents: list[tuple[int, Change]]) -> str:
        splices = []
        for index, change in documents:
            root = self._source.root(index)
            splices += self._change(root, _Place(root.byte_range()[0], -1), change)
        text = spliced(self._data, 0, len(self._data), splices).decode()
        # Without its last line end, most readers would drop that from the value of a block scalar.
        ends_in_new_block = any(text.endswith(lines) for lines in self._new_block_lines)
        return text if ends_in_new_block else text.removesuffix(self._added_end)

    def _bytes(self, text: str) -> bytes:
        return text.replace("\n", self._line_end).encode()

    def _new_lines(self, lines: str, value: Any) -> bytes:
        while self._added_end and isinstance(value, dict | list) and value:
            value = list(value.values())[-1] if isinstance(value, dict) else value[-1]
        if self._added_end and lines and isinstance(value, str) and value.endswith("\n"):
            self._new_block_lines.append(lines.replace("\n", self._line_end))
        return self._bytes(lines)

    def _refusal(self, offset: int, problem: str) -> Unreadable:
        return Unreadable(f"Line {self._source.line_at(offset)} {problem}. {_BY_TEXT}")

    def _is_left_to_alias(self, change: Change) -> bool:
        """The anchor may have had the same change. If it has not, the guest asks again, and insists."""
        if "isInsisted" in change:
            return False
        self.left_to_aliases.append(change["id"])
        return True

    def _change(self, node: Node | None, place: _Place, change: Change) -> list[Splice]:
        if node is not None and node.is_alias() and self._is_left_to_alias(change):
            return []
        if "value" in change:
            if "dropsTag" in change and node is not None and node.is_tagged():
                return [self._tag_removal(node, place), *self._replace(node, place, change["value"])]
            if node is not None and node.is_tagged():
                self._refuse_other_kind(node, change["value"])
            return self._replace(node, place, change["value"])
        collection = None if node is None else collection_of(node)
        if isinstance(collection, Mapping) and not change["isList"]:
            return self._change_mapping(collection, place, change)
        if isinstance(collection, Sequence) and change["isList"]:
            return self._change_sequence(collection, place, change)
        raise self._refusal(place.lead, "has a form that cannot be edited")

    def _change_sequence(self, sequence: Sequence, place: _Place, change: Change) -> list[Splice]:
        items, (start, end), in_flow = sequence.values(), sequence.byte_range(), self._source.is_flow(sequence)
        column = start - self._source.line_start(start)
        if in_flow:
            ends = [self._end_of(item) for item in items]
            starts = [self._past(_FLOW_FILLER, at) for at in [start + 1, *ends][: len(items)]]
        else:
            dashes = re.compile(rb"\n {%d}-(?=\s)" % column).finditer(self._data, start, end)
            starts, ends = [start, *(dash.end() - 1 for dash in dashes)], []
        if not len(starts) == len(items) == change["length"]:
            raise self._refusal(start, "has a list that cannot be edited")
        inner = {
            index: self._change(items[index], _Place(starts[index] + (not in_flow), column, in_flow, True), each)
            for index, each in change["changed"]
        }
        if "order" not in change:
            return list(chain.from_iterable(inner.values()))
        return self._rearrange(sequence, place, starts, ends, change["order"], inner)

    def _change_mapping(self, mapping: Mapping, place: _Place, change: Change) -> list[Splice]:
        entries, start = self._source.entries_of(mapping), mapping.byte_range()[0]
        in_flow = place.in_flow or self._source.is_flow(mapping)
        column = 0 if in_flow else start - self._source.line_start(start)
        last_index = {entry.name: index for index, entry in enumerate(entries)}
        inner: dict[int, list[Splice]] = {}
        overrides = []
        for name, each in change["changed"]:
            if (index := last_index.get(name)) is not None:
                inner[index] = self._change_entry(entries[index], column, in_flow, each)
            elif not self._is_left_to_alias(each):
                overrides.append(each | {"key": name})
        if "order" not in change and not overrides:
            return list(chain.from_iterable(inner.values()))
        new_names = dict(change.get("renamed", ()))
        for index, entry in enumerate(entries if new_names else ()):
            if entry.name in new_names:
                name = yaml_writing.inline(
                    new_names[entry.name], in_flow=in_flow, quote=self._quote_at(entry.key_start)
                )
                inner.setdefault(index, []).append((entry.key_start, entry.key_end, name.encode()))
        order = self._order_of_entries(entries, change.get("order", list(last_index)), change.get("isReordered", False))
        starts = [entry.start for entry in entries]
        ends = [self._end_of_flow_entry(entry) for entry in entries] if in_flow else []
        return self._rearrange(mapping, place, starts, ends, [*order, *overrides], inner)

    def _change_entry(self, entry: Entry, column: int, in_flow: bool, change: Change) -> list[Splice]:
        if entry.colon_end is not None:
            return self._change(entry.value, _Place(entry.colon_end, column, in_flow), change)
        if not in_flow or "value" not in change:
            raise self._refusal(entry.start, "has a key with no colon")
        return [(entry.key_end, entry.key_end, f": {yaml_writing.inline(change['value'], in_flow=True)}".encode())]

    def _order_of_entries(self, entries: list[Entry], wanted: list[str | Change], is_reordered: bool) -> Order:
        """The guest sees no `<<` and no repeated key, and sees inherited and numeric keys first."""
        count = len(entries)
        if wanted[:count] == [entry.name for entry in entries]:
            return [*range(count), *(each for each in wanted[count:] if not isinstance(each, str))]
        indexes: dict[str, list[int]] = {}
        for index, entry in enumerate(entries):
            indexes.setdefault(entry.name, []).append(index)
        is_merging = "<<" in indexes and "<<" not in wanted
        kept = list(indexes["<<"]) if is_merging else []
        added_before: dict[int, list[Change]] = {}
        added: list[Change] = []
        for each in wanted:
            if not isinstance(each, str):
                added += [] if is_merging and self._is_left_to_alias(each) else [each]
            elif each in indexes:
                kept += indexes[each]
                added_before[kept[-1]], added = added, []
        order: Order = []
        for index in kept if is_reordered else sorted(kept):
            order += [*added_before.get(index, ()), index]
        return [*order, *added]

    def _rearrange(
        self,
        collection: Mapping | Sequence,
        place: _Place,
        starts: list[int],
        ends: list[int],
        order: Order,
        inner: dict[int, list[Splice]],
    ) -> list[Splice]:
        """`inner` has the changes inside each member. Only a flow collection has `ends`."""
        start, end = collection.byte_range()
        if not (place.in_flow or self._source.is_flow(collection)):
            return self._rearrange_block(collection, place, starts, order, inner)
        end = start + len(self._data[start:end].rstrip())
        if self._data[start : start + 1] not in b"[{" or self._data[end - 1 : end] not in b"]}":
            raise self._refusal(start, "has a pair with no braces around it")
        quote = self._quote_at(starts[0]) if starts else ""
        members = [each if isinstance(each, int) else _flow_member(each, quote) for each in order]
        has_own_lines = bool(starts) and all(
            _FLOW_LINE_END.match(self._data, at) for at in (self._past(_PROPERTIES, start + 1), *ends)
        )
        if has_own_lines:
            return [self._rearrange_flow_lines(start, starts, ends, members, inner)]
        return [self._rearrange_flow(start, end, starts, ends, members, inner)]

    def _rearrange_block(
        self,
        collection: Mapping | Sequence,
        place: _Place,
        starts: list[int],
        order: Order,
        inner: dict[int, list[Splice]],
    ) -> list[Splice]:
        (start, end), is_root = collection.byte_range(), place.column < 0
        first_line = self._source.line_start(start)
        column = start - first_line
        wanted = [each if isinstance(each, int) else self._new_member(each, column) for each in order]
        if wanted[: len(starts)] == list(range(len(starts))):  # New members at the end need no look at the others.
            at = end_of_member(self._source, starts[-1], self._source.next_line(end - 1), column)
            added = b"".join(each for each in wanted[len(starts) :] if isinstance(each, bytes))
            return [*chain.from_iterable(inner.values()), (at, at, added)]
        members = lines_of(self._source, starts, end, None if is_root else place.lead)
        is_compact = bool(self._data[first_line:start].strip())  # Its first member follows a dash.

        def text_of(index: int) -> bytes:
            if index == 0 and is_compact:
                return b" " * column + spliced(self._data, start, members[0].end, inner.get(0, []))
            return spliced(self._data, members[index].start, members[index].end, inner.get(index, []))

        text = rearranged(self._data, members, wanted, text_of)
        top, bottom = members[0].comments_start, members[-1].end
        empty = b"{}" if isinstance(collection, Mapping) else b"[]"
        if not order and (is_compact or is_root):
            return [(start, bottom, empty + self._bytes("\n") + text)]
        if not order:
            at = self._past(_PROPERTIES, place.lead, start)
            return [(at, at, b" " + empty), (top, bottom, text)]
        return [(start, bottom, text.lstrip(b" "))] if is_compact else [(top, bottom, text)]

    def _new_member(self, added: Change, column: int) -> bytes:
        value = {added["key"]: added["value"]} if "key" in added else [added["value"]]
        return self._new_lines(yaml_writing.block(value, column), value)

    def _rearrange_flow_lines(
        self, start: int, starts: list[int], ends: list[int], order: list[int | bytes], inner: dict[int, list[Splice]]
    ) -> Splice:
        members = lines_of(self._source, starts, ends[-1], start)
        indent = self._data[members[0].start : starts[0]]
        last_comma = b"," if _COMMA.match(self._data, ends[-1]) else b""
        last_position = len(order) - 1

        def text_of(index: int) -> bytes:
            old, wanted = _COMMA.match(self._data, ends[index]), last_comma if index == order[-1] else b","
            comma = [] if old and wanted else [(ends[index], old.end() if old else ends[index], wanted)]
            return spliced(self._data, members[index].start, members[index].end, [*inner.get(index, []), *comma])

        def new_line(member: bytes, position: int) -> bytes:
            return indent + member + (last_comma if position == last_position else b",") + self._bytes("\n")

        wanted = [each if isinstance(each, int) else new_line(each, at) for at, each in enumerate(order)]
        return members[0].comments_start, members[-1].end, rearranged(self._data, members, wanted, text_of)

    def _rearrange_flow(
        self,
        start: int,
        end: int,
        starts: list[int],
        ends: list[int],
        order: list[int | bytes],
        inner: dict[int, list[Splice]],
    ) -> Splice:
        if not starts:
            return start + 1, start + 1, b", ".join(each for each in order if isinstance(each, bytes))
        gaps = [self._data[left:right] for left, right in zip(ends, starts[1:], strict=False)]
        if any(b"#" in gap for gap in gaps) or (not order and b"#" in self._data[ends[-1] : end]):
            raise self._refusal(start, "opens brackets with comments among members that share lines")
        if not order:
            return (starts[0] if b"#" in self._data[start : starts[0]] else start + 1), end - 1, b""
        usual_gap = min(gaps, key=len, default=b", ")
        pieces = []
        for position, each in enumerate(order):
            if position:
                pieces.append(gaps[each - 1] if isinstance(each, int) and each > 0 else usual_gap)
            if isinstance(each, int):
                pieces.append(spliced(self._data, starts[each], ends[each], inner.get(each, [])))
            else:
                pieces.append(each)
        return starts[0], ends[-1], b"".join(pieces)

    def _replace(self, node: Node | None, place: _Place, value: Any) -> list[Splice]:
        """An anchor, a tag and the comment on the line all stay."""
        data = self._data
        start, end = (place.lead, place.lead) if node is None else node.byte_range()
        collection = None if node is None or node.is_scalar() else collection_of(node)
        if node is not None and node.is_tagged():
            start = self._past(_FILLER, self._past(_PROPERTIES, start, end), end)
            start = start if collection is None else collection.byte_range()[0]
        is_empty, header = start >= end, _BLOCK_HEADER.match(data, start, end)
        is_block = collection is not None and not (place.in_flow or self._source.is_flow(collection))
        quote = "" if is_empty or collection is not None else self._quote_at(start)
        stays_inline = place.in_flow or not yaml_writing.needs_lines(value) or (quote and isinstance(value, str))
        if stays_inline and not (is_empty or header or is_block):
            text = yaml_writing.inline(value, in_flow=place.in_flow, quote=quote)
            return [(start, start + len(data[start:end].rstrip()), text.encode())]

        head_start = self._past(_PROPERTIES, place.lead, self._source.next_line(place.lead) if is_empty else start)
        if place.in_flow:
            return [(head_start, head_start, b" " + yaml_writing.inline(value, in_flow=True).encode())]
        head_end, below_start, below_end = self._extent(place, head_start, start, end, is_block)
        comment = _NEXT_COMMENT.match(data, below_end)
        # A block scalar would take in the empty lines and the comments that are next to its own lines.
        has_lines_above = below_start > self._source.next_line(head_start)
        is_crowded = has_lines_above or (comment is not None and len(comment[1]) > place.column)
        if (is_crowded and isinstance(value, str)) or not yaml_writing.needs_lines(value):
            head, below = " " + yaml_writing.inline(value, in_flow=False), ""
        else:
            is_compact = place.is_item and head_start == place.lead
            head, below = yaml_writing.after_indicator(value, place.column, is_compact=is_compact)
            if header and isinstance(value, str):
                below = yaml_writing.indented_like(below, data[below_start:below_end].decode())
        return [(head_start, head_end, head.encode()), (below_start, below_end, self._new_lines(below, value))]

    def _extent(self, place: _Place, head_start: int, start: int, end: int, is_block: bool) -> tuple[int, int, int]:
        """Where an old value ends on the line of its key or dash, and the start and end of its lines below that."""
        source, data = self._source, self._data
        next_line = source.next_line(head_start)
        if start >= end:
            return head_start, next_line, next_line
        header = _BLOCK_HEADER.match(data, start, end)
        bottom = source.next_line(start + len(data[start:end].rstrip()) - 1)
        if is_block:
            bottom = end_of_member(source, start, bottom, place.column)
        if start >= next_line:
            return head_start, source.line_start(start), bottom
        if header:
            return header.end(), next_line, bottom
        return start + len(data[start : bottom if is_block else end].rstrip()), bottom, bottom

    def _tag_removal(self, node: Node, place: _Place) -> Splice:
        """A placeholder holds the tag's place, since the spaces around it may belong to the value's own splice."""
        start, end = min(place.lead, node.byte_range()[0]), node.byte_range()[1]
        if (found := _TAG.match(self._data, start, end)) is None:
            raise self._refusal(start, "has a tag that cannot be removed")
        return *found.span(1), f"!{self._placeholder_prefix}".encode()

    def _refuse_other_kind(self, node: Node, value: Any) -> None:
        start, collection = node.byte_range()[0], collection_of(node)
        was = dict if isinstance(collection, Mapping) else None if collection is None else list
        if was is not (type(value) if isinstance(value, dict | list) else None):
            problem = "has a tag, which may not suit a value of another kind"
            raise Unreadable(
                f'Line {self._source.line_at(start)} {problem}. Pass {{tags: "drop"}}, or use text.replace.'
            )

    def _quote_at(self, offset: int) -> str:
        return chr(self._data[offset]) if self._data[offset] in b"\"'" else ""

    def _past(self, pattern: re.Pattern[bytes], start: int, limit: int | None = None) -> int:
        found = pattern.match(self._data, start, len(self._data) if limit is None else limit)
        return found.end() if found else start

    def _end_of(self, node: Node) -> int:
        return node.byte_range()[0] + len(self._source.text_of(node).rstrip())

    def _end_of_flow_entry(self, entry: Entry) -> int:
        if entry.value is not None and self._source.text_of(entry.value).strip():
            return self._end_of(entry.value)
        return entry.key_end if entry.colon_end is None else self._past(_PROPERTIES, entry.colon_end)


def _flow_member(added: Change, quote: str) -> bytes:
    if "key" in added:
        return yaml_writing.pair(added["key"], added["value"], quote).encode()
    return yaml_writing.inline(added["value"], in_flow=True, quote=quote).encode()
