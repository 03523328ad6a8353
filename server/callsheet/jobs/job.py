"""One job, while this process has it.

A job is a series of legs under one id. Each leg is an ordinary run on the job's record. A leg ends when the program
does, when a call needs a person, or when this gateway stops. After the last two, another leg goes on from the record.
"""

import asyncio
import json
from contextlib import suppress
from typing import Any

from callsheet.core.problems import Problem
from callsheet.core.request import JobLeg, Result, RunRequest
from callsheet.envelope.envelope import Contents, envelope_json
from callsheet.jobs.answers import refusal, result_from_record
from callsheet.jobs.document import JobDocument, TakenAway
from callsheet.records import approvals, cancels, deliveries
from callsheet.records.job_documents import NOBODY, Progress, StoredJob
from callsheet.records.log_shapes import stop_in
from callsheet.records.run_log import end_in_log
from callsheet.rules import receipts
from callsheet.rules.epoch import job_waits_after
from callsheet.runs.config_changes import CALLER_REMOVED
from callsheet.runs.context import Services
from callsheet.runs.run import Run
from callsheet.store.base import StoreError
from callsheet_connectors.tasks import TaskOwner

CANCELLED = Problem("cancelled", "The job was cancelled.")
INTERRUPTED = Problem("interrupted", "The job's gateway stopped before the job had ended.")

_LAPSED = Problem("approval_required", "The job's request for approval lapsed before anybody decided it.")
_STORE_EVERY_S = 1
_DECISION_POLL_S = 0.25
_RECORD_POLL_S = 0.02
_LONGEST_RECORD_WAIT_S = 5


