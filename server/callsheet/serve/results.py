"""Puts an envelope, or any other text, into a tool's result."""

import mcp_types as types


def tool_result(text: str, *blocks: object, ok: bool) -> types.CallToolResult:
    text = text if text.isascii() else text.encode("utf-8", "backslashreplace").decode()
    return types.CallToolResult.model_validate(
        {"content": [{"type": "text", "text": text}, *blocks], "isError": not ok}
    )
