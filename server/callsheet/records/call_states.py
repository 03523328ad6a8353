"""The states of one call, and the only moves between them.

A call begins `open`. If policy wants a person's word it is `waiting`, and it is `open` again once they approve.

A read, a host function or a timer then ends as `answered`, or as `refused` if it fails. Any call that is turned away
before it is sent ends as `refused` too.

In a plan, a write or a call that needs approval ends as `planned`.

A write becomes `sending` when that is about to be stored, which is always before it leaves this process. The server's
answer makes it `applied` or `failed`, and the lack of one makes it `unknown`. If it proves never to have left, it is
`refused`, or `open` again when the run ended first. It is also `open` again while a job waits out a rate limit. Someone
who has checked can settle an `unknown` write as `applied` or `failed`. Sending it again with its idempotency key can
show it to be `applied`, and until then it stays `unknown`.

No last state leads back to `sending`. A call that goes out again on resume gets a new entry in the old one's place.
"""

from typing import Literal

Status = Literal["open", "waiting", "planned", "answered", "refused", "sending", "applied", "failed", "unknown"]
WriteStatus = Literal["applied", "failed", "unknown"]

_MOVES: dict[Status, frozenset[Status]] = {
    "open": frozenset({"waiting", "planned", "answered", "refused", "sending"}),
    "waiting": frozenset({"open", "refused"}),
    "sending": frozenset({"applied", "failed", "unknown", "refused", "open"}),
    "planned": frozenset(),
    "answered": frozenset(),
    "refused": frozenset(),
    "applied": frozenset(),
    "failed": frozenset(),
    "unknown": frozenset({"applied", "failed"}),
}

# A write that is on its way is reported as unknown, because that is what a crash would leave it as.
_REPORTED_AS: dict[Status, WriteStatus] = {
    "sending": "unknown",
    "applied": "applied",
    "failed": "failed",
    "unknown": "unknown",
}


class IllegalMove(Exception):
    """A fault in Callsheet. The run ends, and its call keeps the state that it had."""


def check_move(old: Status, new: Status) -> None:
    if new not in _MOVES[old]:
        raise IllegalMove(f"A call cannot go from {old} to {new}.")


def write_status(status: Status) -> WriteStatus | None:
    """What receipts and the log say of a call in this state. It is None unless a write was sent."""
    return _REPORTED_AS.get(status)