class Job:
    def __init__(
        self, stored: StoredJob, asked: RunRequest, services: Services, owner: TaskOwner, begun: Run | None = None
    ) -> None:
        """`asked.job` says whether the job is new, or taken up from another process. `begun` is its first leg."""
        assert asked.job is not None
        self.id = stored.run
        self.is_registered = asyncio.Event()  # Any replica can then answer for it.
        self._asked, self._first_leg, self._services, self._owner = asked, asked.job, services, owner
        self._document = JobDocument(stored, services)
        self._may_move = stored.about.endpoint is not None
        self._run = self._begun = begun  # of the present leg, or the latest
        self._stop: Problem | None = None
        self._is_handing_over = False
        self._is_delivered: bool | None = None  # None until the transport has said
        self.task = owner.spawn(self._live())
        if asked.cancel_key is not None:
            services.background.spawn(self._watch_for_cancel(asked.cancel_key), is_optional=True)

    @property
    def snapshot(self) -> StoredJob:
        stored, run = self._document.latest, self._run
        if run is None or stored.state != "running" or _lacks_earlier_legs(run):
            return stored
        report, sent = run.report, run.journal.sent
        logs = max(list(report.logs), stored.progress.logs, key=len)  # A later leg writes the earlier lines again.
        answered = receipts.in_order({**sent, "unknown": sent["unknown"] - sent["sending"]})
        progress = Progress(answered, report.call_counts(), logs, run.progress(), report.logs_dropped)
        return stored.replaced(progress=progress)

    @property
    def is_held(self) -> bool:
        """Whether this replica is to go on saying that it has the job."""
        stored = self._document.latest
        return self.is_registered.is_set() and stored.state != "ended" and stored.process != NOBODY

    async def wait_until_it_can_be_found(self) -> None:
        """If its first answer is lost, a repeat can be stopped only once the job has a record."""
        await self.is_registered.wait()
        if self._asked.read_only or self._asked.resume is not None:
            return
        for _ in range(round(_LONGEST_RECORD_WAIT_S / _RECORD_POLL_S)):
            if self.task.done() or (self._run is not None and self._run.journal.has_been_stored):
                return
            await asyncio.wait([self.task], timeout=_RECORD_POLL_S)

    async def wait_for_change(self, timeout_s: float) -> None:
        events: list[asyncio.Future[Any]] = [self._document.changed, self.task]
        await asyncio.wait(events, timeout=timeout_s, return_when=asyncio.FIRST_COMPLETED)

    def set_delivered(self, is_delivered: bool) -> None:
        """Whoever has had a job's id can ask how it ended, so its first answer is the one that counts."""
        if self._is_delivered is not False and self._is_delivered is not is_delivered:
            self._is_delivered = is_delivered
            if self._run is not None:
                self._run.outlive_request()
            self._note_delivery_soon()

    def note_shown(self, log_lines: int) -> None:
        self._document.latest = self._document.latest.replaced(logs_shown=log_lines)

    def cancel(self, problem: Problem = CANCELLED) -> None:
        """Stop the program. Its sent writes get only a moment to be answered."""
        if self._stop is not CANCELLED:
            self._stop = problem
        if self._run is not None:
            self._run.cancel(problem)
        self._document.announce_change()

    def follow_config(self) -> None:
        if self._run is not None and not self._run.task.done():
            self._run.follow_config()
        elif not self._asked.caller.is_admitted:
            self.cancel(CALLER_REMOVED)

    def hand_over(self) -> None:
        """Stop the program, but let every sent write finish, so that the next replica finds none in doubt."""
        self._is_handing_over = True
        self._document.announce_change()

    async def _live(self) -> bool:
        """Gives whether the job's end was stored from here."""
        with suppress(TakenAway):
            result = await self._register() or await self._run_legs()
            if result is None:
                await self._let_go()
            else:
                await self._end(result)
                return True
        return False

    async def _register(self) -> Result | None:
        """Gives the job's result if it cannot begin."""
        try:
            if self._begun is not None:
                await self._services.live_runs.keep_trying(self._document.create)
            elif not self._first_leg.goes_on:
                await self._document.create()
        except StoreError as error:
            return refusal(Problem.from_store(error, "Nothing was run, since a job needs the store."))
        finally:
            self.is_registered.set()
        return None

    async def _run_legs(self) -> Result | None:
        """Gives None if the job is to go on elsewhere."""
        leg, document = self._first_leg, self._document
        while True:
            if document.latest.state == "waiting":
                if (problem := await self._wait_for_person()) is not None:
                    return await self._stop_between_legs(problem)
                held_epoch = self._run.journal.epoch.number if self._run else 0
                leg, self._run = JobLeg(self.id, goes_on=True, follows_decision=True, after_epoch=held_epoch), None
                await document.move_to(document.latest.replaced(state="running", result=None))
            run = await self._run_leg(leg)
            result = run.task.result()
            if run.journal.is_superseded:  # by another replica's leg, or by a resume that found this process silent
                return await self._stop_between_legs(INTERRUPTED)
            if _lacks_earlier_legs(run):  # Its envelope knows nothing of the job's writes.
                if result.code != "unavailable" or self._reason_to_stop is not None:
                    return await self._stop_between_legs(self._reason_to_stop or _problem_in(result))
                await asyncio.wait([document.changed], timeout=_STORE_EVERY_S)
            elif job_waits_after(result.code):
                await document.move_to(self.snapshot.replaced(state="waiting", result=result))
            elif result.code == "interrupted" and self._may_move and run.journal.is_open:
                await asyncio.wait([run.over])
                return None
            else:
                return result

    @property
    def _reason_to_stop(self) -> Problem | None:
        return self._stop or (INTERRUPTED if self._is_handing_over else None)

    async def _run_leg(self, leg: JobLeg) -> Run:
        """Gives the run once it has ended. Raises TakenAway."""
        asked = self._asked.replaced(job=leg)
        if leg.goes_on:
            asked = asked.replaced(code="", inputs_json="{}", resume=None, settle={}, overrides=(), undo=None)
            asked = asked.replaced(ask=None, continuation=None, cancel_key=None)
        run = self._run = self._begun or Run(asked, self._services, self._owner)
        self._begun = None
        if self._is_delivered is not None:
            run.outlive_request()
        if self._stop is not None:
            run.cancel(self._stop)
        self._owner.spawn(self._stop_for_hand_over(run))
        try:
            while not (await asyncio.wait([run.task], timeout=_STORE_EVERY_S))[0]:
                with suppress(StoreError):
                    await self._document.commit(self.snapshot)
        except TakenAway:
            run.cancel(INTERRUPTED)
            raise
        return run

    async def _stop_for_hand_over(self, run: Run) -> None:
        """A new job first gets as far as its record, since another replica has nothing else to go on from."""
        while not run.task.done():
            if self._is_handing_over and (run.journal.is_open or run.asked.is_later_leg):
                run.stop(INTERRUPTED)
                return
            timeout_s = _RECORD_POLL_S if self._is_handing_over else None
            events: list[asyncio.Future[Any]] = [self._document.changed, run.task]
            await asyncio.wait(events, timeout=timeout_s, return_when=asyncio.FIRST_COMPLETED)

    async def _wait_for_person(self) -> Problem | None:
        """Gives why the job cannot go on here, or None once the person has decided. Raises TakenAway."""
        store = self._services.store
        while self._reason_to_stop is None:
            with suppress(StoreError):
                await self._document.check_still_held()
                if await cancels.is_cancelled(store, self.id):
                    return CANCELLED
                is_open, verdict = await approvals.standing_of(store, self.id)
                if verdict is not None:
                    return None
                if not is_open:
                    await self._document.check_still_held()  # Another replica may just have taken the decision up.
                    return _LAPSED
            await asyncio.wait([self._document.changed], timeout=_DECISION_POLL_S)
        return self._reason_to_stop

    async def _stop_between_legs(self, problem: Problem) -> Result | None:
        """Gives None if the job is to go on elsewhere. Raises TakenAway."""
        if problem is INTERRUPTED and self._may_move:
            return None
        store = self._services.store
        try:
            await self._document.check_still_held()
            if problem.code == "cancelled" or problem is CALLER_REMOVED:
                await approvals.withdraw(store, self.id)
            if problem is not INTERRUPTED and problem is not _LAPSED:  # Those leave a log that says it waited.
                await end_in_log(store, self.id, problem.code, stop_in(problem))
            return await result_from_record(store, self.id, problem)
        except StoreError:
            hint = f'The store is down, so its receipts may be missing. Once it is back, pass resume: "{self.id}".'
            journal = self._run.journal if self._run else None
            known = receipts.receipts_of(journal.entries.values(), journal.epoch) if journal else []
            writes = receipts.counts_of(known) or self._document.latest.progress.writes
            contents = Contents(problem.hinting_first(hint), run=self.id, writes=writes, receipts=known)
            return Result(False, envelope_json(contents, 0), code=problem.code)

    async def _let_go(self) -> None:
        self._document.latest = self.snapshot.replaced(process=NOBODY)
        with suppress(StoreError):  # Then it is taken up once this process is gone.
            await self._document.commit(self._document.latest)
            await self._services.store.jobs.let_go(self.id)

    async def _end(self, result: Result) -> None:
        """Were this gateway killed before the end is stored, a replica would make the writes that the job has left."""
        entries = self._run.journal.entries.values() if self._run else ()
        has_left_none = result.ok and all(entry.status == "applied" for entry in entries if entry.is_write)
        ended = self.snapshot.replaced(state="ended", result=result)
        await self._document.move_to(ended, may_tell_first=has_left_none or not self._may_move)
        self._note_delivery_soon()
        with suppress(StoreError):
            await self._services.store.jobs.remove(self.id)

    def _note_delivery_soon(self) -> None:
        if self._is_delivered is not None:
            self._services.live_runs.note_soon(self._asked.caller.name, self._note_delivery)

    async def _note_delivery(self) -> None:
        """A cancel can cross the first answer and reach any replica, which must then find the job."""
        store, key, job = self._services.store, self._asked.cancel_key, self._document.latest
        if self._is_delivered and key and not await store.commit([cancels.unless_cancelled(key, self.id)]):
            self._is_delivered = False
        has_no_record = self._run is not None and not (self._run.journal.is_open or self._run.asked.is_later_leg)
        if job.state == "ended" and has_no_record:  # If its claim has landed after all, the agent has not heard so.
            self._is_delivered = False
        if self._run is not None:
            self._run.journal.set_fields({"delivered" if self._is_delivered else "lost": "1"})  # for a record to come
            await self._run.journal.wait_for_commit()
        has_succeeded = job.state == "ended" and job.result is not None and job.result.ok
        await deliveries.note_for(store, self.id, is_delivered=bool(self._is_delivered), has_succeeded=has_succeeded)

    async def _watch_for_cancel(self, key: str) -> None:
        """Until its first answer, a cancel of its request stops it, whichever replica receives that."""
        while self._is_delivered is None and not (await asyncio.wait([self.task], timeout=_DECISION_POLL_S))[0]:
            with suppress(StoreError):
                if await cancels.is_cancelled(self._services.store, key) and self._is_delivered is None:
                    self.cancel()
                    self.set_delivered(False)


def _lacks_earlier_legs(run: Run) -> bool:
    """Whether it is a later leg that has not taken the job's record over."""
    return run.asked.is_later_leg and not run.journal.is_open


def _problem_in(result: Result) -> Problem:
    return Problem.from_fields(json.loads(result.envelope_json)["error"])
