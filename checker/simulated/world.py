"""One simulated job from its first request to its last straggler: its store, server, gateways and actors."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from random import Random

from callsheet.store.base import Change
from checker.actors.agent import Agent
from checker.actors.disturbances import Disturbances
from checker.actors.injector import Answer, Injector
from checker.actors.person import Person
from checker.actors.trial import Trial
from checker.programs.faults import Disturbance
from checker.programs.generator import Job
from checker.programs.ledger import Json
from checker.simulated.client import SimulatedClient
from checker.simulated.gateways import GatewayProcess, Gateways
from checker.simulated.guests import Guests
from checker.simulated.latency import Latency
from checker.simulated.loop import Process, VirtualLoop
from checker.simulated.scenario import Scenario, Strike
from checker.simulated.server import Server
from checker.simulated.store import MemoryStore, Outage, StoreServer

_LOOK_EVERY_S = 0.5
_MAX_LOOKS = 240
_TAKE_UP_WAIT_S = 10


class World:
    def __init__(self, scenario: Scenario, loop: VirtualLoop, guests: Guests, *, shows_commits: bool) -> None:
        job = scenario.job
        self.trial = Trial(job)
        self.commits = 0  # that gateways have made
        self.disturbances = Disturbances(self._disturb, self._note_disturbance, Process().spawn)
        self._scenario, self._loop, self._shows_commits = scenario, loop, shows_commits
        self._random = random = Random(f"world {job.seed}")
        self._commits_of_undo = 0
        self._sending: set[tuple[str, str]] = set()  # each run and entry that is on record as being sent
        self._strikes = list(scenario.strikes)
        self._committer: GatewayProcess | None = None  # while its commit is landing
        self._injector = Injector({job.seed: self.trial}, self.disturbances)
        self._store = StoreServer(random, is_remote=scenario.deployment == "two replicas")
        self._store.on_commit = self._on_commit
        self._server = Server(self._call_tool, Latency(random))
        self._gateways = Gateways(scenario, self._server, self._store, guests, random)

    async def run(self) -> None:
        person = Person(self.trial, MemoryStore(self._store))
        client = SimulatedClient(self._scenario, self._gateways, person, Latency(self._random))
        await Agent(self.trial, client, person, self._injector, self._skip_time).work()
        await self._wait_until_idle()

    def close(self) -> None:
        """Give the guests back."""
        for process in self._gateways.started:
            process.pool.kill_workers()

    async def _wait_until_idle(self) -> None:
        """A disturbance can leave work behind, such as a job to take up, so the wait starts again after one."""
        waited_since = self._loop.time()
        await asyncio.sleep(self.trial.straggler_wait_s)
        for _ in range(_MAX_LOOKS):
            if self.disturbances.any_since(waited_since):
                waited_since = self._loop.time()
                await asyncio.sleep(self.trial.straggler_wait_s)
            elif self._server.is_idle and self._gateways.are_idle:
                return
            else:
                await asyncio.sleep(_LOOK_EVERY_S)

    async def _skip_time(self, duration_s: float) -> None:
        await self._wait_until_idle()
        self._loop.skip(duration_s)
        await asyncio.sleep(_LOOK_EVERY_S)  # The gateways catch up on what fell due meanwhile.

    async def _call_tool(self, tool: str, args: Json) -> Answer:
        """A job can end within the calm that follows a cancel, so a slow answer keeps it going for its strike."""
        answer = await self._injector.call_tool(tool, args)
        if self.trial.job.short_turns:  # The calm may be for a late answer, which must reach the record within it.
            return answer
        if self.disturbances.calm_left_s and any(each.must_happen and self._is_due(each) for each in self._strikes):
            await asyncio.sleep(self.disturbances.calm_left_s)
        return answer

    def _on_commit(self, store: MemoryStore, changes: Sequence[Change], is_made: bool) -> None:
        started = self._gateways.started
        committer = next((each for each in started if each.store is store), None)
        self.commits += committer is not None
        self._commits_of_undo += committer is not None and self.trial.undo is not None
        if self._shows_commits:
            who = "the person" if committer is None else f"{self.commits}, of gateway {started.index(committer) + 1}"
            in_order = sorted(changes, key=lambda each: (each.space, each.key))
            shown = [[f"{each.space}:{each.key}", _sorted(each.fields), _sorted(each.expect)] for each in in_order]
            self.trial.current.note(f"    commit {who}{'' if is_made else ', refused'}:", shown)
        if is_made:
            self._look_for_writes_after_a_cancel(changes)
        due = next((strike for strike in self._strikes if self._is_due(strike)), None)
        if committer is not None and due is not None:
            self._committer = committer
            if self.disturbances.begin_at_once(due.kind, self.trial.job):
                self._strikes.remove(due)
            self._committer = None

    def _look_for_writes_after_a_cancel(self, changes: Sequence[Change]) -> None:
        for change in (each for each in changes if each.space == "record"):
            run = self._store.documents.fields("record", change.key).get("run", "")
            is_cancelled = "cancelled" in self._store.documents.fields("cancel", run)
            for name, text in change.fields.items():
                if not (name.startswith("entry:") and text and '"status":"sending"' in text):
                    self._sending.discard((run, name))
                elif (run, name) not in self._sending:
                    self._sending.add((run, name))
                    self.trial.writes_after_a_cancel += is_cancelled

    def _is_due(self, strike: Strike) -> bool:
        if strike.is_of_the_undo:
            return strike.commit <= self._commits_of_undo
        has_written_all = len(self.trial.ledger.effects) >= self.trial.job.program.write_count
        return strike.commit <= self.commits or (strike.must_happen and has_written_all)

    def _disturb(self, kind: Disturbance, job: Job) -> Awaitable[None]:
        is_remote = self._store.is_remote
        match kind:
            case "kill gateway":
                return self._gateways.kill(self._committer or self._gateways.busiest())
            case "stop gateway":
                return self._gateways.stop(self._committer or self._gateways.busiest())
            case "kill workers":
                self._gateways.busiest().pool.kill_workers()
            case "kill server":
                self._server.crash()
            case "short store outage":
                return self._outage("restarting" if is_remote else "locked", self._random.uniform(0.02, 0.8))
            case "long store outage":
                long_kinds: list[Outage] = ["frozen", "frozen", "restarting"] if is_remote else ["locked"]
                return self._outage(self._random.choice(long_kinds), self._random.uniform(3, 8))
            case "lost store replies":
                return self._outage("losing replies", self._random.choice([0.0001, 0.01, 0.3]))
            case "freeze gateway":
                duration_s = self._random.choice([0.5, 3, 8, 20, 35])
                self.trial.current.note(f"  a gateway is frozen for {duration_s} s")
                return self._gateways.freeze(self._committer or self._gateways.busiest(), duration_s)
            case "store goes back":
                return self._go_back_later(self._store.snapshot())
        return asyncio.sleep(0)

    async def _go_back_later(self, go_back: Callable[[], None]) -> None:
        """As when Redis restarts from its last snapshot. Sometimes a gateway goes down with it."""
        await asyncio.sleep(self._random.choice([0.002, 0.02, 0.1, 0.5, 3, 10]))
        go_back()
        self.trial.note_store_went_back()
        outage = self._outage("restarting", self._random.uniform(0.02, 0.8))
        if self._random.random() < 0.5:
            await self._gateways.kill(self._gateways.busiest())
        await outage
        await asyncio.sleep(_TAKE_UP_WAIT_S)

    def _outage(self, outage: Outage, duration_s: float) -> Awaitable[None]:
        self._store.begin_outage(outage, duration_s)
        self.trial.current.note(f"  the store is {outage} for {duration_s:.4f} s")
        return asyncio.sleep(duration_s)

    def _note_disturbance(self, event: str) -> None:
        self.trial.current.note(f"  disturbance: {event}")


def _sorted(fields: Mapping[str, str | None]) -> dict[str, str | None]:
    """The gateway gathers some changes and fields in sets, whose order depends on the hash seed."""
    return dict(sorted(fields.items()))
