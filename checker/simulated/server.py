"""The checker's server without a network, and the connector that reaches it.

As the real one does, the server abandons a call that is cancelled or cut off. The connector turns what happens into
the faults that a transport reports, and the product's own rules classify those.
"""

import asyncio
import json
from collections.abc import Awaitable, Callable
from typing import NoReturn

from callsheet_connectors import clock
from callsheet_connectors.classify import failure_of
from callsheet_connectors.faults import Fault
from callsheet_connectors.http import rate_limits
from callsheet_connectors.identity import identity_of
from callsheet_connectors.outcomes import Attempt, Failure, Listing, Reply, Status, ToolCall
from callsheet_connectors.spec import ConnectorSpec
from callsheet_connectors.timeout import CALL_TIMEOUT_SETTING, CallTimeout
from checker.actors.injector import Answer
from checker.programs.ledger import TOOLS, Json
from checker.simulated.latency import Latency
from checker.simulated.loop import Process

_LISTING = Listing(tuple(TOOLS))
_RESTART_S = 0.05


class Server:
    def __init__(self, call_tool: Callable[[str, Json], Awaitable[Answer]], latency: Latency) -> None:
        self.crashes, self.is_back_at = 0, 0.0
        self._call_tool, self._latency, self._process = call_tool, latency, Process()
        self._calls: dict[asyncio.Task[Answer], Process] = {}  # with the gateway that made each

    @property
    def is_idle(self) -> bool:
        return not self._calls

    def take_call(self, tool: str, args: Json, gateway: Process) -> asyncio.Task[Answer]:
        async def serve() -> Answer:
            await asyncio.sleep(self._latency())
            answer = await self._call_tool(tool, args)
            await asyncio.sleep(self._latency())
            return answer

        call = self._process.spawn(serve())
        self._calls[call] = gateway
        call.add_done_callback(self._calls.pop, context=self._process.context)
        return call

    def cut_off(self, gateway: Process) -> None:
        for call, caller in self._calls.items():
            if caller is gateway:
                call.cancel()

    def crash(self) -> None:
        self.crashes, self.is_back_at = self.crashes + 1, clock.monotonic() + _RESTART_S
        for call in self._calls:
            call.cancel()


class SimulatedConnector:
    status, listing, offers = Status("ready"), _LISTING, None

    def __init__(
        self,
        server: Server,
        gateway: Process,
        spec: ConnectorSpec,
        *,
        on_listing: Callable[[str, Listing], object],
        call_timeout_ms: int,
        **_: object,
    ) -> None:
        self.spec, self.name, self.identity = spec, spec.name, identity_of(spec)
        self._server, self._gateway, self._on_listing = server, gateway, on_listing
        self._timeout_ms, self._session = call_timeout_ms, clock.new_id(4)

    @property
    def session_token(self) -> str:
        return f"{self._session}.{self._server.crashes}"

    def start(self) -> None:
        self._on_listing(self.name, _LISTING)

    def set_limits(self, *, max_result_bytes: int, call_timeout_ms: int) -> None:
        self._timeout_ms = call_timeout_ms

    async def close(self) -> None:
        self._server.cut_off(self._gateway)

    async def ready(self) -> Failure | None:
        return None

    refresh = ready

    async def account(self) -> str:
        return ""

    async def call(self, call: ToolCall, attempt: Attempt) -> Reply | Failure:
        if clock.monotonic() < self._server.is_back_at:
            outcome: Reply | Fault = Fault("unreached", "cannot be reached")
        else:
            attempt.sent = True
            outcome = await self._exchange(call.tool, call.args, call.timeout_s or self._timeout_ms / 1000)
        if isinstance(outcome, Reply):
            return outcome
        return failure_of(outcome, self.name, self.redact, sent=attempt.sent, read_only=call.read_only)

    def redact(self, text: str) -> str:
        return text

    def check(self, tool: str, args: Json) -> None:
        return None

    async def ping(self) -> NoReturn:
        raise NotImplementedError("The checker's programs only call tools.")

    @property
    def sign_in(self) -> NoReturn:
        raise NotImplementedError("The checker's programs only call tools.")

    async def _exchange(self, tool: str, args: Json, timeout_s: float) -> Reply | Fault:
        call = self._server.take_call(tool, args, self._gateway)
        try:
            async with CallTimeout(timeout_s, CALL_TIMEOUT_SETTING):
                await asyncio.wait([call])
        except TimeoutError:
            return Fault("timeout", "did not answer in time")
        finally:
            call.cancel()
        return _outcome_of(Answer() if call.cancelled() else call.result())


def _outcome_of(answer: Answer) -> Reply | Fault:
    match answer:
        case Answer(status=int(status)):
            retry_after_ms = rate_limits.retry_after_ms(answer.headers)
            return Fault("refused", f"answered HTTP {status}", status=status, retry_after_ms=retry_after_ms)
        case Answer(outcome={"result": {"content": list()} as result}):
            return Reply(result, len(json.dumps(result)))
        case Answer(outcome={"error": error}):
            return Fault("refused", "refused the call", error["message"], rpc_code=error["code"])
        case Answer(outcome=None):
            return Fault("lost", "lost its connection")
    return Fault("garbled", "sent a reply that cannot be read")
