"""Makes a server's list of tools dependable: one malformed tool costs only that tool."""

from collections.abc import Iterable
from typing import Any

from callsheet_connectors.jsontext import MAX_DEPTH, TooDeepError, decode, encode, is_json
from callsheet_connectors.spec import ConnectorSpec, is_admitted

_OPTIONAL_FIELDS = {"title": str, "description": str, "annotations": dict, "outputSchema": dict}
_MAX_TOOL_DEPTH = MAX_DEPTH - 20  # leaves room for whatever holds the tool


def usable_tools(listed: Iterable[Any], spec: ConnectorSpec) -> list[dict[str, Any]]:
    """The tools that the config admits, repaired. Of two with one name, the first counts."""
    tools: dict[str, dict[str, Any]] = {}
    for tool in listed:
        name = tool.get("name") if isinstance(tool, dict) else None
        if not isinstance(name, str) or not name or name in tools:
            continue
        if is_admitted(name, spec.include_tools, spec.exclude_tools):
            tools[name] = _repaired(tool)
    return list(tools.values())


def _repaired(tool: dict[str, Any]) -> dict[str, Any]:
    kept = {key: value for key, value in tool.items() if isinstance(value, _OPTIONAL_FIELDS.get(key, object))}
    try:
        data = encode(kept)
        is_json(data, max_depth=_MAX_TOOL_DEPTH)
        kept = decode(data)  # with null for NaN
    except TooDeepError:
        kept = {key: value for key, value in kept.items() if isinstance(value, str)}
        if isinstance(hints := tool.get("annotations"), dict):
            kept["annotations"] = {key: value for key, value in hints.items() if isinstance(value, bool)}
    if not isinstance(kept.get("inputSchema"), dict):
        kept["inputSchema"] = {"type": "object"}
    return kept
