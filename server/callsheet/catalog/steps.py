"""Reads a request as its steps: "list, label and close issues" is three, each with its verb and the issues."""

import re
from collections.abc import Container, Sequence
from itertools import takewhile

from msgspec import Struct

from callsheet.catalog.actions import Action, actions_asked_by
from callsheet.catalog.terms import terms_of

_BETWEEN_STEPS = re.compile(r"[,;&]|\b(?:and|then|or)\b", re.IGNORECASE)
_REFERS_BACK = frozenset({"it", "its", "them", "their", "one", "each", "those", "these"})
_FOLLOWS_A_VERB = frozenset({"a", "an", "the", "on", "my", "all"}) | _REFERS_BACK
_OF_OTHER_VERBS: frozenset[Action] = frozenset({"create", "update"})  # To label is to add or to set a label.
_MAX_STEPS = 6
_MAX_STEP_TERMS = 6
_MAX_LENGTH = 300


class Step(Struct, frozen=True):
    text: str
    verb: str = ""  # as a term
    actions: frozenset[Action] = frozenset()


def as_one_step(request: str) -> Step:
    """Its verb is its first word. Where that is part of a tool's name, such as `get_me`, it counts too."""
    first = "".join(terms_of(request[:_MAX_LENGTH].strip().partition(" ")[0])[:1])
    return Step(request, first, actions) if (actions := actions_asked_by(first)) else Step(request)


def steps_of(request: str, verbs_of_catalog: Sequence[Container[str]]) -> list[Step]:
    """Empty unless there are several."""

    def is_verb(word: str) -> bool:
        return _is_known_verb(word) or any(term in each for term in terms_of(word) for each in verbs_of_catalog)

    clauses = _clauses_of(request)
    steps: list[Step] = []
    verb: list[str] = []
    things: list[str] = []
    for at, (first, *rest) in enumerate(clauses):
        later = next((own for each in clauses[at + 1 :] if is_verb(each[0]) and (own := _things_in(each[1:]))), [])
        stands_as_a_verb = rest[0].lower() in _FOLLOWS_A_VERB if rest else later and not things
        if not terms_of(first) or not (is_verb(first) or stands_as_a_verb):  # the tags of "list releases and tags"
            things = [first, *rest]
            steps.append(as_one_step(" ".join([*verb, *things])))
            continue
        own = _things_in(rest)
        borrowed = (things or later) if not own or any(word.lower() in _REFERS_BACK for word in rest) else []
        verb, things, term = [first], own or things, terms_of(first)[0]
        steps.append(Step(" ".join([first, *own, *borrowed]), term, actions_asked_by(term) or _OF_OTHER_VERBS))
    return steps


def _clauses_of(request: str) -> list[list[str]]:
    """The words of each. Prose has none: its clauses are long, or it opens with such as "Can you"."""
    parts = _BETWEEN_STEPS.split(request) if len(request) <= _MAX_LENGTH else []
    clauses = [words for part in parts for words in _split_at_verbs(part.split()) if terms_of(" ".join(words))]
    are_short = all(len(terms_of(" ".join(words))) <= _MAX_STEP_TERMS for words in clauses)
    return clauses if 1 < len(clauses) <= _MAX_STEPS and are_short and terms_of(clauses[0][0]) else []


def _split_at_verbs(words: list[str]) -> list[list[str]]:
    """For "list create delete labels". Of only two verbs, the second is more often not one: "list open issues"."""
    bare = list(takewhile(_is_known_verb, words[:-1]))[:-1]
    return [*([verb] for verb in bare), words[len(bare) :]] if len(bare) > 1 else [words]


def _is_known_verb(word: str) -> bool:
    terms = terms_of(word)
    return len(terms) == 1 and bool(actions_asked_by(terms[0]))


def _things_in(words: list[str]) -> list[str]:
    return [word for word in words if terms_of(word) and word.lower() not in _REFERS_BACK]
