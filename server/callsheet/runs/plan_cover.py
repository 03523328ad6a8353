"""Says which real calls a plan covers.

A planned call's arguments may hold stand-ins. When the plan is applied, a real call is that planned call only if its
arguments are exactly the planned ones, with each stand-in filled from the real result of the write that it names.
"""

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from typing import Any

from callsheet.records.entry import Entry, Key, digest_in_slices, digest_of
from callsheet.records.stand_ins import StandIns
from callsheet.runs.large_arguments import parsed_in_steps
from callsheet_connectors import clock
from callsheet_connectors.large_json import LARGE_BYTES
from callsheet_connectors.turns import pause_if_long, take_in_steps


class PlanCover:
    """Matches the calls of one real pass against the planned ones."""

    def __init__(self, entries: Iterable[Entry], stand_ins: StandIns) -> None:
        self._stand_ins = stand_ins
        self._results: dict[int, Any] = {}
        self._new_results: deque[tuple[int, str]] = deque()  # as JSON, until they have been filled in
        # By a write: the planned calls that need its result, each with all the writes whose results it needs.
        self._awaiting: defaultdict[int, list[tuple[Entry, set[int]]]] = defaultdict(list)
        self._filled: defaultdict[Key, deque[str]] = defaultdict(deque)  # the planned digests, by the real call
        self._failed: defaultdict[Key, list[int]] = defaultdict(list)  # planned calls whose first try had no effect
        self._unread = [entry for entry in entries if entry.status == "planned"]  # whose stand-ins are not known yet

    def planned_digest(self, key: Key) -> str | None:
        """The digest under which the record has this call, if it was planned with stand-ins. Each is given once."""
        return self._filled[key].popleft() if self._filled.get(key) else None

    def note_taken(self, entry: Entry) -> None:
        """A new try of a planned call that failed is still that planned call. So there is one effect at most."""
        failed = self._failed.get(entry.key)
        if failed and entry.planned_as is None and entry.status == "open":
            entry.planned_as = failed.pop(0)
        elif failed and entry.planned_as in failed:
            failed.remove(entry.planned_as)

    def note_answer(self, entry: Entry, value_json: str | None) -> None:
        """The value is None if the program was given an error."""
        if (write_id := entry.planned_as) is None:
            return
        if entry.status in ("failed", "refused") and not entry.seen_as_unknown:
            self._failed[entry.key].append(write_id)
        if value_json is not None and write_id in self._awaiting:
            self._new_results.append((write_id, value_json))

    async def fill_stand_ins(self) -> None:
        """Call it before the program's next calls are matched. It pauses for other runs if there is much to fill."""
        if self._unread:
            await take_in_steps(self._find_stand_ins())
        began_at = clock.monotonic()
        while self._new_results:
            write_id, value_json = self._new_results.popleft()
            self._results[write_id] = await parsed_in_steps(value_json or "null")
            for planned, needed in self._awaiting.pop(write_id, ()):
                if needed <= self._results.keys():
                    self._filled[planned.name, await self._digest_when_filled(planned)].append(planned.digest)
                    began_at = await pause_if_long(began_at)

    def _find_stand_ins(self) -> Iterator[None]:
        """It yields often, so that the caller can pause."""
        unread, self._unread = self._unread, []
        for entry in unread:
            needed: set[int] = set()
            for write_id in self._stand_ins.writes_in(entry.args_json):
                if write_id not in needed:
                    needed.add(write_id)
                    self._awaiting[write_id].append((entry, needed))
                yield
            yield

    async def _digest_when_filled(self, planned: Entry) -> str:
        identity = [await parsed_in_steps(planned.args_json), None]
        await take_in_steps(self._stand_ins.fill_in_slices(identity, self._results))
        if len(planned.args_json) < LARGE_BYTES:
            return digest_of(identity)
        *_, digest = await take_in_steps(digest_in_slices(identity))
        return digest
