"""One downstream tool."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from callsheet.catalog.validation import Checker


@dataclass(frozen=True, eq=False)
class Tool:
    connector: str
    name: str
    address: str
    title: str
    description: str
    input_schema: Mapping[str, Any]
    output_schema: Mapping[str, Any] | None
    declared_read_only: bool
    says_what_it_does: bool = False  # whether it has either of the hints that tell a read from a write

    @classmethod
    def from_listing(cls, connector: str, listed: Mapping[str, Any]) -> "Tool":
        hints = listed.get("annotations") or {}
        title = listed.get("title") or hints.get("title")
        return cls(
            connector,
            listed["name"],
            f"{connector}.{listed['name']}",
            title if isinstance(title, str) else "",
            listed.get("description") or "",
            listed.get("inputSchema") or {},
            listed.get("outputSchema") or None,
            hints.get("readOnlyHint") is True and hints.get("destructiveHint") is not True,
            "readOnlyHint" in hints or hints.get("destructiveHint") is True,
        )

    @cached_property
    def checker(self) -> Checker:
        return Checker(self.input_schema)
