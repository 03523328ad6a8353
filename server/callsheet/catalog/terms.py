"""Splits names and prose, in any script, into the terms that search compares."""

import re
import unicodedata
from functools import cache, lru_cache
from typing import Any

# Han, kana, Hangul, Thai, Lao, Myanmar and Khmer: scripts in which a space does not end each word.
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\uf900-\ufaff\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff"
_MARKS = "\u0900-\u0963\u0966-\u0dff"  # Indic vowel signs, which `\w` leaves out
# These two take milliseconds to compile, so that waits until a text needs them.
_RUN = rf"[{_UNSPACED}]+|(?:[^\W_{_UNSPACED}]|[{_MARKS}])+"
_IS_UNSPACED = f"[{_UNSPACED}]"
_ASCII_RUN = re.compile(r"[A-Za-z0-9]+")
_HUMPS = re.compile(r"(?<=[a-z\d])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
_ACCENTS = re.compile("[\u0300-\u036f]")
_MAX_WORD_LENGTH = 60
_STOP_WORDS = frozenset(
    """a about am an and any are as at be been but by can could did do does for from had has have he her his how i
    if in into is it its just like m me my need of on or our please s she should so some such t than that the their
    them then there these they this those to us ve want was we were what when where which while who why will with
    would you your""".split()  # noqa: SIM905
)


def terms_of(text: str) -> list[str]:
    runs = _ASCII_RUN.findall(text) if text.isascii() else re.findall(_RUN, unicodedata.normalize("NFKC", text))
    return [term for run in runs for term in _terms_of_run(run)]


@lru_cache(maxsize=65_536)
def _terms_of_run(run: str) -> tuple[str, ...]:
    if not run.isascii() and re.match(_IS_UNSPACED, run):
        # With no dictionary, pairs of characters stand for words. A Han character is often a word by itself.
        pairs = tuple(run[at : at + 2] for at in range(len(run) - 1))
        return (*pairs, *(char for char in run if "\u3400" <= char <= "\u9fff")) or (run,)
    words = _HUMPS.split(run[:_MAX_WORD_LENGTH])
    folded = (_folded(word) for word in ([*words, run[:_MAX_WORD_LENGTH]] if len(words) == 2 else words))
    return tuple(_stem(word) for word in folded if word not in _STOP_WORDS)


def _folded(word: str) -> str:
    return word.lower() if word.isascii() else _ACCENTS.sub("", unicodedata.normalize("NFD", word.casefold()))


@lru_cache(maxsize=65_536)
def _stem(word: str) -> str:
    language = "english" if word.isascii() else "russian" if "а" <= word[0] <= "я" else None
    return str(_stemmer(language).stemWord(word)) if language and word.isalpha() else word


@cache
def _stemmer(language: str) -> Any:
    import Stemmer

    return Stemmer.Stemmer(language, 0)  # with no cache of its own
