"""Tells what a tool does to the fields that it was not given from what somebody edited just after a write."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from callsheet.core.text import dumps
from callsheet.rules.entry import Entry
from callsheet.rules.fields import value_at
from callsheet.rules.likeness import is_stored_as
from callsheet.rules.things import Thing, View

_THINGS_AS_PROOF = 3
_FOLLOWS_A_TEXT = "a form of a text that the write set"  # as a slug is of a title


class SideEffects:
    """A change is the tool's doing if several things changed alike, and the tool has left none any other way."""

    def __init__(self, writes: Sequence[Entry]) -> None:
        alike = defaultdict[tuple[str, str, str], set[str]](set)
        for write, thing in _read_back(writes):
            for name, new in thing.meanwhile.items():
                alike[write.name, name, _outcome(write, thing, new)].add(thing.name)
        self._proven = {each for each, things in alike.items() if len(things) >= _THINGS_AS_PROOF}
        for write, thing in _read_back(writes):
            before = thing.before or {}
            untouched = before.keys() - thing.places.keys() - thing.after.keys() - thing.meanwhile.keys()
            self._proven -= {
                (tool, name, outcome)
                for tool, name, outcome in self._proven
                if tool == write.name and name in untouched and outcome != _outcome(write, thing, before[name])
            }

    def of(self, write: Entry) -> View:
        """The fields, with their new values."""
        return {
            name: new
            for _, thing in _read_back([write])
            for name, new in thing.meanwhile.items()
            if (write.name, name, _outcome(write, thing, new)) in self._proven
        }


def _read_back(writes: Sequence[Entry]) -> Iterator[tuple[Entry, Thing]]:
    for write in writes:
        if (thing := write.thing) is not None and thing.was_read_back and not thing.is_gone:
            yield write, thing


def _outcome(write: Entry, thing: Thing, value: Any) -> str:
    """It is the same for the values that one habit of a tool would give to different things."""
    args = json.loads(write.args_json)
    sent = (value_at(args, path) for path in thing.places.values())
    is_derived = any(isinstance(text, str) and text and is_stored_as(text, value) for text in sent)
    return _FOLLOWS_A_TEXT if is_derived else dumps(value)
