"""Sets up the server, the store and the gateways, and runs many jobs through them at once."""

import asyncio
import contextlib
import json
import tempfile
from collections import Counter
from collections.abc import AsyncIterator, Callable, Coroutine, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import aiohttp

from checker.agent import Agent
from checker.clients import Spawn
from checker.disturbances import Disturbances
from checker.gateways import Gateways
from checker.generator import Job
from checker.injector import CALL_TIMEOUT_MS, Injector
from checker.ledger import GATED, WRITES, Json
from checker.person import Person
from checker.server import Answer, Server
from checker.steps import MAX_HOST_CALLS, MAX_WRITES
from checker.stores import Redis, Sqlite, Store
from checker.trial import Trial
from checker.verdict import Finding, judge

# A job is judged this long after its last turn, so that a write which straggles in counts against it.
_STRAGGLER_WAIT_S = 0.7
_LOST_JOB_WAIT_S = 8  # A background job that the agent never heard of may be taken up after a kill.
_JOB_ANSWERS_AFTER_MS = 250
_MAX_OPEN_JOBS = 1_000  # A waiting job whose first answer was lost stays open, since nobody knows of it.


@dataclass(frozen=True, slots=True)
class Setup:
    redis_program: str | None = None  # None runs on SQLite
    jobs_at_once: int = 10
    small_budgets: bool = True


@dataclass(slots=True)
class Totals:
    jobs: int = 0
    failed_jobs: int = 0
    turns: int = 0
    writes: int = 0
    findings: Counter[str] = field(default_factory=Counter)  # the number of jobs that had each kind
    disturbances: Counter[str] = field(default_factory=Counter)
    exercised: Counter[str] = field(default_factory=Counter)  # the number of jobs that met each situation
    complaints: list[str] = field(default_factory=list)  # what went wrong outside any one job

    def add(self, trial: Trial, findings: list[Finding]) -> None:
        self.jobs += 1
        self.failed_jobs += bool(findings)
        self.turns += len(trial.turns)
        self.writes += len(trial.ledger.effects)
        self.exercised.update(_situations_of(trial))
        self.findings.update({finding.kind for finding in findings})


def _situations_of(trial: Trial) -> list[str]:
    envelopes = [turn.envelope for turn in trial.turns if turn.envelope is not None]
    codes = {envelope.get("error", {}).get("code") for envelope in envelopes}
    states = {answer.get("state") for turn in trial.turns for answer in turn.interim_answers}
    met = {
        "gated": trial.job.is_gated,
        "planned first": trial.job.plans_first,
        "in the background": trial.job.in_background,
        "with a refusal": bool(trial.refused_labels),
        "with a partial plan": any("partial" in envelope.get("plan", {}) for envelope in envelopes),
    }
    answers = (codes | states) & {"plan_changed", "interrupted", "cancelled", "running", "waiting"}
    return [*(name for name, was_met in met.items() if was_met), *(f"answered `{each}`" for each in answers)]


async def run_jobs(jobs: Iterable[Job], setup: Setup, on_judged: Callable[[Trial, list[Finding]], None]) -> Totals:
    totals, trials, waiting = Totals(), dict[int, Trial](), iter(jobs)

    def tell_everyone(event: str) -> None:
        for trial in trials.values():
            trial.note(f"  disturbance: {event}")

    async def call_tool(tool: str, args: Json) -> Answer:
        if args["job"] not in trials:
            totals.complaints.append(f"A call arrived long after its job had ended: {tool} {args}")
            return Answer()
        return await injector.call_tool(tool, args)

    async def judge_shortly(trial: Trial) -> None:
        may_have_lost_a_job = trial.job.in_background and any(turn.envelope is None for turn in trial.turns)
        await asyncio.sleep(_LOST_JOB_WAIT_S if may_have_lost_a_job else _STRAGGLER_WAIT_S)
        del trials[trial.job.seed]
        findings = judge(trial)
        totals.add(trial, findings)
        on_judged(trial, findings)

    async def work_through_jobs(group: asyncio.TaskGroup) -> None:
        for job in waiting:
            trial = trials[job.seed] = Trial(job)
            await Agent(trial, gateways.client_for(job), Person(trial, persons_store), injector).work()
            group.create_task(judge_shortly(trial))

    async with contextlib.AsyncExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="checker-", ignore_cleanup_errors=True)))
        store: Store = Sqlite(folder / "home") if setup.redis_program is None else Redis(folder, setup.redis_program)
        stack.callback(store.close)
        web = await stack.enter_async_context(aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)))
        # The gateways are closed after the tasks have stopped, so that no task can start another.
        closing = await stack.enter_async_context(contextlib.AsyncExitStack())
        spawn = await stack.enter_async_context(_background_tasks())
        server, gateways = Server(call_tool, spawn), Gateways(folder, store.replicas, web, spawn)
        disturbances = Disturbances(gateways, store, server.crash, tell_everyone, spawn)
        injector = Injector(trials, disturbances)
        config = _config(await server.start(), setup)
        stack.callback(server.close)
        closing.push_async_callback(gateways.close)
        config["callsheet"] |= await store.start()
        (folder / "config.json").write_text(json.dumps(config), "utf-8")
        await gateways.start()
        persons_store = store.connect()
        closing.push_async_callback(persons_store.close)
        async with asyncio.TaskGroup() as group:
            for _ in range(setup.jobs_at_once):
                group.create_task(work_through_jobs(group))
        totals.disturbances = disturbances.counts
        totals.complaints += _bugs_in(folder / "stderr.txt")
    return totals


def _config(servers: Json, setup: Setup) -> Json:
    gated = {GATED + name: entry for name, entry in servers.items()}
    limits: Json = {"callTimeoutMs": CALL_TIMEOUT_MS, "waitMs": _JOB_ANSWERS_AFTER_MS, "maxJobs": _MAX_OPEN_JOBS}
    if setup.small_budgets:
        # A plan has a job's budgets, and must hold a whole program. One that is past a run's is applied as a job.
        of_job = {"maxWrites": 5 * MAX_WRITES, "maxHostCalls": 5 * MAX_HOST_CALLS}
        limits |= {"maxWrites": MAX_WRITES, "maxHostCalls": MAX_HOST_CALLS, "job": of_job}
    policy = {"ask": [f"{connector}.{tool}" for connector in gated for tool in WRITES]}
    return {"mcpServers": servers | gated, "callsheet": {"limits": limits, "policy": policy}}


def _bugs_in(log: Path) -> list[str]:
    """The distinct lines in which a gateway reports a fault of its own."""
    with log.open(encoding="utf-8", errors="replace") as lines:
        found = (line.strip()[:500] for line in lines if "Traceback" in line or "met an unexpected" in line)
        return [f"A gateway logged: {line}" for line in list(dict.fromkeys(found))[:10]]


@contextlib.asynccontextmanager
async def _background_tasks() -> AsyncIterator[Spawn]:
    """An error in one of these tasks ends the whole run. Those that are left at its end are cancelled."""
    running: set[asyncio.Task[None]] = set()

    def spawn(work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = group.create_task(work)
        running.add(task)
        task.add_done_callback(running.discard)
        return task

    async with asyncio.TaskGroup() as group:
        yield spawn
        for task in running:
            task.cancel()
