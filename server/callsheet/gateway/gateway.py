"""The connectors, the sandbox and the store, opened together. Every front end goes through this."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Coroutine, Mapping
from typing import Any

from callsheet.config.model import Config, Settings
from callsheet.config.per_caller import LOCAL
from callsheet.core.digests import digest_of
from callsheet.core.policy import Caller
from callsheet.core.problems import CallRefused, Problem
from callsheet.core.request import Answer, Continuation, Elicitation, Pause, Relay, Result, RunRequest, WaitRequest
from callsheet.core.tasks import ErrorLog
from callsheet.directory.search import Query, Search
from callsheet.directory.search_text import search_text
from callsheet.gateway.doctor import Checkup, check_up
from callsheet.gateway.idle_collection import collect_garbage_when_idle
from callsheet.gateway.inquiry import FirstRequest, LastRequest, LaterRequest
from callsheet.gateway.opening import Parts, Resources, open_resources
from callsheet.jobs.registry import Jobs
from callsheet.jobs.request import JobRequest
from callsheet.records import approvals, cancels, deliveries, questions
from callsheet.records.job_documents import StoredJob
from callsheet.records.live_runs import LiveRuns
from callsheet.records.record import fields_of
from callsheet.records.stored import decode
from callsheet.rules.plan import Plan
from callsheet.rules.stops import cannot_resume
from callsheet.runs.context import Services
from callsheet.runs.delivery import Delivery
from callsheet.runs.question_board import QuestionBoard, open_questions, put_to_person
from callsheet.runs.run import LISTEN_AFTER_CANCEL_S, Run
from callsheet.runs.telemetry import GuardedObserver, Observer
from callsheet.store.base import StoreError
from callsheet_connectors.tasks import TaskOwner
from callsheet_sandbox.pool import Pool
from callsheet_sandbox.seam import PoolLimits, PoolStats

_CLOSE_WAIT_S = LISTEN_AFTER_CANCEL_S + 1.5
_STOPPING = Problem("cancelled", "Callsheet is stopping.")


class Gateway:
    """Its parts are its own. A front end starts runs and searches, and reports what became of its requests."""

    def __init__(self, services: Services, endpoint: str | None) -> None:
        self.live = services.live
        self.local_caller = Caller(LOCAL, services.live, is_local=True)
        self._services = services
        self._runs: set[Run] = set()
        self._run_tasks = TaskOwner(ErrorLog())
        self._jobs = Jobs(services, endpoint)
        self.live.followers.append(self._follow_config)

    @property
    def settings(self) -> Settings:
        return self.live.settings

    @property
    def connector_names(self) -> list[str]:
        return [spec.name for spec in self.live.config.connectors]

    def in_background(self, work: Coroutine[Any, Any, None]) -> None:
        self._services.background.spawn(work, is_optional=True)

    def pool_stats(self) -> PoolStats:
        return self._services.pool.stats()

    def for_operator(self) -> Resources:
        """What the operator page reads and acts on."""
        services = self._services
        return Resources(self.live, services.store, services.directories, services.background, services.files)

    def count_jobs(self, state: str) -> int:
        return self._jobs.count(state)

    async def execute(self, asked: RunRequest) -> Delivery | JobRequest:
        """Begin a run or a job. A job that has ended resumes as a job, and one that is still going is waited for.

        Raises CallRefused.
        """
        earlier = None
        if asked.resume is not None and asked.continuation is None:
            with contextlib.suppress(StoreError):  # The run meets the same error, and explains it.
                earlier = await self._jobs.find(asked.caller, asked.resume)
        if earlier is not None and (earlier.state == "running" or (earlier.state == "waiting" and not asked.code)):
            if earlier.about.read_only:  # A plan's success must not be taken for that of its writes.
                message = f"Job {earlier.run} has not ended, so there is nothing to apply or resume. Nothing was run."
                hint = f'Call wait_for_run with run: "{earlier.run}" until it has ended, and then send this again.'
                raise CallRefused(cannot_resume("not_ended", message, hint, run=earlier.run))
            if asked.code or asked.settle:
                message = f"Job {earlier.run} has not ended, so it cannot be changed. Nothing was run."
                hint = f'Call wait_for_run with run: "{earlier.run}", and with cancel: true to stop it first.'
                raise CallRefused(cannot_resume("not_ended", message, hint, run=earlier.run))
            return JobRequest(self._jobs, asked, earlier.run, None)
        plan = await self._plan_to_apply(asked)
        if plan is not None and plan.needs_decision and asked.may_pause and asked.continuation is None:
            return self.begin(asked)  # It ends with the plan's one prompt, and the answer to that starts the job.
        needs_job = earlier is not None or (plan is not None and plan.needs_job)
        if asked.background or (needs_job and self.settings.limits.max_jobs > 0):
            job = await self._jobs.start(asked)
            return JobRequest(self._jobs, asked, job.id, job)
        return self.begin(asked)

    def go_on(self, run: str, caller: Caller, answers: Mapping[str, Answer]) -> LaterRequest:
        """For the request that follows one which left with a server's questions."""
        return LaterRequest(run, caller, answers, self._services)

    def go_on_as_job(self, run: str, caller: Caller) -> LaterRequest:
        """For a run with an open question that its client can no longer be asked."""
        return LastRequest(run, caller, self._services, self._jobs)

    async def go_on_unprompted(self, asked: RunRequest, pause: Pause) -> Delivery | JobRequest:
        """For a run whose client can no longer be prompted. A job waits for the person to decide elsewhere."""
        asked = asked.replaced(continuation=Continuation(pause.state, {}), may_pause=False)
        try:
            return await self.execute(asked.replaced(background=True))
        except CallRefused:  # With no room for a job, it ends with `approval_required`, and can be resumed.
            return self.begin(asked.replaced(question_modes=frozenset()))

    def question_board(self, caller: Caller, on_posted: Callable[[str], Awaitable[None]]) -> QuestionBoard:
        return QuestionBoard(self._services, caller, on_posted)

    async def open_questions(self, run: str, caller: Caller, modes: frozenset[str]) -> dict[str, Elicitation]:
        return await open_questions(self._services.store, run, caller, modes)

    async def put_to_person(self, run: str, caller: Caller, modes: frozenset[str], relay: Relay) -> None:
        await put_to_person(self._services.store, run, caller, modes, relay)

    async def answer_questions(self, run: str, caller: Caller, answers: Mapping[str, Answer | None]) -> None:
        """Raises CallRefused."""
        try:
            await questions.give_answers(self._services.store, run, caller, answers)
        except StoreError as error:
            raise CallRefused(Problem.from_store(error, "The answer could not be passed on.")) from None

    async def _plan_to_apply(self, asked: RunRequest) -> Plan | None:
        if (run := asked.earlier_run) is None:
            return None
        with contextlib.suppress(StoreError):  # The run meets the same error, and explains it.
            if (text := (await fields_of(self._services.store, run, "plan"))[0]) is not None:
                plan, (_, verdict) = decode(text, Plan), await approvals.standing_of(self._services.store, run)
                return plan.replaced(needs_decision=plan.needs_decision and verdict is None)
        return None

    async def wait_for_run(self, asked: WaitRequest, caller: Caller, *, may_inquire: bool = True) -> Result:
        """Raises CallRefused."""
        if asked.run is not None:
            await self._jobs.note_asked_about(caller, asked.run)
        return await self._jobs.wait(caller, asked, may_inquire=may_inquire)

    async def cancel_job(self, run: str, caller: Caller) -> None:
        """Ask it to stop, without waiting. Raises StoreError."""
        if await self._jobs.find(caller, run) is not None:
            await self._jobs.cancel(run)

    async def find_job(self, run: str, caller: Caller) -> StoredJob | None:
        """Raises StoreError."""
        return await self._jobs.find(caller, run)

    async def list_jobs(self, caller: Caller) -> list[StoredJob]:
        """Raises StoreError."""
        return await self._jobs.of_caller(caller)

    def progress_of_job(self, run: str, caller: Caller) -> str:
        return self._jobs.progress_of(caller, run)

    def begin(self, asked: RunRequest) -> Delivery:
        """Begin a run that lives inside its request."""
        if asked.question_modes and asked.relay is None:
            return FirstRequest(asked, self._services, self._start, self._adopt)
        return Delivery(self._start(asked), self._services)

    def _start(self, asked: RunRequest) -> Run:
        run = Run(asked, self._services, self._run_tasks)
        self._runs.add(run)
        run.over.add_done_callback(lambda _: self._runs.discard(run))
        return run

    def _adopt(self, run: Run) -> None:
        self._runs.discard(run)
        self._jobs.adopt(run)

    async def search(self, query: Query, caller: Caller) -> str:
        """Raises CallRefused."""
        directories = self._services.directories
        directories.start_those_that_wait()  # Their stored tools may be out of date.
        release = directories.hold(directory := directories.of(caller.name))
        try:
            search = Search(directory, caller.policy, await directories.shelves.of(caller.name))
            return await search_text(search, query, self.settings.limits.max_output_bytes)
        finally:
            release()

    async def confirm_sign_in(self, caller: Caller, code: str) -> str:
        """Gives the connector's name. Raises CallRefused."""
        from callsheet.gateway.sign_ins import SignIns  # which brings in the OAuth library

        return await SignIns(self.for_operator()).confirm(caller.name, code)

    async def check_up(self) -> Checkup:
        return await check_up(self._services.for_run_of(self.local_caller))

    async def announce_cancel(self, key: str) -> None:
        """Make a cancel count on every replica, whether its run is still going or has just answered."""
        with contextlib.suppress(StoreError):
            if (run := await cancels.note_cancel(self._services.store, key)) is not None:
                await deliveries.note_for(self._services.store, run, is_delivered=False)

    async def drain(self, timeout_s: float) -> None:
        await asyncio.gather(self._run_tasks.wait(timeout_s), self._jobs.tasks.wait(timeout_s))

    def hand_over_jobs(self) -> None:
        """Stop this replica's jobs so that another can take them up. `drain` waits for their sent writes."""
        self._jobs.hand_over_all()

    def cancel_all(self) -> None:
        for run in self._runs:
            run.cancel(_STOPPING)
        self._jobs.interrupt_all()

    async def close(self) -> None:
        self.cancel_all()
        await asyncio.gather(self._run_tasks.close(_CLOSE_WAIT_S), self._jobs.tasks.close(_CLOSE_WAIT_S))

    def _follow_config(self) -> None:
        self._services.pool.set_limits(_pool_limits(self.settings, is_endpoint=self._services.own_url is not None))
        for run in self._runs:
            run.follow_config()
        self._jobs.follow_config()


