"""Which thing a write has made, and whether anything proves that it was not there before."""

from collections.abc import Container
from typing import Any

from callsheet.catalog.refs import followed
from callsheet.rules.fields import fields_taken, types_of, value_at
from callsheet.rules.likeness import instant_of, is_stored_as
from callsheet.rules.readers import Pair, Target
from callsheet.rules.sightings import names_in_an_item
from callsheet.rules.things import WHOLE, View
from callsheet.rules.words import words_in

_CLOCKS_DIFFER_BY_S = 2
_LATEST_IN_SECONDS = 10**11  # A later time is in milliseconds.


def key_of_made(write: Target, pair: Pair, result: View) -> dict[str, Any] | None:
    """What the write's arguments lack of it, its result has, or else the fields that it set."""
    key = {name: value for name, path in pair.key.items() if (value := value_at(write.args, path)) is not None}
    known = {name: value_at(write.args, path) for name, path in write.places_in(result).items()} | result
    for name in (name for name in pair.required if name not in key):
        values = (known.get(each) for each in (*names_in_an_item(name), WHOLE))
        if (value := next(filter(_may_be_a_key, values), None)) is None:
            return None
        root = pair.reader.input_schema
        schema = followed(root, (followed(root, root).get("properties") or {}).get(name))
        key[name] = str(value) if types_of(schema) == ["string"] else value
    return key


def _may_be_a_key(value: Any) -> bool:
    return type(value) is int or (isinstance(value, str) and 0 < len(value) < 300 and "\n" not in value)


def holds_the_thing(write: Target, pair: Pair, result: View) -> bool:
    """Whether the result has every field that the reader is declared to give, or else that the write takes."""
    root = pair.reader.output_schema or {}
    fields = followed(root, root).get("properties") or fields_taken(write.tool, list(pair.key.values()), result)
    return bool(fields) and result.keys() >= fields.keys()


def as_it_was_made(write: Target, result: View, read: View, settable: Container[str]) -> View:
    """Somebody may have edited it before it was read, so what the result and the arguments say comes first."""
    said = {name: value_at(write.args, path) for name, path in write.places_in(read).items()} | result
    return read | {n: v for n, v in said.items() if n in read and n in settable and not is_stored_as(v, read[n])}


def is_what_was_sent(write: Target, view: View) -> bool:
    """A wrongly guessed id would show somebody else's thing."""
    shown = [(value_at(write.args, path), view[name]) for name, path in write.places_in(view).items() if name in view]
    return 2 * sum(is_stored_as(*each) for each in shown) > len(shown) or not shown


def was_made_since(view: View, sent_at: float) -> bool:
    for name, value in view.items():
        if words_in(name)[:1] in (("created",), ("creation",), ("create",)):
            made_at = instant_of(value) if isinstance(value, str) else value if type(value) in (int, float) else None
            if made_at is not None:
                seconds = made_at / 1000 if made_at > _LATEST_IN_SECONDS else made_at
                return abs(seconds - sent_at) < 600 and seconds >= sent_at - _CLOCKS_DIFFER_BY_S
    return False
