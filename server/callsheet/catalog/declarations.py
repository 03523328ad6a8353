"""The whole catalog and the guest's globals as one TypeScript declaration file."""

import re
from collections.abc import Callable, Iterator
from importlib.resources import files
from typing import TypeVar

from callsheet.catalog.catalog import Catalog
from callsheet.catalog.names import Spellings
from callsheet.catalog.shapes import Shape
from callsheet.catalog.signatures import types_of
from callsheet.catalog.tool import Tool
from callsheet.catalog.typescript import UNKNOWN, comment, key

T = TypeVar("T")

_MAX_TOOL_LENGTH = 60_000
_MAX_COMMENT_LENGTH = 1_000


def declaration_of_global(address: str) -> str | None:
    """That of the object which an address such as `CSV.edit` begins with."""
    name = re.escape(address.partition(".")[0])
    pattern = rf"^(?:declare const|interface) {name}:? {{(?:[^\n]+|.*?^}})"
    found = re.search(pattern, _globals(), re.MULTILINE | re.DOTALL)
    return found and found[0]


def _globals() -> str:
    return files(__package__).joinpath("globals.d.ts").read_text("utf-8")


def declarations(catalog: Catalog, observed: Callable[[Tool], Shape | None]) -> str:
    lines = [_globals(), "declare const tools: {"]
    for spelling, connector in _spelled(catalog.connectors):
        lines.append(f"  {key(spelling)}: {{")
        for name, tool in _spelled(catalog.tools_of(connector)):
            args, result = types_of(tool, observed(tool), _MAX_TOOL_LENGTH, full=True)
            if tool.description:
                lines.append(f"    /** {comment(tool.description, _MAX_COMMENT_LENGTH)} */")
            kind = "CallsheetOperation" if tool.is_generated else "CallsheetTool"
            lines.append(f"    {key(name)}: {kind}<{args}, {'any' if result == UNKNOWN else result}>;")
        lines.append("  };")
    return "\n".join([*lines, "};", ""])


def _spelled(spellings: Spellings[T]) -> Iterator[tuple[str, T]]:
    yield from spellings.exact.items()
    yield from ((alias, spellings.exact[name]) for alias, name in spellings.aliases.items())
