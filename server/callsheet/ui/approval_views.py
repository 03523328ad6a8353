"""The Approvals screen, the review of one plan, and a person's decision on it."""

import asyncio
import time
from contextlib import suppress

from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from callsheet.core.text import visible
from callsheet.history.next_steps import after_decision
from callsheet.history.plan_text import follower_text
from callsheet.records import approvals
from callsheet.records.approvals import NothingToDecide
from callsheet.records.log_shapes import Decided, Verdict
from callsheet.records.record import successor_of
from callsheet.records.run_log import decisions_of
from callsheet.rules.plan import Approval
from callsheet.rules.strikes import Follower, followers_of
from callsheet.ui.addresses import at, redirect_to
from callsheet.ui.frame import OPERATOR, Frame, number_in
from callsheet.ui.own_run_views import OwnRunViews

_VERDICTS: dict[str, Verdict] = {"approve": "approved", "deny": "denied"}
_REPEAT_WITHIN_S = 10


class ApprovalViews:
    def __init__(self, frame: Frame, own_runs: OwnRunViews) -> None:
        self._frame, self._store, self._own_runs = frame, frame.store, own_runs

    async def approvals(self, request: Request) -> Response:
        """With `only`, just the cards that the script is about to add."""
        runs = await approvals.undecided_runs(self._store)
        only = request.query_params.getlist("only")
        found = [await approvals.read(self._store, run) for run in runs if not only or run in only]
        waiting = [approval for approval in found if approval and approval.verdict is None]
        waiting.sort(key=lambda approval: approval.asked_at)
        return await self._frame.page(request, "approvals.html", waiting=waiting)

    async def undecided(self, request: Request) -> Response:
        """What the script compares its cards with."""
        return JSONResponse(await approvals.undecided_runs(self._store))

    async def review(self, request: Request) -> Response:
        run = request.path_params["run"]
        try:
            approval = await approvals.undecided(self._store, run)
        except NothingToDecide as error:
            if (later := await self._later_request(run)) is not None:
                return redirect_to(f"/approvals/{later.run}")
            return await self._frame.problem(request, 409, "Nothing to decide", str(error), run)
        return await self._frame.page(request, "review.html", approval=approval, followers={})

    async def standing(self, request: Request) -> Response:
        """Whether the calls that the script shows can still be decided. If not, it says why, and where to go."""
        run = request.path_params["run"]
        try:
            if (await approvals.shown_if_undecided(self._store, run)) == request.query_params.get("shown"):
                return JSONResponse(None)
            await approvals.undecided(self._store, run)
        except NothingToDecide:
            if (later := await self._later_request(run)) is None:
                text = "No longer waiting: it was decided elsewhere, resumed, or has lapsed."
                return JSONResponse({"text": text, "link": at(f"/runs/{run}"), "label": "See the run"})
            run = later.run
        text = "The agent has gone on, and this list is out of date. Your strikes are kept."
        return JSONResponse({"text": text, "link": at(f"/approvals/{run}"), "label": "Review the new request"})

    async def followers(self, request: Request) -> Response:
        """What these strikes would take with them. It decides nothing."""
        form = request.scope["form"]
        struck, kept = ({n for text in form.get(name, ()) if (n := number_in(text))} for name in ("strike", "keep"))
        approval = await approvals.read(self._store, request.path_params["run"])
        found = await asyncio.to_thread(followers_of, approval.calls if approval else (), struck, kept)
        return JSONResponse(list(map(_as_json, found)))

    async def _later_request(self, run: str) -> Approval | None:
        """That of the run which has resumed this one, if it is undecided."""
        with suppress(NothingToDecide):
            if (successor := await successor_of(self._store, run)) is not None:
                return await approvals.undecided(self._store, successor)
        return None

    async def decide(self, request: Request) -> Response:
        """The answer itself shows what was decided, because a job takes its request out of the store at once."""
        run, form = request.path_params["run"], request.scope["form"]
        numbers = [number_in(text) for text in form.get("strike", ())]
        seen = {number for text in form.get("follower", ()) if (number := number_in(text)) is not None}
        if (verdict := _VERDICTS.get(request.path_params["choice"])) is None or None in numbers:
            return await self._frame.not_found(request)
        struck = sorted({number for number in numbers if number is not None}) if verdict == "approved" else []
        shown, rest = form.get("shown", [""])[0], verdict == "approved" and "rest" in form
        approval: Approval | None
        try:
            if form.keys() == {"token"} and not (approval := await approvals.undecided(self._store, run)).is_job:
                # A script may send the bare form. Only a job's id can come to stand for other calls.
                await approvals.decide(self._store, run, verdict, by=OPERATOR, shown=approval.shown)
                return redirect_to(f"/runs/{run}")
            kept = seen.difference(struck)
            if struck and (marked := await approvals.undecided(self._store, run)).shown == shown:
                followers = {each.call.id: each for each in followers_of(marked.calls, set(struck), kept)}
                if followers.keys() - seen:  # The person decides again, having seen what else is struck.
                    marked = marked.replaced(struck=frozenset({*struck, *followers}), rest=rest)
                    return await self._frame.page(
                        request, "review.html", approval=marked, followers=followers, seen=seen
                    )
            approval = await approvals.decide(
                self._store, run, verdict, by=OPERATOR, shown=shown, struck=struck, kept=kept, rest=rest
            )
            refusal = None
        except NothingToDecide as error:
            approval, refusal = await approvals.read(self._store, run), str(error)
            approval = approval if approval and approval.shown == shown and approval.verdict else None
        logged = await decisions_of(self._store, run) if run.isascii() else []
        decided = logged[-1] if logged else None
        if refusal is not None and not _is_repeat(decided, approval, (verdict, OPERATOR, rest), struck):
            if (later := await self._later_request(run)) is not None:
                return await self._frame.page(request, "review.html", 409, approval=later, followers={}, resumed=run)
            return await self._frame.problem(request, 409, "Nothing was decided", refusal, run)
        if refusal is None and (applied := await self._own_runs.apply_if_own(request, run)) is not None:
            return applied
        next_step = await after_decision(self._store, run)
        return await self._frame.page(
            request, "decided.html", run=run, approval=approval, decided=decided, next_step=next_step
        )


def _as_json(follower: Follower) -> dict[str, object]:
    text = f"Struck, since it {visible(follower_text(follower))}."
    return {
        "id": follower.call.id,
        "leader": follower.leader,
        "text": text,
        "canKeep": follower.shared_value is not None,
    }


def _is_repeat(
    decided: Decided | None, approval: Approval | None, asked: tuple[object, ...], struck: list[int]
) -> bool:
    """Whether a refused decision is the one that was just made, as after a double click or a reload."""
    if decided is None or (decided.verdict, decided.by, decided.rest) != asked:
        return False
    if not set(struck) <= set(decided.struck) or bool(struck) != bool(decided.struck):  # It has the followers too.
        return False
    return approval is not None or time.time() - decided.at < _REPEAT_WITHIN_S
