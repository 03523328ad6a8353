"""Follows a run's envelope to the client. The run itself knows nothing of requests, so it can outlive one."""

import asyncio
from contextlib import suppress
from typing import Any, Protocol

from callsheet.core.request import Result
from callsheet.records import cancels, deliveries
from callsheet.runs.context import Services
from callsheet.runs.run import Run
from callsheet.store.base import StoreError

_CANCEL_POLL_S = 0.25


class Pending(Protocol):
    """A request that has begun. A front end awaits `result`, and must then say whether that reached the client."""

    @property
    def answered(self) -> asyncio.Future[Any]: ...

    @property
    def matters(self) -> bool: ...

    def progress(self) -> str: ...

    async def result(self) -> Result: ...

    def abandon(self) -> None: ...

    def set_delivered(self, is_delivered: bool) -> None: ...


class Delivery:
    """What is pending for a run that lives inside its request."""

    def __init__(self, run: Run, services: Services) -> None:
        self.run, self.answered = run, run.task
        self._services, self._cancel_key = services, run.asked.cancel_key
        self._is_delivered: bool | None = None
        if self._cancel_key is not None:
            services.background.spawn(self._watch_for_cancel(self._cancel_key), is_optional=True)

    @property
    def matters(self) -> bool:
        """Whether a later run would act differently if this envelope turned out to be lost."""
        return self.run.journal.is_open or self.run.journal.is_announced

    def progress(self) -> str:
        return self.run.progress()

    async def result(self) -> Result:
        """If the waiter is cancelled, the run is too, and counts as lost."""
        try:
            result = await asyncio.shield(self.run.task)
        except asyncio.CancelledError:
            self.abandon()
            raise
        if result.pause is not None:
            # If the client never comes back with its answers, nobody has heard of the writes made so far.
            self.set_delivered(False)
        return result

    def abandon(self) -> None:
        """The client no longer waits for the result."""
        self.run.cancel()
        self.set_delivered(False)

    def set_delivered(self, is_delivered: bool) -> None:
        """Say whether the envelope reached the client. Once lost, it stays lost."""
        if self._is_delivered is False or self._is_delivered is is_delivered:
            return
        self._is_delivered = is_delivered
        self._note_soon()
        if not self.run.task.done():  # It may yet claim a record.
            self.run.task.add_done_callback(lambda _: self._note_soon())

    def _note_soon(self) -> None:
        if self.matters:
            self._services.live_runs.note_soon(self.run.asked.caller.name, self._note)

    async def _note(self) -> None:
        journal, store = self.run.journal, self._services.store
        if not self._is_delivered:
            journal.set_fields(lost="1")  # Its first commit may be still to come.
        await journal.wait_for_commit()
        if not self._is_delivered:
            await deliveries.note_lost(store, journal.listed)
        elif self.run.task.done():
            is_finished = self.run.log.summary.state == "ok" and not journal.sent["unknown"]
            await deliveries.note_delivered(store, journal.listed, is_finished=is_finished, cancel_key=self._cancel_key)

    async def _watch_for_cancel(self, key: str) -> None:
        """Any replica may be the one that receives the cancel. It marks the run as lost, and this stops it."""
        while not (await asyncio.wait([self.run.task], timeout=_CANCEL_POLL_S))[0]:
            with suppress(StoreError):
                if await cancels.is_cancelled(self._services.store, key):
                    self.abandon()
                    return
