"""One run, from admission to its result. It has a task of its own, so that a caller who leaves cuts nothing short."""

import asyncio
import logging
import secrets
import time

from callsheet.core.problems import Problem, RunEnded, quoted
from callsheet.core.request import Result, RunRequest
from callsheet.core.tasks import describe_bug
from callsheet.core.text import byte_length
from callsheet.records.journal import Journal
from callsheet.records.log_rows import Summary
from callsheet.records.run_log import RunLog
from callsheet.runs import telemetry
from callsheet.runs.broker import Broker
from callsheet.runs.context import Services
from callsheet.runs.deadline import Deadline
from callsheet.runs.finish import Closing, Ending
from callsheet.runs.report import Report
from callsheet.runs.resume import new_books, take_over
from callsheet.runs.scheduler import Scheduler
from callsheet_connectors.tasks import TaskOwner
from callsheet_sandbox.pool import NoWorker
from callsheet_sandbox.sandbox import Sandbox, crashed
from callsheet_sandbox.seam import Overloaded, Program, Request, Step

logger = logging.getLogger(__name__)

_LOG_EVERY_S = 1
_REPLY_FIRST_S = 0.003
_CANCELLED = Problem("cancelled", "The run was cancelled.")


class Run:
    def __init__(self, asked: RunRequest, services: Services, owner: TaskOwner) -> None:
        limit_ms = services.settings.limits.timeout_ms
        code_bytes = byte_length(asked.code) + (byte_length(asked.inputs_json) if asked.inputs_json != "{}" else 0)
        self.id = f"r_{secrets.token_hex(6)}"
        summary = Summary(
            self.id, asked.caller.name, services.store.process_id, time.time(), asked.read_only, code_bytes
        )
        self.log = RunLog(summary)
        self._asked, self._services = asked, services
        self._report = Report()
        self._deadline = Deadline(min(asked.timeout_ms or limit_ms, limit_ms), limit_ms)
        self._books = new_books(asked, services, self.log, self._deadline)
        self._broker: Broker | None = None
        self._logging = asyncio.get_running_loop().call_later(_LOG_EVERY_S, self._log_progress)
        self.task = owner.spawn(self._live())

    @property
    def journal(self) -> Journal:
        return self._books.journal

    def cancel(self, problem: Problem = _CANCELLED) -> None:
        self._deadline.stop(problem)

    async def _live(self) -> Result:
        with telemetry.run_span(self.log.summary):
            ending = await self._ending()
            self._logging.cancel()
            if self._broker is not None:
                await self._broker.wind_down()
                self._broker.warn_of_budgets()
            closing = Closing(self._asked, self._services, self._books, self.log, self._report)
            result = await closing.result(ending, self._deadline.spent_ms)
        if not self._books.journal.is_open:
            self._books.journal.flush_soon(_REPLY_FIRST_S)
        self._services.observer.run_ended(self.log.summary)
        return result

    async def _ending(self) -> Ending:
        try:
            return await self._execute()
        except RunEnded as ended:
            broker = self._broker
            if (
                ended.problem.code == "deadline_exceeded"
                and broker
                and broker.gate.held
                and self._books.replay.has_unmatched
            ):
                return broker.gate.mismatch()
            return ended.problem
        except Overloaded as error:
            return Problem("overloaded", str(error), retry_after_ms=error.retry_after_ms)
        except NoWorker as error:
            return crashed(str(error))
        except Exception as bug:
            logger.error("%s", describe_bug(bug))
            return Problem("internal_error", describe_bug(bug))

    async def _execute(self) -> Ending:
        size, limit = self.log.summary.code_bytes, self._services.settings.limits.max_code_bytes
        if size > limit:
            hint = "Have the program fetch its data, or keep the data with results.keep and pass the handle."
            message = f"The code and inputs are {size:,} bytes, over the limit of {limit:,} (limits.maxCodeBytes)."
            return Problem("code_too_large", message, hints=(hint,))
        async with self._deadline.guard():  # Its clock has not started, so only a cancel ends this wait.
            sandbox = await self._services.pool.acquire(self._asked.caller.name)
        try:
            await self._inherit()
            self._deadline.start(self._books.already_spent_ms)
            async with self._deadline.guard():
                return await self._drive(sandbox)
        finally:
            if self._broker is not None:
                self._broker.halt()  # Stopping a busy worker takes a moment, in which no queued write may go out.
            await self._services.pool.release(sandbox)
            self._report.logs, self._report.logs_dropped = sandbox.logs, sandbox.logs_dropped

    async def _inherit(self) -> None:
        asked, directory = self._asked, self._services.directory
        if earlier := asked.continuation.state.partition(".")[0] if asked.continuation else asked.resume:
            self._books = await take_over(earlier, asked, self._services, self.log, self._deadline)
            async with self._deadline.guard():
                await directory.settle(directory.connectors)  # The record has exact names, and the code may not.

    async def _drive(self, sandbox: Sandbox) -> Ending:
        asked, books, directory = self._asked, self._books, self._services.directory
        scheduler = Scheduler(books.replay, books.journal, self._deadline)
        broker = self._broker = Broker(asked, self._services, books, scheduler, self._deadline, self.log, self._report)
        sandbox.lost.add_done_callback(scheduler.wake)
        seed = books.journal.head.seed
        program = Program(asked.code, asked.inputs_json, seed, scheduler.clock, directory.names(), broker.max_requests)
        began = time.monotonic()
        step = await sandbox.start(program)
        while True:
            self._warn_of_listings(step)
            if step.outcome is not None:
                return step.outcome
            scheduler.clear_timers(step.cleared)
            for item in step.started:
                if isinstance(item, Request):
                    broker.issue(item)
                else:
                    scheduler.set_timer(item, began)
            broker.gate.review()
            books.journal.step_taken()
            while (delivery := scheduler.take()) is None:
                if sandbox.lost.done():
                    return sandbox.lost.result()
                if broker.is_stuck and not scheduler.has_timers:
                    return broker.gate.mismatch()
                broker.gate.review()
                await scheduler.wait()
            began = time.monotonic()
            step = await sandbox.deliver(*delivery, directory.names())

    def _warn_of_listings(self, step: Step) -> None:
        directory = self._services.directory
        for name in filter(None, map(directory.catalog.connectors.get, step.listed)):
            connector = directory.connectors[name]
            if (state := connector.status.state) != "ready" and (state == "starting" or connector.listing is None):
                message = f"{quoted(name)} is {state}, so its tools were listed only as far as they are known."
                self._report.warn("connector_starting", f"{message} await search({{connector}}) waits for them.")

    def _log_progress(self) -> None:
        """So that a long run shows in the run log while it lasts."""
        self._books.journal.flush_soon()
        self._logging = asyncio.get_running_loop().call_later(_LOG_EVERY_S, self._log_progress)
