"""What jobs cost: a call, ten times the calls, a take-over, their weight on other runs, and a plan.

    python -m benchmarks.jobs [--rounds N] [--size N]

Every answer is checked. At the full size it exits with 1 if a target is missed. Linux only, since it reads the
gateway's peak memory from /proc.
"""

import argparse
import asyncio
import json
import re
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import psutil

from benchmarks.timing import compile_callsheet, medians_ms
from callsheet.records.job_documents import NOBODY
from callsheet.store.sqlite import SqliteStore
from tests.kit.clients import RawClient, WebClient
from tests.kit.stage import Server, Stage, eventually

_FULL_SIZE = 2_000
_SLEEPERS = 8
_REST_S = 0.05
_TAKE_OVER_TIMEOUT_S = 60
_LIMITS = {"maxHostCalls": 25_000, "maxWrites": 2_500, "maxJobs": _SLEEPERS}
_LOOP = "let sum = 0; for (let i = 0; i < inputs.n; i++) sum += (await tools.s[inputs.tool]({i})).i;"


@dataclass(frozen=True)
class Figure:
    name: str
    measured: float
    target: float
    unit: str
    detail: str = ""


def ending_of(client: RawClient, answer: dict[str, Any]) -> dict[str, Any]:
    while "ok" not in answer:
        answer = envelope_from(client, "wait_for_run", run=answer["run"])
    return answer


def envelope_from(client: RawClient, tool: str, **arguments: object) -> dict[str, Any]:
    envelope: dict[str, Any] = json.loads(client.call(tool, **arguments)["content"][0]["text"])
    return envelope


def in_turn(client: RawClient, tool: str, count: int, *, background: bool = False) -> object:
    started = client.execute(f"{_LOOP} return sum", inputs={"tool": tool, "n": count}, background=background)
    envelope = ending_of(client, started)
    return envelope.get("value", envelope)


def check(answer: object, expected: object) -> None:
    if answer != expected:
        raise SystemExit(f"The answer was {str(answer)[:500]}, not {expected}.")


def cost_of_a_call(stage: Stage, size: int, rounds: int) -> Iterator[Figure]:
    client, count = stage.serve(stage.config({"s": stage.server(diary=False)}, limits=_LIMITS)), size // 4
    for tool in ("read", "write"):
        tries = {
            kind: (partial(in_turn, client, tool, count, background=kind == "job"), sum(range(count)))
            for kind in ("job", "run")
        }
        job, run = (ms / count for ms in medians_ms(tries, rounds, _REST_S).values())
        yield Figure(f"A job's {tool} against a run's", job / run, 1.2, "times", f"{job:.2f} and {run:.2f} ms")


