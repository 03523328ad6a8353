"""Runs simulated jobs one after another in this process, each unaffected by those before it, and judges them."""

import contextlib
import gc
import logging
import sys
import traceback
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, replace
from random import Random

from callsheet_connectors import clock
from checker.simulated.guests import Guests
from checker.simulated.loop import Endless, VirtualLoop, VirtualSource
from checker.simulated.scenario import Options, Scenario, Strike, scenario_of
from checker.simulated.world import World
from checker.verdict.findings import Finding, judge
from checker.verdict.totals import Totals

_KILLS_AND_OUTAGES = {"kill gateway", "short store outage", "long store outage", "lost store replies"}


@dataclass(frozen=True, slots=True)
class Outcome:
    """It holds nothing of the job's world, so that all of that can be freed before the next job."""

    scenario: Scenario
    findings: list[Finding]
    totals: Totals
    commits: int
    transcript: str | None


class _LoggedFaults(logging.Handler):
    """Keeps the lines in which a gateway reports a fault of its own."""

    def __init__(self) -> None:
        super().__init__()
        self.lines: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        if record.exc_info or "an unexpected" in record.getMessage():
            self.lines.append(self.format(record))


class Simulator:
    def __init__(self, options: Options, guests: Guests, logged: _LoggedFaults) -> None:
        self._options, self._guests, self._logged = options, guests, logged

    def run(self, seed: int) -> Outcome:
        """If the job must have a kill or an outage, and ends before its strike, it runs again with an earlier one."""
        scenario = scenario_of(seed, self._options)
        outcome = self._play(scenario)
        while self._options.always_strikes and not (
            outcome.findings or _KILLS_AND_OUTAGES & set(outcome.totals.disturbances)
        ):
            strike, *others = outcome.scenario.strikes
            commit = Random(seed).randint(1, max(min(outcome.commits, strike.commit - 1), 1))
            strikes = (Strike(strike.kind, commit), *(others if commit > 1 else ()))
            if strikes == outcome.scenario.strikes:
                break
            outcome = self._play(replace(scenario, strikes=strikes))
        return outcome

    def run_with_kill(self, seed: int, commit: int) -> Outcome:
        """The kill after this commit takes the place of the job's own strikes."""
        return self._play(replace(scenario_of(seed, self._options), strikes=(Strike("kill gateway", commit),)))

    def run_with_every_kill(self, seed: int) -> Iterator[Outcome]:
        """Once for each of the job's commits, and then with a kill that comes too late to happen."""
        commit = 1
        while True:
            yield (outcome := self.run_with_kill(seed, commit))
            if outcome.commits < commit:
                return
            commit += 1

    def _play(self, scenario: Scenario) -> Outcome:
        outcome = self._play_and_judge(scenario)
        gc.collect()
        return outcome

    def _play_and_judge(self, scenario: Scenario) -> Outcome:
        loop = VirtualLoop()
        clock.source = VirtualSource(loop, Random(f"ids {scenario.job.seed}"))
        self._logged.lines.clear()
        world = World(scenario, loop, self._guests, shows_commits=self._options.shows_commits)
        try:
            loop.run(world.run())
        except Endless as reason:
            world.trial.gave_up = str(reason)
        finally:
            world.close()
        errors = [*self._logged.lines, *map(_described, loop.unhandled_errors())]
        findings = [*judge(world.trial), *(Finding("exception", error) for error in errors)]
        totals = Totals(disturbances=world.disturbances.counts)
        totals.add(world.trial, findings)
        transcript = f"{scenario} {world.trial.transcript()}" if findings or self._options.keeps_transcripts else None
        loop.close()
        return Outcome(scenario, findings, totals, world.commits, transcript)


def _described(error: BaseException | str) -> str:
    return error if isinstance(error, str) else "".join(traceback.format_exception(error)).strip()


@contextlib.contextmanager
def open_simulator(options: Options, *, reuses_isolates: bool = True) -> Iterator[Simulator]:
    """Meanwhile the clock is virtual, and garbage is collected only between jobs. No event loop may be running."""
    guests, logged = Guests(reuses_isolates=reuses_isolates), _LoggedFaults()
    source, unraisable_hook = clock.source, sys.unraisablehook
    logging.getLogger().addHandler(logged)
    # The tasks that a job leaves are closed with no loop to wait on, and complain of that.
    sys.unraisablehook = lambda _: None
    gc.collect()
    gc.freeze()
    gc.disable()
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "coroutine .* was never awaited")
            yield Simulator(options, guests, logged)
    finally:
        guests.close()
        gc.enable()
        gc.unfreeze()
        clock.source, sys.unraisablehook = source, unraisable_hook
        logging.getLogger().removeHandler(logged)
