"""How long the operator page takes to serve its lists, with a short log and with a full one."""

import argparse
import asyncio
import http.client
import os
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from unittest import mock
from urllib.parse import urlsplit

from benchmarks.timing import medians_ms
from callsheet.config.model import Settings
from callsheet.records import approvals
from callsheet.records.log_shapes import Summary
from callsheet.records.run_log import RunLog
from callsheet.rules.plan import Approval, PlannedCall
from callsheet.store.opening import open_store
from tests.kit.stage import CALLSHEET, Stage

_FEW = 100
_PAGE = 50


async def fill(runs: int, writes: int) -> None:
    """Every fifth run resumes the one before it, and only the oldest is of the caller `rare`."""
    async with open_store(Settings()) as store:
        for number in range(runs):
            summary = Summary(f"r_{number}", "agent" if number else "rare", "gone", time.time(), False, 100, "ok")
            summary.resumed = f"r_{number - 1}" if number % 5 == 4 else None
            log = RunLog(summary)
            for entry, name in enumerate(("tracker.list_issues", "crm.get_customer", "tracker.add_comment")):
                log.end(log.begin(entry, name, 20), None, 200)
            await store.commit(log.take_changes({}))
        calls = (PlannedCall(n, "files.move", f'{{"from": "a/{n}.pdf", "to": "b/{n}.pdf"}}') for n in range(writes))
        await store.commit([approvals.stored(Approval("r_plan", "agent", time.time(), tuple(calls)))])


def page_over(stage: Stage, runs: int, writes: int) -> Callable[[str, str], int]:
    """Gives a function that fetches a path, and counts a text in the answer."""
    with mock.patch.dict(os.environ, stage.env):
        asyncio.run(fill(runs, writes))
    process = stage.start([*CALLSHEET, "ui", "--no-open", "--config", stage.config({})], stdout=subprocess.PIPE)
    url = urlsplit(process.stdout.readline().decode().strip())

    def count(path: str, text: str) -> int:
        connection = http.client.HTTPConnection(url.netloc, timeout=60)
        try:
            connection.request("GET", path, headers={"authorization": f"Bearer {url.query.removeprefix('key=')}"})
            return connection.getresponse().read().decode().count(text)
        finally:
            connection.close()

    return count


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=10_000)
    parser.add_argument("--writes", type=int, default=2_000)
    parser.add_argument("--rounds", type=int, default=21)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for name in ("few", "many"):
            Path(folder, name).mkdir()
        with Stage(Path(folder, "few")) as few, Stage(Path(folder, "many")) as many:
            pages = {"few": page_over(few, _FEW, args.writes), "many": page_over(many, args.runs, args.writes)}
            print(f"| Page | {_FEW} runs | {args.runs:,} runs | Ratio |\n|---|---|---|---|")
            for title, path, text, expected in (
                ("The newest runs", "/", 'href="/runs/', _PAGE),
                ("The oldest runs", "/?before=r_90", 'href="/runs/', _PAGE),
                ("A filter that only the oldest run matches", "/?caller=rare", 'href="/runs/', 1),
                (f"The review of {args.writes:,} writes", "/approvals/r_plan", 'name="strike"', args.writes),
            ):
                tries = {name: (lambda c=count, p=path, t=text: c(p, t), expected) for name, count in pages.items()}
                ms = medians_ms(tries, args.rounds, 0.01)
                print(f"| {title} | {ms['few']:.1f} | {ms['many']:.1f} | {ms['many'] / ms['few']:.2f} |")


if __name__ == "__main__":
    main()
