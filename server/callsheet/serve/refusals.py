"""The endpoint's HTTP refusals. Each is a JSON-RPC error, since the Python SDK shows nothing of any other body."""

from collections.abc import Mapping
from typing import Any

import mcp_types as types
from starlette.responses import JSONResponse

RETRY_SOON = {"retry-after": "1", "connection": "close"}


def error_message(code: int, text: str, request_id: object = None) -> dict[str, Any]:
    known_id = request_id if isinstance(request_id, str | int) else None
    return {"jsonrpc": "2.0", "id": known_id, "error": {"code": code, "message": text}}


def refusal(
    status: int, text: str, headers: Mapping[str, str] | None = None, *, request_id: object = None
) -> JSONResponse:
    code = types.INTERNAL_ERROR if status >= 500 else types.INVALID_REQUEST
    return JSONResponse(error_message(code, text, request_id), status, headers)
