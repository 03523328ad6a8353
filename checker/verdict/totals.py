"""The counts of a whole run of the checker."""

from collections import Counter
from dataclasses import dataclass, field, fields

from checker.actors.trial import STOPS, Trial, stop_in
from checker.verdict.findings import Finding

_COUNTED_ANSWERS = ("plan_changed", "interrupted", "cancelled", "running", "waiting")


@dataclass(slots=True)
class Totals:
    jobs: int = 0
    failed_jobs: int = 0
    turns: int = 0
    writes: int = 0
    findings: Counter[str] = field(default_factory=Counter)  # the number of jobs that had each kind
    disturbances: Counter[str] = field(default_factory=Counter)
    exercised: Counter[str] = field(default_factory=Counter)  # the number of jobs that met each situation
    complaints: list[str] = field(default_factory=list)  # what went wrong outside any one job

    def add(self, trial: Trial, findings: list[Finding]) -> None:
        self.jobs += 1
        self.failed_jobs += bool(findings)
        self.turns += len(trial.turns)
        self.writes += len(trial.ledger.effects)
        self.exercised.update(_situations_of(trial))
        self.findings.update({finding.kind for finding in findings})

    def merge(self, other: "Totals") -> None:
        for each in fields(self):
            setattr(self, each.name, getattr(self, each.name) + getattr(other, each.name))

    def summary(self, elapsed: str) -> str:
        return (
            f"Jobs: {_listed(self.exercised)}.\n"
            f"Disturbances: {_listed(self.disturbances)}.\n"
            f"{self.jobs} jobs took {self.turns} turns and made {self.writes} writes in {elapsed}.\n"
            f"Failed jobs: {self.failed_jobs}. Findings: {_listed(self.findings)}."
        )


def _listed(counts: Counter[str]) -> str:
    return ", ".join(f"{count} {kind}" for kind, count in counts.most_common()) or "none"


def _situations_of(trial: Trial) -> list[str]:
    envelopes = [turn.envelope for turn in trial.turns if turn.envelope is not None]
    codes = {envelope.get("error", {}).get("code") for envelope in envelopes}
    states = {answer.get("state") for turn in trial.turns for answer in turn.interim_answers}
    met = {
        "gated": trial.job.is_gated,
        "planned first": trial.job.plans_first,
        "in the background": trial.job.in_background,
        "with an agent that resends": trial.job.resends,
        "with an agent that ignores hints": trial.job.ignores_hints,
        "with an override": any("override" in turn.arguments for turn in trial.turns),
        "with a prompt": any(turn.prompts for turn in trial.turns),
        "with hours between turns": trial.hours_passed > 0,
        "with a refusal": bool(trial.refused_labels),
        "with a strike": any(each.is_strike for each in trial.decisions),
        "with skipped writes": any("skipped" in envelope.get("writes", {}) for envelope in envelopes),
        "with approvals that outlasted a plan": any(each.held for each in trial.decisions),
        "with a call that left its plan": any(each.left for each in trial.decisions),
        "with a resume of a success": sum(each["ok"] and "plan" not in each for each in envelopes) > 1,
        "with checked writes": any(each.tool == "update_item" for each in trial.arrivals),
        "with an edit of an item": trial.ledger.items.edits > 0,
        "with an undo": trial.undo is not None,
        "with an undo after a failure": trial.undo is not None and trial.has_stopped_early,
        "with a partial plan": any("partial" in envelope.get("plan", {}) for envelope in envelopes),
    }
    answers = [each for each in _COUNTED_ANSWERS if each in codes | states]
    met |= {f"stopped as `{stop}`": any(stop_in(envelope) == stop for envelope in envelopes) for stop in STOPS}
    return [*(name for name, was_met in met.items() if was_met), *(f"answered `{each}`" for each in answers)]
