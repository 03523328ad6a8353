"""Whether a call's arguments match a rule of the policy.

A rule that allows is strict, so what is in doubt does not match it. A rule that asks or denies is loose, so it does.
"""

import math
import posixpath
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any, cast
from urllib.parse import unquote

from callsheet.config.model import PolicyRule
from callsheet.config.policy_rules import Choice, Range, Select, choices_in
from callsheet_connectors.failure_text import FailurePattern

HoldsStandIn = Callable[[str], bool]

_ABSENT, _IN_DOUBT = object(), object()

_STOPS = r"\s\p{Cc},;@\\?#"
_STARS = {"*": f"[^{_STOPS}/]*", "**": f"[^{_STOPS}]*"}
_UP = re.compile(r"(?:^|[/\\])\.\.(?:[/\\;?#\s]|$)")
_BETWEEN_ADDRESSES = re.compile(r"""[\s,;<>"']+""")
_BETWEEN_PARTS = re.compile(r"[*/\s]")
_MAX_DECODINGS = 4


class _Text:
    """A string among the arguments, with the other ways in which a server could read it."""

    def __init__(self, text: str) -> None:
        self.text, self.decoded = text, _decoded(text)
        self.tidy = _tidied(self.decoded)

    def loosely(self, *, as_addresses: bool) -> set[str]:
        as_a_path = re.sub("^//", "/", posixpath.normpath(self.tidy)) if "/" in self.tidy else self.tidy
        addresses = _BETWEEN_ADDRESSES.split(self.tidy) if as_addresses else ()
        return {self.text.casefold(), self.tidy, as_a_path, *addresses}


class Arguments:
    """Those of one call. Each path is looked up once, however many rules name it."""

    def __init__(self, args: Any, holds_stand_in: HoldsStandIn) -> None:
        self._args, self._holds_stand_in = args, holds_stand_in
        self._is_in_lower_case = isinstance(args, dict) and (names := "".join(args)) == names.casefold()
        self._found: dict[str, list[Any]] = {}

    def at(self, path: str) -> list[Any]:
        """Every value there, through any lists."""
        if path not in self._found:
            is_plain = self._is_in_lower_case and "." not in path and type(self._args.get(path)) in (str, int, float)
            self._found[path] = list(
                map(self._prepared, [self._args[path]] if is_plain else _values_at(self._args, path))
            )
        return self._found[path]

    def sample_at(self, path: str) -> str | float | None:
        """A lone number there, or a lone text in all its readings."""
        value, *others = self.at(path)
        if others or type(value) not in (_Text, int, float):
            return None
        return f"{value.text} {value.text.casefold()} {value.tidy}" if type(value) is _Text else cast(float, value)

    def _prepared(self, value: Any) -> Any:
        if not isinstance(value, str):
            return _IN_DOUBT if value is None or isinstance(value, dict) else value
        text = _Text(value)
        may_leave = ".." in text.decoded and _UP.search(text.decoded)
        return _IN_DOUBT if may_leave or self._holds_stand_in(value) else text


def _values_at(args: Any, path: str) -> Iterator[Any]:
    """A name may have a dot in it. One in another case counts as well, since some servers ignore case."""
    pending = [(args, path)]
    for value, rest in pending:
        if isinstance(value, list):
            pending += ((item, rest) for item in value)
            if not value:
                yield []
        elif not rest:
            yield value
        elif isinstance(value, dict):
            folded = f"{rest.casefold()}."
            names = [name for name in value if folded.startswith(f"{name.casefold()}.")]
            pending += ((value[name], rest[len(name) + 1 :]) for name in names)
            if not any(f"{rest}.".startswith(f"{name}.") for name in names):
                yield _ABSENT
        else:
            yield _IN_DOUBT


