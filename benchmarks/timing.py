"""Times several things in turns, checking every answer."""

import compileall
import random
import statistics
import time
from collections.abc import Callable

import callsheet
import callsheet_common
import callsheet_connectors
import callsheet_sandbox

_WARM_UPS = 2


def compile_callsheet() -> None:
    """As pip does for an installed package. A checkout may have no bytecode yet."""
    for package in (callsheet, callsheet_common, callsheet_connectors, callsheet_sandbox):
        compileall.compile_dir(package.__path__[0], quiet=1)


def medians_ms(tries: dict[str, tuple[Callable[[], object], object]], rounds: int, rest_s: float) -> dict[str, float]:
    """The order is shuffled for each round, so that none always follows the same other."""
    times: dict[str, list[float]] = {name: [] for name in tries}
    order = random.Random(0)
    for _ in range(_WARM_UPS + rounds):
        for name in order.sample(list(tries), len(tries)):
            attempt, expected = tries[name]
            time.sleep(rest_s)
            began = time.perf_counter()
            answer = attempt()
            times[name].append((time.perf_counter() - began) * 1000)
            if answer != expected:
                raise SystemExit(f"{name} answered {str(answer)[:500]}, not {expected}.")
    return {name: statistics.median(each[_WARM_UPS:]) for name, each in times.items()}
