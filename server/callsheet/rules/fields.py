"""A thing's fields as a read shows them, and which of them a write sets or could set."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any

from callsheet.catalog.refs import followed, listed
from callsheet.catalog.tool import Tool
from callsheet.core.values import Value
from callsheet.rules.things import WHOLE, Path, View
from callsheet.rules.words import is_time_or_count, nouns_of, plain, words_in
from callsheet_connectors.files import is_file

BODY = "body"

_WRAPPERS = frozenset(
    {"data", "field", "attribute", "property", "value", "node", "result", "item", "record", "body"}
    | {"input", "patch", "update", "change", "payload"}
)
_OF_A_TEXT = frozenset({"content", "text", "body", "data", "source", "value", "markdown", "code"})
_MAX_DEPTH = 3


class Taken(Value, frozen=True):
    """A field that a tool's schema has room for."""

    path: Path
    schema: Mapping[str, Any]

    @property
    def members(self) -> Collection[str]:
        return _properties_of(self.schema).keys()


def view_of(value: Any, reader: Tool) -> View:
    """The members of wrappers count as the thing's own. A text or a list is one field, with no name."""
    if not isinstance(value, dict):
        return {} if value is None else {WHOLE: value}
    return _flattened(value, nouns_of(reader)[-1:], 1)


def _flattened(level: dict[str, Any], noun: tuple[str, ...], depth: int) -> View:
    own, wrapped = dict[str, Any](), dict[str, Any]()
    for name, value in level.items():
        is_wrapper = isinstance(value, dict) and (_is_wrapper(name) or (words_in(name) == noun and "id" not in level))
        if depth < _MAX_DEPTH and (is_wrapper or (len(level) == 1 and isinstance(value, dict))):
            wrapped |= _flattened(value, noun, depth + 1)
        if not is_wrapper or depth == _MAX_DEPTH:
            own[name] = value
    # Only an envelope has no id, and its `status` is not the thing's.
    return wrapped | own if "id" in own else own | wrapped


def _is_wrapper(name: str) -> bool:
    return len(words := words_in(name)) == 1 and words[0] in _WRAPPERS


def places_of(tool: Tool, args: Mapping[str, Any], key_paths: Collection[Path], view: View) -> dict[str, Path]:
    """Where in a write's arguments each field that it sets stands, by the thing's name for it if the thing has one."""
    names, places = _Names(view), dict[str, Path]()
    has_body = bool(tool.method) and BODY in args
    pending: list[tuple[Path, Any]] = [((name,), value) for name, value in args.items() if not has_body or name == BODY]
    for path, value in pending:
        if path in key_paths:
            continue
        if isinstance(value, dict) and not is_file(value) and names.is_wrapper(path, value, has_body=has_body):
            pending += (((*path, name), item) for name, item in value.items())
        else:
            places[names.of(path[-1]) or path[-1]] = path
    kinds = {name: _kind_of(value_at(args, path)) for name, path in places.items()}
    if (whole := names.whole_among(kinds, _sole_text_of(tool, key_paths))) is not None:
        places[next(iter(view))] = places.pop(whole)
    return places


def fields_taken(tool: Tool, key_paths: Collection[Path], view: View) -> dict[str, Taken]:
    """As `places_of`, for all that a tool could be given. A schema that admits any name takes every field."""
    root, names, taken = tool.input_schema, _Names(view), dict[str, Taken]()
    pending: list[tuple[Path, Mapping[str, Any]]] = [((), followed(root, root))]
    has_body = bool(tool.method) and BODY in _properties_of(pending[0][1])
    open_path: Path | None = None
    for path, schema in pending:
        properties = _properties_of(schema)
        if not path or (_may_be_object(schema) and names.is_wrapper(path, properties, has_body=has_body)):
            inner = [name for name in properties if path or not has_body or name == BODY]
            pending += (((*path, n), _as_an_object(root, properties[n])) for n in inner if (*path, n) not in key_paths)
            open_path = path if not properties or schema.get("additionalProperties") else open_path
        else:
            taken[names.of(path[-1]) or path[-1]] = Taken(path, schema)
    kinds = {name: _KINDS.get(next(iter(types_of(each.schema)), "string"), dict) for name, each in taken.items()}
    if (whole := names.whole_among(kinds, _sole_text_of(tool, key_paths))) is not None:
        taken[next(iter(view))] = taken.pop(whole)
    if open_path is not None:
        others = (n for n, v in view.items() if n and (*open_path, n) not in key_paths and not is_time_or_count(n, v))
        taken = {name: Taken((*open_path, name), {}) for name in others} | taken
    return taken


