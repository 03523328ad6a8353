"""Starts jobs, answers for them wherever they run, and takes up those that another replica has left."""

import asyncio
from collections import deque
from contextlib import suppress

from callsheet.core.policy import Caller
from callsheet.core.problems import CallRefused, Problem, quoted
from callsheet.core.request import Elicitation, Inquiry, JobLeg, Result, RunRequest, WaitRequest
from callsheet.core.tasks import ErrorLog
from callsheet.jobs.answers import answer_of, listing_of, result_from_record
from callsheet.jobs.job import CANCELLED, INTERRUPTED, Job
from callsheet.records import approvals, cancels, deliveries, job_documents
from callsheet.records.job_documents import NOBODY, About, StoredJob
from callsheet.records.record import fields_of, may_lack_writes, note_gone_back, successor_of
from callsheet.records.run_log import end_in_log
from callsheet.runs.context import Services, new_run_id
from callsheet.runs.question_board import QuestionBoard, open_questions, put_to_person
from callsheet.runs.refusals import GONE_BACK
from callsheet.runs.run import Run
from callsheet.store.base import StoreError
from callsheet_connectors import clock
from callsheet_connectors.tasks import TaskOwner

_POLL_S = 0.25
_TEND_EVERY_S = 1
_QUIET_TICKS_AFTER_OUTAGE = 3
_QUEUE_OFFERS_WITHIN_S = 8
_MAX_ENDED_LISTED = 20
_MAX_ENDED_REMEMBERED = 10_000
_OVERLOADED_RETRY_MS = 10_000


