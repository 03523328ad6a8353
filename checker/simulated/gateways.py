"""The simulated gateways of one job. Each is the product's `Gateway`, in a process that can be killed or frozen."""

import asyncio
import contextlib
import json
from collections.abc import Awaitable, Callable
from functools import cache, partial
from pathlib import Path
from random import Random

from callsheet.config.load import read_config
from callsheet.config.model import Config
from callsheet.gateway.gateway import Gateway, open_gateway
from callsheet.gateway.opening import Parts
from checker.programs.config import CALL_TIMEOUT_MS, config_for
from checker.programs.ledger import GATED, Json
from checker.simulated.guests import Guests
from checker.simulated.latency import Latency
from checker.simulated.loop import Process
from checker.simulated.pool import SimulatedPool
from checker.simulated.scenario import Deployment, Scenario
from checker.simulated.server import Server, SimulatedConnector
from checker.simulated.store import MemoryStore, StoreServer

_NOWHERE = "simulated.invalid"  # The config must name addresses, and nothing connects to them.
_DRAIN_S = 70


@cache
def _config(connector: str, deployment: Deployment) -> Config:
    """It has only the job's own connector, which makes a gateway quicker to open."""
    entry: Json = {"url": f"http://{_NOWHERE}/mcp", "oauth": False}
    if connector.endswith("pipe"):  # Nothing is started, but writes to a command go one at a time.
        entry = {"command": "never-started"}
    document = config_for({connector.removeprefix(GATED): entry}, small_budgets=True)
    document["mcpServers"] = {connector: entry}
    if deployment == "two replicas":
        document["callsheet"]["store"] = f"redis://{_NOWHERE}"
    path = Path("/", _NOWHERE, "config.json").absolute()
    return read_config(path, {path: json.dumps(document).encode()})


class GatewayProcess(Process):
    def __init__(self, scenario: Scenario, server: Server, store: MemoryStore, pool: SimulatedPool) -> None:
        super().__init__()
        self.store, self.pool = store, pool
        self.is_stopping = False
        # Each request that is being served, with the function that tells its client that no reply will come.
        self.requests: dict[asyncio.Task[None], Callable[[], None]] = {}
        self.unnoticed_hang_ups: list[Callable[[], None]] = []  # each with what the gateway will do about it
        self._scenario, self._server = scenario, server
        self._closing = contextlib.AsyncExitStack()
        self._opening = self.spawn(self._open())

    async def opened(self) -> Gateway:
        return await asyncio.shield(self._opening)

    def notice_hang_ups(self) -> None:
        while self.unnoticed_hang_ups:
            self.unnoticed_hang_ups.pop(0)()

    def kill(self) -> None:
        self.is_dead = self.is_stopping = True
        self.store.disconnect()
        self.pool.kill_workers()
        self._server.cut_off(self)
        for cut_off in self.requests.values():
            cut_off()

    async def stop(self) -> None:
        """As on SIGTERM: an endpoint finishes its requests and hands its jobs over, and stdio drops both."""
        gateway = await self.opened()
        if self._scenario.deployment == "stdio":
            for request in self.requests:
                request.cancel()
            await asyncio.sleep(0)
        else:
            gateway.hand_over_jobs()
            if self.requests:
                await asyncio.wait(self.requests, timeout=_DRAIN_S)
            await gateway.drain(CALL_TIMEOUT_MS / 1000)
        await self._closing.aclose()

    async def _open(self) -> Gateway:
        deployment = self._scenario.deployment
        config = _config(self._scenario.job.program.connector, deployment)
        parts = Parts(self.store, self.pool, partial(SimulatedConnector, self._server, self))
        own_url = None if deployment == "stdio" else f"http://{_NOWHERE}"
        return await self._closing.enter_async_context(open_gateway(config, own_url=own_url, parts=parts))


class Gateways:
    """A replica starts when it is first needed, which spares most of its cost in a short job."""

    def __init__(self, scenario: Scenario, server: Server, store: StoreServer, guests: Guests, random: Random) -> None:
        self.started: list[GatewayProcess] = []
        self._scenario, self._server, self._store, self._guests = scenario, server, store, guests
        self._random, self._worker_latency = random, Latency(random)
        self._places: list[GatewayProcess | None] = [None] * (2 if scenario.deployment == "two replicas" else 1)
        self._has_restarted = asyncio.Event()

    @property
    def are_idle(self) -> bool:
        return not any(each.pool.stats().running for each in self.started if not each.is_dead)

    async def pick(self) -> GatewayProcess:
        """Any that takes requests, as a load balancer would choose. It waits while there is none."""
        while not (places := [n for n, each in enumerate(self._places) if each is None or not each.is_stopping]):
            self._has_restarted.clear()
            await self._has_restarted.wait()
        return self._at(self._random.choice(places))

    def busiest(self) -> GatewayProcess:
        running = [each for each in self._places if each is not None] or [self._at(0)]
        return max(running, key=lambda each: each.pool.stats().running)

    def kill(self, process: GatewayProcess) -> Awaitable[None]:
        """It is dead when this returns. What this gives is done once another has taken its place."""
        process.kill()
        return self._restart(process)

    def freeze(self, process: GatewayProcess, duration_s: float) -> Awaitable[None]:
        for place in range(len(self._places)):
            self._at(place)  # The other replica may take up its jobs.
        process.frozen_until = asyncio.get_running_loop().time() + duration_s
        self._store.note_frozen(process.store.process_id, duration_s)
        return asyncio.sleep(duration_s)

    def stop(self, process: GatewayProcess) -> Awaitable[None]:
        async def stop_and_restart() -> None:
            await process.spawn(process.stop())
            await self.kill(process)

        process.is_stopping = True
        return stop_and_restart()

    async def _restart(self, process: GatewayProcess) -> None:
        for place in range(len(self._places)):
            self._at(place)  # The other replica must be there to take up the jobs.
        await asyncio.sleep(self._random.choice([0.01, 0.3, 1]))
        self._places[place := self._places.index(process)] = None
        await self._at(place).opened()
        self._has_restarted.set()

    def _at(self, place: int) -> GatewayProcess:
        if (process := self._places[place]) is None:
            store, pool = MemoryStore(self._store), SimulatedPool(self._guests, self._worker_latency)
            process = self._places[place] = GatewayProcess(self._scenario, self._server, store, pool)
            self.started.append(process)
        return process
