"""Runs that a person sets off on the page: an undo, a resume, and the override of a stop.

No agent will go on with them, so the page applies their plans once the person has approved.
"""

import asyncio
import json
from collections.abc import Awaitable, Callable
from typing import Any

from starlette.requests import Request
from starlette.responses import Response

from callsheet.core.problems import CallRefused
from callsheet.core.request import RunRequest, WaitRequest
from callsheet.gateway import undos
from callsheet.gateway.gateway import Gateway
from callsheet.history import next_steps, outlook, run_details
from callsheet.history.run_details import Account, Stopped
from callsheet.jobs.request import JobRequest
from callsheet.records.log_shapes import Act
from callsheet.records.run_log import act_in_log, read_summary
from callsheet.ui.addresses import redirect_to
from callsheet.ui.frame import OPERATOR, Frame, number_in
from callsheet_connectors import clock

OpenGateway = Callable[[], Awaitable[Gateway]]

_CLIENT = "the operator page"
_FIRST_WAIT_MS = 2_000
_LOGGED_WITHIN_S = 5
_LOOK_EVERY_S = 0.02


class CannotGoOn(Exception):
    """The message says why."""


class OwnRunViews:
    def __init__(self, frame: Frame, open_gateway: OpenGateway) -> None:
        self._frame, self._store, self._open_gateway = frame, frame.store, open_gateway

    async def undo(self, request: Request) -> Response:
        run, gateway = request.path_params["run"], await self._open_gateway()
        return await self._set_off(request, undos.to_plan(gateway, await undos.caller_of(gateway, run), run), run)

    async def apply_if_own(self, request: Request, plan: str) -> Response | None:
        """None if an agent or a job goes on from the approval."""
        if not await next_steps.is_applied_by_the_page(self._store, plan):
            return None
        caller = await undos.caller_of(await self._open_gateway(), plan)
        return await self._set_off(request, undos.to_apply(caller, plan), plan)

    async def going_on(self, request: Request) -> Response:
        """A page of its own, which never changes while a person makes up their mind."""
        try:
            account, stopped = await self._way_on(request)
        except CannotGoOn as error:
            return await self._frame.problem(request, 409, "It cannot go on", str(error), request.path_params["run"])
        effects = outlook.effects_of(account, stopped, as_a_job=self._frame.config.settings.limits.max_jobs > 0)
        query = f"?{request.url.query}" * bool(request.url.query)
        calls = await run_details.calls_of(self._store, account, [r for r in account.rows if r.code], self._frame.mask)
        kept_back = calls.stopped_by(stopped.stop) if stopped else []
        shown = {"account": account, "stopped": stopped, "kept_back": kept_back, "effects": effects, "query": query}
        return await self._frame.page(request, "go_on.html", 200, **shown)

    async def go_on(self, request: Request) -> Response:
        run = request.path_params["run"]
        try:
            _, stopped = await self._way_on(request)
            if (token := stopped.stop.token if stopped else "") != request.scope["form"].get("stop", [""])[0]:
                raise CannotGoOn("The run has changed since you looked at it.")
            asked = await self._request_past(stopped, run)
        except CannotGoOn as error:
            return await self._frame.problem(request, 409, "It cannot go on", str(error), run)
        return await self._set_off(
            request, asked, run, Act("overrode" if token else "resumed", OPERATOR, clock.now(), token)
        )

    async def _way_on(self, request: Request) -> tuple[Account, Stopped | None]:
        """With `entry`, the stop is a conflict that the program caught. Raises CannotGoOn."""
        if (account := await run_details.account_of(self._store, request.path_params["run"], self._frame.mask)) is None:
            raise CannotGoOn("There is no such run.")
        stopped = account.stopped if account.stopped and account.stopped.holds else None
        if (entry := number_in(request.query_params.get("entry", ""))) is not None:
            notes = await run_details.notes_of(self._store, account, [r for r in account.rows if r.entry == entry])
            if (stopped := run_details.conflict_in(account, notes[entry]) if notes else None) is None:
                raise CannotGoOn("That call was not stopped.")
        if not (stopped.can_be_overridden if stopped else account.can_go_on):
            raise CannotGoOn("It has gone on already, or has nothing that a resume would do.")
        return account, stopped

    async def _request_past(self, stopped: Stopped | None, run: str) -> RunRequest:
        """Raises CannotGoOn."""
        gateway, tokens = await self._open_gateway(), [stopped.stop.token] if stopped else []
        source = stopped.source if stopped else run
        caller = await undos.caller_of(gateway, source or run)
        if stopped is None or stopped.resume is not None:
            return undos.to_resume(gateway, caller, source or run, tokens)
        if stopped.stop.undo is not None:
            return undos.to_plan(gateway, caller, stopped.stop.undo, tokens)
        if (asked := await undos.to_run_again(gateway, caller, source or run, tokens)) is None:
            raise CannotGoOn("The record that had its program is gone.")
        return asked

    async def _set_off(self, request: Request, asked: RunRequest, about: str, act: Act | None = None) -> Response:
        """It leads to a plan's review, or else to the run's page, which explains any stop."""
        gateway = await self._open_gateway()
        try:
            started = await gateway.execute(asked.replaced(client=_CLIENT))
            is_job = isinstance(started, JobRequest)
            run = started.run_id if isinstance(started, JobRequest) else started.run.id
            result = await (started.result(_FIRST_WAIT_MS) if isinstance(started, JobRequest) else started.result())
            started.set_delivered(True)
            while is_job and asked.plan and not result.is_final:
                result = await gateway.wait_for_run(WaitRequest(run), asked.caller)
        except CallRefused as refusal:
            return await self._frame.problem(request, 409, "Nothing was run", refusal.problem.message, about)
        answer: dict[str, Any] = json.loads(result.envelope_json)
        error = answer.get("error") or {}
        is_refused = error and answer.get("run") != run and "override" not in error.get("details", {})
        is_logged = not is_refused and await self._gets_into_the_log(run)
        if error and not is_logged:
            return await self._frame.problem(request, 409, "Nothing was run", error["message"], about)
        began = act_in_log(run, Act("began", OPERATOR, clock.now()))
        await self._store.commit([began, *([act_in_log(about, act)] if act else [])])
        has_calls = asked.plan and answer.get("plan", {}).get("calls")
        return redirect_to(f"/approvals/{run}" if has_calls else f"/runs/{run}")

    async def _gets_into_the_log(self, run: str) -> bool:
        """A run that has no record, or a job that has only just begun, answers first and is logged a moment later."""
        for _ in range(round(_LOGGED_WITHIN_S / _LOOK_EVERY_S)):
            if await read_summary(self._store, run) is not None:
                return True
            await asyncio.sleep(_LOOK_EVERY_S)
        return False
