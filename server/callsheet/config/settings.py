"""Reads the `callsheet` section."""

from collections.abc import Iterator, Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import Any, get_args

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from callsheet.config.model import ConfigError, Section, Settings
from callsheet.config.placeholders import Filler, Unusable

_MAX_LISTED = 5
_EXPECTED = {
    "tuple_type": 'must be a list, such as ["github.delete_*"]',
    "model_type": "must be an object",
    "dict_type": "must be an object",
    "string_type": "must be a string",
    "int_type": "must be a whole number, with no quotes",
    "string_too_short": "must not be empty",
    "missing": "is missing",
}


def settings_of(section: object, path: Path) -> tuple[Settings, str | None]:
    """The settings, and why `http` cannot be used, which matters only to the endpoint. Raises ConfigError."""
    if not isinstance(section, dict):
        raise ConfigError(f'{path}: `callsheet` must be an object, such as {{"limits": {{"maxHostCalls": 500}}}}.')
    filled, http_problem = {}, None
    for key, value in section.items():
        try:
            filled[key] = _filled(value, Filler(path))
        except Unusable as error:
            if key != "http":
                raise ConfigError(f"{path}: callsheet.{key}: {error}") from None
            filled[key], http_problem = value, f"{path}: callsheet.http: {error}"
    try:
        return Settings.model_validate(filled), http_problem
    except ValidationError as error:
        raise ConfigError("\n".join(f"{path}: {_explain(each)}" for each in error.errors()[:_MAX_LISTED])) from None


def _filled(value: Any, filler: Filler) -> Any:
    if isinstance(value, dict):
        return {key: _filled(item, filler) for key, item in value.items()}
    if isinstance(value, list):
        return [_filled(item, filler) for item in value]
    if isinstance(value, float) and value.is_integer():
        return int(value)
    return filler.fill(value) if isinstance(value, str) else value


def _explain(error: ErrorDetails) -> str:
    """Never with the value, which may be a secret."""
    steps = [step for step in error["loc"] if isinstance(step, str)]
    place = "callsheet" + "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in error["loc"])
    if error["type"] == "extra_forbidden":
        return f"{place} is not a setting. {_suggest(steps)}"
    if error["type"] == "value_error":
        return f"{place}: {error['ctx']['error']}."
    if error["type"] == "tuple_type" and steps[-1] == "rules":
        return f'{place} must be a list, such as [{{"tool": "mail.send", "then": "ask"}}].'
    return f"{place} {_EXPECTED.get(error['type']) or error['msg'].replace('Input should', 'must')}."


def _suggest(steps: Sequence[str]) -> str:
    *parents, key = steps
    if parents[:2] == ["http", "policies"]:
        del parents[2]  # The next step is a caller's name.
    known = list(_keys(Settings, ()))
    siblings = [place[-1] for place in known if list(place[:-1]) == parents]
    elsewhere = {place[-1]: ".".join(("callsheet", *place)) for place in reversed(known)}
    for names in ({name: name for name in siblings}, elsewhere):
        folded = {name.lower(): shown for name, shown in names.items()}
        if close := get_close_matches(key.lower().replace("_", ""), folded, 1, 0.7):
            return f"Did you mean {folded[close[0]]}?"
    return f"The settings there are {', '.join(siblings)}."


def _keys(model: type[Section], parents: tuple[str, ...]) -> Iterator[tuple[str, ...]]:
    for name, info in model.model_fields.items():
        place = (*parents, info.alias or name)
        yield place
        for kind in (info.annotation, *get_args(info.annotation)):
            if isinstance(kind, type) and issubclass(kind, Section):
                yield from _keys(kind, place)
