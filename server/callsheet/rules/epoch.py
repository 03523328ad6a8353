"""A chain has one record, and each claim of that record begins an epoch.

The agent's resume, a job's next leg and the answer to a prompt are all claims. Only a resume begins a new run in the
agent's eyes, with new budgets and receipts. What was done before it is *inherited*.
"""

import re
from collections.abc import Callable

from callsheet.core.values import Value
from callsheet.rules.entry import Entry

_CHAIN = re.compile(r"r_[0-9a-f]{12}(?=(?:_[0-9a-f]{6})?$)")
_KEY_LIFE_MS = 23 * 3_600_000  # Servers commonly keep an idempotency key for a day.


def chain_of(run: str) -> str | None:
    """A chain has the id of its first run, with which the ids of its later runs begin. None if this is no run's id."""
    return found[0] if (found := _CHAIN.match(run)) else None


def job_waits_after(code: str | None) -> bool:
    """Whether a job whose leg ends with this error waits for a person, and then goes on. After any other it is over."""
    return code == "approval_required"


class Head(Value, frozen=True):
    """Who owns a chain, and how its program's clock and random numbers begin."""

    caller: str
    seed: str
    now_ms: int
    remaining_ms: int
    scope: str = ""  # the endpoint on which the caller has that name


class Epoch(Value, frozen=True):
    process: str
    began_at: float  # seconds since 1970
    number: int = 1
    resumed_in: int = 1  # the epoch with which the agent began the present run
    is_job: bool = False

    def inherits(self, entry: Entry) -> bool:
        return entry.epoch < self.resumed_in


class End(Value, frozen=True):
    """How an epoch ended."""

    code: str | None = None  # of its error
    fingerprint: str = ""  # of its error, to tell whether the next run fails in the same way
    unanswered: tuple[int, ...] = ()  # the entries of the writes that were still under way, and so called unknown


class Terms(Value, frozen=True):
    """What the rules need to know of the epoch in which a record is replayed."""

    epoch: Epoch
    policy_lets_repeat: Callable[[str], bool] = lambda _: False
    keeps_late_reads: bool = False  # The epoch before ran out of time, or this one simply goes on from it.
    follows_decision: bool = False  # A job has waited for a person, who may have taken hours.
    has_same_sessions: bool = False  # It follows a person's answer, so nothing needs setting up again.

    def may_repeat(self, entry: Entry) -> bool:
        return entry.is_write and self.policy_lets_repeat(entry.name)

    def stands(self, entry: Entry) -> bool:
        """Whether this is a write that must not be sent again."""
        return entry.may_have_happened and not self.may_repeat(entry)

    def must_repeat(self, entry: Entry) -> bool:
        is_earlier = entry.epoch < self.epoch.number and not self.has_same_sessions
        return is_earlier and entry.may_have_happened and self.may_repeat(entry)

    def has_live_key(self, entry: Entry) -> bool:
        """Whether this is an unknown write that its server would not make twice. Each epoch tries that once."""
        return entry.epoch != self.epoch.number and self.key_can_settle(entry)

    def key_can_settle(self, entry: Entry) -> bool:
        if entry.idempotency_key is None or entry.status != "unknown" or entry.looks_failed:
            return False
        return self.epoch.began_at * 1000 - entry.answered_at_ms < _KEY_LIFE_MS and not self.may_repeat(entry)

    def is_failure(self, entry: Entry) -> bool:
        """Whether the program was given an error that need not stand if the call is looked at again."""
        if entry.status in ("refused", "failed") or entry.seen_as_unknown:
            return True
        return entry.arrival is not None and self.has_live_key(entry)

    def is_own_read(self, entry: Entry) -> bool:
        """Whether the present run made it, and has not waited for a person since."""
        return entry.epoch >= (self.epoch.number if self.follows_decision else self.epoch.resumed_in)
