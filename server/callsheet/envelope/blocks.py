"""The text, image and audio blocks that follow a successful envelope."""

import base64
import binascii
import re
from typing import Any
from urllib.parse import quote

from callsheet.core.problems import CallRefused, Problem
from callsheet.core.text import size_of
from callsheet_connectors.files import StoredFile
from callsheet_connectors.texts import text_of
from callsheet_connectors.turns import let_others_go

_MAX_BLOCKS = 32
_MAX_TRIED = 1_000  # of the blocks in a returned value, which could be so many as to hold up other runs
_VALUES_PER_STEP = 30_000
_MAX_BYTES = 4_000_000
_MIME_TYPE = re.compile(r"[\w.+-]{1,60}/[\w.+-]{1,100}(?:;[ -~]{1,100})?", re.ASCII)
_TEXT_TYPE = re.compile(r"text/|application/(?:[\w.-]+\+)?(?:json|xml|yaml)\b")
_FORMS = 'emit takes a file, {type: "text", text} or {type: "image" | "audio", data, mimeType}, with `data` in base64'


class Blocks:
    def __init__(self) -> None:
        self.all: list[dict[str, Any]] = []
        self.refusal: Problem | None = None  # the latest for lack of room
        self._room = _MAX_BYTES

    def emit(self, block: Any) -> None:
        """Raises CallRefused."""
        if fault := _fault_of(block):
            raise CallRefused(Problem("invalid_args", f"{_FORMS}. {fault}"))
        if extra := block.keys() - {*_fields_of(block), "annotations", "_meta"}:
            raise CallRefused(Problem("invalid_args", f"{_FORMS}. It has no field {min(extra)[:60]!r}."))
        if not self._add(block) and self.refusal:
            raise CallRefused(self.refusal)

    def make_room_for(self, size: int) -> None:
        """So that a file that cannot fit is not read. Raises CallRefused."""
        if size > self._room:
            raise CallRefused(self._refuse(size))

    def emit_file(self, handle: str, file: StoredFile, data: bytes) -> None:
        """As the kind of block that a client can show, or else as a resource. Raises CallRefused."""
        kind, is_text = file.mime_type.partition("/")[0], _TEXT_TYPE.match(file.mime_type)
        if is_text and (decoded := text_of(data, file.mime_type))[1]:
            return self.emit({"type": "text", "text": decoded[0]})
        encoded, mime_type = base64.b64encode(data).decode(), file.mime_type.partition(";")[0]
        if kind in ("image", "audio"):
            return self.emit({"type": kind, "data": encoded, "mimeType": mime_type})
        uri = f"callsheet://files/{handle.partition(':')[2]}/{quote(file.filename or '', safe='', errors='replace')}"
        block = {"type": "resource", "resource": {"uri": uri, "mimeType": mime_type, "blob": encoded}}
        if not self._take(block, size_of(block)) and self.refusal:
            raise CallRefused(self.refusal)
        return None

    async def lift(self, value: Any) -> None:
        """Deliver the images and audio that a program returned, at any depth. Each gets a note in place of its data."""
        notes: dict[str, str] = {}  # by data, since one picture is often in a result twice
        for block in await _media_in(value):
            if (data := block["data"]) not in notes and not _fault_of(block) and self._add(block):
                notes[data] = f"[block {len(self.all)}, after this envelope]"
            block["data"] = notes.get(data, data)

    def _add(self, block: dict[str, str]) -> bool:
        size = sum(len(block[name]) for name in _fields_of(block))
        if size > _MAX_BYTES:  # Measuring a far larger block exactly would hold up other runs.
            return self._take(block, size)
        # A lone surrogate cannot be sent as text.
        clean = {name: block[name].encode("utf-8", "replace").decode() for name in _fields_of(block)}
        return self._take(clean, size_of(clean))

    def _take(self, block: dict[str, Any], size: int) -> bool:
        if len(self.all) == _MAX_BLOCKS or size > self._room:
            self._refuse(size)
            return False
        self.all.append(block)
        self._room -= size
        return True

    def _refuse(self, size: int) -> Problem:
        message = (
            f"A block of {size:,} bytes was not sent: {_MAX_BLOCKS - len(self.all)} of {_MAX_BLOCKS} blocks "
            f"and {self._room:,} of {_MAX_BYTES:,} bytes remain."
        )
        self.refusal = Problem("budget_exceeded", message)
        return self.refusal


async def _media_in(value: Any) -> list[dict[str, Any]]:
    """In the order of the value. A large one is searched in steps."""
    found: list[dict[str, Any]] = []
    pending, seen = [iter([value])], 0
    while pending and len(found) < _MAX_TRIED:
        for item in pending[-1]:
            if (seen := seen + 1) % _VALUES_PER_STEP == 0:
                await let_others_go()
            if type(item) is dict and item.get("type") in ("image", "audio") and type(item.get("data")) is str:
                found.append(item)
                break
            if type(item) in (dict, list):
                pending.append(iter(item.values() if type(item) is dict else item))
                break
        else:
            pending.pop()
    return found


def _fields_of(block: dict[str, Any]) -> tuple[str, ...]:
    return ("type", "text") if block["type"] == "text" else ("type", "data", "mimeType")


def _fault_of(block: Any) -> str | None:
    if not isinstance(block, dict) or block.get("type") not in ("text", "image", "audio"):
        return "This has no such `type`."
    if missing := [name for name in _fields_of(block) if not isinstance(block.get(name), str)]:
        return f"`{missing[0]}` must be a string."
    if block["type"] == "text":
        return None
    if not _MIME_TYPE.fullmatch(block["mimeType"]):
        return "`mimeType` is not one, such as image/png."
    try:
        binascii.a2b_base64(block["data"], strict_mode=True)
    except ValueError:
        return "`data` is not base64. Leave out any `data:` prefix and line breaks."
    return None
