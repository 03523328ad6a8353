"""One job, while this process has it.

A job is a series of legs under one id. Each leg is an ordinary run on the job's record. A leg ends when the program
does, when a call needs a person, or when this gateway stops. After the last two, another leg goes on from the record.
"""

import asyncio
from contextlib import suppress
from dataclasses import replace

from callsheet.core.problems import Problem
from callsheet.core.request import JobLeg, Result, RunRequest
from callsheet.gateway.delivery import Delivery
from callsheet.gateway.job_answers import refusal, result_from_record
from callsheet.records import approvals, cancel_notes, jobs
from callsheet.records.jobs import NOBODY, Progress, StoredJob
from callsheet.records.run_log import end_in_log
from callsheet.runs.context import Services
from callsheet.runs.run import Run
from callsheet.store.base import StoreError
from callsheet_connectors.tasks import TaskOwner

CANCELLED = Problem("cancelled", "The job was cancelled.")
INTERRUPTED = Problem("interrupted", "The job's gateway stopped before the job had ended.")

_STORE_EVERY_S = 1
_DECISION_POLL_S = 0.25


class TakenAway(Exception):
    """Another replica has taken the job up, having found this one silent."""


class Job:
    def __init__(self, stored: StoredJob, asked: RunRequest, services: Services, owner: TaskOwner) -> None:
        """`asked.job` says whether this is the job's first leg."""
        self.id = stored.run
        self.is_registered = asyncio.Event()  # Any replica can then answer for it.
        self.delivery: Delivery | None = None  # of the present leg
        self._stored, self._asked, self._services, self._owner = stored, asked, services, owner
        self._stop: Problem | None = None
        self._was_first_answer_delivered: bool | None = True if stored.logs_shown is not None else None
        self._changed: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self.task = owner.spawn(self._live())

    @property
    def snapshot(self) -> StoredJob:
        run = self.delivery.run if self.delivery else None
        if run is None or self._stored.state != "running":
            return self._stored
        log, report = run.log, run.report
        return replace(
            self._stored, progress=Progress(log.write_counts(), report.call_counts(), list(report.logs), log.progress())
        )

    @property
    def is_held(self) -> bool:
        """Whether this replica is to go on saying that it has the job."""
        return self.is_registered.is_set() and self._stored.state != "ended" and self._stored.process != NOBODY

    async def wait_for_change(self, timeout_s: float) -> None:
        await asyncio.wait([self._changed, self.task], timeout=timeout_s, return_when=asyncio.FIRST_COMPLETED)

    def note_shown(self, log_lines: int) -> None:
        self._stored = replace(self._stored, logs_shown=log_lines)

    def cancel(self, problem: Problem = CANCELLED) -> None:
        self._stop = self._stop if self._stop and self._stop.code == "cancelled" else problem
        if self.delivery is not None:
            self.delivery.run.cancel(problem)
        self._announce_change()

    def hand_over(self) -> None:
        """Stop the program, but let every sent write finish, so that the next replica finds none in doubt."""
        self._stop = self._stop or INTERRUPTED
        if self.delivery is not None:
            self.delivery.run.stop(INTERRUPTED)
        self._announce_change()

    def set_first_answer_delivered(self, is_delivered: bool) -> None:
        """An agent that never learned the job's id may send its request again, which the lost-run guard must stop."""
        if self._was_first_answer_delivered is not False:
            self._was_first_answer_delivered = is_delivered
        if self.delivery is not None:
            self.delivery.run.forget_cancel_key()
            if not is_delivered or self._stored.state == "ended":
                self.delivery.set_delivered(is_delivered)

    async def _live(self) -> None:
        with suppress(TakenAway):
            result = await self._register() or await self._run_legs()
            if result is None:
                await self._let_go()
            else:
                await self._end(result)

    async def _register(self) -> Result | None:
        """Gives the job's result if it cannot begin."""
        store, stored = self._services.store, self._stored
        try:
            if self._asked.job is not None and not self._asked.job.goes_on:
                await store.announce()
                await store.commit(jobs.created(self.id, stored.about, stored.process))
                if stored.about.endpoint is not None:
                    await store.jobs.hold([self.id])
        except StoreError as error:
            return refusal(Problem.from_store(error, "Nothing was run, since a job needs the store."))
        finally:
            self.is_registered.set()
        return None

    async def _run_legs(self) -> Result | None:
        """Gives None if the job is to go on elsewhere."""
        assert self._asked.job is not None
        leg, may_move = self._asked.job, self._stored.about.endpoint is not None
        while True:
            if self._stored.state == "waiting":
                if (ending := await self._wait_for_person()) is not None:
                    return None if ending is INTERRUPTED and may_move else await self._end_between_legs(ending)
                leg = JobLeg(self.id, goes_on=True, follows_decision=True)
                await self._store_state(replace(self._stored, state="running", result=None))
            run, result = await self._run_leg(leg)
            if run.journal.is_superseded:
                raise TakenAway
            if result.code == "interrupted" and may_move and run.journal.is_open:
                await run.over
                return None
            if result.code == "approval_required":
                await self._store_state(replace(self.snapshot, state="waiting", result=result))
            elif leg.goes_on and not run.journal.is_open and result.code in ("unavailable", "interrupted", "cancelled"):
                if self._stop is not None or result.code == "cancelled":  # The leg ended before it had the record.
                    stop = self._stop or CANCELLED
                    return None if stop is INTERRUPTED and may_move else await self._end_between_legs(stop)
                await asyncio.sleep(_STORE_EVERY_S)
            else:
                return result

    async def _run_leg(self, leg: JobLeg) -> tuple[Run, Result]:
        asked = replace(self._asked, job=leg)
        if leg.goes_on:
            asked = replace(asked, code="", inputs_json="{}", resume=None, settle={}, cancel_key=None)
        elif self._was_first_answer_delivered is not None:
            asked = replace(asked, cancel_key=None)
        run = Run(asked, self._services, self._owner)
        self.delivery = Delivery(run, self._services)
        if self._was_first_answer_delivered is False:
            self.delivery.set_delivered(False)
        if self._stop is not None:
            run.cancel(self._stop)
        while not (await asyncio.wait([run.task], timeout=_STORE_EVERY_S))[0]:
            with suppress(StoreError):
                try:
                    await self._commit(self.snapshot)
                except TakenAway:
                    run.cancel(INTERRUPTED)
                    raise
        return run, run.task.result()

    async def _wait_for_person(self) -> Problem | None:
        """Gives why the job cannot go on, or None once the person has decided."""
        store = self._services.store
        while self._stop is None:
            with suppress(StoreError):
                if await cancel_notes.is_cancelled(store, self.id):
                    return CANCELLED
                is_open, verdict = await approvals.standing_of(store, self.id)
                if verdict is not None:
                    return None
                if not is_open:
                    return Problem("approval_required", "The job's request for approval lapsed, or was taken over.")
                if await store.get("job", self.id, "process") != store.process_id:
                    raise TakenAway
            await asyncio.wait([self._changed], timeout=_DECISION_POLL_S)
        return self._stop

    async def _end_between_legs(self, problem: Problem) -> Result:
        store = self._services.store
        try:
            if problem.code == "cancelled":
                await approvals.withdraw(store, self.id)
                await end_in_log(store, self.id, problem.code)
            return await result_from_record(store, self.id, problem)
        except StoreError:
            return refusal(problem, run=self.id)

    async def _let_go(self) -> None:
        self._stored = replace(self.snapshot, process=NOBODY)
        with suppress(StoreError):  # Then it is taken up once this process is gone.
            await self._commit(self._stored)
            await self._services.store.jobs.let_go(self.id)

    async def _end(self, result: Result) -> None:
        self._stored = replace(self.snapshot, state="ended", result=result)
        if self.delivery is not None:
            is_first_answer_still_to_come = self._was_first_answer_delivered is None and not self._is_taken_up
            if not is_first_answer_still_to_come:
                self.delivery.set_delivered(bool(self._was_first_answer_delivered))
        await self._store_state(self._stored)
        with suppress(StoreError):
            await self._services.store.jobs.remove(self.id)

    @property
    def _is_taken_up(self) -> bool:
        return self._asked.job is not None and self._asked.job.goes_on

    async def _store_state(self, stored: StoredJob) -> None:
        """Waiters in this process hear of it after the first try, whether or not the store took it."""
        self._stored = stored
        try:
            await self._commit(stored)
        except StoreError:
            self._announce_change()
            await self._services.records.keep_trying(lambda: self._commit(stored))
        self._announce_change()

    async def _commit(self, stored: StoredJob) -> None:
        """Raises TakenAway or StoreError."""
        store = self._services.store
        if await store.commit(jobs.updated(stored, from_process=store.process_id)):
            return
        if await store.get("job", self.id, "process") is not None:
            raise TakenAway
        # The store has lost the document, or never took it.
        await store.commit(jobs.created(self.id, stored.about, store.process_id))
        await store.commit(jobs.updated(stored, from_process=store.process_id))

    def _announce_change(self) -> None:
        self._changed.set_result(None)
        self._changed = asyncio.get_running_loop().create_future()
