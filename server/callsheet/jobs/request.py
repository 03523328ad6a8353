"""The request that starts a job. It waits for a while, and then leaves the job to go on without it."""

import asyncio

from callsheet.core.problems import CallRefused
from callsheet.core.request import Result, RunRequest, WaitRequest
from callsheet.jobs.answers import refusal
from callsheet.jobs.job import Job
from callsheet.jobs.registry import Jobs


class JobRequest:
    """To a front end it is the same as a `Delivery`."""

    def __init__(self, jobs: Jobs, asked: RunRequest, run: str, started: Job | None) -> None:
        """`started` is None if the request only meant to resume a job that is still going, and so waits for that."""
        self.run_id = run
        self.answered: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self.matters = started is not None
        self._jobs, self._caller, self._started = jobs, asked.caller, started
        self._asked = asked

    def progress(self) -> str:
        return self._jobs.progress_of(self._caller, self.run_id)

    async def result(self, wait_ms: int | None = None, *, as_a_task: bool = False) -> Result:
        """A client that gets a task does not wait, and is not shown this answer, so its console lines stay new."""
        try:
            if self._started is not None:
                await self._started.wait_until_it_can_be_found()
            return await self._answer(wait_ms, as_a_task)
        except asyncio.CancelledError:
            self.abandon()
            raise
        finally:
            self.answered.set_result(None)

    def abandon(self) -> None:
        """Before any answer this cancels the job. Afterwards the job goes on, but its id never arrived."""
        if self._started is not None and not self.answered.done():
            self._started.cancel()
        self.set_delivered(False)

    def set_delivered(self, is_delivered: bool) -> None:
        if self._started is not None:
            self._started.set_delivered(is_delivered)

    async def _answer(self, wait_ms: int | None, as_a_task: bool) -> Result:
        try:
            modes = frozenset[str]() if as_a_task else self._asked.question_modes
            asked = WaitRequest(self.run_id, 1 if as_a_task else wait_ms, question_modes=modes, relay=self._asked.relay)
            # The agent must have the job's id before a question can take the place of an answer.
            return await self._jobs.wait(self._caller, asked, is_shown=not as_a_task, may_inquire=False)
        except CallRefused as error:
            if self._started is not None:  # The store is down, and the agent must not take that for the job's failure.
                return self._jobs.answer_for(self._started.snapshot)
            return refusal(error.problem, run=self.run_id)
