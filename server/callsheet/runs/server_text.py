"""Finds a server's own words in a result, for the hint of a program that took the result for something else."""

import json
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

from callsheet.catalog.names import member
from callsheet.core.text import dumps
from callsheet_connectors.failure_text import opens_like_an_error
from callsheet_connectors.jsontext import sample_of

Mask = Callable[[str], str]

_SHOWN_LENGTH = 200
_MASKED_LENGTH = 10_000
_MAX_SEARCHED_TEXTS = 200
_MAX_TEXTS_OF_A_WRAPPER = 4
_NAMES_OF_AN_ERROR = (".error", ".errors")


def text_hint(address: str, text_json: str, mask: Mask) -> str:
    return f"{address} returned text, not an object. It begins: {_opening(json.loads(text_json), mask)}"


def inner_text_hint(address: str, value_json: str, text_beside: str, mask: Mask) -> str | None:
    """An error's text is shown wherever it stands. Other prose is shown if the value is only its wrapper."""
    if opens_like_an_error(text_beside) and not text_beside.lstrip().startswith("{"):
        return f"{address} also sent text that begins: {_opening(text_beside, mask)}"
    try:
        texts = list(islice(_texts_in(sample_of(value_json), ""), _MAX_SEARCHED_TEXTS))
    except ValueError:
        return None
    errors = [(path, text) for path, text in texts if _is_an_error(path, text)]
    prose = [(path, text) for path, text in texts if " " in text or len(texts) == 1]
    if not (shown := errors or (prose if len(texts) <= _MAX_TEXTS_OF_A_WRAPPER else [])):
        return None
    path, text = max(shown, key=lambda pair: len(pair[1]))
    return f"{address} returned text at {path[:100]}, which begins: {_opening(text, mask)}"


def _is_an_error(path: str, text: str) -> bool:
    return opens_like_an_error(text[:_SHOWN_LENGTH]) or any(name in path for name in _NAMES_OF_AN_ERROR)


def _texts_in(value: Any, path: str) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict):
        for name, item in islice(value.items(), _MAX_SEARCHED_TEXTS):
            yield from _texts_in(item, path + member(name))
    elif isinstance(value, list):
        for index, item in enumerate(value[:_MAX_SEARCHED_TEXTS]):
            yield from _texts_in(item, f"{path}[{index}]")
    elif isinstance(value, str) and value and path:
        yield path, value


def _opening(text: str, mask: Mask) -> str:
    """It is masked before it is cut, since half a secret would not be recognised."""
    text = mask(text[:_MASKED_LENGTH])
    return dumps(text[:_SHOWN_LENGTH]) + "…" * (len(text) > _SHOWN_LENGTH)
