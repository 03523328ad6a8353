"""Keeps a program that catches an unknown write's error from simply making that write again."""

from collections.abc import Callable

from callsheet.rules.entry import Entry, Key
from callsheet.rules.epoch import Terms


class Doubts:
    """It follows the answers of one pass, live and replayed."""

    def __init__(self, terms: Terms, entry_of: Callable[[int], Entry | None]) -> None:
        self._terms, self._entry_of = terms, entry_of
        self._unknown: dict[Key, int] = {}  # the latest entry of each such write
        self._keys: dict[Key, str] = {}  # the idempotency keys of writes that were turned away for the moment
        self._latest_check = -1  # the round in which the latest answered read was begun

    def note_write(self, entry: Entry) -> None:
        is_in_doubt = entry.status == "unknown" or (entry.status == "applied" and entry.seen_as_unknown)
        if is_in_doubt and not self._terms.may_repeat(entry):
            self._unknown[entry.key] = entry.number
        elif entry.idempotency_key is not None and not entry.may_have_happened:
            self._keys[entry.key] = entry.idempotency_key

    def note_read(self, entry: Entry) -> None:
        self._latest_check = max(self._latest_check, entry.asked_in_round)

    def holds_back(self, write: Entry) -> bool:
        """Whether it is identical to an unknown write, and the program has not looked since it was told of that."""
        if (twin := self._twin_of(write)) is None:
            return False
        return twin.arrival is None or self._latest_check < twin.arrival.round

    def take_keyed_twin(self, write: Entry) -> Entry | None:
        """The unknown write that this one is another try of, if their server would not make that twice."""
        twin = self._twin_of(write)
        if twin is None or twin.arrival is None or not self._terms.key_can_settle(twin):
            return None
        del self._unknown[write.key]
        return twin

    def take_key(self, write: Entry) -> str | None:
        return self._keys.pop(write.key, None)

    def _twin_of(self, write: Entry) -> Entry | None:
        return self._entry_of(self._unknown[write.key]) if write.key in self._unknown else None
