"""Reads the JSON, or the Python literal, inside other text. A part of a broken value never passes for the whole."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from callsheet_sandbox.data_in_text import ASIDE, OPENING, SCALAR, spans_in
from callsheet_sandbox.worker.parsers import python_literals
from callsheet_sandbox.worker.parsers.error_text import opens_like_an_error
from callsheet_sandbox.worker.parsers.plain import Unreadable, line_at, too_deep

_FENCE = re.compile(r"^[ \t]*(`{3,}|~{3,})[ \t]*(\w*+)[^\n`]*+\n(.*?)(?:^[ \t]*\1|\1[ \t\r]*$|\Z)", re.DOTALL | re.M)
_DATA_FENCES = ("", "json", "jsonc", "json5", "jsonl", "ndjson", "text", "txt")
_FLAT_OBJECT = re.compile(r"[A-Z<][^\[{]*+")
_SCALAR_LINE = re.compile(rf'^(?:".*"|{SCALAR})(?=\r?$)', re.MULTILINE)


@dataclass(frozen=True, slots=True)
class _Found:
    text: str
    value: Any = None
    fault: str | None = None


def extract(text: str, wants_all: bool) -> Any:
    """Raises Unreadable."""
    text = text.removeprefix("\ufeff")
    whole = _read(text.strip())
    if whole.fault is not None and opens_like_an_error(text):
        raise Unreadable(
            f"The text is an error message, and not data: {json.dumps(text.strip()[:300], ensure_ascii=False)}. "
            'Mend the call that gave it. To read JSON inside it all the same, pass text.slice(text.indexOf("{")).'
        )
    found = [whole] if whole.fault is None else _in_fences(text) or _in_prose(text)
    if any(each.text[:1] in ("[", "{") for each in found):  # Then an object such as User(id=1) is part of the prose.
        found = [each for each in found if not _FLAT_OBJECT.fullmatch(each.text)]
    found = [each for each in found if not ASIDE.fullmatch(each.text)] or found
    values = [each for each in found if each.fault is None]
    longest = max((len(each.text) for each in values), default=0)
    for each in found:
        if each.fault is not None and (len(each.text) > longest or each.text[:2] in ('{"', "[{", "{'")):
            line = line_at(text, text.find(each.text))
            raise Unreadable(f"The value that begins on line {line} {each.fault}.")
    if wants_all:
        return [each.value for each in values]
    if not values:
        raise Unreadable("There is no JSON or Python literal in the text.")
    if any(each.value != values[0].value for each in values):
        raise Unreadable(f"The text has {len(values)} values. JSON.extract(text, {{all: true}}) gives them all.")
    return values[0].value


def _in_fences(text: str) -> list[_Found]:
    found = []
    for fence in _FENCE.finditer(text):
        if (whole := _read(fence[3].strip())).fault is None:
            found.append(whole)
        elif fence[2].lower().startswith(("json", "ndjson")):
            found += _bracketed(fence[3])
    return found


def _in_prose(text: str) -> list[_Found]:
    """Brackets in a fence of code are code."""
    prose = _FENCE.sub(lambda fence: fence[0] if fence[2].lower() in _DATA_FENCES else "", text)
    lines = [line for found in _SCALAR_LINE.finditer(prose) if (line := _read(found[0])).fault is None]
    if len(lines) == 1 and OPENING.match(lines[0].text[1:].replace("\\", "")):  # JSON that was made a string again
        return lines
    return list(_bracketed(prose)) or lines


def _bracketed(text: str) -> Iterator[_Found]:
    for span in spans_in(text):
        if span.kind == "json":
            yield _Found(span.text, span.value)
        elif span.kind == "unended":
            yield _Found(span.text, fault="never ends, so the text may have been cut short")
        elif (found := _read(span.text)).fault is None or span.kind != "link":
            yield found


def _read(text: str) -> _Found:
    try:
        value = json.loads(text, strict=False)
    except RecursionError:
        raise too_deep() from None
    except ValueError as error:
        try:
            value = python_literals.read(text)
        except python_literals.UnknownObject as unknown:
            return _Found(text, fault=_fault_of_unknown(str(unknown)))
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            cause = getattr(error, "msg", "a number is too long")
            return _Found(text, fault=f"is neither JSON ({cause}) nor a Python literal")
    if isinstance(value, str) and OPENING.match(value) and (inner := _read(value)).fault is None:
        value = inner.value
    return _Found(text, value)


def _fault_of_unknown(printed: str) -> str:
    shown = json.dumps(printed[:200], ensure_ascii=False)
    is_zone = printed.startswith("tz")
    meant, example = ("its zone", "ZoneInfo('Europe/Paris')") if is_zone else ("a literal", "None")
    return (
        f"is neither JSON nor a Python literal, since {shown} has no certain value. "
        f'Have the tool give JSON, or put {meant} in its place first, as in text.replaceAll({shown}, "{example}")'
    )
