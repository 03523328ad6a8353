"""What one run knows of its readers and its things. It lasts across the times that the program starts over."""

from collections import Counter
from functools import cached_property
from typing import Any

from callsheet.catalog.tool import Tool
from callsheet.core.policy import Caller
from callsheet.core.problems import Problem
from callsheet.directory.directory import Directory
from callsheet.records.journal import Journal
from callsheet.records.stored import decode, encode
from callsheet.rules import surprises
from callsheet.rules.conflicts import MAX_REFRESHES, FirstSeen
from callsheet.rules.looks import Look
from callsheet.rules.readers import Pairing, Target
from callsheet.rules.sightings import Moment
from callsheet.rules.stops import Overrides
from callsheet.rules.things import Thing

_CLOSED_TO_US = (401, 403, 405)
_MAX_TIMEOUTS = 2


class KnownThings:
    def __init__(self, journal: Journal, directory: Directory, caller: Caller) -> None:
        self.restless: set[tuple[str, str | None]] = set()  # a read, and a field that it gives anew every time
        self.other_forms: set[tuple[str, str | None]] = set()  # a read, and a field that it shows unlike the reader
        self.refreshed: dict[int, Moment] = {}  # when each read that the next pass starts over with was made again
        self._journal, self._directory, self._caller = journal, directory, caller
        self._pairings: dict[str, tuple[object, Pairing]] = {}  # each with the policy that it was made under
        self._unusable: set[str] = set()
        self._timeouts: Counter[str] = Counter()
        self._refreshes: Counter[str] = Counter()
        self._being_refreshed: set[str] = set()

    @cached_property
    def lessons(self) -> surprises.Lessons:
        return surprises.Lessons(self._journal.entries.values())

    @cached_property
    def first_seen(self) -> FirstSeen:
        return FirstSeen(decode(self._journal.fields.get("first_seen") or "{}", dict[str, tuple[str, Any]]))

    def store_first_seen(self) -> None:
        self._journal.set_fields(first_seen=encode(self.first_seen.stored))

    def pairing_of(self, connector: str) -> Pairing:
        policy, tools = self._caller.policy, self._directory.catalog.tools_of(connector)
        made_under, pairing = self._pairings.get(connector, (None, None))
        if pairing is None or made_under is not policy or pairing.tools is not tools:
            pairing = Pairing(tools, self._directory.connectors[connector].spec.readers, policy.may_read_unasked)
            self._pairings[connector] = policy, pairing
        return pairing

    def tool_at(self, address: str) -> Tool | None:
        return self._directory.catalog.tool_at(address)

    def target_of(self, write: Tool, args: dict[str, Any]) -> Target:
        target = self.pairing_of(write.connector).target_of(write, args)
        return Target(write, args) if target.pair and target.pair.reader.address in self._unusable else target

    def note_look(self, reader: Tool, look: Look | Problem) -> None:
        if isinstance(look, Problem):
            self._timeouts[reader.address] += look.code == "timeout"
            is_closed = (
                look.code in ("auth_required", "result_too_large") or look.details.get("status") in _CLOSED_TO_US
            )
            if is_closed or self._timeouts[reader.address] >= _MAX_TIMEOUTS:
                self._unusable.add(reader.address)

    def thing_of(self, write: Target, look: Look | Problem | None, earlier: Thing | None) -> Thing | None:
        """What the record is to keep of it. Of an update's thing, that is what some tool could set."""
        if write.pair is None or write.key is None:
            return None
        is_a_file = write.pair.reader.shows_files or write.sends_a_file
        thing = Thing(write.pair.reader.address, write.key, write.pair.action, is_a_file=is_a_file)
        is_counted = earlier is not None and earlier.was_read
        if not isinstance(look, Look) or not (is_counted or self._journal.has_room_for_a_thing(look.size_bytes)):
            return thing
        thing = thing.replaced(old_file=look.file, is_a_file=is_a_file and (look.view is None or bool(look.file)))
        if (view := look.view) is None or thing.action != "update":
            return thing.replaced(was_read=True, before=view, places=write.places_in({}))
        places = write.places_in(view)
        kept = self.pairing_of(write.tool.connector).settable_in(write.pair.reader, view).union(places)
        before = {name: value for name, value in view.items() if name in kept or len(view) == 1}
        return thing.replaced(was_read=True, before=before, places=places)

    def erasure(self, overrides: Overrides) -> Problem | None:
        """The stop, if a write of the chain has erased a field for which it has no token."""
        erasures = self.lessons.erasures.items()
        barred = [
            (name, write) for (tool, name), write in erasures if not overrides.has(surprises.token_of(tool, name))
        ]
        return surprises.erasure_problem(barred) if barred else None

    def may_refresh(self, thing: str) -> bool:
        """If so, that is counted."""
        if thing not in self._being_refreshed and self._refreshes[thing] >= MAX_REFRESHES:
            return False
        self._refreshes[thing] += thing not in self._being_refreshed
        self._being_refreshed.add(thing)
        return True

    def end_refreshes(self, *, have_failed: bool) -> bool:
        """Whether there were any. After a failure, the writes to those things meet their conflicts."""
        things, self._being_refreshed = self._being_refreshed, set()
        self.refreshed.clear()
        for thing in things if have_failed else ():
            self._refreshes[thing] = MAX_REFRESHES
        return bool(things)
