"""A run whose client can be asked only between requests, as in the stateless era.

A server that asks is in the middle of a call, so the run cannot end and be resumed: that could send a write twice. It
stays alive instead, and only its request leaves, with the question. The client's next request brings the answer to any
replica, and takes from the store the next question or the run's result.

Once its request has left, the run is unattended, and so counts as lost until its result has been delivered.

A client comes back only so often. Its last request has the run become a job, wherever that is, and leaves with its id.
"""

import asyncio
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from callsheet.core.policy import Caller
from callsheet.core.problems import Problem, quoted
from callsheet.core.request import Answer, Inquiry, Result, RunRequest
from callsheet.jobs.answers import refusal, result_from_record
from callsheet.jobs.registry import Jobs
from callsheet.records import cancels, deliveries, job_documents, questions
from callsheet.records.journal import Conflict, Superseded
from callsheet.rules.stops import cannot_resume
from callsheet.runs.context import Services
from callsheet.runs.delivery import Delivery
from callsheet.runs.question_board import POLL_S, QuestionBoard
from callsheet.runs.run import Run
from callsheet.store.base import StoreError
from callsheet_connectors import clock

_LONGEST_OUTAGE_S = 10
_GATEWAY_GONE = Problem("interrupted", "The run's gateway stopped while a server's question was being answered.")


class FirstRequest(Delivery):
    def __init__(
        self, asked: RunRequest, services: Services, start: Callable[[RunRequest], Run], adopt: Callable[[Run], None]
    ) -> None:
        """`adopt` makes a job of a run that is under way."""
        self._adopt = adopt
        self._caller, self._has_left = asked.caller, False
        self._has_question: asyncio.Future[Any] = asyncio.get_running_loop().create_future()
        board = QuestionBoard(services, self._caller, self._note_question, self._become_job)
        super().__init__(start(asked.replaced(relay=board.relay)), services)

    async def result(self) -> Result:
        try:
            await asyncio.wait([self.run.task, self._has_question], return_when=asyncio.FIRST_COMPLETED)
            while not self.run.task.done():
                with suppress(StoreError):
                    standing = await questions.standing_of(self._services.store, self.run.id, self._caller)
                    if standing is not None and standing.open:
                        self._leave()
                        return _inquiring(self.run.id, standing)
                await asyncio.wait([self.run.task], timeout=POLL_S)
        except asyncio.CancelledError:
            self.abandon()
            raise
        return await super().result()

    def set_delivered(self, is_delivered: bool) -> None:
        if self._has_left and not is_delivered:  # The question never arrived, so no answer will.
            self.run.cancel()
        if not (self._has_left and is_delivered):
            super().set_delivered(is_delivered)

    async def _note_question(self, question_id: str) -> None:
        if not self._has_question.done():
            self._has_question.set_result(None)

    def _become_job(self) -> None:
        if self.run.asked.job is None and not self.run.task.done():
            self._adopt(self.run)

    def _leave(self) -> None:
        self._has_left = True
        self.run.journal.set_fields(unattended="1")
        self._services.live_runs.note_soon(self._caller.name, self._store_record)
        self.run.task.add_done_callback(lambda _: self._services.background.spawn(self._leave_result()))

    async def _store_record(self) -> None:
        with suppress(Superseded, Conflict):
            await self.run.journal.flush()

    async def _leave_result(self) -> None:
        services, run = self._services, self.run
        await services.live_runs.keep_trying(
            lambda: questions.leave_result(services.store, run.id, self._caller, run.task.result())
        )


class LaterRequest:
    """It brings answers. To a front end it is the same as a `Delivery`."""

    matters = True

    def __init__(self, run: str, caller: Caller, answers: Mapping[str, Answer], services: Services) -> None:
        self.answered: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._run, self._caller, self._answers, self._services = run, caller, answers, services
        self._standing: questions.Standing | None = None  # once the run is known to be this caller's
        self._is_delivered: bool | None = None

    def progress(self) -> str:
        return "The answer has been passed on."

    async def result(self) -> Result:
        try:
            return await self._result_through_outages()
        except asyncio.CancelledError:
            self.abandon()
            raise
        finally:
            self.answered.set_result(None)

    def abandon(self) -> None:
        self.set_delivered(False)

    def set_delivered(self, is_delivered: bool) -> None:
        """Once lost, it stays lost."""
        if self._is_delivered is not False and self._is_delivered is not is_delivered:
            self._is_delivered = is_delivered
            self._services.live_runs.note_soon(self._caller.name, self._note_delivery)

    async def _result_through_outages(self) -> Result:
        give_up_at = clock.monotonic() + _LONGEST_OUTAGE_S
        while True:
            try:
                if (result := await self._look()) is not None:
                    return result
                give_up_at = clock.monotonic() + _LONGEST_OUTAGE_S
            except StoreError as error:
                if clock.monotonic() > give_up_at:
                    problem = Problem.from_store(error, "What became of the run cannot be looked up just now.")
                    hint = f'Do not send the code afresh. Once the store is back, pass resume: "{self._run}".'
                    self._standing = None
                    return refusal(problem.hinting_first(hint), run=self._run)
            await asyncio.sleep(POLL_S / 2)

    async def _look(self) -> Result | None:
        """Raises StoreError."""
        store = self._services.store
        if self._answers:
            await questions.give_answers(store, self._run, self._caller, self._answers)
            self._answers = {}
        is_gone = self._standing is not None and not await store.is_alive(self._standing.process)
        standing = self._standing = await questions.standing_of(store, self._run, self._caller)
        if standing is None:
            message = f"These answers are for run {quoted(self._run)}, which is not yours or was over an hour ago."
            return refusal(cannot_resume("wrong_answers", message))
        if standing.result is not None:
            return standing.result
        if is_gone:
            return await result_from_record(store, self._run, _GATEWAY_GONE)
        return (
            await self._with_questions(standing) if standing.open and await store.is_alive(standing.process) else None
        )

    async def _with_questions(self, standing: questions.Standing) -> Result | None:
        return _inquiring(self._run, standing)

    async def _note_delivery(self) -> None:
        store, standing = self._services.store, self._standing
        if not self._is_delivered:
            if standing is not None or await questions.standing_of(store, self._run, self._caller):
                await cancels.note_cancel(store, self._run)
                await deliveries.note_for(store, self._run, is_delivered=False)
        elif standing is not None and (result := standing.result) is not None and result.pause is None:
            await deliveries.note_for(store, self._run, is_delivered=True, has_succeeded=result.ok)


class LastRequest(LaterRequest):
    """It can take no more questions, so it leaves with the id of the job that the run becomes."""

    def __init__(self, run: str, caller: Caller, services: Services, jobs: Jobs) -> None:
        super().__init__(run, caller, {}, services)
        self._jobs, self._has_job = jobs, False

    async def _with_questions(self, standing: questions.Standing) -> Result | None:
        is_stored = await job_documents.read(self._services.store, self._run) is not None  # for any replica to find
        if not is_stored or (job := await self._jobs.find(self._caller, self._run)) is None:
            await questions.ask_for_job(self._services.store, self._run, self._caller)
            return None
        self._has_job = True
        return self._jobs.answer_for(job, has_question=True)

    async def _note_delivery(self) -> None:
        if self._has_job and self._is_delivered:
            await deliveries.note_for(self._services.store, self._run, is_delivered=True)
        else:
            await super()._note_delivery()


def _inquiring(run: str, standing: questions.Standing) -> Result:
    return Result(True, "", is_final=False, inquiry=Inquiry(run, standing.open))
