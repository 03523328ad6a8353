"""Seeded delays. They decide which of two things that are under way happens first."""

from random import Random

_LONGEST_S = 0.02  # Several in a row must still fit in the calm that follows a cancel.


class Latency:
    """Each job has its own mix, since a race may need a store that is slower than the client, or the reverse."""

    def __init__(self, random: Random) -> None:
        self._draw = random.random
        self._usual_s = random.choice([1e-4, 4e-4, 4e-4, 2e-3])
        self._chance_of_stall = random.choice([0.01, 0.05, 0.25])

    def __call__(self) -> float:
        draw = self._draw()
        if draw < self._chance_of_stall:
            return min(30 * self._usual_s, _LONGEST_S) * self._draw()
        return self._usual_s * draw
