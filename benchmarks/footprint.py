"""What Callsheet costs by itself: idle memory, `--help`, a write's record, and ten times the work.

    python -m benchmarks.footprint [--rounds N] [--results N]

Linux only, since it reads each process's peak memory from /proc.
"""

import argparse
import re
import tempfile
import time
from functools import partial
from pathlib import Path

import psutil

from benchmarks.timing import compile_callsheet, medians_ms
from tests.kit.clients import PipeClient
from tests.kit.stage import CALLSHEET, Stage

_LIMITS = {"maxHostCalls": 10_000, "maxWrites": 10_000}
_CALLS = "for (let i = 0; i < inputs.n; i++) await tools.local[inputs.tool]({i}); return 1"
_LARGE_RESULTS = (
    "let whole = 0; for (let i = 0; i < inputs.n; i++) "
    "whole += (await tools.local.read({rows: 10_000, i})).length === 10_000; return whole"
)
_GROWING = {
    "calls in turn": (200, "for (let i = 0; i < inputs.n; i++) await tools.local.read({i}); return 1"),
    "calls at once": (
        200,
        "await Promise.all(Array.from({length: inputs.n}, (_, i) => tools.local.read({i}))); return 1",
    ),
    "rows in one result": (9_300, "return Math.sign((await tools.local.read({rows: inputs.n})).length)"),
}


def own_processes(client: PipeClient) -> list[psutil.Process]:
    gateway = psutil.Process(client.process.pid)
    return [gateway, *(child for child in gateway.children() if "downstream" not in " ".join(child.cmdline()))]


def idle_mb(client: PipeClient) -> float:
    time.sleep(2)  # The worker makes its next isolate, and the gateway stores what it has learned.
    return sum(process.memory_info().rss for process in own_processes(client)) / 2**20


def peak_of(process: psutil.Process) -> float:
    return int(re.findall(r"VmHWM:\s+(\d+)", Path(f"/proc/{process.pid}/status").read_text())[0]) / 1024


def peak_mb(client: PipeClient) -> float:
    return sum(map(peak_of, own_processes(client)))


def value_of(client: PipeClient, code: str, **inputs: object) -> object:
    return client.execute(code, inputs=inputs).get("value")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rounds", type=int, default=15)
    parser.add_argument("--results", type=int, default=1000)
    rounds = (options := parser.parse_args()).rounds
    compile_callsheet()
    with tempfile.TemporaryDirectory() as folder, Stage(folder) as stage:
        config = stage.config(
            {"local": stage.server(diary=False), "web": stage.server(http=True, diary=False)}, limits=_LIMITS
        )
        client = stage.serve(config)
        client.execute("await tools.local.read(); await tools.web.read()")
        print(f"Idle, with one warm worker and two connectors: {idle_mb(client):.0f} MB resident.")
        assert client.execute("await tools.local.typed({title: 'a'})")["ok"]
        print(f"After a call has been checked against a schema: {idle_mb(client):.0f} MB.")

        asking = {"help": (lambda: stage.finish([*CALLSHEET, "--help"]).returncode, 0)}
        print(f"--help: {medians_ms(asking, rounds, 0.1)['help']:.0f} ms.")

        ms = medians_ms(
            {tool: (partial(value_of, client, _CALLS, n=200, tool=tool), 1) for tool in ("read", "write")}, rounds, 0.1
        )
        print(
            f"A write's record adds {(ms['write'] - ms['read']) / 200:.2f} ms to a call of {ms['read'] / 200:.2f} ms."
        )

        looping = stage.serve(config)
        assert value_of(looping, _LARGE_RESULTS, n=options.results) == options.results
        worker_mb = max(peak_of(process) for process in own_processes(looping)[1:])
        print(f"{options.results:,} results of 1 MB that are not kept: the worker peaks at {worker_mb:.0f} MB.")

        for name, (size, code) in _GROWING.items():
            clients = {n: stage.serve(config) for n in (size, 10 * size)}
            tries = {str(n): (partial(value_of, each, code, n=n), 1) for n, each in clients.items()}
            (few_ms, many_ms), (few_mb, many_mb) = (
                medians_ms(tries, max(rounds // 3, 1), 0.1).values(),
                map(peak_mb, clients.values()),
            )
            print(
                f"{10 * size:,} {name} against {size:,}: {many_ms / few_ms:.1f} times the time, "
                f"{many_mb / few_mb:.1f} times the peak memory."
            )


if __name__ == "__main__":
    main()
