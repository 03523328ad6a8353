"""Ranks tools by their words: BM25 over weighted fields, forgiving a typo or an unfinished word."""

import heapq
import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import compress, pairwise
from string import ascii_lowercase
from typing import Any

from callsheet.catalog.actions import action_of, actions_asked_by, is_a_tools_verb
from callsheet.catalog.definitions import Definitions
from callsheet.catalog.steps import Step
from callsheet.catalog.terms import terms_of
from callsheet.catalog.tool import Tool

_SATURATION = 1.3
_LENGTH_WEIGHT = 0.6
# Each field's weight, and the number of terms that is usual for it.
_NAME, _DESCRIPTION, _PARAMETERS, _PARAMETER_NOTES = (2.5, 4), (1.0, 25), (0.5, 10), (0.2, 50)
_CONNECTOR_WEIGHT = 0.5
_NAME_COVERAGE_BONUS = 0.15
_ACTION_BONUS = 0.3  # for doing the kind of thing that is asked, under whatever verb
_VERB_WEIGHT = 0.6  # A common verb says what to do, but not to what.
_DEPRECATED_WEIGHT = 0.6
# An API has dozens of operations on one thing, which differ in a word or two. Their bonus is larger, and their weight
# makes up for that beside other tools.
_OPERATION_WEIGHT = 0.8
_OPERATION_COVERAGE_BONUS = 0.25
_OPERATION_OPENING_LENGTH = 300
_SUMMARY = (1.5, 5)
_SELECTABLE = (0.6, 60)
_GUESS_WEIGHT = 0.6
_KIN_WEIGHT = 0.4
_KIN_LENGTH = 4  # A term this long is kin to those that start with it: photo and photographi, crypto and cryptocurr.
# Words of asking. They can tell two tools apart, but are seldom the topic.
_ASKING_WEIGHT = 0.35
_ASKING = """able also assist available based best currently detailed give good help information interested kindly know
let looking make more most new not one only other possible provide related specific tell think try up use very way
well"""
_MIN_GUESSED_LENGTH = 4
_MAX_GUESSES = 8
_MAX_QUERY_TERMS = 64
_MAX_FIELD_LENGTH = 4_000
_MAX_VERB_LENGTH = 20
_RERANKED = 50


class Segment:
    """The index of one connector's tools. It is built a tool at a time, so that the builder can yield."""

    def __init__(self) -> None:
        self.tools: list[Tool] = []
        # By a tool's position. The collector skips a dict of numbers, and would otherwise pause for all of these.
        self.postings: defaultdict[str, dict[int, float]] = defaultdict(dict)
        self.by_start: defaultdict[str, tuple[str, ...]] = defaultdict(tuple)
        self.verbs: set[str] = set()  # the terms that descriptions open with

    def add(self, tool: Tool) -> None:
        position = len(self.tools)
        self.tools.append(tool)
        self.verbs.update(terms_of(tool.description[:_MAX_VERB_LENGTH].partition(" ")[0]))
        counts: defaultdict[str, float] = defaultdict(float, dict.fromkeys(terms_of(tool.connector), _CONNECTOR_WEIGHT))
        for text, (weight, usual_length) in _fields_of(tool):
            terms = terms_of(text[:_MAX_FIELD_LENGTH])
            each = weight / (1 - _LENGTH_WEIGHT + _LENGTH_WEIGHT * len(terms) / usual_length)
            for term, count in Counter(terms).items():
                counts[term] += each * count
        standing = (_DEPRECATED_WEIGHT if tool.is_deprecated else 1) * (_OPERATION_WEIGHT if tool.is_generated else 1)
        for term, frequency in counts.items():
            if term not in self.postings:
                self.by_start[term[:_KIN_LENGTH]] += (term,)
            self.postings[term][position] = standing * frequency * (_SATURATION + 1) / (frequency + _SATURATION)


def _fields_of(tool: Tool) -> list[tuple[str, tuple[float, int]]]:
    parameters = list(_parameters(tool.bare_input_schema(), 3, tool.definitions))
    names = " ".join(name for name, _ in parameters)
    if tool.graphql:
        said, selectable = tool.description[:_OPERATION_OPENING_LENGTH], tool.graphql["words"]
        return [(tool.name, _NAME), (said, _DESCRIPTION), (names, _PARAMETERS), (selectable, _SELECTABLE)]
    if tool.is_generated:  # Past its opening, an operation's description is mostly what it shares with all the others.
        opening, _, route = tool.description.rpartition("\n")
        said = f"{opening[:_OPERATION_OPENING_LENGTH]} {route}"
        return [(tool.name, _NAME), (tool.title, _SUMMARY), (said, _DESCRIPTION), (names, _PARAMETERS)]
    said, notes = f"{tool.title} {tool.description}", " ".join(note for _, note in parameters)
    return [(tool.name, _NAME), (said, _DESCRIPTION), (names, _PARAMETERS), (notes, _PARAMETER_NOTES)]


