"""The entries as one pass of the program would leave them."""

from collections.abc import Iterable, Mapping

from callsheet.records.journal import Journal
from callsheet.rules.entry import Entry


class Draft:
    """Until a draft is kept, the record has none of its changes, so a pass that comes to nothing needs no undoing.

    A call that has really gone out is the exception: it is on record at once, and stays there if the draft is dropped.
    """

    def __init__(self, journal: Journal, changed: Mapping[int, Entry], *, keeps: bool) -> None:
        """Without `keeps`, the run can have no record, and every entry is dropped at once."""
        self._journal, self._keeps = journal, keeps
        self._changes: dict[int, Entry | None] | None = dict(changed)  # None once it has been kept
        self._lasting: set[int] = set()

    def put(self, entry: Entry, *, lasts: bool = False) -> None:
        if not self._keeps:
            return
        if self._changes is None:
            self._journal.put(entry)
        elif lasts or entry.number in self._lasting:
            self._lasting.add(entry.number)
            self._changes.pop(entry.number, None)
            self._journal.put(entry)
        else:
            self._changes[entry.number] = entry

    def get(self, number: int) -> Entry | None:
        return (self._changes or {}).get(number, self._journal.entries.get(number))

    def forget(self, entries: Iterable[Entry]) -> None:
        for entry in entries:
            if self._changes is None:
                self._journal.forget(entry.number)
            else:
                self._changes[entry.number] = None

    def keep(self) -> None:
        changes, self._changes = self._changes or {}, None
        for number, entry in changes.items():
            if entry is None:
                self._journal.forget(number)
            else:
                self._journal.put(entry)
