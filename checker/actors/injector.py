"""Performs each tool call in its job's ledger, and lets the job's faults strike before or after the effect."""

import asyncio
import contextlib
import json
from collections.abc import Iterator
from dataclasses import dataclass, field

from checker.actors.disturbances import Disturbances
from checker.actors.trial import Arrival, Trial
from checker.programs.config import CALL_TIMEOUT_MS
from checker.programs.faults import Fault
from checker.programs.items import NoSuchItem
from checker.programs.ledger import WRITES, Json, label_of

SHORT_DEADLINE_MS = 400
_CHANCE_OF_AN_EDIT = 0.06  # before each call, and after it
_SLOW_S = 0.04
_LATE_S = 0.6
_CALM_AFTERWARDS_S = 0.3
_FAILED_LOOKS = ("Error: it did not work.", '{"ok": false}', '{"errors": ["It did not work."]}')


@dataclass(frozen=True, slots=True)
class Answer:
    """With neither an outcome nor a status, the connection is cut."""

    outcome: Json | None = None  # the `result` or `error` member of a JSON-RPC reply
    status: int | None = None
    headers: dict[str, str] = field(default_factory=dict)


class Injector:
    def __init__(self, trials: dict[int, Trial], disturbances: Disturbances) -> None:
        self._trials, self._disturbances = trials, disturbances

    async def call_tool(self, tool: str, args: Json) -> Answer:
        trial = self._trials[args["job"]].current
        trial.maybe_edit_an_item(_CHANCE_OF_AN_EDIT)
        items = trial.ledger.items
        turn, fault = len(trial.turns) - 1, trial.take_fault((tool, label_of(tool, args)))
        arrival = Arrival(tool, args, turn, len(trial.decisions), items.now())
        if tool in WRITES:
            items.arrivals += 1
            arrival.overtook = any(each.is_slow and each.turn == turn for each in trial.arrivals)
            trial.arrivals.append(arrival)
        arrival.is_slow = fault is not None and fault.kind == "slow"
        try:
            return await self._answer(trial, arrival, fault)
        finally:
            arrival.is_slow = False

    async def _answer(self, trial: Trial, arrival: Arrival, fault: Fault | None) -> Answer:
        tool, args, turn = arrival.tool, arrival.args, arrival.turn
        if fault is not None and not fault.after_effect:
            with self._holding(trial, fault):
                if answer := await self._strike(trial, fault):
                    return answer
        if tool == "has":
            await _wait_for_held_writes(trial, may_overtake=False)
        try:
            value = trial.ledger.perform(tool, args, turn, arrival.moment)
        except NoSuchItem:
            trial.note(f"  server: {tool} finds nothing", args)
            return Answer({"result": {"content": [{"type": "text", "text": "Not found."}], "isError": True}})
        arrival.had_effect = True
        trial.note(f"  server: {tool}", [args, value])
        trial.maybe_edit_an_item(_CHANCE_OF_AN_EDIT)
        if fault is not None and fault.after_effect and (answer := await self._strike(trial, fault)):
            return answer
        return Answer({"result": {"content": [{"type": "text", "text": json.dumps(value)}]}})

    async def list_writes(self, seed: int) -> list[str]:
        """The label of each write that has happened."""
        trial = self._trials[seed]
        await _wait_for_held_writes(trial, may_overtake=True)
        return [effect.label for effect in trial.ledger.effects]

    def was_disturbed_since(self, moment: float) -> bool:
        return self._disturbances.any_since(moment)

    async def cancel_crosses_reply(self, trial: Trial, answer: Json, began_at: float) -> bool:
        is_due = len(trial.turns) == trial.job.crossed_turn and not self.was_disturbed_since(began_at)
        if not (is_due and self._disturbances.keep_calm(_CALM_AFTERWARDS_S)):
            return False
        trial.note("  fault: a cancel crosses this reply:", answer)
        await trial.turns[-1].request.cancel()
        self._disturbances.keep_calm(_CALM_AFTERWARDS_S)
        return True

    @contextlib.contextmanager
    def _holding(self, trial: Trial, fault: Fault) -> Iterator[None]:
        """Make checks wait for a write that is still to happen, since no gateway could mend a check that is wrong.

        The exception is a late write, whose answer must beat the check. That needs the answer to reach the record.
        """
        if fault.call[0] not in WRITES or fault.kind == "silent":
            yield
            return
        may_be_overtaken = fault.kind == "late" and self._disturbances.keep_calm(_LATE_S + _CALM_AFTERWARDS_S)
        released = asyncio.Event()
        trial.held_writes[released] = may_be_overtaken
        try:
            yield
        finally:
            del trial.held_writes[released]
            released.set()

    async def _strike(self, trial: Trial, fault: Fault) -> Answer | None:
        """Gives the answer that replaces the real one, or None if the call goes on."""
        trial.note(f"  fault: {fault}")
        match fault.kind:
            case "status":
                return Answer(status=fault.code)
            case "status with Retry-After":
                return Answer(status=fault.code, headers={"retry-after": "0"})
            case "JSON-RPC error":
                return Answer({"error": {"code": fault.code, "message": "Something went wrong."}})
            case "isError":
                return Answer({"result": {"content": [{"type": "text", "text": "It was refused."}], "isError": True}})
            case "looks failed":
                return Answer({"result": {"content": [{"type": "text", "text": _FAILED_LOOKS[fault.code]}]}})
            case "garbled":
                return Answer({"result": {"content": 7}})
            case "lost connection":
                return Answer()
            case "silent":
                await asyncio.sleep(2 * CALL_TIMEOUT_MS / 1000)
                return Answer()
            case "late":
                await asyncio.sleep(_LATE_S)
            case "cancel" | "hang up":
                await self._walk_away(trial, fault)
            case "disturbance":
                assert fault.disturbance is not None
                await self._disturbances.begin(fault.disturbance, trial.job)
        await asyncio.sleep(_SLOW_S)
        return None

    async def _walk_away(self, trial: Trial, fault: Fault) -> None:
        """A client is only protected if a gateway learns that it left, so nothing else breaks in that moment."""
        turn = trial.turns[-1]
        if turn.cancel_job is not None and turn.envelope is None:
            # The agent knows the job, so it either stops the job or only loses one wait.
            await asyncio.shield(turn.cancel_job() if fault.kind == "cancel" else turn.request.hang_up())
            return
        could_cross_the_envelope = fault.kind == "hang up" and "timeout_ms" in turn.arguments
        if (
            turn.request.reply.done()
            or could_cross_the_envelope
            or not self._disturbances.keep_calm(_CALM_AFTERWARDS_S)
        ):
            trial.note("  (the client stays)")
            return
        # A job's first answer can leave at any moment, so a hang-up could cross it.
        cancels = fault.kind == "cancel" or trial.job.in_background
        await asyncio.shield(turn.request.cancel() if cancels else turn.request.hang_up())
        self._disturbances.keep_calm(_CALM_AFTERWARDS_S)


async def _wait_for_held_writes(trial: Trial, *, may_overtake: bool) -> None:
    for released, may_be_overtaken in list(trial.held_writes.items()):
        if not (may_overtake and may_be_overtaken):
            await released.wait()
