"""What a program may use, as far as its text tells. Both sides import this, so that a run pays only for that."""

import re

_LIBRARY = re.compile(r"\b(?:CSV|YAML|XML|HTML|extract|subtle)\b")
_WAYS_TO_A_SAVED_PROGRAM = re.compile(r"\bsaved\b|\btools\b(?!\.)")


def library_names(code: str, inputs_json: str = "") -> frozenset[str]:
    """A program that looks into `globalThis` can take a name from its inputs."""
    return frozenset(_LIBRARY.findall(f"{code} {inputs_json}" if "globalThis" in code else code))


def need_parsers(names: frozenset[str]) -> bool:
    """Whether these parts of the library need the worker's native parsers. CSV is all JavaScript."""
    return bool(names - {"CSV"})


def may_call_saved(code: str) -> bool:
    return _WAYS_TO_A_SAVED_PROGRAM.search(code) is not None


def may_retry(code: str) -> bool:
    """A saved program may retry, so its caller's awaits have to be followed too."""
    return "retry" in code or may_call_saved(code)
