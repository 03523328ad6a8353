"""One run, from admission to its result. It has a task of its own, so that a caller who leaves cuts nothing short."""

import asyncio
import logging
from contextlib import nullcontext, suppress

from callsheet.core.problems import Problem, RunEnded, code_too_large
from callsheet.core.request import JobLeg, Result, RunRequest
from callsheet.core.tasks import describe_bug
from callsheet.records import cancels
from callsheet.records.journal import Conflict, Journal, Superseded
from callsheet.rules.repeats import RUNNING_COUNTS_AFTER_S
from callsheet.runs import config_changes, saved_programs, telemetry, undoing
from callsheet.runs.context import Services, new_context
from callsheet.runs.history_keeper import HistoryKeeper
from callsheet.runs.passes import Passes
from callsheet.runs.planning import Planning
from callsheet.runs.program_pass import Ending
from callsheet.runs.refusals import CANCELLED, STOPPED, SUPERSEDED
from callsheet.runs.report import Report
from callsheet.runs.result import Finish
from callsheet.runs.resuming import claim_record
from callsheet.store.base import StoreError
from callsheet_connectors.tasks import TaskOwner
from callsheet_sandbox.pool import NoWorker
from callsheet_sandbox.sandbox import crashed
from callsheet_sandbox.seam import Overloaded

logger = logging.getLogger(__name__)

LISTEN_AFTER_CANCEL_S = 2

_STORE_EVERY_S = 1
_REPLY_FIRST_S = 0.003


