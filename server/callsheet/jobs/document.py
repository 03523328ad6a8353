"""A job's document in the store, kept by the one process that has the job."""

import asyncio
import math

from callsheet.records import job_documents
from callsheet.records.job_documents import StoredJob
from callsheet.runs.context import Services
from callsheet.store.base import UNATTENDED_AFTER_S, StoreError
from callsheet_connectors import clock


class TakenAway(Exception):
    """Another replica has taken the job up, having found this one silent."""


class JobDocument:
    def __init__(self, stored: StoredJob, services: Services) -> None:
        self.latest = stored  # The store may not have it yet.
        self._stored_state: str = stored.state
        self._held_at = -math.inf  # when the store last showed that this process has the job
        self.changed: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._store, self._live_runs = services.store, services.live_runs

    def announce_change(self) -> None:
        self.changed.set_result(None)
        self.changed = asyncio.get_running_loop().create_future()

    async def create(self) -> None:
        """Raises StoreError."""
        job, began_at = self.latest, clock.monotonic()
        await self._store.announce()
        await self._store.commit(job_documents.created(job.run, job.about, job.process))
        self._held_at = began_at
        if job.about.endpoint is not None:
            await self._store.jobs.hold([job.run])

    async def move_to(self, job: StoredJob, *, may_tell_first: bool = True) -> None:
        """Store a new state, however long that takes. Raises TakenAway.

        In an outage, waiters here may be told first, unless another replica may have gone on with the job meanwhile.
        """
        is_shown = False

        async def store() -> None:
            nonlocal is_shown
            try:
                await self.commit(job)
            except StoreError:
                if may_tell_first and not is_shown:
                    await self._check_not_taken_meanwhile()
                    is_shown = True
                    self._show(job)
                raise

        await self._live_runs.keep_trying(store)
        self._show(job)

    async def _check_not_taken_meanwhile(self) -> None:
        """Raises TakenAway or StoreError."""
        if self.latest.about.endpoint is not None and clock.monotonic() - self._held_at > UNATTENDED_AFTER_S:
            await self.check_still_held()

    def _show(self, job: StoredJob) -> None:
        self.latest = job.replaced(logs_shown=self.latest.logs_shown)
        self.announce_change()

    async def commit(self, job: StoredJob) -> None:
        """Raises TakenAway or StoreError.

        It expects a state, since a commit that has timed out can still land, and must not undo a later one.
        """
        store, own, began_at = self._store, self._store.process_id, clock.monotonic()
        while not await store.commit(job_documents.updated(job, from_process=own, from_state=self._stored_state)):
            process, state = await store.get_many("job", job.run, ["process", "state"])
            if process not in (None, own):
                raise TakenAway
            if process is None:  # The store has lost the document, or never took it.
                await store.announce()
                await store.commit(job_documents.created(job.run, job.about, own))
            self._stored_state = state or "running"
        self._stored_state, self._held_at = job.state, began_at

    async def check_still_held(self) -> None:
        """Raises TakenAway or StoreError."""
        began_at = clock.monotonic()
        if await self._store.get("job", self.latest.run, "process") not in (None, self._store.process_id):
            raise TakenAway
        self._held_at = began_at
