"""TOML."""

import tomllib
from typing import Any

from callsheet_sandbox.worker.parsers.plain import Unreadable, line_at


def parse(text: str) -> dict[str, Any]:
    """Raises Unreadable."""
    try:
        return tomllib.loads(text.removeprefix("\ufeff"))
    except tomllib.TOMLDecodeError as error:
        end = f"at line {line_at(text, len(text.rstrip()))}, where the text ends"
        raise Unreadable(f"{str(error).replace('at end of document', end)}.") from None
