"""When an earlier chain is unfinished, and which new requests and writes that stops."""

from collections.abc import Sequence
from typing import Literal

from callsheet.core.values import Value
from callsheet.rules.entry import Entry, Key
from callsheet.rules.table import Rule, always, first_that_holds

Delivery = Literal["pending", "delivered", "lost"]
Standing = Literal["going", "lost", "failed", "ok"]

RUNNING_COUNTS_AFTER_S = 5  # Sooner than this, an identical request is more likely meant than sent again.

_DELIVERY_TAKES_S = 5
_WRITE_IS_GUARDED_S = 3_600


class Latest(Value, frozen=True):
    """What is known of a chain's latest run, at one moment."""

    run: str
    delivery: Delivery  # of its envelope, or of a job's id
    is_going: bool  # It has not ended, and some gateway runs it or is to take it up.
    is_job: bool = False
    code: str | None = None  # of its error, which is "interrupted" if it has no end
    is_attended: bool = True  # Its gateway is alive, and still has the request that it must answer.
    is_resume: bool = False
    began_at: float = 0
    silent_for_s: float = 0  # since it was last stored


_STANDINGS: tuple[Rule[Latest, Standing], ...] = (
    Rule(lambda run: run.delivery == "lost", "lost", "its answer is known not to have arrived"),
    Rule(lambda run: run.delivery == "pending" and not run.is_attended, "lost", "nobody is left to answer"),
    Rule(lambda run: run.is_going, "going", "it has not ended"),
    Rule(lambda run: run.code is not None, "failed", "it failed, or was cancelled or interrupted"),
    Rule(lambda run: run.delivery == "delivered", "ok", "the agent has heard that it succeeded"),
    Rule(lambda run: run.silent_for_s < _DELIVERY_TAKES_S, "going", "its answer is on its way"),
    Rule(always, "lost", "its answer would have arrived by now"),
)


def standing_of(latest: Latest) -> Standing:
    return first_that_holds(_STANDINGS, latest).then


def counts(write: Entry, latest: Latest) -> bool:
    """An agent that has seen a write look failed may simply try again. One that has seen nothing may not."""
    was_seen = write.arrival is not None and standing_of(latest) in ("failed", "ok")
    return write.may_have_happened and not (write.only_looks_failed and was_seen)


class Chain(Value, frozen=True):
    latest: Latest
    writes: Sequence[Entry]  # those that count: applied or unknown, and not under `policy.repeat`
    has_earlier_writes: bool = False  # Some are those of a run that the latest has resumed.
    differences: Sequence[str] = ()  # between its servers' settings and the present ones
    is_undone: bool = False  # It cannot be resumed, and `writes` has only those that were left.
    may_lack_writes: bool = False  # The store may have lost the latest of them.

    @property
    def is_unfinished(self) -> bool:
        match standing_of(self.latest):
            case "going":
                return self.has_earlier_writes
            case "ok":
                return any(write.status != "applied" for write in self.writes)
        return bool(self.writes) or self.may_lack_writes

    def stops_request(self, began_at: float, now: float, *, was_going_at_first: bool = False) -> bool:
        """For a run with the same code and inputs, which began at that time and is about to make its first write."""
        latest, standing = self.latest, standing_of(self.latest)
        if self.is_unfinished or (was_going_at_first and self.writes):
            return True
        if standing == "lost":
            return latest.is_job and latest.is_going and latest.began_at < began_at
        waited_s = (now if self.writes else began_at) - latest.began_at
        return standing == "going" and waited_s >= RUNNING_COUNTS_AFTER_S

    def write_that_stops(self, key: Key) -> Entry | None:
        """For a run of other code, which is about to make a write with this key."""
        if not self.is_unfinished:
            return None
        is_guarded = standing_of(self.latest) == "lost" or self.latest.silent_for_s < _WRITE_IS_GUARDED_S
        identical = (write for write in self.writes if write.key == key and not write.is_idempotent)
        return next((write for write in identical if is_guarded or write.status != "applied"), None)
