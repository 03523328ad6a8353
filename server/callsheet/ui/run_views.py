"""The Runs screen, one run's page, and what a person can do to a run: stop it, or settle a write."""

from collections.abc import Callable
from urllib.parse import quote

from starlette.requests import Request
from starlette.responses import Response

from callsheet.config.per_caller import LOCAL
from callsheet.core.policy import Caller
from callsheet.history import chains, run_details, run_text, stopping
from callsheet.history.payloads import Excerpt
from callsheet.records import settlements
from callsheet.records.log_shapes import Row
from callsheet.ui import timeline
from callsheet.ui.addresses import redirect_to
from callsheet.ui.frame import OPERATOR, Frame, is_refresh, number_in

_RUNS_PER_PAGE = 50
_CALLS_PER_PAGE = 200
_MAX_SHOWN_ARGUMENTS = 1_048_576
_KINDS_OF_CALL: dict[str, Callable[[Row], bool]] = {
    "all": lambda row: True,
    "writes": lambda row: row.write is not None or row.write_id is not None or row.is_planned,
    "problems": lambda row: row.code is not None or row.write == "unknown" or row.is_skipped,
}


class RunViews:
    def __init__(self, frame: Frame) -> None:
        self._frame, self._store = frame, frame.store

    async def runs(self, request: Request) -> Response:
        asked = request.query_params
        if run := asked.get("run", "").strip():
            return redirect_to(f"/runs/{quote(run, safe='')}")
        wanted = chains.Filter(*(asked.get(name, "").strip() for name in ("state", "connector", "caller", "program")))
        before = asked.get("before") or None
        listing = await chains.listed(self._store, _RUNS_PER_PAGE, wanted, before)
        known_callers = {f"token:{name}" for name in self._frame.settings.http.tokens}
        return await self._frame.page(
            request,
            "runs.html",
            listing=listing,
            wanted=wanted,
            before=before,
            is_filtered=wanted != chains.Filter(),
            standings=run_text.STANDINGS,
            connectors=list(dict.fromkeys(filter(None, (*self._frame.directory.connectors, wanted.connector)))),
            callers=sorted(known_callers | {work.last.caller for work in listing.work}),
        )

    async def run(self, request: Request) -> Response:
        mask, asked = self._frame.mask, request.query_params
        if (account := await run_details.account_of(self._store, request.path_params["run"], mask)) is None:
            text = "The log keeps the latest 10,000 runs, for 30 days."
            return await self._frame.problem(request, 404, "No such run", text)
        kind = asked["calls"] if asked.get("calls") in _KINDS_OF_CALL else "all"
        rows = list(filter(_KINDS_OF_CALL[kind], account.rows))
        if (offset := number_in(asked.get("from", ""))) is None:
            offset = max(len(rows) - _CALLS_PER_PAGE, 0) if account.standing == "running" else 0
        shown = rows[offset : offset + _CALLS_PER_PAGE]
        span_ms = timeline.span_ms(account.summary, account.rows)
        return await self._frame.page(
            request,
            "run.html",
            account=account,
            plan=None if is_refresh(request) else await run_details.plan_of(self._store, account.summary.run, mask),
            bars=timeline.bars(account.summary, shown, span_ms),
            span_ms=span_ms,
            calls=await run_details.calls_of(self._store, account, shown, mask),
            paging={"kind": kind, "offset": offset, "step": _CALLS_PER_PAGE, "total": len(rows)},
        )

    async def stop(self, request: Request) -> Response:
        """A run that has ended by now needs no stopping, and its page says how it ended."""
        run = request.path_params["run"]
        try:
            await stopping.ask_to_stop(self._store, run)
        except stopping.NothingToStop as error:
            if (found := await run_text.one(self._store, run)) is None or found[0].state == "waiting":
                return await self._frame.problem(request, 409, "Nothing to stop", str(error))
        return redirect_to(f"/runs/{run}")

    async def unknown_write(self, request: Request) -> Response:
        """A page of its own, which never changes while a person makes up their mind."""
        run, write_id = request.path_params["run"], number_in(request.path_params["write"])
        if write_id is None:
            return await self._frame.not_found(request)
        try:
            record, entry = await settlements.unknown_write(self._store, run, write_id)
        except settlements.NothingToSettle as error:
            return await self._frame.problem(request, 409, "Nothing to settle", str(error), run)
        excerpt = Excerpt(*self._frame.mask.start_of(entry.args_json, _MAX_SHOWN_ARGUMENTS))
        word = next((each for each in record.settlements if each.write_id == write_id), None)
        answer = run_details.answer_to(entry, self._frame.mask)
        caller = record.head.caller
        may_repeat = Caller(caller, self._frame.resources.live, is_local=caller == LOCAL).policy.may_repeat(entry.name)
        shown = {"run": run, "entry": entry, "excerpt": excerpt, "word": word, "answer": answer}
        return await self._frame.page(request, "settle.html", 200, may_repeat=may_repeat, **shown)

    async def settle(self, request: Request) -> Response:
        run, write_id = request.path_params["run"], number_in(request.path_params["write"])
        if write_id is None or (status := request.path_params["status"]) not in ("applied", "failed"):
            return await self._frame.not_found(request)
        try:
            await settlements.settle(self._store, run, write_id, status, by=OPERATOR)
        except settlements.NothingToSettle as error:
            return await self._frame.problem(request, 409, "Nothing to settle", str(error), run)
        return redirect_to(f"/runs/{run}")
