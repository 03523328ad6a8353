"""Says which writes a person's decisions excuse, and whether those decisions lasted when a plan changed."""

from collections import Counter
from collections.abc import Iterator

from checker.actors.trial import Trial
from checker.programs.program import Step


def excused_writes(trial: Trial, meant: Counter[str], step: Step) -> Counter[str]:
    """A strike excuses one call. A denial excuses every call with its label, since it holds for good."""
    struck, denied, approved = set[tuple[str, str | None, int]](), set[str](), set[str]()
    for each in trial.decisions:
        if each.is_strike:
            struck |= {
                (call["args"]["id"], each.chain, call["id"]) for call in each.calls if call["id"] in each.refused
            }
        else:
            denied.update(each.labels(refused=True), approved if each.denies_unlisted else ())
        approved.update(each.labels(refused=False))
    excused = Counter(label for label, _, _ in struck) + Counter({label: meant[label] for label in denied})
    # A follower that first appears in a later plan is struck without being shown.
    leaders = step.uses_result | step.shares_value
    return excused + Counter(label for label, leader in leaders.items() if excused[leader] and label not in approved)


def forgotten_decisions(trial: Trial) -> Iterator[str]:
    if trial.turn_when_store_went_back is not None:  # To ask again is then all that a gateway can do.
        return
    yield from trial.wrong_strikes
    meant = Counter(label for step in trial.job.program.steps for label in step.writes)
    locks = {label for step in trial.job.program.steps if step.table is None for label in step.cleanups}
    struck = set[tuple[str | None, str]]()
    for decision in trial.decisions:
        for label in (call["args"]["id"] for call in decision.calls):
            if (decision.chain, label) in struck and meant[label] < 2 and label not in locks:
                yield f"the person had struck {label}, and was asked about it again"
        # A job that is cancelled before it has taken a decision up withdraws its request, and asks again.
        error = (trial.turns[decision.turn].envelope or {}).get("error", {})
        if decision.is_strike and error.get("code") != "cancelled":
            struck |= {(decision.chain, label) for label in decision.labels(refused=True)}


def unconfirmed_rows(trial: Trial, step: Step, rows: dict[str, int]) -> Iterator[str]:
    """The last list that the person approved before the table was written must not have a row that then was gone."""
    first = next((each for each in trial.arrivals if each.args["id"] in step.cleanups), None)
    if trial.job.is_gated and first is not None and first.decisions_by_then:
        approved = trial.decisions[first.decisions_by_then - 1].labels(refused=False)
        if gone := [label for label in approved if label in step.cleanups and label not in rows]:
            yield f"{gone[0]} left the plan, and the person was not asked to confirm the rest"
