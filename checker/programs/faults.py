"""The faults that can strike a call, and which of them a server or proxy could honestly produce after its effect."""

from collections.abc import Sequence
from dataclasses import dataclass
from random import Random
from typing import Literal

from checker.programs.ledger import WRITES
from checker.programs.program import Call

# These hit every job that is running at the time, and take seconds to recover from.
Disturbance = Literal[
    "kill workers",
    "kill server",
    "kill gateway",
    "short store outage",
    "long store outage",
    "stop gateway",  # Only the simulator has this and the rest.
    "lost store replies",
    "freeze gateway",
    "store goes back",
]
Kind = Literal[
    "status",
    "status with Retry-After",
    "JSON-RPC error",
    "isError",
    "looks failed",  # a result that reads like an error, and is not marked as one
    "garbled",
    "lost connection",
    "slow",
    "late",  # slower than the deadline of the job's first turns
    "silent",  # no answer within the call's own timeout
    "cancel",
    "hang up",
    "disturbance",
]

# A server that sends one of these says that it did not act, so they come only before the effect.
_REFUSING_STATUSES = (301, 400, 401, 403, 404, 405, 408, 409, 413, 422, 429)
_REFUSING_CODES = (-32700, -32600, -32601, -32602, -32020, -32021, -32022, -32042)
# These say nothing about the effect, so they come on either side of it.
_OTHER_STATUSES = (500, 501, 502, 503, 504)
_OTHER_CODES = (-32603, -32000, -32001, -32002, -32099, 1)

_CHANCE_IN_A_JOB: dict[Disturbance, float] = {
    "kill workers": 1 / 500,
    "kill server": 1 / 400,
    "kill gateway": 1 / 500,
    "short store outage": 1 / 1000,
    "long store outage": 1 / 3000,
}
_MORE_KILLS_IN_BACKGROUND = 4


@dataclass(frozen=True, slots=True)
class Fault:
    call: Call
    kind: Kind
    after_effect: bool
    code: int = 0  # the status or JSON-RPC code, or which result looks failed
    disturbance: Disturbance | None = None
    spared_calls: int = 0  # how many such calls pass before it strikes

    def __str__(self) -> str:
        what = self.disturbance or f"{self.kind} {self.code or ''}".strip()
        which = f" (call {self.spared_calls + 1})" if self.spared_calls else ""
        return f"{what} {'after' if self.after_effect else 'before'} {' '.join(self.call)}{which}"


def choose_faults(
    random: Random, calls: Sequence[Call], *, over_http: bool, in_background: bool, roughness: float
) -> list[Fault]:
    """Faults that are aimed at the same call strike one attempt each, in their order."""
    faults: list[Fault] = []
    for _ in range(random.choice([0, 1, 1, 1, 2, 2, 3, 4])):
        strikes_again = faults and random.random() < 0.3
        call = faults[-1].call if strikes_again else random.choice(calls)
        kind, after_effect, code = _cheap_fault(random, is_write=call[0] in WRITES, over_http=over_http)
        faults.append(Fault(call, kind, after_effect, code, spared_calls=random.randrange(calls.count(call))))
    for disturbance, chance in _CHANCE_IN_A_JOB.items():
        draw, call, after_effect = random.random(), random.choice(calls), random.random() < 0.5
        weight = _MORE_KILLS_IN_BACKGROUND if in_background and disturbance == "kill gateway" else 1
        if draw < chance * weight * roughness:
            faults.append(Fault(call, "disturbance", after_effect, disturbance=disturbance))
    return faults


def _cheap_fault(random: Random, *, is_write: bool, over_http: bool) -> tuple[Kind, bool, int]:
    either_side = random.random() < 0.5
    choices: list[tuple[float, Kind, bool, int]] = [
        (6, "JSON-RPC error", False, random.choice(_REFUSING_CODES)),
        (10, "JSON-RPC error", either_side, random.choice(_OTHER_CODES)),
        (8, "isError", False, 0),
        (9 if is_write else 0, "looks failed", either_side, random.randrange(3)),
        (3, "garbled", either_side, 0),
        (8, "slow", either_side, 0),
        (5, "late", either_side, 0),
        (0.3, "silent", either_side, 0),
        (6, "cancel", either_side, 0),
        # A run cannot end while a write is unanswered, so this hang-up never crosses the envelope on the wire.
        (4 if is_write else 0, "hang up", either_side, 0),
    ]
    if over_http:
        choices += [
            (22, "status with Retry-After", False, random.choice([429, 429, 503])),
            (7, "status", False, random.choice(_REFUSING_STATUSES)),
            (10, "status", either_side, random.choice(_OTHER_STATUSES)),
            (8, "lost connection", either_side, 0),
        ]
    _, kind, after_effect, code = random.choices(choices, [choice[0] for choice in choices])[0]
    return kind, after_effect, code
