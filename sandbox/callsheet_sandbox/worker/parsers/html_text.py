"""HTML, read by Lexbor as a browser would. The elements that match go into one flat list, as XML's do."""

import re
from typing import Any

from selectolax.lexbor import LexborHTMLParser, LexborNode, SelectolaxError

from callsheet_sandbox.worker.parsers.plain import Unreadable

_PART_OF_A_TABLE = re.compile(r"\s*<(?:t[rdh]|thead|tbody|tfoot|caption)[\s>]", re.IGNORECASE)


def select(html: str, selector: str) -> list[Any]:
    """A match opens with `[name, attributes, 1]`. One inside another is listed once. Raises Unreadable."""
    html = html.removeprefix("\ufeff")
    # Outside a table, a browser drops the tags of rows and cells.
    document = LexborHTMLParser(f"<table>{html}" if _PART_OF_A_TABLE.match(html) else html)
    try:
        matches = document.css(selector)
    except SelectolaxError:
        advice = "To match by text, select the elements and filter on their .text."
        raise Unreadable(f"{selector[:200]!r} is not a CSS selector. {advice}") from None
    unlisted = {node.mem_id for node in matches}
    events: list[Any] = []
    for node in matches:
        if node.mem_id in unlisted:
            _list_tree(node, unlisted, events)
    return events


def _list_tree(root: LexborNode, unlisted: set[int], events: list[Any]) -> None:
    pending: list[LexborNode | None] = [root]  # None closes an element.
    while pending:
        node = pending.pop()
        if node is None:
            events.append(0)
        elif node.is_text_node:
            events.append(node.text_content or "")
        elif node.is_element_node:
            attributes = {name: value or "" for name, value in node.attributes.items()}
            events.append([node.tag, attributes, int(node.mem_id in unlisted)])
            unlisted.discard(node.mem_id)
            pending.append(None)
            pending += reversed(list(node.iter(include_text=True)))
