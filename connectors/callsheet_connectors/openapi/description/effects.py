"""Tells from an operation's name whether a GET acts, and whether another method looks like a read.

Only the first decides anything, and it can only make a read into a write. The second is a suggestion for a person.
"""

import re

from callsheet_connectors.openapi.route import PLACEHOLDER


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_READS = _words(
    """get list read search find fetch retrieve show describe lookup query count check compare download info history
    status exists preview browse"""
)
# Each of these acts wherever it stands in a name, unless a word for reading comes before it.
_ACTS = _words(
    """accept activate add approve cancel clear create deactivate delete destroy disable disconnect dismiss enable
    execute flush kick kill logout modify publish purge reboot regenerate reject remove rename reset restart revoke
    rotate send shutdown signout submit subscribe suspend terminate toggle truncate unarchive unassign unblock
    unfollow uninstall unlink unlock unpublish unsubscribe update upsert wipe"""
)
# These are nouns as often as verbs. They count only at either end of a name that has no word for reading.
_MAY_ACT = _words(
    """archive assign authorize ban block charge close complete completed confirm connect copy deploy edit failed
    follow generate import insert install invite join leave lock login mark merge move open pause pay post push put
    refresh refund register request restore resume retry run save set share start stop sync transfer trigger upload
    vote write"""
)
_ENDINGS_OF_READS = _words("aggregate count filter find get history list lookup paginate query search")
_WRITES_AS_A_VERB = _words("edit import insert mark put register save set write")
_ONLY_LAST = _words("completed failed")  # as in Slack's workflows_stepFailed, but not in failedJobs
_NEVER_NOUNS = _words("logout signout revoke uninstall unsubscribe")
_OF_OAUTH = _words("access token")  # Exchanging a code uses it up.
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")


def acts(operation_id: str, path: str) -> bool:
    """For a GET or a HEAD."""
    words = _words_in(operation_id) or _last_words_of(path)
    if not words:
        return False
    if words[-1] in _NEVER_NOUNS or _joins_an_act(words):
        return True
    if (first := next((word for word in words if word in _READS or word in _ACTS), None)) is not None:
        return first in _ACTS and not (words[-1] in ("list", "info") and words[0] != first)
    if words[0] == "oauth" and words[-1] in _OF_OAUTH:
        return True
    names_things = not operation_id and words[-1].endswith("s")  # as the path /merge_requests does
    return not names_things and (words[-1] in _MAY_ACT or words[0] in _MAY_ACT - _ONLY_LAST)


def looks_like_a_read(method: str, operation_id: str, path: str) -> bool:
    if method != "POST":
        return method in ("QUERY", "OPTIONS")
    words = _words_in(operation_id)
    ending = _words_in(path.rstrip("/").rpartition("/")[2].rpartition(":")[2])  # Google writes /things:search.
    if not path.endswith("}") and ending and set(ending) <= _ENDINGS_OF_READS:
        known = (word for word in words[words[:1] == ["post"] :] if word in _READS | _ACTS | _WRITES_AS_A_VERB)
        return next(known, "get") in _READS and not _joins_an_act(words)
    if words[:1] == ["read"] and len(words) > 1 and not {"read", "mark", "notification", "all"} & {*words[1:], *ending}:
        return not _ACTS.intersection(words) and not _joins_an_act(words)
    if not words or words[0] == "post":  # Such a name only repeats the path.
        words = _last_words_of(path)
        candidates = words[:1] + words[-1:]
    else:
        candidates = words
    verbs = [word for word in candidates if word in _READS or word in _ACTS or word in _MAY_ACT]
    is_reading = bool(verbs) and verbs[0] in _READS - {"status", "check", "read"}
    return is_reading and not _ACTS.intersection(words) and not _joins_an_act(words)


def _joins_an_act(words: list[str]) -> bool:
    """As getOrCreate does."""
    return any(word in ("or", "and") and after in _ACTS for word, after in zip(words, words[1:], strict=False))  # noqa: RUF007


def _words_in(name: str) -> list[str]:
    return [word.lower() for word in _WORD.findall(name)]


def _last_words_of(path: str) -> list[str]:
    """Those of the last segment that has any, or of the query in the path's key."""
    return next(filter(None, map(_words_in, reversed(PLACEHOLDER.sub("", path).split("/")))), [])
