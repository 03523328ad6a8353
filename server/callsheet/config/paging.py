"""Reads an entry's `paging`, which says how a tool's list goes on."""

import msgspec

from callsheet.config.placeholders import Unusable
from callsheet_connectors.spec import NamedPaging

_FORM = 'Write {"list_x": {"items": "data.rows", "next": "meta.next", "param": "cursor"}}. Each is optional.'


class _Written(msgspec.Struct, forbid_unknown_fields=True):
    items: str | None = None
    next: str | None = None
    param: str | None = None


def paging_in(written: object) -> dict[str, NamedPaging]:
    """Raises Unusable."""
    try:
        by_tool = msgspec.convert(written or {}, dict[str, _Written])
    except msgspec.ValidationError as error:
        raise Unusable(f"Its `paging` cannot be used: {str(error).partition(' - at')[0][:120]}.", _FORM) from None
    return {tool: NamedPaging(each.items, each.next or None, each.param or None) for tool, each in by_tool.items()}
