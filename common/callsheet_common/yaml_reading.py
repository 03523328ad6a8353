"""What the YAML 1.2 parser leaves to its user: merge keys, and the line of a fault."""

import re
from collections.abc import Callable
from typing import Any

_PLACE = re.compile(r"(?:YAML parse error: )?(.*) at byte \d+ line (\d+) column \d+", re.DOTALL)


def with_merged(mapping: dict[str, Any], untagged: Callable[[Any], Any] = lambda value: value) -> dict[str, Any]:
    """Its own keys win, and then those of the earlier source. A `<<` that holds no mappings is a key like any other."""
    if "<<" not in mapping:
        return mapping
    merged = mapping["<<"]
    sources = [untagged(each) for each in (merged if isinstance(merged, list) else [merged])]
    if not all(isinstance(source, dict) for source in sources):
        return mapping
    inherited: dict[str, Any] = {}
    for source in sources:
        inherited |= {key: item for key, item in source.items() if key not in inherited}
    return inherited | {key: item for key, item in mapping.items() if key != "<<"}


def line_and_cause(error: ValueError) -> tuple[str | None, str]:
    return (found[2], found[1]) if (found := _PLACE.fullmatch(str(error))) else (None, str(error))
