"""Takes in what a check found out about unknown writes."""

from collections import defaultdict
from collections.abc import Container, Iterable, Mapping, Sequence

from msgspec import Struct, field

from callsheet.core.outcomes import KeptOutcome
from callsheet.core.problems import Problem, RunEnded
from callsheet.core.request import Settled
from callsheet.core.values import Value
from callsheet.rules.entry import Entry, Key

_MAX_LISTED = 20


class Settlement(Value, frozen=True):
    """Someone's word on a write whose outcome was unknown."""

    write_id: int = field(name="id")
    tool: str
    status: Settled
    by: str
    at: float  # seconds since 1970


class Settling(Struct):
    entries: dict[int, Entry] = field(default_factory=dict)  # those that have changed, by the write's id
    taken: list[Settlement] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def settle(run: str, entries: Iterable[Entry], words: Sequence[Settlement], unanswered: Container[int]) -> Settling:
    """The first word on a write counts. `unanswered` is as in `End`. Raises RunEnded for a wrong id."""
    writes = {entry.write_id: entry for entry in entries if entry.write_id is not None and not entry.is_earlier_try}
    settling = Settling()
    if strangers := [word.write_id for word in words if word.write_id not in writes]:
        unknown = [str(write_id) for write_id, entry in writes.items() if entry.status == "unknown"][:_MAX_LISTED]
        choices = f"Its unknown writes have the ids {', '.join(unknown)}." if unknown else "It has no unknown write."
        message = f"`settle` names write {strangers[0]}, which run {run} does not have. Nothing was run."
        raise RunEnded(Problem("invalid_args", message, hints=(choices,)), run=run)
    if doubtful := _outdated_by_a_twin(writes, {word.write_id: word.status for word in reversed(words)}, unanswered):
        settling.warnings.append(
            f"These writes were not settled: {', '.join(map(str, doubtful[:_MAX_LISTED]))}. An identical write has "
            "been answered since, and a check cannot tell them apart. Check again, with `receipts`, and settle anew."
        )
    for word in (word for word in words if word.write_id not in doubtful):
        entry = writes[word.write_id]
        if entry.status == "unknown":
            writes[word.write_id] = settling.entries[word.write_id] = settled(entry, word.status)
            settling.taken.append(word.replaced(tool=entry.name))
        elif word.status == "failed" and entry.status in ("failed", "refused"):
            settling.entries[word.write_id] = entry.changed(is_settled=True)
        elif entry.status != word.status:
            known = entry.status if entry.status in ("applied", "failed") else "not sent"
            settling.warnings.append(
                f"Write {word.write_id} is known to be {known}, so it was not settled as {word.status}."
            )
    return settling


def settled(entry: Entry, status: Settled) -> Entry:
    """If the program has had its error, that stays on record, since a later write may depend on it."""
    entry = entry.changed(status=status, is_settled=True, idempotency_key=None)
    if entry.arrival is not None:
        return entry.changed(seen_as_unknown=True)
    return with_settled_value(entry) if status == "applied" else entry.changed(outcome=None)


def with_settled_value(applied: Entry) -> Entry:
    """A write that only looked failed has its own result to give. Any other gives null."""
    has_result = applied.looks_failed and applied.outcome is not None
    return applied.changed(outcome=applied.outcome if has_result else KeptOutcome("null"), seen_as_unknown=False)


def _outdated_by_a_twin(writes: Mapping[int, Entry], words: Mapping[int, str], unanswered: Container[int]) -> list[int]:
    """The unknown writes whose words cannot be trusted, because an identical write was answered late.

    A check can only count identical writes. If it found some of them and not all, it may have credited the wrong one.
    """
    twins: dict[Key, list[int]] = defaultdict(list)
    for write_id, entry in writes.items():
        if entry.status == "unknown" or entry.number in unanswered:
            twins[entry.key].append(write_id)
    doubtful = []
    for ids in twins.values():
        unknown = [each for each in ids if writes[each].status == "unknown"]
        if len(unknown) < len(ids) and len({words.get(each) for each in ids}) > 1:
            doubtful += [each for each in unknown if each in words]
    return sorted(doubtful)
