"""The turns that a run's writes take: at one server, at one thing, and behind one that shows what its tool does."""

import asyncio
import contextlib
from collections import OrderedDict, defaultdict
from collections.abc import Iterator

from callsheet.rules.readers import Target
from callsheet.rules.surprises import Lessons
from callsheet.rules.things import name_of
from callsheet_connectors.spec import Command, ConnectorSpec


class Line:
    """It lets a few through at a time, in the order in which they joined."""

    def __init__(self, at_once: int = 1) -> None:
        self._at_once = self._free = at_once
        self._waiting: OrderedDict[asyncio.Event, None] = OrderedDict()

    @property
    def is_empty(self) -> bool:
        return self._free == self._at_once

    def join(self) -> asyncio.Event:
        """The event is set when it is this one's turn."""
        place = asyncio.Event()
        self._waiting[place] = None
        self._call_next()
        return place

    def leave(self, place: asyncio.Event) -> None:
        if place.is_set():
            self._free += 1
            self._call_next()
        else:
            del self._waiting[place]

    def _call_next(self) -> None:
        if self._free and self._waiting:
            place, _ = self._waiting.popitem(last=False)
            self._free -= 1
            place.set()


class WriteLines:
    """It serves one pass through the program."""

    def __init__(self) -> None:
        self.of_servers: dict[str, Line] = {}
        self.of_things: defaultdict[str, Line] = defaultdict(Line)
        self.of_trials: defaultdict[str, Line] = defaultdict(Line)  # by tool
        self._holds, self._released = 0, asyncio.Event()

    @property
    def are_held(self) -> bool:
        return self._holds > 0

    @contextlib.contextmanager
    def holding_all(self, is_meant: bool) -> Iterator[None]:
        """For the second in which a write is suspected of an erasure."""
        self._holds += is_meant
        try:
            yield
        finally:
            self._holds -= is_meant
            if is_meant and not self._holds:
                self._released.set()
                self._released = asyncio.Event()

    async def wait_while_held(self) -> None:
        while self._holds:
            await self._released.wait()


class Places:
    """One write's places. It joins before its checks, so that one which is checked for longer is not overtaken."""

    def __init__(self, lines: WriteLines, spec: ConnectorSpec, write: Target | None) -> None:
        """A stdio server often rewrites one file with no lock, and would keep only one of several writes."""
        self._lines, self._places = lines, list[tuple[Line, asyncio.Event]]()
        self._tool = write.tool.address if write and write.pair and write.key is not None else None
        self._trial: asyncio.Event | None = None
        if at_once := spec.max_concurrent_writes or isinstance(spec.target, Command):
            if spec.name not in lines.of_servers:
                lines.of_servers[spec.name] = Line(at_once)
            self._join(lines.of_servers[spec.name])
        if write and write.pair and write.key is not None:
            self._join(lines.of_things[name_of(write.pair.reader.address, write.key)])

    async def wait(self, lessons: Lessons) -> None:
        """A tool's first write keeps its place among the trials until it has been read back."""
        for _, place in self._places:
            await place.wait()
        if self._tool is not None and self._trial is None:
            trials = self._lines.of_trials[self._tool]
            if self._tool not in lessons.tools or not trials.is_empty:
                await (place := self._join(trials)).wait()
                if self._tool in lessons.tools:
                    trials.leave(self._places.pop()[1])
                else:
                    self._trial = place
        await self._lines.wait_while_held()

    def go_alone(self) -> bool:
        """False if it must wait again first."""
        if self._trial is None and self._tool is not None:
            self._trial = self._join(self._lines.of_trials[self._tool])
        return self._trial is None or self._trial.is_set()

    def leave(self) -> None:
        for line, place in self._places:
            line.leave(place)

    def _join(self, line: Line) -> asyncio.Event:
        self._places.append((line, place := line.join()))
        return place
