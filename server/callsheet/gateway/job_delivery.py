"""Tells the lost-run guard whether the agent knows of a job.

An agent that has had the job's id can always ask how it ended. One that has not may send its request again, and the
guard must stop that. So a job counts as delivered by its first answer, and not by its envelope.
"""

from functools import partial

from callsheet.gateway.delivery import Delivery
from callsheet.records import cancel_notes, jobs
from callsheet.records.lookup import Step
from callsheet.runs.context import Services
from callsheet.runs.run import Run


class JobDelivery:
    def __init__(self, run: str, services: Services) -> None:
        self.is_delivered: bool | None = None  # None until the transport has said
        self._run, self._services = run, services
        self._of_leg: Delivery | None = None
        self._has_ended = False

    def follow(self, leg: Run) -> None:
        self._of_leg = Delivery(leg, self._services)
        self._pass_on()

    def set_delivered(self, is_delivered: bool) -> None:
        """Once lost, it stays lost."""
        if self.is_delivered is None and is_delivered and not self._has_ended:
            self._in_background(self._note_known)
        if self.is_delivered is not False:
            self.is_delivered = is_delivered
        self._pass_on()

    def note_ended(self) -> None:
        self._has_ended = True
        self._pass_on()

    def _in_background(self, step: Step) -> None:
        self._services.background.spawn(self._services.records.keep_trying(step), is_optional=True)

    async def _note_known(self) -> None:
        await self._services.store.commit([jobs.known_to_agent(self._run)])

    async def _note_for_late_cancel(self, key: str) -> None:
        """A cancel can cross the first answer and reach any replica, which must then find the job, written or not."""
        if not await self._services.store.commit([cancel_notes.unless_cancelled(key, wrote=self._run)]):
            self.set_delivered(False)

    def _pass_on(self) -> None:
        """While a delivered job lasts, the guard goes on seeing it as running."""
        if self._of_leg is not None and self.is_delivered is not None:
            if (key := self._of_leg.run.cancel_key) is not None and self.is_delivered:
                self._in_background(partial(self._note_for_late_cancel, key))
            self._of_leg.run.forget_cancel_key()
            if self._has_ended or not self.is_delivered:
                self._of_leg.set_delivered(self.is_delivered)
