"""Counts what a run spends, and refuses what is past its limit."""

from callsheet.core.allowance import Limit
from callsheet.core.problems import CallRefused, Problem, RunEnded


class Budget:
    def __init__(self, limit: Limit, things: str, advice: str) -> None:
        self.limit, self._limit = limit.value, limit
        self._spent = 0
        self.refusals = 0
        self.problem = Problem(
            "budget_exceeded",
            f"The run has used all {limit.value} of its {things} ({limit.setting}).",
            hints=(*filter(None, [limit.how_to_lift]), advice),
        )

    def like(self, things: str, advice: str) -> "Budget":
        """A budget of its own for other things, under the same setting."""
        return Budget(self._limit, things, advice)

    def spend(self) -> None:
        if self._spent < self.limit:
            self._spent += 1
            return
        self.refusals += 1
        # A program that catches the refusal in a loop would otherwise spin until its deadline.
        if self.refusals > max(self.limit, 1):
            raise RunEnded(self.problem)
        raise CallRefused(self.problem)

    def refund(self) -> None:
        self._spent -= 1

    def start_over(self) -> None:
        self._spent = self.refusals = 0

    def carry_over(self) -> None:
        """Count something that was admitted before the run paused for a person."""
        self._spent += 1
