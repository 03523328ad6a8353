"""What many writes cost: at once over HTTP, as a plan that is applied, and ten times as many.

    python -m benchmarks.writes [--rounds N] [--size N]

Every answer is checked. Processor time is that of the gateway and its workers.
"""

import argparse
import statistics
import tempfile
import time
from collections.abc import Callable
from functools import partial

import psutil

from benchmarks.jobs import check, ending_of, envelope_from
from benchmarks.timing import compile_callsheet
from tests.kit.clients import RawClient
from tests.kit.stage import Stage

_PROGRAMS = {
    "in a loop": "for (let i = 0; i < inputs.n; i++) await tools.s.write({i})",
    "at once": "await Promise.all(Array.from({length: inputs.n}, (_, i) => tools.s.write({i})))",
}


def cost_of(client: RawClient, writes: int, **arguments: object) -> tuple[float, float]:
    """The seconds that a job takes on the clock, and on the processor."""
    gateway = psutil.Process(client.process.pid)

    def processor_s() -> float:
        return sum(sum(each.cpu_times()[:4]) for each in (gateway, *gateway.children(recursive=True)))

    began, began_processor = time.perf_counter(), processor_s()
    envelope = ending_of(client, envelope_from(client, "execute_code", background=True, **arguments))
    check(envelope.get("writes", envelope), {"applied": writes})
    return time.perf_counter() - began, processor_s() - began_processor


def running(client: RawClient, code: str, writes: int) -> tuple[float, float]:
    return cost_of(client, writes, code=code, inputs={"n": writes})


def applying(client: RawClient, code: str, writes: int) -> tuple[float, float]:
    planned = envelope_from(client, "execute_read_code", code=code, inputs={"n": writes}, plan=True)
    return cost_of(client, writes, resume=planned["run"])


def medians(rounds: int, *measures: Callable[[], tuple[float, float]]) -> list[tuple[float, ...]]:
    """The measures take turns, so that a change in the machine's load strikes them alike."""
    taken = zip(*([measure() for measure in measures] for _ in range(rounds)), strict=True)
    return [tuple(map(statistics.median, zip(*costs, strict=True))) for costs in taken]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--size", type=int, default=2_000, help="the number of writes")
    options = parser.parse_args()
    size, rounds = options.size, options.rounds
    compile_callsheet()
    with tempfile.TemporaryDirectory() as folder, Stage(folder) as stage:
        limits = {"job": {"maxWrites": 10 * size, "maxHostCalls": 10 * size}}
        client = stage.serve(stage.config({"s": stage.server(http=True, diary=False)}, limits=limits))
        running(client, _PROGRAMS["at once"], 10)
        print("| Work | Measured |\n|---|---|")
        for name, code in _PROGRAMS.items():
            run, applied = medians(rounds, *(partial(how, client, code, size) for how in (running, applying)))
            print(f"| {size:,} writes {name} | {run[0]:.2f} s |")
            detail = f"{applied[1]:.2f} and {run[1]:.2f} s"
            print(f"| Applying them as a plan, in processor time | {applied[1] / run[1]:.2f} times ({detail}) |")
            many, _ = running(client, code, 10 * size)
            print(f"| {10 * size:,} of them | {many / run[0]:.1f} times ({many:.1f} s) |", flush=True)


if __name__ == "__main__":
    main()
