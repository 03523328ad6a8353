"""The markers that stand for a planned write's result in later writes: showing them, and filling them in.

A marker begins with a prefix that comes from the record's secret seed, so no data can pass for one.
"""

import hashlib
import json
import re
from collections.abc import Iterator, Mapping
from decimal import Decimal
from functools import cache, lru_cache
from typing import Any

from callsheet.catalog.names import member
from callsheet.core.text import dumps

_UNDEFINED: Any = object()
_LABELS_KEPT = 64


class StandIns:
    def __init__(self, seed: str) -> None:
        self._mark = "cs" + hashlib.blake2b(seed.encode(), digest_size=6).hexdigest()
        body = rf"{self._mark}n(\d{{1,9}})p((?:[0-9a-f]{{2}})+)"
        self._any = re.compile(rf"{body}([wtj])")
        self._in_text = re.compile(rf'"{body}j"|{body}[wtj]')

    def prefix_json(self, write_id: int) -> str:
        """What the guest makes a write's stand-in from."""
        return f'"{self._mark}n{write_id}p"'

    def are_in(self, text: str) -> bool:
        return self._mark in text

    def writes_in(self, text: str) -> Iterator[int]:
        """The write that each marker names."""
        return (int(found[1]) for found in self._any.finditer(text))

    def shown(self, json_text: str) -> str:
        """The same JSON, with each marker written as `<write 1>.number`."""
        return self._any.sub(lambda found: _label(found[1], found[2]), json_text)

    def filled(self, args: Any, results: Mapping[int, Any]) -> Any:
        """Parsed arguments as the program will send them, given the results of the writes that they name."""
        of_text = cache(lambda text: self._filled_string(text, results))  # A table can have one marker in every row.

        def of(value: Any, is_top: bool = False) -> Any:
            if isinstance(value, str):
                return of_text(value) if self._mark in value else value
            if isinstance(value, list):
                return [None if (item := of(each)) is _UNDEFINED else item for each in value]
            if not isinstance(value, dict):
                return value
            return {
                self._filled_text(name, results): item
                for name, each in value.items()
                if (item := each if is_top and not self.are_in(dumps(each)) else of(each)) is not _UNDEFINED
            }

        return of(args, is_top=True)

    def _filled_string(self, text: str, results: Mapping[int, Any]) -> Any:
        if (whole := self._any.fullmatch(text)) and whole[3] == "w" and int(whole[1]) in results:
            return _as_sent(_looked_up(results, whole[1], whole[2]))
        return self._filled_text(text, results)

    def _filled_text(self, text: str, results: Mapping[int, Any]) -> str:
        if not self.are_in(text):
            return text

        def fill(found: re.Match[str]) -> str:
            if int(found[1] or found[3]) not in results:
                return found[0]
            if found[1] is None:
                return _as_text(_looked_up(results, found[3], found[4]))
            value = _looked_up(results, found[1], found[2])
            return "null" if value is _UNDEFINED else dumps(_as_sent(value))

        return self._in_text.sub(fill, text)


def _path_of(hex_digits: str) -> list[str]:
    try:
        path = json.loads(bytes.fromhex(hex_digits))
    except (ValueError, RecursionError):
        return []
    return [str(step) for step in path] if isinstance(path, list) else []


@lru_cache(_LABELS_KEPT)
def _label(write_id: str, hex_digits: str) -> str:
    """As it stands inside a JSON string."""
    steps = (f"[{step}]" if step.isdecimal() else member(step) for step in _path_of(hex_digits))
    return dumps(f"<write {int(write_id)}>{''.join(steps)}")[1:-1]


def _looked_up(results: Mapping[int, Any], write_id: str, hex_digits: str) -> Any:
    value = results[int(write_id)]
    for step in _path_of(hex_digits):
        if isinstance(value, dict):
            value = value.get(step, _UNDEFINED)
        elif isinstance(value, list | str) and step == "length":
            value = len(value.encode("utf-16-le", "surrogatepass")) // 2 if isinstance(value, str) else len(value)
        elif isinstance(value, list | str) and step.isdecimal() and len(step) < 10 and int(step) < len(value):
            value = value[int(step)]
        else:
            value = _UNDEFINED
    return value


def _as_sent(value: Any) -> Any:
    """JavaScript has one kind of number, so a result's 2.0 goes out again as 2."""
    if isinstance(value, dict):
        return {name: _as_sent(item) for name, item in value.items()}
    if isinstance(value, list):
        return [_as_sent(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() and abs(value) < 1e21 else value


def _as_text(value: Any) -> str:
    """As JavaScript's `String` writes it."""
    value = _as_sent(value)
    if isinstance(value, list):
        return ",".join("" if item is None else _as_text(item) for item in value)
    if isinstance(value, float):
        return format(Decimal(repr(value)), "f") if 1e-6 <= abs(value) < 1e21 else re.sub(r"e-0", "e-", repr(value))
    if value is _UNDEFINED or isinstance(value, dict):
        return "undefined" if value is _UNDEFINED else "[object Object]"
    return value if isinstance(value, str) else json.dumps(value)