class Jobs:
    def __init__(self, services: Services, endpoint: str | None) -> None:
        """`endpoint` names the HTTP endpoint that this gateway is a replica of. With None, its jobs end with it."""
        self.tasks = TaskOwner(ErrorLog())
        self._services, self._store, self._endpoint = services, services.store, endpoint
        self._here: dict[str, Job] = {}
        self._ended_here: deque[str] = deque(maxlen=_MAX_ENDED_REMEMBERED)
        self._seen_unattended: dict[str, float] = {}  # with when, since the store's queue may have lost these jobs
        self._is_stopping = False
        if endpoint is not None:
            services.background.spawn(self._tend_forever(), is_optional=True)

    def count(self, state: str) -> int:
        return sum(job.snapshot.state == state for job in self._here.values())

    async def start(self, asked: RunRequest) -> Job:
        """Raises CallRefused."""
        caller, limit = asked.caller, self._services.live.settings.limits.max_jobs
        if limit == 0:
            hint = "Send it without `background`, and split the work if it is too large for one run."
            raise CallRefused(Problem("invalid_args", "Jobs are turned off (limits.maxJobs is 0).", hints=(hint,)))
        try:
            listed = [await self._as_it_stands(job) for job in await job_documents.of_caller(self._store, caller, 0)]
        except StoreError as error:
            raise CallRefused(Problem.from_store(error, "Nothing was run, since a job needs the store.")) from None
        latest = {job.run: job for job in listed} | {run: job.snapshot for run, job in self._here.items()}
        open_jobs = [run for run, job in latest.items() if job.state != "ended" and caller.owns(job.about)]
        if len(set(open_jobs) - {asked.resume}) >= limit:
            message = f"You have {limit} jobs already (limits.maxJobs). Nothing was run."
            hint = "Wait for one to end, or cancel one. wait_for_run with no `run` lists them."
            raise CallRefused(Problem("overloaded", message, hints=(hint,), retry_after_ms=_OVERLOADED_RETRY_MS))
        stored = self._new_document(new_run_id(asked.earlier_run), asked)
        leg = JobLeg(stored.run)
        return self._keep(stored, asked.replaced(job=leg, may_pause=False))

    def adopt(self, run: Run) -> None:
        """Make a job of a run that is under way. It is never refused, since the run may be in the middle of a write."""
        run.become_job()
        self._keep(self._new_document(run.id, run.asked), run.asked, run)

    def _new_document(self, run: str, asked: RunRequest) -> StoredJob:
        caller = asked.caller
        about = About(caller.name, clock.now(), asked.read_only, asked.timeout_ms, self._endpoint, caller.scope)
        return StoredJob(run, about, "running", self._store.process_id)

    async def find(self, caller: Caller, run: str) -> StoredJob | None:
        """One of this caller's jobs, as it stands now. Raises StoreError."""
        shown = None
        if run in self._here:
            with suppress(StoreError):  # Another replica may have answered for it.
                shown = await self._store.get("job", run, "logs_shown")
        if (here := self._here.get(run)) is not None:
            job: StoredJob | None = _with_logs_shown(here.snapshot, None if shown is None else int(shown))
        else:
            job = await job_documents.read(self._store, run)
        return await self._as_it_stands(job) if job is not None and caller.owns(job.about) else None

    async def of_caller(self, caller: Caller) -> list[StoredJob]:
        """All that are open, and the latest that have ended. Raises StoreError."""
        listed = await job_documents.of_caller(self._store, caller, _MAX_ENDED_LISTED)
        return [await self.find(caller, job.run) or job for job in listed]

    def progress_of(self, caller: Caller, run: str) -> str:
        job = self._here[run].snapshot if run in self._here else None
        return job.progress.text if job and caller.owns(job.about) else "Waiting for the job."

    async def wait(
        self, caller: Caller, asked: WaitRequest, *, is_shown: bool = True, may_inquire: bool = True
    ) -> Result:
        """Without `may_inquire`, the answer only says that a question is open. Raises CallRefused."""
        try:
            if asked.run is None:
                return listing_of(await self.of_caller(caller))
            job, questions = await self._wait_for(caller, asked.run, asked)
        except StoreError as error:
            raise CallRefused(Problem.from_store(error, "The job cannot be looked up just now.")) from None
        if (here := self._here.get(job.run)) is not None:  # Another wait may have answered a moment ago.
            job = _with_logs_shown(job, here.snapshot.logs_shown)
        if questions and may_inquire:
            return Result(True, "", is_final=False, inquiry=Inquiry(job.run, questions))
        if is_shown:
            await self._note_shown(job)
        return self.answer_for(job, has_question=bool(questions))

    async def note_asked_about(self, caller: Caller, run: str) -> None:
        """Whoever asks has the job's id, even if the answer that gave it was never known to arrive."""
        with suppress(StoreError):
            latest, delivered = await fields_of(self._store, run, "run", "delivered")
            job = await self.find(caller, run) if latest and not delivered else None
            if job is not None and job.state != "ended":
                await deliveries.note_for(self._store, run, is_delivered=True)

    def answer_for(self, job: StoredJob, *, has_question: bool = False) -> Result:
        max_bytes = self._services.live.settings.limits.max_output_bytes
        return answer_of(job, self._services.page_url, max_bytes, has_question=has_question)

    async def cancel(self, run: str) -> None:
        """Raises StoreError."""
        if run in self._here:
            self._here[run].cancel()
            with suppress(StoreError):  # so that it stays cancelled if this gateway dies first
                await cancels.note_cancel(self._store, run)
        else:
            await cancels.note_cancel(self._store, run)

    def follow_config(self) -> None:
        for job in self._here.values():
            job.follow_config()

    def hand_over_all(self) -> None:
        self._is_stopping = True
        for job in self._here.values():
            job.hand_over()

    def interrupt_all(self) -> None:
        self._is_stopping = True
        for job in self._here.values():
            job.cancel(INTERRUPTED)

    async def _wait_for(self, caller: Caller, run: str, asked: WaitRequest) -> tuple[StoredJob, dict[str, Elicitation]]:
        """The job, and any questions of its servers that must go back with the answer."""
        longest_ms = self._services.live.settings.limits.wait_ms
        give_up_at = clock.monotonic() + min(asked.wait_ms or longest_ms, longest_ms) / 1000
        job = await self._required(caller, run)
        if asked.cancel and job.state != "ended":
            await self.cancel(run)
        # A job that waits for a person says so at once, unless that is settled or the agent means to wait for it.
        is_old_news = job.state == "waiting" and (asked.wait_ms or asked.cancel or await self._is_decided(run))
        known_pause = job.result if is_old_news else None
        while (left_s := give_up_at - clock.monotonic()) > 0 and not self._is_stopping:
            if job.state == "running":
                known_pause = None
            elif job.state == "ended" or (job.result != known_pause and not asked.cancel):
                break
            if modes := asked.question_modes if job.state == "running" and not asked.cancel else None:
                left_s = min(left_s, _POLL_S)
                if asked.relay is not None:
                    await put_to_person(self._store, run, caller, modes, asked.relay)
                elif questions := await open_questions(self._store, run, caller, modes):
                    return job, questions
            if (here := self._here.get(run)) is None:
                await asyncio.sleep(min(left_s, _POLL_S))
            elif here.snapshot.state == job.state:
                await here.wait_for_change(left_s)
            job = await self._required(caller, run)
        return job, {}

    async def _is_decided(self, run: str) -> bool:
        with suppress(StoreError):
            is_open, _ = await approvals.standing_of(self._store, run)
            return not is_open
        return False

    async def _required(self, caller: Caller, run: str) -> StoredJob:
        if (job := await self.find(caller, run)) is None:
            message = f"There is no job {quoted(run)}. A job's answer lasts a day, and belongs to its caller."
            hint = "Call wait_for_run with no `run` to list your jobs. Only a run with background: true is a job."
            raise CallRefused(Problem("not_found", message, hints=(hint,)))
        return job

    async def _note_shown(self, job: StoredJob) -> None:
        lines = max(len(job.progress.logs), job.logs_shown or 0)
        if job.state != "ended" and lines != job.logs_shown:
            if job.run in self._here:
                self._here[job.run].note_shown(lines)
            with suppress(StoreError):
                await self._store.commit([job_documents.shown(job.run, lines)])

    async def _as_it_stands(self, job: StoredJob) -> StoredJob:
        """A job whose gateway is gone has ended, unless another is to take it up."""
        if job.state == "ended" or job.run in self._here or await self._is_attended(job):
            return job
        if (problem := await self._why_not_taken_up(job)) is None:
            if job.about.endpoint == self._endpoint:
                self._seen_unattended.setdefault(job.run, clock.monotonic())
            return job
        if problem is not INTERRUPTED:
            await approvals.withdraw(self._store, job.run)
            await end_in_log(self._store, job.run, problem.code)
        ended = job.replaced(state="ended", result=await result_from_record(self._store, job.run, problem))
        if await self._store.commit(job_documents.updated(ended, from_process=job.process, from_state=job.state)):
            return ended
        return (
            await job_documents.read(self._store, job.run) or ended
        )  # Its gateway stored the real end just before it went.

    async def _why_not_taken_up(self, job: StoredJob) -> Problem | None:
        if await self._has_gone_back(job):
            return GONE_BACK
        if job.about.endpoint is None or await successor_of(self._store, job.run):
            return INTERRUPTED
        # Another endpoint may never come back, so a cancel cannot wait for it.
        if job.about.endpoint != self._endpoint and await cancels.is_cancelled(self._store, job.run):
            return CANCELLED
        return None

    async def _has_gone_back(self, job: StoredJob) -> bool:
        """For a job that is stored as open, and that nobody runs. It may have gone on since, or even have ended."""
        if job.run in self._ended_here and await self._store.get("job", job.run, "state") != "ended":
            await note_gone_back(self._store, job.run)
            return True
        return await may_lack_writes(self._store, job.run)

    async def _is_attended(self, job: StoredJob) -> bool:
        """For a job that is not here. One that this process has dropped must not look attended for ever."""
        return job.process not in (NOBODY, self._store.process_id) and await self._store.is_alive(job.process)

    def _keep(self, stored: StoredJob, asked: RunRequest, begun: Run | None = None) -> Job:
        relay = QuestionBoard(self._services, asked.caller).relay  # Whichever request waits for it can ask.
        asked = asked.replaced(relay=relay)
        job = self._here[stored.run] = Job(stored.replaced(stored_at=None), asked, self._services, self.tasks, begun)
        job.task.add_done_callback(lambda _: self._drop(job))
        if self._is_stopping:  # Its request, or its claim, was under way when this replica was told to stop.
            job.hand_over()
        return job

    def _drop(self, job: Job) -> None:
        del self._here[job.id]
        if not job.task.cancelled() and job.task.exception() is None and job.task.result():
            self._ended_here.append(job.id)

    async def _tend_forever(self) -> None:
        """After an outage every replica looks gone, and must get a moment to say otherwise or to store a job's end."""
        quiet_ticks = 0
        while True:
            try:
                await self._store.jobs.hold([run for run, job in self._here.items() if job.is_held])
                offered = [] if self._is_stopping else [*await self._store.jobs.unattended(), *self._long_unattended()]
                for run in () if quiet_ticks else offered:
                    await self._take_up(run)
                quiet_ticks = max(quiet_ticks - 1, 0)
            except StoreError:
                quiet_ticks = _QUIET_TICKS_AFTER_OUTAGE
            await asyncio.sleep(_TEND_EVERY_S)

    def _long_unattended(self) -> list[str]:
        runs = [run for run, at in self._seen_unattended.items() if clock.monotonic() - at > _QUEUE_OFFERS_WITHIN_S]
        for run in runs:
            del self._seen_unattended[run]
        return runs

    async def _take_up(self, run: str) -> None:
        """Of several replicas that try, the job's document lets one through. Its record then fences out the old one."""
        if run in self._here:
            return
        job = await job_documents.read(self._store, run)
        if job is None or job.state == "ended":
            await self._store.jobs.remove(run)
            return
        if job.about.endpoint != self._endpoint or await self._is_attended(job):
            return
        if await self._has_gone_back(job):
            await self._as_it_stands(job)
            return
        taken = job.replaced(process=self._store.process_id)
        caller = Caller(job.about.caller, self._services.live)
        is_admitted = caller.is_admitted
        if not is_admitted:
            problem = Problem("denied", "The job's caller is no longer in the config, so the job was not taken up.")
            taken = taken.replaced(state="ended", result=await result_from_record(self._store, run, problem))
        await self._store.announce()
        claim = job_documents.updated(taken, from_process=job.process, from_state=job.state)
        if self._is_stopping or not await self._store.commit(claim):
            return
        if is_admitted:
            about, leg = job.about, JobLeg(run, goes_on=True)
            asked = RunRequest(caller, "", timeout_ms=about.timeout_ms, read_only=about.read_only, job=leg)
            # What its client can show is not on record. A question that nobody shows lapses.
            self._keep(taken, asked.replaced(question_modes=frozenset({"form", "url"})))


def _with_logs_shown(job: StoredJob, lines: int | None) -> StoredJob:
    return job if lines is None else job.replaced(logs_shown=max(lines, job.logs_shown or 0))
