"""Takes a text or bytes from the guest in pieces, has them parsed, and hands the answer back in pieces."""

import base64
import gc
import hashlib
import json
import math
from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Any

from callsheet_sandbox.mentions import Parsers
from callsheet_sandbox.worker.parsers import (
    html_text,
    json_text,
    legacy_encodings,
    xml_text,
    yaml_editor,
    yaml_losses,
    yaml_marks,
    yaml_text,
)
from callsheet_sandbox.worker.parsers.plain import NOT_FINITE, PIECE_LENGTH, TooLarge, Unreadable, WithBytes, json_for

# They are made now, since OpenSSL reads files on first use, and a confined worker can read none.
_HASHES = {name: hashlib.new(name.replace("-", "").lower()) for name in ("SHA-1", "SHA-256", "SHA-384", "SHA-512")}


def _digest(data_base64: str, algorithm: str) -> str:
    state = _HASHES[algorithm].copy()
    state.update(base64.b64decode(data_base64))
    return state.hexdigest()


_PARSERS: dict[str, Callable[..., Any]] = {
    "digest": _digest,
    "encoding_name": legacy_encodings.name_of,
    "decode": legacy_encodings.decode,
    "html": html_text.select,
    "json": json_text.extract,
    "xml": xml_text.parse,
    "yaml": yaml_text.parse,
    "edit_yaml": yaml_editor.edit,
    "yaml_losses": yaml_losses.first_in_each_document,
    "yaml_marks": yaml_marks.in_each_document,
    "to_yaml": yaml_text.stringify,
}


def load(wanted: Parsers, memory_mb: int) -> None:
    """Add the parsers that few programs need. Call it before the worker is confined."""
    if Parsers.XML_BYTES in wanted:
        from callsheet_sandbox.worker.parsers import xml_bytes

        _PARSERS.update(xml_bytes=xml_bytes.parse)
    if Parsers.FILE_FORMATS in wanted:
        from callsheet_sandbox.worker.parsers import archives, toml_text, workbooks

        room = memory_mb * 2**20 // 2  # For a moment, unpacked bytes are both here and in the guest.
        _PARSERS.update(gzip=partial(archives.gunzip, room=room), zip=partial(archives.unzip, room=room))
        _PARSERS.update(toml=toml_text.parse, xlsx=workbooks.parse, sheet_names=workbooks.sheet_names)


class Exchange:
    """It serves one isolate, so that nothing of one run's text reaches the next."""

    def __init__(self, shared: memoryview) -> None:
        """Bytes pass through the end of `shared`, where bridge.js puts and takes them."""
        self._window = shared[-PIECE_LENGTH:]
        self._pieces: list[Any] = []
        self._answer, self._at = "", 0
        self._answer_bytes = deque[bytes]()

    def answer(self, question: str) -> str:
        """`+TEXT` adds a piece, and `*COUNT` one of bytes. `?ARGS` parses what was added.

        That and `>` give the answer's next piece. `<` puts its next bytes in the window, and gives their count.
        """
        if question[0] in "+*":
            self._pieces.append(question[1:] if question[0] == "+" else bytes(self._window[: int(question[1:])]))
            return ""
        if question[0] == "<":
            data = self._answer_bytes.popleft() if self._answer_bytes else b""
            self._window[: len(data)] = data
            return str(len(data))
        if question[0] == "?":
            self._answer, self._at = self._parse(*json.loads(question[1:])), 0
        piece = self._answer[self._at : self._at + PIECE_LENGTH]
        self._at += PIECE_LENGTH
        if not piece:
            self._answer = ""
        return piece

    def _take_input(self) -> str | bytes:
        pieces, self._pieces = self._pieces, []
        return b"".join(pieces) if pieces and isinstance(pieces[0], bytes) else "".join(pieces)

    def _parse(self, parser: str, *options: object) -> str:
        gc.disable()  # A parse makes many objects and no cycles, and collecting would take a third of its time.
        try:
            given = self._take_input()
            if parser not in _PARSERS:
                raise Unreadable("It is loaded only for a program that has its name written out.")
            value = _PARSERS[parser](given, *options)
            if isinstance(value, WithBytes):
                self._answer_bytes = deque(value.pieces)
                value = value.value
            try:
                return _dumps({"value": value})
            except ValueError:
                return _dumps({"value": _marked(value), "notFinite": NOT_FINITE})
        except TooLarge as error:
            return json.dumps({"isOutOfMemory": True, "problem": str(error)})
        except MemoryError:
            return '{"isOutOfMemory": true}'
        except RecursionError:
            return '{"problem": "The text is nested too deeply."}'
        except (Unreadable, ValueError) as error:
            return json.dumps({"problem": str(error)})
        finally:
            gc.enable()


def _dumps(answer: object) -> str:
    return json.dumps(answer, ensure_ascii=False, allow_nan=False, separators=(",", ":"), default=json_for)


def _marked(value: Any) -> Any:
    """JSON has no NaN or Infinity, so they travel as marked strings."""
    if isinstance(value, dict):
        return {key: _marked(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_marked(item) for item in value]
    return NOT_FINITE + json.dumps(value) if isinstance(value, float) and not math.isfinite(value) else value