@contextlib.asynccontextmanager
async def open_gateway(
    config: Config,
    *,
    observer: Observer | None = None,
    own_url: str | None = None,
    may_wait: Collection[str] = (),
    parts: Parts | None = None,
) -> AsyncIterator[Gateway]:
    """`own_url` makes it an HTTP endpoint's. It waits for no connector. Raises ConfigError."""
    is_endpoint = own_url is not None
    async with contextlib.AsyncExitStack() as stack:
        limits = _pool_limits(config.settings, is_endpoint=is_endpoint)
        pool = parts.pool if parts else await stack.enter_async_context(Pool(limits))
        resources = await stack.enter_async_context(open_resources(config, own_url, may_wait=may_wait, parts=parts))
        store = resources.store
        services = Services(
            resources.live,
            store,
            resources.background,
            LiveRuns(resources.background),
            resources.directories,
            pool,
            GuardedObserver(observer) if observer else Observer(),
            own_url,
            resources.files,
        )
        gateway = Gateway(services, _endpoint_name(config) if is_endpoint else None)
        stack.push_async_callback(gateway.close)
        gateway.in_background(collect_garbage_when_idle(services.live_runs))
        yield gateway


def _endpoint_name(config: Config) -> str:
    """All who share a Redis are replicas of one endpoint. Those who share a user's SQLite can be of any project."""
    return "redis" if config.settings.store is not None else digest_of(str(config.path))


def _pool_limits(settings: Settings, *, is_endpoint: bool) -> PoolLimits:
    limits, http = settings.limits, settings.http
    has_many_callers = is_endpoint and http.has_several_callers
    runs = limits.max_concurrent_runs
    reserved = max(runs // 4, 1) if has_many_callers and runs > 1 else 0  # for callers other than the busiest
    return PoolLimits(
        memory_mb=limits.memory_mb,
        max_value_bytes=limits.max_result_bytes,
        max_log_bytes=limits.max_output_bytes,
        max_concurrent_runs=runs,
        max_runs_per_owner=runs - reserved,
        max_queued_runs=limits.max_queued_runs,
        queue_timeout_ms=limits.queue_timeout_ms,
    )
