"""The calls of a plan, as a person is shown them, and that person's decision on the command line or the page.

A document has `request`, which lists the calls, and `open` while a run waits on them. A decision adds `verdict`, with
`struck` and `rest`. Until then, `undecided` lists it if any call needs approval. The first format's requests had only
the calls that waited, without ids.
"""

import json
from collections import Counter
from collections.abc import Collection

from msgspec import Struct
from msgspec.structs import replace

from callsheet.core.problems import quoted
from callsheet.core.text import dumps
from callsheet.records import decisions
from callsheet.records.decisions import Decided, Verdict
from callsheet.records.entry import Key, digest_in_slices, digest_of
from callsheet.records.plan import PLAN_TTL_S
from callsheet.store.base import Change, Store
from callsheet_connectors import clock
from callsheet_connectors.turns import HEAVY_BYTES, end_step, let_others_go, take_in_steps

UNDECIDED = "undecided"

_MAX_LISTED = 10_000


class PlannedCall(Struct, frozen=True):
    id: int
    tool: str
    args_json: str  # with each stand-in written as text, such as "<write 1>.number"
    needs_approval: bool = True
    is_write: bool = True
    digest: str = ""  # of its exact arguments, if the record has no planned entry for it

    @property
    def key(self) -> Key:
        return self.tool, self.digest


class Approval(Struct, frozen=True):
    run: str
    caller: str
    asked_at: float  # seconds since the epoch
    calls: tuple[PlannedCall, ...]
    partial: str | None = None
    replayed_reads: tuple[str, ...] = ()  # tools that answer differently every time, whose old answers will be used
    is_job: bool = False
    was_asked_for: bool = False  # The agent asked for this plan, and did not just meet a call that needs approval.
    is_open: bool = False  # A run waits on it. A plan that nobody has applied yet can be decided too.
    verdict: str | None = None
    struck: frozenset[int] = frozenset()
    rest: bool = False

    @property
    def gated(self) -> list[PlannedCall]:
        return [call for call in self.calls if call.needs_approval]

    @property
    def refused_by_a_denial(self) -> list[PlannedCall]:
        """To deny a plan is to deny all of it. Otherwise a program may catch the denial, and go on as policy allows."""
        return list(self.calls) if self.was_asked_for else self.gated

    @property
    def shown(self) -> str:
        """Names exactly what a person sees, so that a decision cannot pass to anything else."""
        return digest_of(self._what_is_shown())

    def _what_is_shown(self) -> list[object]:
        calls = [[call.id, call.tool, call.args_json, call.needs_approval] for call in self.calls]
        return [calls, self.partial, self.replayed_reads]

    async def stored(self) -> Change:
        """It pauses for other runs if the calls are large."""
        if sum(len(call.args_json) for call in self.calls) >= HEAVY_BYTES:
            await let_others_go()
        *_, shown = await take_in_steps(digest_in_slices(self._what_is_shown()))
        calls = [
            {
                "id": c.id,
                "tool": c.tool,
                "args": c.args_json,
                "gated": c.needs_approval,
                "write": c.is_write,
                "digest": c.digest,
            }
            for c in self.calls
        ]
        about = {"caller": self.caller, "asked_at": self.asked_at, "job": self.is_job, "asked_for": self.was_asked_for}
        request = about | {"calls": calls, "partial": self.partial, "replayed_reads": self.replayed_reads}
        began_at = clock.monotonic()
        fields = {"request": dumps(request), "shown": shown, "open": "1" if self.is_open else None}
        fields[UNDECIDED] = shown if self.gated else None
        await end_step(began_at)
        return Change("approval", self.run, fields, PLAN_TTL_S, replace=True)

    def withdrawn(self) -> Change:
        """For the run that takes the verdict over. It fails if a person decides in the meantime."""
        return Change("approval", self.run, {}, PLAN_TTL_S, expect={"verdict": self.verdict}, replace=True)


class NothingToDecide(Exception):
    """The message says why, and what to do instead."""


