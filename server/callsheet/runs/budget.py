"""Counts what a run spends, and refuses what is past its limit."""

from callsheet.core.problems import CallRefused, Problem, RunEnded


class Budget:
    def __init__(self, setting: str, limit: int, things: str) -> None:
        self.limit = limit
        self._spent = 0
        self.refusals = 0
        self.problem = Problem(
            "budget_exceeded",
            f"The run has used all {limit} of its {things} (limits.{setting}).",
            hints=("Ask for larger pages, filter on the server, or split the work across runs.",),
        )

    def spend(self) -> None:
        if self._spent < self.limit:
            self._spent += 1
            return
        self.refusals += 1
        # A program that catches the refusal in a loop would otherwise spin until its deadline.
        if self.refusals > max(self.limit, 1):
            raise RunEnded(self.problem)
        raise CallRefused(self.problem)

    def carry_over(self) -> None:
        """Count something that was admitted before the run paused for a person."""
        self._spent += 1