class Run:
    def __init__(self, asked: RunRequest, services: Services, owner: TaskOwner) -> None:
        self.asked = asked
        self._services, self._owner = services.for_run_of(asked.caller), owner
        self._context = new_context(asked, self._services)
        self._release_directory = services.directories.hold(self._services.directory)
        self.log = self._context.log
        self.id = self.log.summary.run
        self._history = HistoryKeeper()
        self._passes: Passes | None = None
        self._cancel_listening: asyncio.TimerHandle | None = None
        self._storing = asyncio.get_running_loop().call_later(_STORE_EVERY_S, self._store_progress)
        services.live_runs.running[self.id] += 1
        self.over: asyncio.Future[None] = asyncio.get_running_loop().create_future()  # late answers included
        self.task = owner.spawn(self._live())

    @property
    def journal(self) -> Journal:
        return self._context.journal

    @property
    def report(self) -> Report:
        return self._context.report

    def progress(self) -> str:
        return self.log.progress(self.journal.sent["applied"])

    def outlive_request(self) -> None:
        """The request has been answered, so its cancel no longer stops this run."""
        self.asked = self._context.asked = self._context.asked.replaced(cancel_key=None)

    def become_job(self) -> None:
        """Make it the first leg of a job of the same id. This leg keeps the limits that it began with."""
        self.asked = self.asked.replaced(job=JobLeg(self.id), may_pause=False)
        self._context.asked = self._context.asked.replaced(job=self.asked.job, may_pause=False)
        self.log.summary.is_job = True

    def stop(self, problem: Problem) -> None:
        """Stop the program, and wait for its sent writes as after any failure."""
        self._context.deadline.stop(problem)

    def follow_config(self) -> None:
        """Call it when another config has come into force."""
        if (problem := config_changes.reason_to_stop(self._context)) is not None:
            self.stop(problem)

    def cancel(self, problem: Problem = CANCELLED) -> None:
        """Stop the program. Its sent writes get a moment to be answered, and then the cancel is passed on."""
        self._context.deadline.stop(problem)
        if self._cancel_listening is None and not self.over.done():
            self._cancel_listening = asyncio.get_running_loop().call_later(LISTEN_AFTER_CANCEL_S, self._stop_listening)

    def _stop_listening(self) -> None:
        if self._passes is not None:
            self._passes.stop_listening()

    async def _live(self) -> Result:
        with telemetry.run_span(self.log.summary):
            ending = await self._ending()
            unanswered = () if self._passes is None else await self._passes.wind_down()
            finish = Finish(self._context, unanswered)
            result = await finish.result(ending)
        if unanswered and self._passes is not None:
            self._owner.spawn(self._take_late_answers(self._passes))
        else:
            self._close(is_stored=finish.is_stored)
        self._services.observer.run_ended(self.log.summary)
        return result

    async def _ending(self) -> Ending:
        try:
            return await self._execute()
        except RunEnded as ended:
            report = self._context.report
            report.run_to_resume = report.run_to_resume or ended.run
            return ended.problem
        except Overloaded as error:
            if self._passes is None:
                self._context.report.run_to_resume = self.asked.resume
            return Problem("overloaded", str(error), retry_after_ms=error.retry_after_ms)
        except NoWorker as error:
            return crashed(str(error))
        except Exception as bug:
            logger.error("%s", describe_bug(bug))
            return Problem("internal_error", describe_bug(bug))

    async def _execute(self) -> Ending:
        size, limit = self.log.summary.code_bytes, self._services.settings.limits.max_code_bytes
        if size > limit:
            return code_too_large(size, limit)
        async with self._context.deadline.guard():  # Its clock has not started, so only a cancel ends this wait.
            await self._services.directory.recall()
            await saved_programs.check_name(self._context)
            sandbox = await self._context.acquire_sandbox()
        try:
            self._context.deadline.start()
            if (earlier := self.asked.earlier_run) is not None:
                await self._claim(earlier)
                await undoing.prepare_again_if_unplanned(self._context)
            elif self.asked.undo is not None:
                async with self._context.deadline.guard():
                    await undoing.prepare(self._context, self.asked.undo)
            self._record_job()
        finally:
            self._passes = Passes(self._context, sandbox)
        return await Planning(self._context, self._passes).play()

    async def _claim(self, earlier: str) -> None:
        context, directory = self._context, self._services.directory
        try:
            # A cancel does not cut a later leg's claim short, since only this run can then end the job's record.
            async with nullcontext() if earlier == self.id else context.deadline.guard():
                claimed = await claim_record(context, earlier)
        except RunEnded as ended:
            if ended.problem.code != "deadline_exceeded":
                raise
            message = "The deadline passed while this run waited for the store, or for the answer to an earlier write."
            if self.asked.continuation is not None:
                message = "Its writes so far stand, but it did not go on, since the store did not answer in time."
                raise RunEnded(Problem("unavailable", message, retry_after_ms=1000), run=earlier) from None
            hint = f'Nothing was run. Call execute_code with resume: "{earlier}" again.'
            raise RunEnded(ended.problem.replaced(message=message, hints=(hint,)), run=earlier) from None
        claimed.asked, self._context = claimed.asked.replaced(cancel_key=self.asked.cancel_key), claimed
        claimed.touch_record()
        async with context.deadline.guard():
            await directory.settle(directory.connectors)  # The record has exact names, and the code may not.

    def _record_job(self) -> None:
        """A job has a record from its start, so that it can go on elsewhere even if it only reads."""
        if self.asked.job is not None and not self.journal.is_open:
            self._context.open_record()
            self.journal.flush_soon()

    async def _take_late_answers(self, passes: Passes) -> None:
        await passes.take_late_answers()
        self.journal.set_fields(listening=None)
        self._close(is_stored=False)

    def _close(self, *, is_stored: bool) -> None:
        live_runs, journal = self._services.live_runs, self.journal
        for timer in filter(None, (self._storing, self._cancel_listening)):
            timer.cancel()
        self._context.deadline.close()
        self.over.set_result(None)
        self._release_directory()
        self._history.store_soon(self._context)
        if is_stored:
            live_runs.note_ended(self.id)
            is_logged_by_earlier_leg = self.asked.job is not None and self.asked.job.goes_on
            if not (journal.is_open or journal.is_announced or is_logged_by_earlier_leg):
                journal.flush_soon(_REPLY_FIRST_S)
            return

        async def store_end() -> None:
            with suppress(Superseded, Conflict):
                await journal.flush()
            live_runs.note_ended(self.id)

        self._services.background.spawn(live_runs.keep_trying(store_end, self.id))

    async def _stop_if_asked_to(self) -> None:
        with suppress(StoreError):
            if await cancels.is_cancelled(self._services.store, self.id):
                self.cancel(STOPPED)

    def _store_progress(self) -> None:
        """So that a long run shows in the run log while it lasts, and its record does not expire under it."""
        if self.journal.is_superseded:
            self.stop(SUPERSEDED)
        elif not self.journal.is_flushing:
            is_old = self.log.now_ms() / 1000 > RUNNING_COUNTS_AFTER_S - 2 * _STORE_EVERY_S
            if is_old and self.asked.earlier_run is None and self.asked.undo is None and not self.task.done():
                self._context.announce()
            self._context.touch_record()
            if self.journal.is_open or not self.asked.is_later_leg:  # Until then, the log is the earlier leg's.
                self.journal.flush_soon()
            self._history.store_soon(self._context)
            self._services.background.spawn(self._stop_if_asked_to(), is_optional=True)
        self._storing = asyncio.get_running_loop().call_later(_STORE_EVERY_S, self._store_progress)
