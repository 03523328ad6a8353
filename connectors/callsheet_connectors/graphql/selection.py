"""Turns a call's `select` into the selection that is sent.

The text is parsed alone, and written anew from its tree, so nothing in it can reach outside its field. Each connection
gains its `pageInfo` and a page size, and a mutation's payload what shows whether it was refused.
"""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import graphql
from graphql import FieldNode, InlineFragmentNode, SelectionSetNode, print_ast
from msgspec import Struct

from callsheet_connectors.graphql.connections import EACH, Connection, Path
from callsheet_connectors.graphql.conventions import ITEMS, Outline, RootField
from callsheet_connectors.graphql.outlines import Outlines

CURSOR_VARIABLE = "callsheetCursor"
PAGE_SIZE = 50

_PAGE_SIZE_IN_A_LIST = 20  # Servers bound the product of nested sizes.
_MAX_CHARACTERS = 20_000
_MAX_TOKENS = 1_500
_MAX_DEPTH = 30
_MAX_OF_ONE_KEY = 30  # Checking compares each of them with every other.
_EXAMPLE = 'It must be fields only, as in "id title author { name }".'


class BadSelection(Exception):
    """The message says what is wrong, in whole sentences."""


class Selection(Struct, frozen=True):
    text: str
    connections: tuple[Connection, ...] = ()
    cursor_type: str = ""  # of the variable, if it has one


def selection_of(root: RootField, select: str, outlines: Outlines, is_backward: bool, paged: Path | None) -> Selection:
    """`paged` is the nested connection that takes its cursor from a variable. Raises BadSelection."""
    if not root.select:
        return Selection("")
    tree = _parsed(select) if select else _set_in(graphql.parse(f"{{{root.default}}}", no_location=True))
    tree = _as_the_connections(tree, outlines.of(root.type))

    def written(paged: Path | None) -> Selection:
        writer = _Writer(outlines, paged)
        text = writer.of_field(tree, root.type, (), is_backward=is_backward)
        keys = {_key_of(node) for node in tree.selections if _is_sure(node)}
        added = [each for key, each in root.verdict.items() if key not in keys]
        return Selection(" ".join([text, *added]), tuple(writer.connections), writer.cursor_type)

    first = written(None)
    if select and (faults := outlines.faults_of(root, first.text)):
        raise BadSelection(" ".join(faults))
    return first if paged is None else written(paged)


def _parsed(select: str) -> SelectionSetNode:
    if len(select) > _MAX_CHARACTERS:
        raise BadSelection(f"It has more than {_MAX_CHARACTERS:,} characters. Select less at a time.")
    try:
        text = select if select.startswith("{") else f"{{{select}\n}}"
        tree = _set_in(graphql.parse(text, no_location=True, max_tokens=_MAX_TOKENS))
    except graphql.GraphQLError as error:
        raise BadSelection(f"{error.message[:200]} {_EXAMPLE}") from None
    except RecursionError:
        raise BadSelection("It is nested too deeply.") from None
    keys = Counter(_paths_in(tree, ()))
    if max(map(len, keys), default=0) > _MAX_DEPTH:
        raise BadSelection(f"It is nested more than {_MAX_DEPTH} levels deep.")
    if repeated := [path for path, count in keys.items() if count > _MAX_OF_ONE_KEY]:
        raise BadSelection(f"It has `{repeated[0][-1][:100]}` more than {_MAX_OF_ONE_KEY} times in one place.")
    return tree


def _as_the_connections(tree: SelectionSetNode, outline: Outline) -> SelectionSetNode:
    """A selection that names none of a connection's own fields is meant for its items."""
    if not outline.is_connection or any(node.name.value in outline.fields for node in _fields_in(tree)):
        return tree
    items = next(name for name in ITEMS if name in outline.fields)
    inner = f"{{ node {print_ast(tree)} }}" if items == "edges" else print_ast(tree)
    return _set_in(graphql.parse(f"{{ {items} {inner} }}", no_location=True))


def _set_in(document: graphql.DocumentNode) -> SelectionSetNode:
    match document.definitions:
        case [graphql.OperationDefinitionNode() as operation]:
            return operation.selection_set
    raise BadSelection(f"It reaches outside its field. {_EXAMPLE}")


