"""Which writes are read back, and what that read shows: a field that was erased, ignored, added to or tidied."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from callsheet.core.problems import Problem
from callsheet.core.text import clip, dumps
from callsheet.envelope.shorten import shorten
from callsheet.rules.entry import Entry
from callsheet.rules.fields import Taken, value_at
from callsheet.rules.likeness import (
    is_added,
    is_empty,
    is_masked,
    is_same,
    is_same_in_any_order,
    is_stored_as,
    reads_as,
)
from callsheet.rules.things import Thing, View
from callsheet.rules.words import is_a_version, plain

Question = tuple[str, str, str]  # a tool, what it does, and to which field

SHOWS_WITHIN_S = 1  # A server may take a moment to show a write.

_ALWAYS_READ_BACK = 3
_MAX_MEMBERS = 30
_ERASED_BYTES = 1_500


class Lessons:
    """What the writes of a chain that were read back have shown of their tools."""

    def __init__(self, entries: Iterable[Entry]) -> None:
        self.erasures: dict[tuple[str, str], Entry] = {}  # the first write of each tool that erased each field
        self.tools: set[str] = set()
        self._counts: Counter[tuple[str, frozenset[str]]] = Counter()
        self._answered: set[Question] = set()
        self._surprises: set[Question] = set()
        self._surprising: set[str] = set()
        for entry in entries:
            if entry.thing is not None and entry.thing.was_read_back:
                self.learn(entry)

    def learn(self, write: Entry) -> None:
        """A read that has failed counts too, or a broken reader would have every write go alone."""
        if (thing := write.thing) is None:
            return
        self.tools.add(write.name)
        self._counts[write.name, frozenset(thing.places)] += 1
        self._answered.update(_questions_of(write.name, thing))
        self._surprises.update(_surprises_in(write.name, thing))
        if thing.action == "update" and (thing.after or thing.unexplained or thing.meanwhile):
            self._surprising.add(write.name)
        for name in thing.erased:
            self.erasures.setdefault((write.name, name), write)

    def is_a_trial(self, tool: str, thing: Thing) -> bool:
        """Whether it is the first to show what its tool does to some field, which an empty field cannot."""
        return not self._answered.issuperset(_questions_of(tool, thing))

    def wants_read_back(self, tool: str, thing: Thing) -> bool:
        is_early = self._counts[tool, frozenset(thing.places)] < _ALWAYS_READ_BACK
        return is_early or tool in self._surprising or is_opaque(thing) or self.is_a_trial(tool, thing)

    def has_news(self, tool: str, thing: Thing, *, all_is_new: bool = False) -> bool:
        """Only a surprise of a kind that has not been confirmed before is worth a second read."""
        return any(all_is_new or each not in self._surprises for each in _surprises_in(tool, thing))


def _questions_of(tool: str, thing: Thing) -> Iterator[Question]:
    if thing.action == "update":
        for name, value in (thing.before or {}).items():
            if not is_empty(value) and value != 0:
                yield tool, "replaces" if name in thing.places else "keeps", name
            for member in _members_of(value)[:_MAX_MEMBERS] if name in thing.places else ():
                yield tool, "replaces", f"{name}.{member}"


def _surprises_in(tool: str, thing: Thing) -> Iterator[Question]:
    for kind, names in (("erases", thing.erased), ("ignores", thing.ignored), ("alters", thing.unexplained)):
        yield from ((tool, kind, name) for name in names)
    if is_opaque(thing) and thing.before and not thing.after:
        yield tool, "changes nothing", ""
    if thing.is_gone != (thing.action == "delete"):
        yield tool, "leaves absent" if thing.is_gone else "leaves present", ""


def is_opaque(thing: Thing) -> bool:
    """Whether its arguments say nothing of what the write does, as a list of edits does not."""
    return thing.action == "update" and (thing.before is None or thing.places.keys().isdisjoint(thing.before))


def suggests_a_surprise(thing: Thing, args: Any, result: View) -> bool:
    before = thing.before or {}
    holds_the_thing = 2 * len(before.keys() & result.keys()) > len(before)
    if any(
        name in result and name not in thing.places and not is_same(old, result[name]) for name, old in before.items()
    ):
        return True
    if any(name in result and not reads_as(value_at(args, path), result[name]) for name, path in thing.places.items()):
        return True
    unset = (name for name, value in before.items() if name not in thing.places and not is_empty(value))
    return holds_the_thing and any(name not in result for name in unset)


def read_back(thing: Thing, args: Any, taken: Mapping[str, Taken], now: View | None, result: View) -> Thing:
    """`taken` has the fields that the tool could have been given."""
    thing = thing.replaced(was_read_back=True, is_gone=now is None)
    if now is None or thing.action == "delete":
        return thing
    if (before := thing.before) is None:
        return thing.replaced(after=now)
    sent = {name: value_at(args, path) for name, path in thing.places.items()}
    after, ignored, added_to, unexplained = dict[str, Any](), list[str](), list[str](), list[str]()
    for name, value in sent.items():
        old, new = before.get(name), now.get(name)
        if reads_as(value, new) or (name not in before and name not in now):
            continue
        if is_a_version(name) and reads_as(value, old):
            continue
        if is_same(old, new):
            ignored += [name] * (not is_masked(old) and (not is_stored_as(value, old) or _is_retouched(value, old)))
        elif not is_stored_as(value, new) and is_added(old, value, new):
            added_to.append(name)
        elif not (is_stored_as(value, new) or (name in result and is_same_in_any_order(result[name], new))):
            unexplained.append(name)
            continue
        after[name] = new
    unset = (name for name in before if name not in sent and not is_same(before[name], now.get(name), by_id=True))
    changed = [n for n in unset if not (is_same_in_any_order(before[n], now.get(n)) or _has_moved_on(n, before, now))]
    related = [name for name in changed if any(_goes_with(name, each, value) for each, value in sent.items())]
    erased = [name for name in changed if name in taken and is_empty(now.get(name)) and name not in related]
    in_result = [name for name in changed if name in result and is_same_in_any_order(result[name], now.get(name))]
    after |= {name: now.get(name) for name in (changed if is_opaque(thing) else [*related, *erased, *in_result])}
    meanwhile = {name: now.get(name) for name in changed if name not in after}
    erased = [] if is_opaque(thing) and len(before) == 1 else erased  # An edit may empty a text.
    erased += (
        f"{name}.{each}" for name in sent if name in taken for each in _lost(taken[name], sent, before, now, name)
    )
    marks = {"ignored": ignored, "added_to": added_to, "unexplained": unexplained, "erased": erased}
    return thing.replaced(after=after, meanwhile=meanwhile, **{name: tuple(names) for name, names in marks.items()})


def _has_moved_on(name: str, before: View, now: View) -> bool:
    return is_a_version(name) and type(before[name]) is int and now.get(name) == before[name] + 1


def _lost(taken: Taken, sent: View, before: View, now: View, name: str) -> list[str]:
    """The members of an object that the tool takes, and that went when the write set others."""
    if not (isinstance(sent[name], dict) and sent[name] and isinstance(new := now.get(name), dict)):
        return []
    left_out = (each for each in _members_of(before.get(name)) if each not in sent[name] and each in taken.members)
    return [each for each in left_out if is_empty(new.get(each))]


def _members_of(value: Any) -> list[str]:
    """Those that hold something. An object with an id is another thing, which a write only refers to."""
    is_own = isinstance(value, dict) and "id" not in value
    return [name for name, member in value.items() if not is_empty(member)] if is_own else []


def _is_retouched(sent: Any, old: Any) -> bool:
    """A change of punctuation inside a text is a change all the same, and no server would tidy it back."""
    if not (isinstance(sent, str) and isinstance(old, str)) or " " not in old or "<" in old:
        return False
    return sent.split() != old.split()


def _goes_with(name: str, set_name: str, value: Any) -> bool:
    """As `due_date` goes with `unset_due_date: true`, `assignees` with `assignee`, and `state_reason` with `state`."""
    own, other = plain(name), plain(set_name)
    if not own or not other:
        return False
    return own.startswith(other) or other == f"{own}s" or (own in other and (value is True or is_empty(value)))


def token_of(tool: str, field: str) -> str:
    return f"erased:{tool}:{field}"


def erasure_problem(erasures: Sequence[tuple[str, Entry]]) -> Problem:
    """For the fields that were erased, each with the first write that did it."""
    write = erasures[0][1]
    assert write.thing is not None
    names = [name for name, entry in erasures if entry is write]
    before = write.thing.before or {}
    erased = shorten({n: before.get(n) or value_at(before, tuple(n.rsplit(".", 1))) for n in names}, _ERASED_BYTES)
    message = (
        f"{write.name} was applied to {clip(dumps(write.thing.key), 300)}, and erased what it was not given: "
        f"{clip(', '.join(names), 600)}. No further write was sent."
    )
    token = "+".join(token_of(write.name, name) for name in names)
    details = {"reason": "erased", "override": token, "erased": erased}
    return Problem("unexpected_change", message, write.name, details=details)


def ignored_fields(entries: Iterable[Entry]) -> Iterator[str]:
    """A message for each tool and field."""
    first: dict[tuple[str, str], Thing] = {}
    counts: Counter[tuple[str, str]] = Counter()
    for entry in entries:
        for name in entry.thing.ignored if entry.thing is not None and entry.may_have_happened else ():
            assert entry.thing is not None
            first.setdefault(key := (entry.name, entry.thing.places[name][-1]), entry.thing)
            counts[key] += 1
    for (tool, name), thing in first.items():
        more = f" and {counts[tool, name] - 1:,} more" * (counts[tool, name] > 1)
        where = f"{clip(dumps(thing.key), 120)}{more}"
        yield f"`{name}` did not take: {tool} answered with success, but it still has its old value in {where}."
