"""Sets up the server, the store and the gateways, and runs many jobs through them at once."""

import asyncio
import contextlib
import json
import tempfile
from collections.abc import AsyncIterator, Callable, Coroutine, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import aiohttp

from checker.actors.agent import Agent
from checker.actors.client import Spawn
from checker.actors.disturbances import Disturbances
from checker.actors.injector import Answer, Injector
from checker.actors.person import Person
from checker.actors.trial import Trial
from checker.programs.config import config_for
from checker.programs.faults import Disturbance
from checker.programs.generator import Job
from checker.programs.ledger import Json
from checker.real.gateways import Gateways
from checker.real.server import Server
from checker.real.stores import Redis, Sqlite, Store
from checker.verdict.findings import Finding, judge
from checker.verdict.totals import Totals


@dataclass(frozen=True, slots=True)
class Setup:
    redis_program: str | None = None  # None runs on SQLite
    jobs_at_once: int = 10
    small_budgets: bool = True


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

    async def disturb(kind: Disturbance, job: Job) -> None:
        match kind:
            case "kill workers":
                gateways.serving(job).kill_workers()
            case "kill gateway":
                await gateways.serving(job).kill_and_restart()
            case "kill server":
                server.crash()
            case "short store outage":
                await store.short_outage()
            case "long store outage":
                await store.long_outage()

    async def judge_shortly(trial: Trial) -> None:
        await asyncio.sleep(trial.straggler_wait_s)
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
        disturbances = Disturbances(disturb, tell_everyone, spawn)
        injector = Injector(trials, disturbances)
        config = config_for(await server.start(), small_budgets=setup.small_budgets)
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
