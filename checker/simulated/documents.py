"""What the simulated store holds: expiring documents in memory, which never run out of room."""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass
from itertools import dropwhile, islice

from callsheet.store.base import Change, Space
from callsheet_connectors import clock


@dataclass(slots=True)
class _Document:
    fields: dict[str, str]
    expires_at: float


class Documents:
    def __init__(self) -> None:
        self._spaces: defaultdict[Space, dict[str, _Document]] = defaultdict(dict)  # each in order of creation

    def fields(self, space: Space, key: str) -> Mapping[str, str]:
        document = self._spaces[space].get(key)
        return document.fields if document is not None and document.expires_at > clock.now() else {}

    def commit(self, changes: Sequence[Change]) -> bool:
        for change in changes:
            if change.expect:
                fields = self.fields(change.space, change.key)
                if any(fields.get(name) != expected for name, expected in change.expect.items()):
                    return False
        now = clock.now()
        for change in changes:
            if not change.only_marks:
                self._apply(change, now)
        return True

    def newest(
        self, space: Space, name: str, limit: int, before: str | None, tags: Sequence[str] = ()
    ) -> list[tuple[str, str]]:
        now, documents = clock.now(), iter(reversed(self._spaces[space].items()))
        if before is not None:
            documents = islice(dropwhile(lambda item: item[0] != before, documents), 1, None)
        found = [
            (key, each) for key, each in documents if each.expires_at > now and each.fields.keys() >= {name, *tags}
        ]
        return [(key, each.fields[name]) for key, each in found[:limit]]

    def snapshot(self) -> Callable[[], None]:
        """Gives the function that puts everything back as it is now."""
        spaces = deepcopy(self._spaces)
        return lambda: setattr(self, "_spaces", spaces)

    def sweep(self) -> None:
        now = clock.now()
        for space, documents in self._spaces.items():
            self._spaces[space] = {key: each for key, each in documents.items() if each.expires_at > now}

    def _apply(self, change: Change, now: float) -> None:
        documents = self._spaces[change.space]
        old = documents.get(change.key)
        fields = {} if old is None or change.replace or old.expires_at <= now else old.fields
        for name, value in change.fields.items():
            if value is None:
                fields.pop(name, None)
            else:
                fields[name] = value
        if fields:
            documents[change.key] = _Document(fields, math.inf if change.ttl_s is None else now + change.ttl_s)
        else:
            documents.pop(change.key, None)
