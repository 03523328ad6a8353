"""The agent's client and the gateway's front end in one, with no MCP between them.

It tells the gateway what `callsheet.serve` would: that an envelope has left, that a request was cancelled, on this
replica or another, and that the client has hung up.
"""

import asyncio
from random import Random

from msgspec.structs import replace

from callsheet.core.problems import CallRefused
from callsheet.core.request import Continuation, Decision, Question, Result
from callsheet.envelope.envelope import refusal_json
from callsheet.gateway.gateway import Gateway
from callsheet.gateway.requests import request_from, wait_from
from callsheet.runs.delivery import Pending
from callsheet_connectors import clock
from checker.actors.client import Request, settle
from checker.actors.person import Person
from checker.programs.ledger import Json
from checker.simulated.gateways import GatewayProcess, Gateways
from checker.simulated.latency import Latency
from checker.simulated.loop import Process
from checker.simulated.scenario import Scenario


class SimulatedClient(Process):
    def __init__(self, scenario: Scenario, gateways: Gateways, person: Person, latency: Latency) -> None:
        super().__init__()
        self.scenario, self.gateways, self.person, self.latency = scenario, gateways, person, latency

    async def call(self, tool: str, arguments: Json, random: Random) -> Request:
        call = _Call(self, tool, arguments, await self.gateways.pick())
        return Request(call.reply, call.cancel, call.cancel if self.scenario.deployment == "stdio" else call.hang_up)


class _Call:
    """One call of a tool. After a pause it sends its request again, with the person's answers."""

    def __init__(self, client: SimulatedClient, tool: str, arguments: Json, process: GatewayProcess) -> None:
        self.reply: asyncio.Future[Json | None] = asyncio.get_running_loop().create_future()
        self._client, self._tool, self._arguments = client, tool, arguments
        self._exchange = _Exchange(client, process, tool, arguments, None)
        self._following = client.spawn(self._follow())

    async def cancel(self) -> None:
        """A client ignores the reply to a request that it has cancelled."""
        self._following.cancel()
        await asyncio.sleep(self._client.latency())
        await self._exchange.cancel()
        settle(self.reply, None)

    async def hang_up(self) -> None:
        """No gateway could know of a hang-up that crosses its reply, so the client then stays to read that."""
        if not self._exchange.has_replied:
            self._following.cancel()
            self._exchange.hang_up()
            settle(self.reply, None)

    async def _follow(self) -> None:
        client = self._client
        while (result := await self._exchange.result()) is not None and result.pause is not None:
            decisions = {name: await client.person.answer(each) for name, each in result.pause.questions.items()}
            continuation = Continuation(result.pause.state, decisions)
            self._exchange = _Exchange(client, await client.gateways.pick(), self._tool, self._arguments, continuation)
        settle(self.reply, None if result is None else {"result": {"content": [{"text": result.envelope_json}]}})


class _Exchange:
    """One request to one gateway."""

    def __init__(
        self,
        client: SimulatedClient,
        process: GatewayProcess,
        tool: str,
        arguments: Json,
        continuation: Continuation | None,
    ) -> None:
        self._client, self._process, self._loop = client, process, asyncio.get_running_loop()
        self._tool, self._arguments, self._continuation = tool, arguments, continuation
        self._cancel_key = clock.new_id(8) if client.scenario.deployment == "two replicas" else None
        self._pending: Pending | None = None
        self._is_hung_up = self._is_abandoned = False
        self._result: asyncio.Future[Result | None] = self._loop.create_future()
        self._serving = process.spawn(self._serve())
        process.requests[self._serving] = lambda: self._reply(None)
        self._serving.add_done_callback(self._on_served, context=process.context)

    @property
    def has_replied(self) -> bool:
        return self._result.done()

    async def result(self) -> Result | None:
        result = await asyncio.shield(self._result)
        await asyncio.sleep(self._client.latency())
        return result

    async def cancel(self) -> None:
        """Returns once a gateway has taken the cancel in."""
        if self._cancel_key is None:
            await self._process.spawn(self._take_cancel(self._process))
        else:
            receiver = await self._client.gateways.pick()
            await receiver.spawn(self._take_cancel(receiver))

    def hang_up(self) -> None:
        self._is_hung_up = True
        self._process.unnoticed_hang_ups.append(self._stop_serving)
        self._loop.call_later(self._client.latency(), self._process.notice_hang_ups, context=self._process.context)

    async def _take_cancel(self, receiver: GatewayProcess) -> None:
        if self._cancel_key is None:
            self._stop_serving()
            return
        if receiver is self._process:
            self._abandon()
        await (await receiver.opened()).announce_cancel(self._cancel_key)

    def _abandon(self) -> None:
        self._is_abandoned = True
        if self._pending is not None:
            self._pending.abandon()

    def _stop_serving(self) -> None:
        self._abandon()
        self._serving.cancel()

    async def _serve(self) -> None:
        await asyncio.sleep(self._client.latency())
        # No gateway could tell a repeat from a second run that is meant, if that overtook the hang-up of the first.
        self._process.notice_hang_ups()
        gateway = await self._process.opened()
        try:
            if self._tool == "wait_for_run":
                result = await gateway.wait_for_run(wait_from(self._arguments), gateway.local_caller)
            else:
                result = await self._execute(gateway)
        except CallRefused as refusal:
            result = Result(False, refusal_json(refusal.problem))
        if self._is_hung_up:
            self._abandon()
        self._reply(result)
        if self._pending is not None:
            self._pending.set_delivered(True)

    async def _execute(self, gateway: Gateway) -> Result:
        prompts = self._client.scenario.prompts
        asked = replace(
            request_from(self._arguments, gateway.local_caller, read_only=self._tool == "execute_read_code"),
            ask=self._ask if prompts == "ask" else None,
            may_pause=prompts == "pause",
            continuation=self._continuation,
            cancel_key=self._cancel_key,
        )
        self._pending = pending = await gateway.execute(asked)
        if self._is_abandoned:
            pending.abandon()
        return await pending.result()

    async def _ask(self, question: Question) -> Decision:
        """A prompt travels with its request, so none can be shown once that is over."""
        return "dismiss" if self.has_replied or self._is_abandoned else await self._client.person.answer(question)

    def _on_served(self, serving: asyncio.Task[None]) -> None:
        del self._process.requests[serving]
        self._reply(None)

    def _reply(self, result: Result | None) -> None:
        if not self._result.done():
            self._result.set_result(result)
