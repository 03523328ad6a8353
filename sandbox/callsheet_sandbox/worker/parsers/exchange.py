"""Takes a text from the guest in pieces, has it parsed, and hands the answer back in pieces."""

import base64
import gc
import hashlib
import json
import math
from collections.abc import Callable
from typing import Any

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
from callsheet_sandbox.worker.parsers.plain import NOT_FINITE, Unreadable

_PIECE_LENGTH = 2**20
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


class Exchange:
    """It serves one isolate, so that nothing of one run's text reaches the next."""

    def __init__(self) -> None:
        self._pieces: list[str] = []
        self._answer, self._at = "", 0

    def answer(self, question: str) -> str:
        """`+TEXT` adds a piece. `?ARGS` parses what was added. That and `>` give the answer's next piece."""
        if question[0] == "+":
            self._pieces.append(question[1:])
            return ""
        if question[0] == "?":
            self._answer, self._at = self._parse(*json.loads(question[1:])), 0
        piece = self._answer[self._at : self._at + _PIECE_LENGTH]
        self._at += _PIECE_LENGTH
        if not piece:
            self._answer = ""
        return piece

    def _parse(self, parser: str, *options: object) -> str:
        pieces, self._pieces = self._pieces, []
        gc.disable()  # A parse makes many objects and no cycles, and collecting would take a third of its time.
        try:
            value = _PARSERS[parser]("".join(pieces), *options)
            try:
                return json.dumps({"value": value}, ensure_ascii=False, allow_nan=False, separators=(",", ":"))
            except ValueError:
                return json.dumps({"value": _marked(value), "notFinite": NOT_FINITE})
        except MemoryError:
            return '{"isOutOfMemory": true}'
        except RecursionError:
            return '{"problem": "The text is nested too deeply."}'
        except (Unreadable, ValueError) as error:
            return json.dumps({"problem": str(error)})
        finally:
            gc.enable()


def _marked(value: Any) -> Any:
    """JSON has no NaN or Infinity, so they travel as marked strings."""
    if isinstance(value, dict):
        return {key: _marked(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_marked(item) for item in value]
    return NOT_FINITE + json.dumps(value) if isinstance(value, float) and not math.isfinite(value) else value
