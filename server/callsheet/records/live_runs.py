"""What one gateway knows of its own runs that the store may not know yet."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable

from callsheet.store.base import StoreError
from callsheet_connectors.tasks import TaskOwner

Step = Callable[[], Awaitable[object]]

_RETRY_EVERY_S = 0.5
_NOTES_WAIT_S = 5


class LiveRuns:
    def __init__(self, background: TaskOwner) -> None:
        self.running: Counter[str] = Counter()  # until each run or leg has stored its end
        self.ended_runs = 0
        self._background = background
        self._unstored: dict[str, Step] = {}
        self._notes: defaultdict[str, set[asyncio.Task[None]]] = defaultdict(set)

    def note_ended(self, run: str) -> None:
        self.ended_runs += 1
        self.running[run] -= 1
        if not self.running[run]:
            del self.running[run]

    async def keep_trying(self, step: Step, run: str | None = None) -> None:
        """Repeat a step until the store takes it, however long that is. Resuming `run` here tries the step first."""
        if run is not None:
            self._unstored[run] = step
        try:
            while True:
                try:
                    await step()
                except StoreError:
                    await asyncio.sleep(_RETRY_EVERY_S)
                else:
                    return
        finally:
            if run is not None and self._unstored.get(run) is step:
                del self._unstored[run]

    async def store_what_is_left_of(self, run: str) -> None:
        """Raises StoreError."""
        if run in self._unstored:
            await self._unstored[run]()

    def note_soon(self, caller: str, step: Step) -> None:
        """For what became of a request. The caller's next one can arrive before that is in the store."""

        def noted(task: asyncio.Task[None]) -> None:
            self._notes[caller].discard(task)
            if not self._notes[caller]:
                del self._notes[caller]

        self._notes[caller].add(noting := self._background.spawn(self.keep_trying(step)))
        noting.add_done_callback(noted)

    async def wait_for_notes(self, caller: str) -> None:
        """Until then, a run that has ended here can look in the store as if it were going. Raises StoreError."""
        for run in list(self._unstored):
            try:
                await self.store_what_is_left_of(run)
            except StoreError as error:
                if not error.is_full:  # That one run has no room is no reason to refuse another.
                    raise
        if caller in self._notes:
            await asyncio.wait(self._notes[caller], timeout=_NOTES_WAIT_S)
