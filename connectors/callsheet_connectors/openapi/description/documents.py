"""The files of one description, and the `$ref`s between them. A file is asked for when a reference first needs it."""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any
from urllib.parse import unquote, urldefrag, urljoin, urlsplit

import jsonpointer

from callsheet_connectors.openapi.description.parsing import MAX_BYTES, TOO_LARGE, Unreadable, parse

# It is given a file's address, and those of others that are likely to be wanted next. It raises Unreadable.
Load = Callable[[str, list[str]], bytes]

_MAX_HOPS = 32


class TooLarge(Exception):
    """Unlike other faults of a file, this one costs the whole description."""


class Documents:
    def __init__(self, address: str, data: bytes, load: Load) -> None:
        """Raises Unreadable."""
        self._address, self._load = address, load
        self.root, self._size = parse(data, file_name(address))
        self._files: dict[str, Any] = {address: self.root}
        self._unloaded: list[str] = []

    def absolute(self, ref: str) -> str:
        """One spelling for each target. The references of other files than the root were made absolute on loading."""
        return self._address + ref if ref.startswith("#") else _joined(self._address, ref)

    def target(self, ref: str) -> Any:
        """Raises Unreadable or TooLarge."""
        address, _, fragment = self.absolute(ref).partition("#")
        is_pointer = not fragment or fragment.startswith(("/", "%2F"))
        shown = f"{'' if address == self._address else file_name(address)}{f'#{fragment}' if fragment else ''}"
        is_file = address in self._files or address not in self._by_id
        found = self._file(address) if is_file else self._by_id[address]
        if not is_pointer:
            found = next((each for each in _objects_in(found) if each.get("$anchor") == fragment), None)
        for step in unquote(fragment).split("/")[1:] if is_pointer else ():
            found = _member(found, jsonpointer.unescape(step))
        if found is None:
            raise Unreadable(f"the $ref {shown} points at nothing")
        return found

    def follow(self, value: Any) -> Any:
        """The object that a value stands for, with whatever was written beside its `$ref`. Raises as `target` does."""
        for _ in range(_MAX_HOPS):
            if not isinstance(value, dict) or not isinstance(value.get("$ref"), str):
                return value
            beside = {key: item for key, item in value.items() if key != "$ref"}
            value = self.target(value["$ref"])
            if beside and isinstance(value, dict):
                value = value | beside
        raise Unreadable("a $ref leads only back to itself")

    @cached_property
    def _by_id(self) -> dict[str, Any]:
        """The root's schemas that name themselves. This is first needed when a reference leaves the root."""
        objects = list(_objects_in(self.root))
        refs = (each["$ref"] for each in objects if isinstance(each.get("$ref"), str))
        self._unloaded += dict.fromkeys(urldefrag(self.absolute(ref)).url for ref in refs if not ref.startswith("#"))
        return {self.absolute(each["$id"]): each for each in objects if isinstance(each.get("$id"), str)}

    def _file(self, address: str) -> Any:
        if address not in self._files:
            try:
                self._files[address] = self._read(address)
            except Unreadable as error:
                self._files[address] = error
        if isinstance(found := self._files[address], Unreadable):
            raise Unreadable(*found.args)
        return found

    def _read(self, address: str) -> Any:
        likely, self._unloaded = [each for each in dict.fromkeys(self._unloaded) if each not in self._files], []
        try:
            value, size = parse(self._load(address, likely), file_name(address))
        except Unreadable as error:
            if str(error).endswith(TOO_LARGE):
                raise TooLarge from None
            raise
        self._size += size
        if self._size > MAX_BYTES:
            raise TooLarge
        for each in _objects_in(value):
            if isinstance(each.get("$ref"), str):
                each["$ref"] = _joined(address, each["$ref"])
                self._unloaded.append(each["$ref"].partition("#")[0])
        return value


def file_name(address: str) -> str:
    """The rest of an address may hold a secret."""
    return unquote(urlsplit(address).path.rstrip("/").rpartition("/")[2]) or "the description"


def _joined(address: str, ref: str) -> str:
    try:
        return urljoin(address, ref)
    except ValueError:
        return "invalid:"


def _member(value: Any, name: str) -> Any:
    if isinstance(value, list):
        return value[int(name)] if name.isdecimal() and len(name) < 9 and int(name) < len(value) else None
    return value.get(name) if isinstance(value, dict) else None


def _objects_in(value: Any) -> Iterator[dict[str, Any]]:
    pending = [value]
    while pending:
        if isinstance(value := pending.pop(), dict):
            yield value
            pending += value.values()
        elif isinstance(value, list):
            pending += value
