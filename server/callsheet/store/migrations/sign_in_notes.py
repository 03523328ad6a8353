"""Carries the notes of sign-ins over, in two stages.

Format 1 had one note for all the connectors on a URL, under `sign_in/URL`. Format 2 added one for each connector, under
`sign_in/CONNECTOR`. A note is now under `sign_in/URL/CONNECTOR`. Each of those parts is a digest, and a note may be
encrypted together with its key, so the migration can neither tell whose a note is nor move it. It sets them all aside
in one document, from which a connector's note is taken when it is first asked for.
"""

import re
from collections.abc import Sequence

from msgspec import Struct

from callsheet.store.base import Change
from callsheet.store.migrations.documents import Document

SET_ASIDE_KEY = "earlier_sign_in_notes"

_OLD_KEY = re.compile(r"sign_in/[0-9a-f]{64}")
_NEW_KEY = re.compile(r"sign_in/(?P<url>[0-9a-f]{64})/(?P<connector>[0-9a-f]{64})")
_TAKEN = "taken"  # so that a connector which has signed out does not get its URL's note again


class EarlierNote(Struct, frozen=True):
    key: str  # with which it was encrypted
    stored: str
    taken: Change


def set_aside(token: Document) -> list[Change]:
    if not _OLD_KEY.fullmatch(token.key):
        return []
    return [token.edited({"value": None}), Change("token", SET_ASIDE_KEY, {token.key: token.fields["value"]}, None)]


def earlier_keys(key: str) -> list[str]:
    """The fields that may hold this note: the connector's own, then its URL's. None if it is not a note's key."""
    parts = _NEW_KEY.fullmatch(key)
    return [f"sign_in/{parts['connector']}", f"sign_in/{parts['url']}"] if parts else []


def earlier_note(keys: Sequence[str], values: Sequence[str | None]) -> EarlierNote | None:
    (own_key, shared_key), (own, shared) = keys, values
    if own == _TAKEN or (stored := own or shared) is None:
        return None
    taken = Change("token", SET_ASIDE_KEY, {own_key: _TAKEN}, None, expect={own_key: own})
    return EarlierNote(own_key if own else shared_key, stored, taken)
