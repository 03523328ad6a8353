"""The schemas that the tools of one listing share. Each is kept as text, and decoded once, when it is first needed."""

import json
import re
from collections.abc import Mapping
from typing import Any

_REF = re.compile(r'"\$ref":"#/\$defs/([^"]+)"')
_MAX_GATHERED_LENGTH = 100_000  # In some APIs every schema leads to every other.


class Definitions:
    def __init__(self, texts: Mapping[str, str]) -> None:
        self._texts = texts
        self._decoded: dict[str, tuple[Any, list[str]]] = {}  # with the names that each refers to

    def referred_to(self, ref: object) -> dict[str, Any]:
        """One schema by itself, which is not kept."""
        schema = json.loads(self._texts.get(str(ref).removeprefix("#/$defs/"), "{}"))
        return schema if isinstance(schema, dict) else {}

    def completed(self, schema_json: str) -> dict[str, Any]:
        """The schema, with what it refers to under `$defs`, nearest first. Those that have no room admit anything."""
        schema: dict[str, Any] = json.loads(schema_json)
        wanted, room = _REF.findall(schema_json), _MAX_GATHERED_LENGTH
        gathered: dict[str, Any] = {}
        for name in wanted:  # which grows meanwhile
            if name in gathered:
                continue
            gathered[name] = {}
            if room > 0 and (text := self._texts.get(name)) is not None:
                if name not in self._decoded:
                    self._decoded[name] = json.loads(text), list(dict.fromkeys(_REF.findall(text)))
                gathered[name], further = self._decoded[name]
                wanted += further
                room -= len(text)
        return schema | {"$defs": gathered} if gathered else schema
