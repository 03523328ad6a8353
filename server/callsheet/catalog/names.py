"""How a program may spell a connector or a tool."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from difflib import SequenceMatcher
from typing import Generic, TypeVar

T = TypeVar("T")

_IDENTIFIER = re.compile(r"[A-Za-z_$][\w$]*", re.ASCII)
_NOT_IN_AN_IDENTIFIER = (re.compile(r"[^\w$]", re.ASCII), re.compile(r"[^\w$]"))
_MIN_LIKENESS = 0.5
_MAX_COMPARED_LENGTH = 100


def is_identifier(name: str) -> bool:
    return _IDENTIFIER.fullmatch(name) is not None


def member(name: str) -> str:
    """The access that always works, as JavaScript."""
    return f".{name}" if is_identifier(name) else f"[{json.dumps(name, ensure_ascii=not name.isprintable())}]"


def _aliases(name: str) -> set[str]:
    """`_` for each character that an identifier cannot have, whether or not letters beyond ASCII count as such."""
    spelled = (pattern.sub("_", name) for pattern in _NOT_IN_AN_IDENTIFIER[: 1 if name.isascii() else 2])
    return {"_" * alias[:1].isdigit() + alias for alias in spelled}


class Spellings(Generic[T]):
    """Finds things by their exact names, and by aliases that are neither taken nor ambiguous."""

    def __init__(self, exact: Mapping[str, T]) -> None:
        self.exact = exact
        pairs = [(alias, name) for name in exact if not is_identifier(name) for alias in _aliases(name)]
        uses = Counter(alias for alias, _ in pairs)
        self.aliases = {alias: name for alias, name in pairs if uses[alias] == 1 and alias not in exact}

    def get(self, spelled: str) -> T | None:
        return self.exact.get(self.aliases.get(spelled, spelled))

    def __iter__(self) -> Iterator[T]:
        return iter(self.exact.values())


def by_likeness(wanted: str, candidates: Iterable[str]) -> list[tuple[float, str]]:
    """The names that resemble this one, most alike first, each with a score up to 1."""
    matcher = SequenceMatcher(b=(folded := _folded(wanted)), autojunk=False)
    scored = []
    for name in candidates:
        matcher.set_seq1(other := _folded(name))
        if matcher.real_quick_ratio() >= _MIN_LIKENESS and matcher.quick_ratio() >= _MIN_LIKENESS:
            scored.append((matcher.quick_ratio(), name, other))
        elif len(folded) > 2 and folded in other:
            scored.append((_MIN_LIKENESS, name, other))
    ranked = []
    for rough, name, other in sorted(scored, reverse=True)[:50]:
        matcher.set_seq1(other)
        if (score := max((matcher.ratio() * 2 + rough) / 3, _MIN_LIKENESS * (folded in other))) >= _MIN_LIKENESS:
            ranked.append((score, name))
    return sorted(ranked, key=lambda pair: -pair[0])


def _folded(name: str) -> str:
    return re.sub(r"[\W_]", "", name[:_MAX_COMPARED_LENGTH].casefold())
