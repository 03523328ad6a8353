"""The calls of a plan, as a person is shown them, and that person's decision on the command line or the page.

A document has `request`, which lists the calls, `shown`, which names them, and `open` while a run waits on them. A
decision adds `verdict`, with `struck` and `rest`, and `void` if its job is then cancelled. Until the decision,
`undecided` lists it if any call needs approval.
"""

import json
from collections import Counter
from collections.abc import Collection

from callsheet.core.problems import quoted
from callsheet.core.text import dumps
from callsheet.records.log_shapes import Decided, Verdict
from callsheet.records.record import DAY_S, successor_of
from callsheet.records.run_log import decision_in_log
from callsheet.records.stored import decode, encode
from callsheet.rules.plan import Approval
from callsheet.rules.strikes import followers_of
from callsheet.store.base import Change, Store
from callsheet_connectors import clock

UNDECIDED = "undecided"

_MAX_LISTED = 10_000


def stored(approval: Approval) -> Change:
    shown = approval.shown
    fields = {"request": encode(approval), "shown": shown, "open": "1" if approval.is_open else None}
    fields[UNDECIDED] = shown if approval.gated else None
    return Change("approval", approval.run, fields, DAY_S, replace=True, caller=approval.caller)


def withdrawn(approval: Approval) -> Change:
    """For the run that takes the verdict over. It fails if a person decides in the meantime."""
    return Change("approval", approval.run, {}, DAY_S, expect={"verdict": approval.verdict}, replace=True)


class NothingToDecide(Exception):
    """The message says why, and what to do instead."""


async def read(store: Store, run: str) -> Approval | None:
    return _decoded(run, await store.read("approval", run) if run.isascii() else {})


def _decoded(run: str, fields: dict[str, str]) -> Approval | None:
    if "request" not in fields:
        return None
    decision = {"verdict": fields.get("verdict"), "struck": json.loads(fields.get("struck", "[]"))}
    marks = {"is_open": "open" in fields, "rest": "rest" in fields, "is_void": "void" in fields}
    return decode(fields["request"], Approval, run=run, **marks, **decision)


async def standing_of(store: Store, run: str) -> tuple[bool, str | None]:
    """Whether the request still waits, and its verdict if it has one."""
    is_open, verdict = await store.get_many("approval", run, ["open", "verdict"])
    return is_open is not None, verdict


async def shown_if_undecided(store: Store, run: str) -> str | None:
    shown, verdict = await store.get_many("approval", run, ["shown", "verdict"]) if run.isascii() else (None, None)
    return shown if verdict is None else None


async def withdraw(store: Store, run: str) -> None:
    """What a person has already refused stays refused."""
    if not await store.commit([Change("approval", run, {}, DAY_S, expect={"verdict": None}, replace=True)]):
        await store.commit([Change("approval", run, {"void": "1"}, DAY_S)])


async def waiting_runs(store: Store) -> list[str]:
    """Oldest first, since those lapse first."""
    return [run for run, _ in reversed(await store.newest("approval", "open", _MAX_LISTED))]


async def undecided_runs(store: Store) -> dict[str, str]:
    """Those that wait, and the plans that will, each with its `shown`."""
    listed = dict(reversed(await store.newest("approval", UNDECIDED, _MAX_LISTED)))
    return {run: listed[run] for run in await waiting_runs(store) if run in listed} | listed


async def undecided(store: Store, run: str) -> Approval:
    """Raises NothingToDecide."""
    return await _checked(store, run, await read(store, run))


async def _checked(store: Store, run: str, approval: Approval | None) -> Approval:
    if approval is not None and approval.verdict is not None:
        raise NothingToDecide(f"Run {run} has already been {approval.verdict}. The agent can resume it.")
    if approval is not None and not approval.calls:
        raise NothingToDecide(f"Plan {run} has no calls to decide.")
    if approval is not None:
        return approval
    if successor := await successor_of(store, run):
        raise NothingToDecide(f"Run {run} has been resumed as {successor}. If that one waits, decide it instead.")
    raise NothingToDecide(
        f"Run {quoted(run)} waits for no approval. Requests last a day; `callsheet runs` shows which runs wait."
    )


async def decide(
    store: Store,
    run: str,
    verdict: Verdict,
    *,
    by: str = "the operator",
    shown: str | None = None,
    struck: Collection[int] = (),
    kept: Collection[int] = (),
    rest: bool = False,
) -> Approval:
    """Decide the calls, unless they are no longer those that `shown` names. Raises NothingToDecide.

    The calls that follow from a struck one are struck with it, except for those in `kept` that only share a value.
    """
    fields = await store.read("approval", run) if run.isascii() else {}
    approval = await _checked(store, run, _decoded(run, fields))
    if shown is not None and shown != approval.shown:
        raise NothingToDecide(f"The calls of run {run} have changed since you were shown them. Look at them again.")
    if strangers := sorted({*struck, *kept} - {call.id for call in approval.calls}):
        raise NothingToDecide(f"Run {run} has no call {strangers[0]}. Nothing was decided.")
    if verdict == "denied":
        struck, rest = (), False
    struck = {*struck, *(follower.call.id for follower in followers_of(approval.calls, set(struck), kept))}
    decided_calls = approval.refused_by_a_denial if verdict == "denied" else approval.to_approve
    counts = Counter(call.tool for call in decided_calls if call.id not in struck)
    decided = Decided(verdict, by, clock.now(), dict(counts), tuple(sorted(struck)), rest)
    changed = {"verdict": verdict, "open": None, "struck": dumps(sorted(struck)), "rest": "1" if rest else None}
    changed[UNDECIDED] = None
    unchanged = {"verdict": None, "shown": fields.get("shown"), **({"open": "1"} if approval.is_open else {})}
    if not await store.commit([Change("approval", run, changed, DAY_S, unchanged), decision_in_log(run, decided)]):
        raise NothingToDecide(f"Run {run} was decided or resumed a moment ago.")
    return approval.replaced(verdict=verdict, is_open=False, struck=frozenset(struck), rest=rest)