def ten_times_the_calls(stage: Stage, size: int, rounds: int) -> Iterator[Figure]:
    client = stage.serve(stage.config({"s": stage.server(diary=False)}, limits=_LIMITS))
    check(in_turn(client, "read", 10, background=True), 45)
    before_mb = psutil.Process(client.process.pid).memory_info().rss / 2**20

    def seconds_for(count: int) -> float:
        began = time.perf_counter()
        check(in_turn(client, "read", count, background=True), sum(range(count)))
        return time.perf_counter() - began

    pairs = [(seconds_for(size), seconds_for(10 * size)) for _ in range(max(rounds // 3, 1))]
    few, many = map(statistics.median, zip(*pairs, strict=True))
    (peak_kb,) = re.findall(r"VmHWM:\s+(\d+)", Path(f"/proc/{client.process.pid}/status").read_text())
    yield Figure(f"{10 * size:,} calls against {size:,}", many / few, 12, "times", f"{many:.1f} and {few:.1f} s")
    yield Figure("The gateway's growth, at its peak", int(peak_kb) / 1024 - before_mb, 50, "MB")


def take_over(stage: Stage, size: int, rounds: int) -> Iterator[Figure]:
    """The job holds a read open after its writes. The replay is over when the next replica makes that read again."""
    server, gate = stage.server(http=True), stage.server(http=True)
    config = stage.config({"s": server, "gate": gate}, limits=_LIMITS | {"waitMs": 100})
    old = stage.serve_http(config)
    code = f"{_LOOP} await tools.gate.read({{hold: 1}}); return sum"
    started = WebClient(old.port).handshake().execute(code, inputs={"tool": "write", "n": size}, background=True)
    eventually(lambda: gate.events("called"), 120)
    client = WebClient(stage.serve_http(config).port).handshake()
    check(in_turn(client, "read", 2), 1)

    async def replay_s() -> float:
        store = SqliteStore(Path(stage.env["CALLSHEET_HOME"]), quota_mb=512)
        try:
            first = await store.get("job", started["run"], "process")
            old.terminate()
            async with asyncio.timeout(_TAKE_OVER_TIMEOUT_S):
                while await store.get("job", started["run"], "process") in (first, NOBODY):
                    await asyncio.sleep(0.005)
        finally:
            await store.close()
        return _seconds_until_second_call(gate)

    seconds = asyncio.run(replay_s())
    client.execute("await tools.gate.release()")
    check(ending_of(client, started).get("value"), sum(range(size)))
    check([args["i"] for args in server.written], list(range(size)))
    yield Figure(f"The replay of a job that is taken over {size:,} writes in", seconds, 2, "s")


def _seconds_until_second_call(gate: Server) -> float:
    began = time.perf_counter()
    eventually(lambda: len(gate.events("called")) > 1)
    return time.perf_counter() - began


def beside_sleepers(stage: Stage, size: int, rounds: int) -> Iterator[Figure]:
    config = stage.config({"s": stage.server(diary=False)}, limits=_LIMITS | {"waitMs": 100})
    clients = {name: stage.serve(config) for name in ("beside", "alone")}
    for _ in range(_SLEEPERS):
        check(clients["beside"].execute("await sleep(3000000)", background=True).get("state"), "running")
    tries = {name: (partial(in_turn, client, "read", 20), sum(range(20))) for name, client in clients.items()}
    beside, alone = medians_ms(tries, 5 * rounds, _REST_S).values()
    listed = envelope_from(clients["beside"], "wait_for_run")["jobs"]
    check([job["state"] for job in listed], ["running"] * _SLEEPERS)
    detail = f"{beside:.1f} and {alone:.1f} ms"
    yield Figure(f"A run beside {_SLEEPERS} sleeping jobs against one alone", beside / alone, 1.5, "times", detail)


def planning(stage: Stage, size: int, rounds: int) -> Iterator[Figure]:
    server = stage.server()
    client = stage.serve(stage.config({"s": server}))

    def planned() -> object:
        code = f"for (let i = 0; i < {size}; i++) await tools.s.write({{i}})"
        envelope = envelope_from(client, "execute_read_code", code=code, plan=True)
        return envelope.get("plan", {}).get("writes", envelope)

    ms = medians_ms({"plan": (planned, {"s.write": size})}, rounds, _REST_S)["plan"]
    check(server.written, [])
    yield Figure(f"Planning {size:,} writes", ms / 1000, 1, "s")


_MEASURES = (cost_of_a_call, ten_times_the_calls, take_over, beside_sleepers, planning)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--size", type=int, default=_FULL_SIZE, help="the number of writes, which sets the others")
    options = parser.parse_args()
    compile_callsheet()
    print("| Work | Measured | Target |\n|---|---|---|")
    missed = False
    for measure in _MEASURES:
        with tempfile.TemporaryDirectory() as folder, Stage(folder) as stage:
            for figure in measure(stage, options.size, options.rounds):
                is_missed = options.size == _FULL_SIZE and figure.measured > figure.target
                measured = f"{figure.measured:.2f} {figure.unit}" + (f" ({figure.detail})" if figure.detail else "")
                target = f"{figure.target} {figure.unit}{' MISSED' * is_missed}"
                print(f"| {figure.name} | {measured} | {target} |", flush=True)
                missed |= is_missed
    sys.exit(1 if missed else 0)


if __name__ == "__main__":
    main()
