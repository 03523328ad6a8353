"""Finds the list in an answer, and tells its items apart."""

from typing import Any

from msgspec import Struct

from callsheet.catalog.paging import Path, plain


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


_USUAL = _names("items data results value values records rows entries content nodes elements hits list objects docs")
_ALSO_USUAL = _names("edges result resources entry collection member hydramember features children")
_BESIDE_THE_LIST = _names(
    """errors warnings link links included includes facets aggregations schemas sort orderby columns fields headers
    meta metadata responsemetadata pagination paging pageable pageinfo filters unreachable warningmessages
    errormessages"""
)
# An answer with no array, and with nothing but these, is an empty list that its server has left out.
_ONLY_ABOUT = ("kind", "etag", "ok", "success", "count", "total", "page", "next", "limit", "size", "resultsize")
_IDS = ("id", "_id", "Id", "ID", "uuid", "gid", "sid")
_OTHER_IDS = ("key", "number", "sha", "slug", "path", "url", "name")
_MAX_DEPTH = 3


class Found(Struct, frozen=True):
    """`items` is None if it cannot be told which array is the list."""

    items: list[Any] | None
    path: Path | None = None  # None if there is no array to find again
    is_empty: bool = False
    arrays: tuple[str, ...] = ()  # the paths of those that it could be

    @property
    def are_edges(self) -> bool:
        """Whether each item is the `node` of an element, as in Relay's connections."""
        return (self.path or ())[-1:] == ("edges",) and all(
            isinstance(e, dict) and "node" in e for e in self.items or ()
        )


def list_in(value: Any, tool_name: str, known_path: Path | None) -> Found:
    if known_path is not None:
        if isinstance(own := value_at(value, known_path), list):
            return Found(own, _as_spelled(value, known_path), not own)
        has_no_other = isinstance(value, dict) and not (_is_an_error(value) or any(_arrays_in(value).values()))
        return Found([], known_path, True) if own is None and (value is None or has_no_other) else Found(None)
    if isinstance(value, list):
        return Found(value, (), not value)
    if not isinstance(value, dict):
        return Found([], None, True) if value is None else Found(None)
    # A list of fields or of links is a list like any other, if there is no other.
    arrays = _arrays_in(value) or {(name,): own for name, own in value.items() if isinstance(own, list) and own}
    if _is_an_error(value) and arrays.keys() <= {("errors",)} and "error" not in tool_name.lower():
        return Found(None)
    if (path := _the_list_among(arrays, plain(tool_name))) is not None:
        return Found(arrays[path], path, not arrays[path])
    if not arrays and all(map(_says_nothing, value.items())):
        return Found([], None, True)
    return Found(None, None, bool(arrays) and not any(arrays.values()), tuple(map(".".join, arrays)))


def value_at(value: Any, path: Path) -> Any:
    for name in _as_spelled(value, path):
        value = value.get(name) if isinstance(value, dict) else None
    return value


def _as_spelled(value: Any, path: Path) -> Path:
    """A name may itself hold a dot, as `@odata.nextLink` does."""
    joined = ((".".join(path[:length]), path[length:]) for length in range(1, len(path) + 1))
    found = ((name, *_as_spelled(value[name], rest)) for name, rest in joined if name in value)
    return next(found, path) if isinstance(value, dict) else path


def id_of(item: Any, *, is_sure: bool = False) -> Any:
    """None if it has none. One that is not sure may be shared by several items."""
    if not isinstance(item, dict):
        return None
    for name in _IDS if is_sure else _IDS + _OTHER_IDS:
        if isinstance(own := item.get(name), (str, int)):
            return own
    return id_of(item.get("node"), is_sure=is_sure)


def ids_of(items: list[Any], *, is_sure: bool) -> list[Any] | None:
    """None unless they tell all the items apart."""
    ids = [id_of(each, is_sure=is_sure) for each in items]
    return ids if len({*ids} - {None}) == len(ids) else None


def identity_of(item: Any) -> Any:
    return item if (own := id_of(item)) is None else own


def _is_an_error(value: dict[str, Any]) -> bool:
    """Some servers send one with the status of a success."""
    return bool(value.get("error") or value.get("errors")) or value.get("ok", value.get("success")) is False


def _says_nothing(member: tuple[str, Any]) -> bool:
    name, value = member
    return not value or plain(name).startswith(_ONLY_ABOUT) or plain(name) in _BESIDE_THE_LIST


def _arrays_in(value: dict[str, Any]) -> dict[Path, list[Any]]:
    """Inside an object with an id, an array is that thing's own."""
    arrays: dict[Path, list[Any]] = {}
    levels: list[tuple[Path, dict[str, Any]]] = [((), value)]
    for path, level in levels:
        for name, member in level.items():
            if plain(name) in _BESIDE_THE_LIST and len(level) > 1:
                continue
            if isinstance(member, list):
                arrays[(*path, name)] = member
            elif isinstance(member, dict) and len(path) < _MAX_DEPTH and id_of(member, is_sure=True) is None:
                levels.append(((*path, name), member))
    return arrays


def _the_list_among(arrays: dict[Path, list[Any]], tool_name: str) -> Path | None:
    of_objects = [path for path, items in arrays.items() if not items or isinstance(items[0], dict | list)]
    usual, also_usual = ([path for path in arrays if plain(path[-1]) in names] for names in (_USUAL, _ALSO_USUAL))
    named = [path for path in arrays if len(noun := plain(path[-1])) > 2 and noun.removesuffix("s") in tool_name]
    is_beside_texts = len(of_objects) == 1 and arrays[of_objects[0]]
    for paths in (list(arrays), usual, also_usual * (not usual), named, of_objects if is_beside_texts else []):
        if len(paths) == 1:
            return paths[0]
    return None
