"""Cuts a large greeting down to what Callsheet uses of it, since a session keeps its greeting for good."""

from typing import Any

# Parsed, JSON can take thirty times its size.
LARGE_BYTES = 4_096
METHODS = ("initialize", "notifications/initialized")

_MAX_TEXT_LENGTH = 256


def trimmed(message: dict[str, Any]) -> dict[str, Any]:
    """What is missing or malformed stays so, for the SDK to refuse."""
    bare: dict[str, Any] = {name: message[name] for name in ("jsonrpc", "id", "method") if name in message}
    if message["method"] != "initialize" or not isinstance(params := message.get("params"), dict):
        return bare
    kept: dict[str, Any] = _texts(params, "protocolVersion")
    kept["clientInfo"] = _texts(params.get("clientInfo"), "name", "version")
    if isinstance(offered := params.get("capabilities"), dict):
        kept["capabilities"] = {}
        if isinstance(modes := offered.get("elicitation"), dict):
            kept["capabilities"]["elicitation"] = {mode: {} for mode in ("form", "url") if modes.get(mode) is not None}
    return bare | {"params": kept}


def offers_prompts(initialize: dict[str, Any]) -> bool:
    return "elicitation" in trimmed(initialize).get("params", {}).get("capabilities", ())


def _texts(members: object, *names: str) -> dict[str, str]:
    found = members if isinstance(members, dict) else {}
    return {name: found[name][:_MAX_TEXT_LENGTH] for name in names if isinstance(found.get(name), str)}
