"""What a seed decides beyond the job itself: how the gateways are deployed, what the client can do, and the strike."""

from dataclasses import dataclass, replace
from random import Random
from typing import Literal

from checker.programs.faults import Disturbance
from checker.programs.generator import Job, generate

Deployment = Literal["stdio", "one endpoint", "two replicas"]
Prompts = Literal["ask", "pause"]  # while the run waits, or between two requests

_STRIKES: dict[Disturbance, float] = {
    "kill gateway": 10,
    "short store outage": 3,
    "long store outage": 2,
    "lost store replies": 3,
}
_CHANCE_OF_STRIKE = 0.1
_CHANCE_OF_STOP = 0.04
_CHANCE_OF_FREEZE = 0.04
_CHANCE_OF_GOING_BACK = 0.08


@dataclass(frozen=True, slots=True)
class Options:
    roughness: float = 1
    always_strikes: bool = False  # Every job has a kill or an outage.
    idle_hours: float = 144  # the most that pass between a job's turns, in all; a record lasts a day longer
    shows_commits: bool = False  # in the transcript
    keeps_transcripts: bool = False  # of the jobs that pass too


@dataclass(frozen=True, slots=True)
class Strike:
    """A disturbance that comes just after a commit has landed, before its caller hears of that."""

    kind: Disturbance
    commit: int  # counted from 1; the strike is put off to a later one while the client is leaving
    must_happen: bool = False  # If it has not come by the program's last write, it comes with the next commit.
    is_of_the_undo: bool = False  # It counts the commits since that began.


@dataclass(frozen=True, slots=True)
class Scenario:
    job: Job
    deployment: Deployment
    prompts: Prompts | None
    strikes: tuple[Strike, ...]

    def __str__(self) -> str:
        strikes = "; ".join(f"{strike.kind} after commit {strike.commit}" for strike in self.strikes)
        return f"Over {self.deployment}. Prompts: {self.prompts or 'none'}. Strikes: {strikes or 'none'}."


def scenario_of(seed: int, options: Options) -> Scenario:
    job, random = generate(seed, roughness=options.roughness), Random(f"scenario {seed}")
    deployment: Deployment = "two replicas" if random.random() < 0.7 else "one endpoint"
    if job.over_stdio:
        deployment = "stdio"
    # Replicas keep no sessions, so they cannot send a request of their own to the client.
    ways: list[Prompts | None] = [None, None, "pause", "pause" if deployment == "two replicas" else "ask"]
    prompts = random.choice(ways)
    if random.random() < 0.3:
        job = replace(job, idle_hours=options.idle_hours)
    commits = _likely_commits(job)
    kind = random.choices(list(_STRIKES), list(_STRIKES.values()))[0]
    strike = Strike(kind, random.randint(1, commits), must_happen=options.always_strikes)
    stop = Strike("stop gateway", random.randint(1, commits))
    has_strike = random.random() < _CHANCE_OF_STRIKE * options.roughness or options.always_strikes
    has_stop = random.random() < _CHANCE_OF_STOP * options.roughness * (4 if job.in_background else 1)
    of_undo = Strike(random.choices(list(_STRIKES), list(_STRIKES.values()))[0], random.randint(1, 16), False, True)
    has_third = job.undoes and has_strike and random.random() < 0.5
    strikes = [strike] * has_strike + [stop] * has_stop + [of_undo] * has_third
    if random.random() < _CHANCE_OF_FREEZE * options.roughness:
        strikes.append(Strike("freeze gateway", random.randint(1, commits)))
    if deployment == "two replicas" and not job.undoes and random.random() < _CHANCE_OF_GOING_BACK * options.roughness:
        strikes.append(Strike("store goes back", random.randint(1, commits)))
    return Scenario(job, deployment, prompts, tuple(strikes))


def _likely_commits(job: Job) -> int:
    return (
        5 + 2 * job.program.write_count + 3 * (len(job.faults) + job.plans_first + job.in_background) + 8 * job.is_gated
    )
