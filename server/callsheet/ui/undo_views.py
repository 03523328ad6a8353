"""Undoing a run from the page: making the plan, and applying it once the person has approved it there."""

import json
from collections.abc import Awaitable, Callable
from typing import Any

from starlette.requests import Request
from starlette.responses import Response

from callsheet.core.problems import CallRefused
from callsheet.core.request import RunRequest, WaitRequest
from callsheet.gateway import undos
from callsheet.gateway.gateway import Gateway
from callsheet.jobs.request import JobRequest
from callsheet.records.run_log import read_summary
from callsheet.ui.addresses import redirect_to
from callsheet.ui.frame import Frame

OpenGateway = Callable[[], Awaitable[Gateway]]

_CLIENT = "the operator page"
_FIRST_WAIT_MS = 2_000


class UndoViews:
    def __init__(self, frame: Frame, open_gateway: OpenGateway) -> None:
        self._frame, self._open_gateway = frame, open_gateway

    async def plan(self, request: Request) -> Response:
        run, gateway = request.path_params["run"], await self._open_gateway()
        asked = undos.to_plan(gateway, await undos.caller_of(gateway, run), run)
        answer = await _answer_to(gateway, asked, waits=True)
        if not answer["ok"]:
            return await self._frame.problem(request, 409, "Nothing was undone", answer["error"]["message"], run)
        return redirect_to(f"/approvals/{answer['run']}" if answer["plan"]["calls"] else f"/runs/{answer['run']}")

    async def apply_if_own(self, request: Request, plan: str) -> Response | None:
        """None if the plan is an agent's, which applies it itself."""
        if (summary := await read_summary(self._frame.store, plan)) is None or summary.client != _CLIENT:
            return None
        if summary.is_job and summary.state != "planned":  # It waited for this decision, and goes on by itself.
            return None
        gateway = await self._open_gateway()
        answer = await _answer_to(gateway, undos.to_apply(await undos.caller_of(gateway, plan), plan), waits=False)
        if "run" not in answer:
            return await self._frame.problem(request, 409, "Nothing was undone", answer["error"]["message"], plan)
        return redirect_to(f"/runs/{answer['run']}")


async def _answer_to(gateway: Gateway, asked: RunRequest, *, waits: bool) -> dict[str, Any]:
    """Without `waits`, a job that takes long is left to go on."""
    try:
        started = await gateway.execute(asked.replaced(client=_CLIENT))
        result = await (started.result(_FIRST_WAIT_MS) if isinstance(started, JobRequest) else started.result())
        started.set_delivered(True)
        while waits and not result.is_final:
            result = await gateway.wait_for_run(WaitRequest(json.loads(result.envelope_json)["run"]), asked.caller)
    except CallRefused as refusal:
        return {"ok": False, "error": refusal.problem.fields()}
    return dict(json.loads(result.envelope_json))
