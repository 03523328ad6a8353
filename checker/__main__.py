"""The checker's command line. It exits with 1 if any job failed."""

import argparse
import asyncio
import shutil
import sys
import time

from checker.actors.trial import Trial
from checker.programs.generator import generate
from checker.real.runner import Setup, run_jobs
from checker.verdict.findings import Finding
from checker.verdict.totals import Totals

_PROGRESS_EVERY = 1_000


def _parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m checker", description="Check the promise about writes under faults.")
    parser.add_argument("--jobs", type=int, default=500, metavar="N")
    parser.add_argument("--seed", type=int, default=1, metavar="S", help="the first job's seed; the others count up")
    parser.add_argument("--store", choices=["sqlite", "redis"], default="sqlite")
    parser.add_argument("--only", type=int, metavar="SEED", help="run this job alone, and show it even if it passes")
    parser.add_argument("--roughness", type=float, default=1, help="multiplies the chance of kills and store outages")
    parser.add_argument("--no-faults", action="store_true", help="no faults, bugs or small budgets")
    parser.add_argument("--at-once", type=int, default=Setup().jobs_at_once, metavar="N", help="concurrent jobs")
    parser.add_argument("--show", type=int, default=10, metavar="N", help="how many failing jobs to show in full")
    options = parser.parse_args()
    options.redis_program = shutil.which("redis-server") if options.store == "redis" else None
    if options.store == "redis" and options.redis_program is None:
        parser.error("--store redis needs redis-server on PATH.")
    return options


class Report:
    def __init__(self, options: argparse.Namespace) -> None:
        self._options = options
        self._judged = self._failed = 0
        self._began_at = time.monotonic()

    def job(self, trial: Trial, findings: list[Finding]) -> None:
        self._judged += 1
        self._failed += bool(findings)
        for finding in findings:
            print(f"Job {trial.job.seed}: {finding.kind}: {finding.detail}", flush=True)
        if self._options.only is not None or (findings and self._failed <= self._options.show):
            self._show(trial)
        if self._judged % _PROGRESS_EVERY == 0:
            print(f"{self._judged} jobs, {self._failed} failed, {self._elapsed()}", file=sys.stderr)

    def end(self, totals: Totals) -> None:
        for complaint in totals.complaints:
            print(complaint)
        print(totals.summary(self._elapsed()))

    def _show(self, trial: Trial) -> None:
        job, options = trial.job, self._options
        flags = f"--store {options.store} --roughness {options.roughness:g}" + " --no-faults" * options.no_faults
        print(f"\nTo run it alone: python -m checker --only {job.seed} {flags}")
        print(f"Over {'stdio' if job.over_stdio else 'HTTP'}.", trial.transcript(), flush=True)

    def _elapsed(self) -> str:
        return f"{time.monotonic() - self._began_at:.0f} s"


def main() -> int:
    options = _parse()
    seeds = range(options.seed, options.seed + options.jobs) if options.only is None else [options.only]
    jobs = (generate(seed, with_faults=not options.no_faults, roughness=options.roughness) for seed in seeds)
    report = Report(options)
    setup = Setup(options.redis_program, options.at_once, small_budgets=not options.no_faults)
    totals = asyncio.run(run_jobs(jobs, setup, report.job))
    report.end(totals)
    return 1 if totals.failed_jobs or totals.complaints else 0


if __name__ == "__main__":
    sys.exit(main())
