"""Writes a type that several signatures have, or one has several times, once and under a name."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import count, islice

from msgspec import Struct

_STRING = r'"(?:[^"\\]|\\.)*+"'
# A brace or a semicolon in a comment or in a string is only text.
_TOKEN = re.compile(rf"/\*.*?\*/|(?P<choices>{_STRING}(?: \| {_STRING})++)|{_STRING}|[{{}};]")
_PLACE = re.compile(r"([A-Za-z][\w-]*)\"?\??: \(?$")
_PLACE_LENGTH = 40
_ARGUMENTS = "(args: "
_MAX_COMMON_ARGUMENTS = 30
_MIN_SAVING = 60  # characters, since a name is one more thing to look up


class _Span(Struct, frozen=True):
    start: int
    end: int


def with_shared_types(signatures: Sequence[str]) -> tuple[list[str], list[str]]:
    """The `type` lines, and the signatures that use them. Together they are never longer than the signatures were."""
    signatures = _with_common_arguments_apart(signatures)
    spans = [sorted(_spans_in(each), key=lambda span: span.start) for each in signatures]
    places: defaultdict[str, list[tuple[int, _Span]]] = defaultdict(list)
    for at, signature in enumerate(signatures):
        for span in spans[at]:
            places[signature[span.start : span.end]].append((at, span))
    taken = set(re.findall(r"\b[A-Z]\w*", " ".join(signatures)))
    names: dict[str, str] = {}
    gone: set[tuple[int, _Span]] = set()  # what lies in the repeats of a larger type that has a name
    for text in sorted(places, key=len, reverse=True):
        if len(left := [place for place in places[text] if place not in gone]) < 2:
            continue
        name = _name_for([signatures[at][max(span.start - _PLACE_LENGTH, 0) : span.start] for at, span in left], taken)
        if len(left) * (len(text) - len(name)) - len(f"type {name} = {text}") < _MIN_SAVING:
            continue
        names[text] = name
        taken.add(name)
        gone.update((at, each) for at, span in left[1:] for each in spans[at] if span.start < each.start < span.end)
    lines = [f"type {name} = {_with_names(text, names, is_declared=True)}" for text, name in names.items()]
    return lines, [_with_names(signature, names) for signature in signatures]


def _with_common_arguments_apart(signatures: Sequence[str]) -> list[str]:
    """Some servers open every tool's arguments alike. `{a; b; c}` becomes `{a; b} & {c}`, whose first part repeats."""
    openings = [list(islice(_openings_of_arguments(each), _MAX_COMMON_ARGUMENTS)) for each in signatures]
    uses = Counter(opening for some in openings for opening in some)
    common = max(uses, key=lambda opening: (uses[opening] - 1) * (len(opening) - _MIN_SAVING), default="")
    if uses[common] < 2 or len(common) < 2 * _MIN_SAVING:
        return list(signatures)
    return [
        each.replace(f"{common}; ", f"{common}}} & {{", 1) if common in some else each
        for each, some in zip(signatures, openings, strict=True)
    ]


def _openings_of_arguments(signature: str) -> Iterator[str]:
    """The text from the call's bracket to the end of each argument."""
    start, depth = None, 0
    for token in _TOKEN.finditer(signature):
        if start is None and token[0] == "{":
            if not signature.endswith(_ARGUMENTS, 0, token.start()):
                return
            start = token.start() - len(_ARGUMENTS)
        depth += (token[0] == "{") - (token[0] == "}")
        if start is not None and (depth, token[0]) in ((1, ";"), (0, "}")):
            yield signature[start : token.start()]
            if depth == 0:
                return


def _spans_in(text: str) -> Iterator[_Span]:
    """Of each object type, and each choice among strings."""
    starts = []
    for token in _TOKEN.finditer(text):
        if token["choices"]:
            yield _Span(*token.span())
        elif token[0] == "{":
            starts.append(token.start())
        elif token[0] == "}" and starts:
            yield _Span(starts.pop(), token.end())


def _name_for(texts_before: list[str], taken: set[str]) -> str:
    """After the field that most often has the type."""
    fields = Counter(found[1] if (found := _PLACE.search(text)) else "result" for text in texts_before)
    stem = "".join(word[:1].upper() + word[1:] for word in re.split(r"[_-]", fields.most_common(1)[0][0]))
    return next(name for number in count(1) if (name := f"{stem}{number}") not in taken)


def _with_names(text: str, names: dict[str, str], *, is_declared: bool = False) -> str:
    parts, done = [], 0
    for span in sorted(_spans_in(text), key=lambda span: span.start):
        is_itself = is_declared and span.start == 0
        if span.start >= done and not is_itself and (name := names.get(text[span.start : span.end])):
            parts += [text[done : span.start], name]
            done = span.end
    return "".join([*parts, text[done:]])
