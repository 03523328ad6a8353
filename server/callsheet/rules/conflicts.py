"""When a thing is no longer as it was seen, and the error and the token of a write that would overwrite that.

Once the program has started over with the new value, it has seen that too. So a chain keeps what the program had seen
when it first chose each value to write. The same value over another one is a conflict until its token is given.
"""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from callsheet.core.digests import digest_of
from callsheet.core.problems import Problem
from callsheet.core.text import clip, dumps
from callsheet.core.values import Value
from callsheet.envelope.shorten import shorten
from callsheet.rules.fields import value_at
from callsheet.rules.likeness import is_same, is_same_in_any_order, only_refers, reads_as
from callsheet.rules.own_writes import Left
from callsheet.rules.readers import Target
from callsheet.rules.sightings import main_key_of
from callsheet.rules.things import Path, View
from callsheet.rules.words import is_time_or_count, plain

MAX_REFRESHES = 5  # of one thing, in one run

_SHOWN_BYTES = 500
_BRIEF_BYTES = 120
_MAX_SHOWN = 3


class Difference(Value, frozen=True):
    field: str | None  # None if the thing has come or gone
    seen: Any
    now: Any
    to: Any = None  # what the write would make of it
    label: str | None = None  # the write's name for the field

    @property
    def may_be_restless(self) -> bool:
        """Whether the write only echoes the field, or only its order differs. Any other could be a busy counter."""
        return self.field is not None and (reads_as(self.to, self.seen) or is_same_in_any_order(self.seen, self.now))


def differences(
    write: Target,
    places: Mapping[str, Path],
    seen: View | None,
    now: View | None,
    left: Left,
    *,
    seen_in_round: int | None = None,
    is_in_a_list: bool = False,
    counts_all: bool = False,
) -> list[Difference]:
    """Between two answers to one read, in the fields that the write sets, and that the chain did not change itself."""
    if seen is None or now is None:
        if (seen is None and now is None) or (left.has_come_or_gone and not (seen is None and left.values)):
            return []
        if seen is None and now is not None and left.has_come_or_gone:
            return differences(write, write.places_in(now), {}, now, left)
        was, is_now = ("absent" if each is None else "present" for each in (seen, now))
        return [Difference(None, was, is_now, digest_of(write.args))]
    if write.deletes:
        names = [name for name in seen | now if counts_all or not is_time_or_count(name, now.get(name, seen.get(name)))]
    else:
        names = [name for name in places if name in seen or name in now]
    found = []
    for name in names:
        to = seen.get(name) if write.deletes else value_at(write.args, places[name])
        is_replaced = seen_in_round is not None and not is_in_a_list and left.has_replaced(name, seen_in_round)
        is_as_seen = is_same(seen.get(name), now.get(name), by_id=write.deletes or only_refers(to)) and not is_replaced
        if not (is_as_seen or left.explains(name, now.get(name), is_in_a_list=is_in_a_list)):
            label = places[name][-1] if name in places else name or "text"
            expected = left.values[plain(name)][0] if is_replaced else seen.get(name)
            found.append(Difference(name, expected, now.get(name), to, label))
    return found


def mark_of(write: Target, field: str | None, to: Any) -> str:
    """Names one choice of the program's: this value for this field of this thing."""
    return digest_of([write.tool.address, str(write.key or main_key_of(write)), field, None if write.deletes else to])


class FirstSeen:
    """By the mark of each choice that has met a change: what the program had seen, as a digest and as it is shown."""

    def __init__(self, stored: dict[str, tuple[str, Any]]) -> None:
        self.stored = stored

    def note(self, write: Target, found: Collection[Difference]) -> None:
        for each in found:
            self.stored.setdefault(mark_of(write, each.field, each.to), (digest_of(each.seen), _shown(each.seen)))

    def overwritten(self, write: Target, places: Mapping[str, Path], now: View | None, left: Left) -> list[Difference]:
        """Where the write makes the same choice as before, although the program has since been given a new value."""
        state = "absent" if now is None else "present"
        choices = [] if left.has_come_or_gone else [Difference(None, None, state, digest_of(write.args))]
        for name in (now or ()) if write.deletes else places:
            to = None if write.deletes else value_at(write.args, places[name])
            value, label = (now or {}).get(name), places[name][-1] if name in places else name or "text"
            if (write.deletes or not reads_as(to, value)) and not left.explains(name, value):
                choices.append(Difference(name, None, value, to, label))
        earlier = ((each, self.stored.get(mark_of(write, each.field, each.to))) for each in choices)
        return [each.replaced(seen=first[1]) for each, first in earlier if first and first[0] != digest_of(each.now)]


def token_of(write: Target, difference: Difference) -> str:
    """It names the value that it may overwrite."""
    return f"conflict:{digest_of([mark_of(write, difference.field, difference.to), difference.now])[:12]}"


def how_it_changed(write: Target, found: Sequence[Difference]) -> str:
    key = main_key_of(write)
    thing = f"its thing ({clip(key[0], 60)} {_brief(key[1])})" if key else "its thing"
    if (first := found[0]).field is None:
        return f"{thing} {'has been made' if first.now == 'present' else 'is gone'} since it was read"
    fields = (f"`{each.label}` was {_brief(each.seen)} and is now {_brief(each.now)}" for each in found[:_MAX_SHOWN])
    return f"somebody has changed {thing}: {'; '.join(fields)}"


def told(write: Target, found: Sequence[Difference]) -> str:
    return f"{write.tool.address} was not sent, because {how_it_changed(write, found)}."


def problem_of(write: Target, found: Sequence[Difference]) -> Problem:
    first, *others = (
        {"field": each.label, "seen": _shown(each.seen), "now": _shown(each.now)} for each in found[:_MAX_SHOWN]
    )
    token = "+".join(token_of(write, each) for each in found[:_MAX_SHOWN])
    details = {"reason": "conflict", "override": token, **first, **({"others": others} if others else {})}
    return Problem("conflict", told(write, found), write.tool.address, details=details)


def _shown(value: Any) -> Any:
    return shorten(value, _SHOWN_BYTES)


def _brief(value: Any) -> str:
    return dumps(shorten(value, _BRIEF_BYTES))
