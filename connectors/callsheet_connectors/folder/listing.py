"""The tools of a folder."""

import json
from typing import Any

from callsheet_connectors.outcomes import Listing
from callsheet_connectors.spec import ConnectorSpec, Folder, is_admitted

_PATH = {"type": "string", "description": "From the folder's top, with / between its parts."}
_TEXT, _NUMBER = {"type": "string"}, {"type": "integer"}
_BYTES = {"type": "object", "properties": {"base64": _TEXT}, "required": ["base64"]}


def _record(*required: str, **fields: Any) -> dict[str, Any]:
    return {"type": "object", "properties": fields, "required": list(required)}


_ITEM = _record("path", "size", "isFolder", path=_TEXT, size=_NUMBER, isFolder={"type": "boolean"})
_READS = {
    "list": (
        "Lists the files and folders in a local folder, one level deep. With no path, those at its top.",
        _record(path=_PATH),
        {"type": "array", "items": _ITEM},
    ),
    "read": (
        "Reads a local file as text. For a workbook, a picture, an archive or a copy, use read.file({path}).",
        _record("path", path=_PATH),
        _TEXT,
    ),
}
_WRITES = {
    "write": (
        "Saves a text or a file, such as a download, to the local folder. It creates or replaces, and makes folders.",
        _record("path", "content", path=_PATH, content={"anyOf": [_TEXT, _BYTES]}),
        _record("path", "size", path=_TEXT, size=_NUMBER),
    ),
    "delete": ("Deletes one local file.", _record("path", path=_PATH), _record("path", path=_TEXT)),
}


def listing_of(spec: ConnectorSpec, folder: Folder) -> Listing:
    tools = (
        {
            "name": name,
            "description": description,
            "inputSchema": json.dumps(takes),
            "outputSchema": json.dumps(gives),
            "annotations": {"readOnlyHint": name in _READS, "idempotentHint": True},
            "showsFiles": name == "read",
        }
        for name, (description, takes, gives) in (_READS if folder.is_read_only else _READS | _WRITES).items()
        if is_admitted(name, spec.include_tools, spec.exclude_tools)
    )
    return Listing(tuple(tools))
