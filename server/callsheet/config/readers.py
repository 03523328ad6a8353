"""Reads an entry's `readers`, which names the read that shows what a write changes."""

from typing import Literal

from callsheet.config.placeholders import Unusable
from callsheet_connectors.spec import NamedReader

_FORMS = (
    'Write {"update_x": "get_x"}, {"update_x": {"tool": "get_x", "args": {"id": "x_id"}}} or {"update_x": false}. '
    '"readers": false leaves the whole connector with none.'
)


def readers_in(written: object) -> dict[str, NamedReader | None] | Literal[False]:
    """Raises Unusable."""
    if written is False:
        return False
    if written is None or written is True:
        return {}
    if not isinstance(written, dict):
        raise Unusable("Its `readers` is neither an object nor false.", _FORMS)
    return {write: _reader_of(write, named) for write, named in written.items()}


def _reader_of(write: str, named: object) -> NamedReader | None:
    match named:
        case False:
            return None
        case str(tool) if tool:
            return NamedReader(tool)
        case {"tool": str(tool), **rest} if tool and rest.keys() <= {"args"}:
            args = rest.get("args", {})
            if isinstance(args, dict) and all(isinstance(each, str) and each for each in args.values()):
                return NamedReader(tool, args)
    raise Unusable(f"Its `readers` names no read for {write[:80]!r}.", _FORMS)