def _parameters(schema: Any, depth: int, definitions: Definitions | None = None) -> Iterator[tuple[str, str]]:
    """Each parameter's name with its choices, and its description."""
    if not isinstance(schema, dict) or depth == 0:
        return
    properties = schema.get("properties")
    for name, part in properties.items() if isinstance(properties, dict) else ():
        details = part if isinstance(part, dict) else {}
        if definitions and "$ref" in details:  # What an update can change is in the type of its body.
            details = definitions.referred_to(details["$ref"]) | details
        choices = details["enum"][:30] if isinstance(details.get("enum"), list) else ()
        yield " ".join([name, *map(str, choices)]), str(details.get("description") or "")
        if "properties" in details or "items" in details:
            yield from _parameters(details.get("items", details), depth - 1)


def scores(segments: Sequence[Segment], step: Step) -> dict[Tool, float]:
    """Every tool that matches at all."""
    total = sum(len(segment.tools) for segment in segments)
    weights = _weighted_terms(segments, step.text)
    if step.verb in weights and actions_asked_by(step.verb):
        weights[step.verb] = min(weights[step.verb], _VERB_WEIGHT)
    worths = {}
    for term, weight in weights.items():
        holders = sum(len(segment.postings.get(term, ())) for segment in segments)
        worths[term] = weight * math.log(1 + (total - holders + 0.5) / (holders + 0.5))
    found: dict[Tool, float] = {}
    for segment in segments:
        sums = [0.0] * len(segment.tools)
        for term, worth in worths.items():
            for position, strength in segment.postings.get(term, {}).items():
                sums[position] += worth * strength
        found.update(compress(zip(segment.tools, sums, strict=True), sums))
    for tool in heapq.nlargest(_RERANKED, found, key=found.__getitem__):
        action = action_of(tool)
        does_it = action in step.actions or (action is None and step.verb in terms_of(tool.name))
        found[tool] *= 1 + _ACTION_BONUS * does_it
        # Of two tools that match alike, the one whose name says nothing more is the one that was meant.
        coverage = _coverage(tool.name, weights, does_it)
        if tool.is_generated:
            found[tool] *= 1 + _OPERATION_COVERAGE_BONUS * (coverage + _coverage(tool.title, weights, does_it))
        else:
            found[tool] *= 1 + _NAME_COVERAGE_BONUS * coverage
    return found


def _coverage(text: str, asked: Mapping[str, float], is_verb_asked: bool) -> float:
    terms = set(terms_of(text))
    covered = [term for term in terms if term in asked or (is_verb_asked and is_a_tools_verb(term))]
    return (len(covered) / len(terms)) ** 2 if terms else 0


def _weighted_terms(segments: Sequence[Segment], query: str) -> dict[str, float]:
    def known(candidates: set[str]) -> set[str]:
        return {term for segment in segments for term in candidates & segment.postings.keys()}

    terms = terms_of(query[:_MAX_FIELD_LENGTH])[:_MAX_QUERY_TERMS]
    counts, asking = Counter(terms), set(terms_of(_ASKING))
    weights = {
        term: _ASKING_WEIGHT if term in asking else math.sqrt(counts[term]) for term in sorted(known(set(terms)))
    }
    words = [term for term in counts if len(term) >= _MIN_GUESSED_LENGTH and term.isalpha() and term not in asking]
    # In a long query an unknown word is more often a name or a topic than a slip.
    guess_weight = _GUESS_WEIGHT / max(1, len(weights) / 2)
    for term in [word for word in words if word not in weights][:4]:
        near = _one_edit_from(term)
        guesses = known(near) or known({stem for word in near if len(word) > 5 for stem in _unsuffixed(word)})
        weights = dict.fromkeys(sorted(guesses)[:_MAX_GUESSES], guess_weight) | weights
    for term in words:
        alike = {word for segment in segments for word in segment.by_start.get(term[:_KIN_LENGTH], ())}
        kin = sorted(word for word in alike if word.startswith(term) or term.startswith(word))
        weights = dict.fromkeys(kin[:_MAX_GUESSES], _KIN_WEIGHT) | weights
    # "key vault" should find `keyvault`.
    written = [word for word in query.lower().split()[:_MAX_QUERY_TERMS] if word.isalpha()]
    joined = known({term for one, other in pairwise(written) for term in terms_of(one + other)})
    return dict.fromkeys(sorted(joined), 1.0) | weights


def _one_edit_from(word: str) -> set[str]:
    letters = ascii_lowercase if word.isascii() else set(word)
    splits = [(word[:at], word[at:]) for at in range(min(len(word), 20) + 1)]
    return (
        {left + right[1:] for left, right in splits}
        | {left + right[1::-1] + right[2:] for left, right in splits}
        | {left + letter + right[skip:] for left, right in splits for letter in letters for skip in (0, 1)}
    )


def _unsuffixed(word: str) -> Iterator[str]:
    """A slip near a word's end keeps the stemmer from taking that end off. Stemming every guess would be slow."""
    return (word[:-cut] for cut in range(1, 5) if len(word) - cut >= _MIN_GUESSED_LENGTH)
