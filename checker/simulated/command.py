"""The simulator's command line: its options, its batches of jobs, and what it prints."""

import argparse
import multiprocessing
import sys
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from functools import partial

from checker.simulated.scenario import Options
from checker.simulated.simulator import Outcome, Simulator, open_simulator
from checker.verdict.totals import Totals

_BATCH = 500
_PROGRESS_EVERY = 5_000


def _parse(argv: Sequence[str] | None) -> argparse.Namespace:
    about = "Check the promise about writes on virtual time."
    parser = argparse.ArgumentParser("python -m checker.simulated", description=about)
    add = parser.add_argument
    add("--jobs", type=int, default=2_000, metavar="N")
    add("--first-seed", type=int, default=1, metavar="S", help="the first job's seed; the others count up")
    add("--only", type=int, metavar="SEED", help="run this job alone, and show its transcript")
    add("--roughness", type=float, default=1, metavar="X", help="multiplies the chance of kills, stops and outages")
    add("--always-strike", action="store_true", help="give every job a kill or an outage")
    add("--idle-hours", type=float, default=Options().idle_hours, metavar="H", help="the most between a job's turns")
    kills = parser.add_mutually_exclusive_group().add_argument
    kills("--kill-after", type=int, metavar="N", help="kill the gateway that makes a job's Nth commit")
    kills("--every-kill", action="store_true", help="run each job with --kill-after N, for every N")
    add("--processes", type=int, default=1, metavar="N")
    add("--show", type=int, default=3, metavar="N", help="how many failing jobs to show in full")
    add("--until", metavar="FINDING", help="end a batch at its first job with this kind of finding")
    add("--transcripts", action="store_true", help="show every job in full")
    add("--commits", action="store_true", help="list the store's commits in transcripts")
    add("--new-isolates", action="store_true", help="make an isolate for each program, which is slow")
    flags = parser.parse_args(argv)
    if flags.only is not None:
        flags.first_seed, flags.jobs, flags.transcripts = flags.only, 1, not flags.every_kill
    return flags


@dataclass(slots=True)
class _Batch:
    totals: Totals = field(default_factory=Totals)
    cpu_s: float = 0
    # For each job that is to be shown, its findings with the command that replays it, and its transcript.
    shown: list[tuple[str, str]] = field(default_factory=list)


def _run_batch(flags: argparse.Namespace, seeds: range) -> _Batch:
    batch, began_at = _Batch(), time.process_time()
    options = Options(flags.roughness, flags.always_strike, flags.idle_hours, flags.commits, flags.transcripts)
    with open_simulator(options, reuses_isolates=not flags.new_isolates) as simulator:
        for outcome in _outcomes(simulator, flags, seeds):
            batch.totals.merge(outcome.totals)
            if outcome.transcript is not None:
                batch.shown.append((_verdict(outcome, flags), outcome.transcript))
            if any(finding.kind == flags.until for finding in outcome.findings):
                break
    batch.cpu_s = time.process_time() - began_at
    return batch


def _outcomes(simulator: Simulator, flags: argparse.Namespace, seeds: range) -> Iterator[Outcome]:
    for seed in seeds:
        if flags.every_kill:
            yield from simulator.run_with_every_kill(seed)
        else:
            yield simulator.run(seed) if flags.kill_after is None else simulator.run_with_kill(seed, flags.kill_after)


def _verdict(outcome: Outcome, flags: argparse.Namespace) -> str:
    seed = outcome.scenario.job.seed
    command = f"python -m checker.simulated --only {seed}"
    command += f" --roughness {flags.roughness:.15g} --idle-hours {flags.idle_hours:.15g}"
    if flags.every_kill or flags.kill_after is not None:
        command += f" --kill-after {outcome.scenario.strikes[0].commit}"
    elif flags.always_strike:
        command += " --always-strike"
    lines = [f"Job {seed}: {finding.kind}: {finding.detail}" for finding in outcome.findings] or [f"Job {seed}: exact"]
    return "\n".join([*lines, f"To replay it: {command}"])


def _batches(flags: argparse.Namespace) -> Iterator[_Batch]:
    seeds = range(flags.first_seed, flags.first_seed + flags.jobs)
    size = max(min(_BATCH, len(seeds) // flags.processes), 1)
    parts = [seeds[start : start + size] for start in range(0, len(seeds), size)]
    if flags.processes == 1:
        yield from map(partial(_run_batch, flags), parts)
    else:
        with ProcessPoolExecutor(flags.processes, multiprocessing.get_context("spawn")) as processes:
            yield from processes.map(partial(_run_batch, flags), parts)


def main(argv: Sequence[str] | None = None) -> int:
    flags, totals, cpu_s, shown, began_at = _parse(argv), Totals(), 0.0, 0, time.monotonic()
    for batch in _batches(flags):
        for verdict, transcript in batch.shown:
            shown += 1
            print(verdict, *[transcript] * (flags.transcripts or shown <= flags.show), sep="\n", flush=True)
        jobs_before = totals.jobs
        totals.merge(batch.totals)
        cpu_s += batch.cpu_s
        if totals.jobs // _PROGRESS_EVERY > jobs_before // _PROGRESS_EVERY:
            print(f"{totals.jobs} jobs, {totals.failed_jobs} failed", file=sys.stderr)
    speed = f"{totals.jobs / max(cpu_s, 0.001):.0f} jobs a CPU second"
    print(totals.summary(f"{time.monotonic() - began_at:.0f} s, at {speed}"))
    return 1 if totals.failed_jobs else 0