def _paths_in(tree: SelectionSetNode, path: Path) -> Iterator[Path]:
    for node in _fields_in(tree):
        yield (own := (*path, _key_of(node)))
        yield from _paths_in(node.selection_set, own) if node.selection_set else ()


def _fields_in(tree: SelectionSetNode) -> Iterator[FieldNode]:
    for node in tree.selections:
        if isinstance(node, InlineFragmentNode):
            yield from _fields_in(node.selection_set)
        elif isinstance(node, FieldNode):
            yield node


def _key_of(node: Any) -> str:
    return str((node.alias or node.name).value)


def _is_sure(node: Any) -> bool:
    """Whether the answer will have this field, under its own name."""
    return isinstance(node, FieldNode) and not node.directives and _key_of(node) == node.name.value


def _items_key(tree: SelectionSetNode) -> str | None:
    keys = {node.name.value: _key_of(node) for node in _fields_in(tree)}
    return next((keys[name] for name in ITEMS if name in keys), None)


class _Writer:
    def __init__(self, outlines: Outlines, paged: Path | None) -> None:
        self._outlines, self._paged = outlines, paged
        self.connections: list[Connection] = []
        self.cursor_type = ""

    def of_field(self, tree: SelectionSetNode, kind: str, path: Path, *, is_backward: bool) -> str:
        path, outline = (*path, *[EACH] * kind.count("[")), self._outlines.of(kind)
        text = self._of_set(tree, kind, path)
        if not outline.is_connection or (path and _items_key(tree) is None):
            return text
        connection = Connection(path, _items_key(tree), is_backward)
        self.connections.append(connection)
        known = self._outlines.of(outline.fields["pageInfo"][0]).fields
        wanted = [name for name in connection.signs if name in known and connection.items]
        return f"{text} pageInfo {{ {' '.join(wanted)} }}" if wanted else text

    def _of_set(self, tree: SelectionSetNode, kind: str, path: Path) -> str:
        parts = []
        for node in tree.selections:
            directives = "".join(f" {print_ast(each)}" for each in node.directives or ())
            if isinstance(node, FieldNode):
                parts.append(self._field(node, directives, kind, (*path, _key_of(node))))
            elif isinstance(node, InlineFragmentNode):
                named = node.type_condition.name.value if node.type_condition else ""
                inner = self._of_set(node.selection_set, named or kind, path)
                parts.append(f"...{f' on {named}' * bool(named)}{directives} {{ {inner} }}")
            else:
                raise BadSelection("It names a fragment. Write its fields in place, or inside `... on TYPE { }`.")
        return " ".join(parts)

    def _field(self, node: FieldNode, directives: str, parent: str, path: Path) -> str:
        kind, takes = self._outlines.of(parent).fields.get(node.name.value, ("", {}))
        given = [(each.name.value, print_ast(each.value)) for each in node.arguments or ()]
        names = {name for name, value in given if value != "null"}
        is_backward, inner = goes_backward(names), ""
        if node.selection_set:
            inner = f" {{ {self.of_field(node.selection_set, kind, path, is_backward=is_backward)} }}"
        if node.selection_set and self._outlines.of(kind).is_connection:
            size, cursor = ("last", "before") if is_backward else ("first", "after")
            is_needed = _items_key(node.selection_set) or takes.get(size, "").endswith("!")
            added = {}
            if size in takes and size not in names and is_needed:
                added[size] = str(_PAGE_SIZE_IN_A_LIST if EACH in path else PAGE_SIZE)
            if path == self._paged and cursor in takes:
                added[cursor], self.cursor_type = f"${CURSOR_VARIABLE}", takes[cursor]
            given = [*(each for each in given if each[0] not in added), *added.items()]
        arguments = f"({', '.join(f'{name}: {value}' for name, value in given)})" * bool(given)
        return f"{f'{node.alias.value}: ' if node.alias else ''}{node.name.value}{arguments}{directives}{inner}"


def goes_backward(arguments: set[str]) -> bool:
    return "first" not in arguments and ("last" in arguments or ("before" in arguments and "after" not in arguments))