class Condition:
    """On one path."""

    def __init__(self, path: str, choices: Sequence[Choice], *, is_strict: bool) -> None:
        self.path, self._is_strict = path, is_strict
        # A lone text that lacks this part, or a lone number outside these ends, cannot meet it.
        self.part, self.least, self.most = "", -math.inf, math.inf
        match choices:
            case [str(glob)]:
                self.part = max(
                    glob.split("*") if is_strict else _BETWEEN_PARTS.split(_tidied(_decoded(glob))), key=len
                )
            case [Range(least, most)]:
                self.least, self.most = least, most
        self._takes_absence, self._takes_only_absence = None in choices, all(each is None for each in choices)
        matcher_of = _strict_glob if is_strict else _loose_glob
        self._of_texts = [matcher_of(each) for each in choices if isinstance(each, str)]
        self._of_texts += (_select(each.dialect) for each in choices if isinstance(each, Select))
        self._flags = {each for each in choices if isinstance(each, bool)}
        self._ranges = [each for each in choices if isinstance(each, Range)]
        self._ranges += (Range(each, each) for each in choices if type(each) is int or type(each) is float)

    def is_met_by(self, arguments: Arguments) -> bool:
        return (all if self._is_strict else any)(map(self._fits, arguments.at(self.path)))

    def _fits(self, value: Any) -> bool:
        if type(value) is _Text and self._of_texts:
            return any(fits(value) for fits in self._of_texts)
        if value is _ABSENT or type(value) is list:  # A list here is an empty one.
            return self._takes_absence and (value is _ABSENT or not self._is_strict)
        if type(value) is bool and self._flags:
            return value in self._flags
        if type(value) in (int, float) and self._ranges:
            return any(each.least <= value <= each.most for each in self._ranges)
        return not self._is_strict and (value is _IN_DOUBT or not self._takes_only_absence)


class Sieve:
    """For a list of rules. It passes over most of them by one quick look, so a hundred cost little more than one."""

    def __init__(self, rules: Sequence[Sequence[Condition]]) -> None:
        self._rules = rules
        self._unconditional = [place for place, conditions in enumerate(rules) if not conditions]
        self._by_path: defaultdict[str, list[tuple[int, str, float, float]]] = defaultdict(list)
        for place, first in ((place, conditions[0]) for place, conditions in enumerate(rules) if conditions):
            self._by_path[first.path].append((place, first.part, first.least, first.most))

    def first_that_matches(self, arguments: Arguments) -> int | None:
        """Its place."""
        places = self._unconditional.copy()
        for path, rules in self._by_path.items():
            if isinstance(sample := arguments.sample_at(path), str):
                places += [place for place, part, _, _ in rules if part in sample]
            else:
                places += [place for place, _, least, most in rules if sample is None or least <= sample <= most]
        for place in sorted(places):
            if all(condition.is_met_by(arguments) for condition in self._rules[place]):
                return place
        return None


def conditions_of(rule: PolicyRule) -> list[Condition]:
    is_strict = rule.then in ("allow", "read")
    return [Condition(path, choices_in(path, each), is_strict=is_strict) for path, each in rule.args.items()]


def _strict_glob(glob: str) -> Callable[[_Text], bool]:
    if "*" not in glob:
        return lambda value: value.text == glob
    pattern, decoded = _pattern_of(glob), _decoded(glob)
    of_lookalikes = _pattern_of(unicodedata.normalize("NFKC", glob))

    def fits(value: _Text) -> bool:
        if not pattern.is_found_in_all_of(value.text):
            return False
        if value.decoded == value.text:
            return True
        has_no_new_address = value.decoded.count("@") == decoded.count("@") and value.decoded.isprintable()
        return has_no_new_address and of_lookalikes.is_found_in_all_of(unicodedata.normalize("NFKC", value.text))

    return fits


def _pattern_of(glob: str) -> FailurePattern:
    """Its time is linear in the text, which a program chooses."""
    parts = re.split(r"(\*+)", glob)
    escaped = (_STARS.get(part[:2]) or "".join(f"\\x{{{ord(char):x}}}" for char in part) for part in parts)
    return FailurePattern(rf"\A{''.join(escaped)}\z")


def _loose_glob(glob: str) -> Callable[[_Text], bool]:
    written, tidy = glob.casefold(), _tidied(_decoded(glob))
    patterns = [each.split("*") for each in {written, tidy}]
    return lambda value: any(
        _has_in_order(text, parts) for text in value.loosely(as_addresses="@" in glob) for parts in patterns
    )


def _has_in_order(text: str, parts: Sequence[str]) -> bool:
    """The first part is its start, and the last its end."""
    if len(parts) == 1:
        return text == parts[0]
    first, *middle, last = parts
    at, end = len(first), len(text) - len(last)
    for part in middle:
        if (at := text.find(part, at, end)) < 0:
            return False
        at += len(part)
    return at <= end and text.startswith(first) and text.endswith(last)


def _select(dialect: str) -> Callable[[_Text], bool]:
    from callsheet.config.sql_selects import is_a_select

    return lambda value: is_a_select(value.text, dialect)


def _decoded(text: str) -> str:
    """Without a URL's escapes, and with a full-width `＠` or `．` as the plain one."""  # noqa: RUF002
    for _ in range(_MAX_DECODINGS):
        if text.isascii() and "%" not in text:
            break
        text = unicodedata.normalize("NFKC", unquote(text))
    return text


def _tidied(text: str) -> str:
    return " ".join(text.casefold().replace("\\", "/").split())
