"""Makes a job from a seed: a program, its faults, and the habits of the agent that runs it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from random import Random
from typing import Any

from checker.programs import steps
from checker.programs.faults import Fault, choose_faults
from checker.programs.item_steps import OF_ITEMS
from checker.programs.items import Quirk
from checker.programs.ledger import GATED
from checker.programs.program import Program

_CHANCE_OF_ITEMS = 0.3
_CHANCE_OF_FAILING_STEP: dict[steps.StepMaker, float] = {
    steps.bug: 0.25,
    steps.not_ready: 0.08,
    steps.over_budget: 0.03,
}


@dataclass(frozen=True, slots=True)
class Job:
    """Each way to run a program is a field here that the agent or the person reads."""

    seed: int
    program: Program
    faults: Sequence[Fault]
    over_stdio: bool  # how the agent reaches Callsheet
    short_turns: int  # how many of its first requests have a short deadline
    adds_pauses: bool  # when it first resumes
    person_edits: bool  # between the agent's turns
    crossed_turn: int | None = None  # the turn, counted from 1, whose reply crosses a cancel on the wire
    plans_first: bool = False
    in_background: bool = False
    person_refuses: bool = False  # The person often strikes or denies calls.
    resends: bool = False  # The agent often sends a failed request again as it was, in place of resuming.
    ignores_hints: bool = False
    idle_hours: float = 0  # how many may pass between its turns, in all; only virtual time can afford any
    quirk: Quirk | None = None  # of the server's items
    undoes: bool = False  # The agent undoes its chain, once that has finished or after any failure.
    undo_faults: Sequence[Fault] = ()

    @property
    def is_gated(self) -> bool:
        return self.program.connector.startswith(GATED)


def generate(seed: int, *, with_faults: bool = True, roughness: float = 1) -> Job:
    random = Random(seed)
    connector = random.choice(["web", "web", "web", "pipe"])
    is_gated, plans_first, in_background, refuses = (random.random() < chance for chance in (0.35, 0.25, 0.3, 0.3))
    kinds = [*steps.ORDINARY, *steps.FOR_PLANS] if is_gated or plans_first else steps.ORDINARY
    makers = random.choices(kinds, k=random.randint(1, 3))
    of_items = Random(f"items {seed}")
    if with_faults and of_items.random() < _CHANCE_OF_ITEMS:
        makers[of_items.randrange(len(makers))] = of_items.choice(OF_ITEMS)
        makers[-1] = of_items.choice([makers[-1], *OF_ITEMS[2:5], OF_ITEMS[-1]]) if len(makers) > 1 else makers[-1]
    for maker, chance in _CHANCE_OF_FAILING_STEP.items():
        draw, place = random.random(), random.randint(1, len(makers))
        if with_faults and draw < chance:
            makers.insert(place, maker)
    made_steps = [maker(random, name) for maker, name in zip(makers, "abcdef", strict=False)]
    program = Program(GATED + connector if is_gated else connector, made_steps)
    over_stdio, adds_pauses, person_edits = (random.random() < chance for chance in (0.35, 0.2, 0.7))
    calls = [call for step in program.steps for call in step.calls()]
    faults = choose_faults(
        random, calls, over_http=connector == "web", in_background=in_background, roughness=roughness
    )
    faults = faults if with_faults else []
    short_turns = random.randint(1, 3) if any(fault.kind == "late" for fault in faults) else 0
    crossed_turn = random.randint(1, 3) if with_faults and random.random() < 0.15 else None
    ways: dict[str, Any] = {"plans_first": plans_first, "in_background": in_background, "person_refuses": refuses}
    ways |= {"resends": random.random() < 0.25, "ignores_hints": random.random() < 0.25}
    job = Job(seed, program, faults, over_stdio, short_turns, adds_pauses, person_edits, crossed_turn, **ways)
    if not program.has_items:
        return job
    quirks: list[Quirk | None] = [None, None, None, "erases", "ignores", "lags"]
    item_calls = [call for step in program.steps if step.has_items for call in step.calls()]
    in_undo = choose_faults(of_items, item_calls, over_http=connector == "web", in_background=False, roughness=0)
    undo_faults = [fault for fault in in_undo if fault.kind not in ("cancel", "hang up", "late")]
    return replace(job, quirk=of_items.choice(quirks), undoes=of_items.random() < 0.6, undo_faults=undo_faults)
