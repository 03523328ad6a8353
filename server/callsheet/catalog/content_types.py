"""Knows MCP's own content blocks in a schema, however a server's library spells them. globals.d.ts declares them."""

from typing import Any

from callsheet.catalog.refs import followed, listed

ANY_BLOCK = "ContentBlock"

_OF_EVERY_KIND = {"type", "annotations", "_meta"}
_KINDS = {
    "text": ("TextContent", {"text"}),
    "image": ("ImageContent", {"data", "mimeType"}),
    "audio": ("AudioContent", {"data", "mimeType"}),
    "resource_link": ("ResourceLink", {"uri", "name", "title", "description", "mimeType", "size", "icons"}),
    "resource": ("EmbeddedResource", {"resource"}),
}
BLOCK_NAMES = frozenset(name for name, _ in _KINDS.values())


def block_name(root: Any, properties: dict[str, Any]) -> str | None:
    """None for any other object, also for a block to which a server has added a field of its own."""
    if "type" not in properties or not properties.keys() & {"annotations", "_meta"}:
        return None
    tag = followed(root, properties["type"])
    tags = [tag["const"]] if "const" in tag else listed(tag.get("enum"))
    if len(tags) != 1 or str(tags[0]) not in _KINDS:
        return None
    name, fields = _KINDS[tags[0]]
    own = properties.keys() - _OF_EVERY_KIND
    annotations = followed(root, properties.get("annotations")).get("properties")
    is_of_mcp = "_meta" in properties or (isinstance(annotations, dict) and "audience" in annotations)
    return name if is_of_mcp and own and own <= fields else None
