"""XML, read by Expat into a flat list: `[name, attributes]` opens an element, a string is text, and 0 closes one."""

import re
from html.entities import html5
from typing import Any, NoReturn
from xml.parsers import expat

from callsheet_sandbox.worker.parsers.plain import Unreadable, line_at

_MAX_ENTITIES = 200  # Expat recurses along a chain of them.
_MAX_ENTITY_GROWTH = 4 * 2**20  # characters
_OWN_ENTITIES = frozenset({"amp", "apos", "gt", "lt", "quot"})
_DECLARED = re.compile(r"<!ENTITY\s+([^\s%]+)")
_REFERENCE = re.compile(r"<!\[CDATA\[.*?(?:\]\]>|\Z)|<!--.*?(?:-->|\Z)|<\?.*?(?:\?>|\Z)|&([A-Za-z][\w.-]*);", re.DOTALL)
_TOO_LARGE = "Its entities repeat each other until the text is too large, so they were not expanded."


def parse(text: str) -> list[Any]:
    """Raises Unreadable."""
    body = _with_html_entities(text).lstrip("\ufeff \t\r\n")
    lines_before = text.count("\n", 0, len(text) - len(text.lstrip("\ufeff \t\r\n")))
    events: list[Any] = []
    room, entities = len(body) + _MAX_ENTITY_GROWTH, 0

    def add(event: Any, size: int) -> None:
        nonlocal room
        if (room := room - size) < 0:
            raise Unreadable(_TOO_LARGE)
        events.append(event)

    def count_entity(*_: object) -> None:
        nonlocal entities
        if (entities := entities + 1) > _MAX_ENTITIES:
            raise Unreadable(f"It declares more than {_MAX_ENTITIES} entities.")

    def refuse_outside_entity(*_: object) -> NoReturn:
        line = parser.CurrentLineNumber + lines_before
        raise Unreadable(f"Line {line} uses an entity from another file, and nothing is fetched.")

    parser = expat.ParserCreate()
    parser.buffer_text = True
    parser.StartElementHandler = lambda name, given: add([name, given], 3 + len(name) + sum(map(len, given.values())))
    parser.EndElementHandler = lambda _: events.append(0)
    parser.CharacterDataHandler = lambda data: add(data, len(data))
    parser.EntityDeclHandler = count_entity
    parser.ExternalEntityRefHandler = parser.SkippedEntityHandler = refuse_outside_entity
    try:
        parser.Parse(body, True)
    except expat.ExpatError as error:
        cause = expat.ErrorString(error.code)
        if "amplification" in cause:
            raise Unreadable(_TOO_LARGE) from None
        place = f"Line {error.lineno + lines_before}, column {error.offset + 1}"
        raise Unreadable(f"{place}: {cause}. For HTML or loose markup, use HTML.select(text, selector).") from None
    return events


def _with_html_entities(text: str) -> str:
    """Feeds use HTML's entities undeclared. Under an outside DTD, Expat would drop one from an attribute unsaid."""
    known = _OWN_ENTITIES.union(_DECLARED.findall(text))

    def numeric(found: re.Match[str]) -> str:
        if found[1] is None or found[1] in known:
            return found[0]
        if (characters := html5.get(f"{found[1]};")) is None:
            raise Unreadable(f"Line {line_at(text, found.start())}: the entity {found[0][:60]} is not defined.")
        return "".join(f"&#{ord(character)};" for character in characters)

    return _REFERENCE.sub(numeric, text)