_KINDS: dict[str, type] = {"string": str, "array": list}


def _kind_of(value: Any) -> type:
    """Bytes can take the place of a text, and a text of bytes."""
    return str if is_file(value) or (isinstance(value, dict) and "base64" in value) else type(value)


class _Names:
    """Finds a thing's field by a write's name for it."""

    def __init__(self, view: View) -> None:
        self._view = view

    def of(self, name: str) -> str | None:
        """`milestone_id` and `label_ids` are for the fields that hold those things."""
        if name in self._view:
            return name
        wanted, words = plain(name), words_in(name)
        if (found := next((each for each in self._view if plain(each) == wanted), None)) is not None:
            return found
        if len(words) < 2 or words[-1] != "id":
            return None
        holders = (each for each, value in self._view.items() if isinstance(value, dict | list | None))
        return next((each for each in holders if words_in(each) == words[:-1]), None)

    def is_wrapper(self, path: Path, members: Iterable[str], *, has_body: bool) -> bool:
        if has_body and len(path) == 1:
            return True
        if len(path) > _MAX_DEPTH or self.of(path[-1]) is not None:
            return False
        return _is_wrapper(path[-1]) or any(self.of(name) is not None for name in members)

    def whole_among(self, kinds: Mapping[str, type], sole_text: str | None) -> str | None:
        """For a thing that is just a text or a list: the write's field that holds all of it."""
        if len(self._view) != 1 or not self._view.keys().isdisjoint(kinds):
            return None
        kind = _kind_of(next(iter(self._view.values())))
        fitting = [name for name in kinds if kinds[name] is kind]
        if kind is str:
            fitting = [name for name in fitting if name == sole_text or not _OF_A_TEXT.isdisjoint(words_in(name))]
        return fitting[0] if len(fitting) == 1 and kind in (str, list) else None


def _sole_text_of(tool: Tool, key_paths: Collection[Path]) -> str | None:
    """A tool that takes several texts sets the fields of a thing that its reader only describes in words."""
    properties = _properties_of(tool.input_schema)
    free = (name for name, each in properties.items() if isinstance(each, dict) and "enum" not in each)
    texts = [name for name in free if (name,) not in key_paths and "string" in types_of(properties[name])]
    return texts[0] if len(texts) == 1 else None


def _properties_of(schema: Mapping[str, Any]) -> Mapping[str, Any]:
    return properties if isinstance(properties := schema.get("properties"), Mapping) else {}


def _as_an_object(root: Mapping[str, Any], part: Any) -> Mapping[str, Any]:
    """A body that can also be a JSON Patch or a text has the fields of its one form that is an object."""
    own = followed(root, part)
    objects = [form for each in listed(own.get("anyOf")) if (form := followed(root, each)).get("properties")]
    return objects[0] if len(objects) == 1 and not own.get("properties") else own


def _may_be_object(schema: Mapping[str, Any]) -> bool:
    return "object" in types_of(schema) or not types_of(schema)


def types_of(schema: Mapping[str, Any]) -> list[str]:
    """Empty if it admits any."""
    named = [schema["type"]] if isinstance(schema.get("type"), str) else listed(schema.get("type"))
    is_nullable = schema.get("nullable") or {"type": "null"} in listed(schema.get("anyOf") or schema.get("oneOf"))
    return [*(each for each in named if isinstance(each, str)), *["null"] * bool(named and is_nullable)]


def value_at(args: Any, path: Path) -> Any:
    for name in path:
        args = args.get(name) if isinstance(args, Mapping) else None
    return args


def put_at(args: dict[str, Any], path: Path, value: Any) -> None:
    for name in path[:-1]:
        args = args.setdefault(name, {})
    args[path[-1]] = value