async def read(store: Store, run: str) -> Approval | None:
    return _decoded(run, await store.read("approval", run) if run.isascii() else {})


def _decoded(run: str, fields: dict[str, str]) -> Approval | None:
    if "request" not in fields:
        return None
    asked = json.loads(fields["request"])
    calls = tuple(
        PlannedCall(c.get("id", number), c["tool"], c["args"], c.get("gated", True), c.get("write", True), c["digest"])
        for number, c in enumerate(asked["calls"], 1)
    )
    return Approval(
        run,
        asked["caller"],
        asked["asked_at"],
        calls,
        partial=asked.get("partial"),
        replayed_reads=tuple(asked.get("replayed_reads", ())),
        is_job=asked.get("job", False),
        was_asked_for=asked.get("asked_for", False),
        is_open="open" in fields,
        verdict=fields.get("verdict"),
        struck=frozenset(json.loads(fields.get("struck", "[]"))),
        rest="rest" in fields,
    )


async def standing_of(store: Store, run: str) -> tuple[bool, str | None]:
    """Whether the request still waits, and its verdict if it has one."""
    is_open, verdict = await store.get_many("approval", run, ["open", "verdict"])
    return is_open is not None, verdict


async def withdraw(store: Store, run: str) -> None:
    await store.commit([Change("approval", run, {}, PLAN_TTL_S, replace=True)])


async def waiting_runs(store: Store) -> list[str]:
    """Oldest first, since those lapse first."""
    return [run for run, _ in reversed(await store.newest("approval", "open", _MAX_LISTED))]


async def undecided_runs(store: Store) -> dict[str, str]:
    """Those that wait, and the plans that will, each with its `shown`. A request of the first format has none."""
    listed = dict(reversed(await store.newest("approval", UNDECIDED, _MAX_LISTED)))
    return dict.fromkeys(await waiting_runs(store), "") | listed


async def undecided(store: Store, run: str) -> Approval:
    """Raises NothingToDecide."""
    return await _checked(store, run, await read(store, run))


async def _checked(store: Store, run: str, approval: Approval | None) -> Approval:
    if approval is not None and approval.verdict is not None:
        raise NothingToDecide(f"Run {run} has already been {approval.verdict}. The agent can resume it.")
    if approval is not None and not approval.gated:
        raise NothingToDecide(f"Policy asks about none of the calls of plan {run}. The agent can apply it as it is.")
    if approval is not None:
        return approval
    if run.isascii() and (successor := await store.get("record", run, "successor")):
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
    rest: bool = False,
) -> Approval:
    """Decide the calls, unless they are no longer those that `shown` names. Raises NothingToDecide."""
    fields = await store.read("approval", run) if run.isascii() else {}
    approval = await _checked(store, run, _decoded(run, fields))
    if shown is not None and shown != approval.shown:
        raise NothingToDecide(f"The calls of run {run} have changed since you were shown them. Look at them again.")
    if strangers := sorted(set(struck) - {call.id for call in approval.calls}):
        raise NothingToDecide(f"Run {run} has no call {strangers[0]}. Nothing was decided.")
    if verdict == "denied":
        struck, rest = (), False
    decided_calls = approval.refused_by_a_denial if verdict == "denied" else approval.gated
    counts = Counter(call.tool for call in decided_calls if call.id not in struck)
    decided = Decided(verdict, by, clock.now(), dict(counts), tuple(sorted(struck)), rest)
    changed = {"verdict": verdict, "open": None, "struck": dumps(sorted(struck)), "rest": "1" if rest else None}
    changed[UNDECIDED] = None
    unchanged = {"verdict": None, "shown": fields.get("shown"), **({"open": "1"} if approval.is_open else {})}
    if not await store.commit(
        [Change("approval", run, changed, PLAN_TTL_S, unchanged), decisions.logged(run, decided)]
    ):
        raise NothingToDecide(f"Run {run} was decided or resumed a moment ago.")
    return replace(approval, verdict=verdict, is_open=False, struck=frozenset(struck), rest=rest)
