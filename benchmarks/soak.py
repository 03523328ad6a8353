"""Many callers against one HTTP gateway on loopback: runs, jobs, plans, REST calls and files, amid faults and saves.

    python -m benchmarks.soak [--runs 100000] [--clients 32] [--callers 24] [--fault-every 200] [--save-every 500]
                              [--rewrite]

It exits with 1 if an answer is wrong, a write is repeated or missing, a saved config is not heeded, or anything leaks.
"""

import argparse
import contextlib
import http.client
import json
import random
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait

import psutil

from benchmarks.soak_clients import new_drifter
from benchmarks.soak_config import METRICS_TOKEN, SoakConfig
from benchmarks.soak_rest import RestApi
from benchmarks.soak_runs import FAULTS, Run, Writes, WrongAnswer, kind_of
from benchmarks.timing import compile_callsheet
from tests.kit.clients import WebClient
from tests.kit.stage import Stage, eventually

_MAX_WARM_UP = 2_000
_MAX_GROWTH = 1.1
_SESSIONS_OF_A_CALLER = 500  # The endpoint keeps so many, so only growth beyond them is a leak.
_REST_S = 10  # Connections that have been idle for four seconds are closed by a sweep that comes every four.
_PROGRESS_EVERY_S = 30
_USE_EVERY_CONNECTOR = """await tools.rest.list({n: 0});
    for (const name of ['flaky', 'steady', 'changing', 'own']) await tools[name].read()"""
_MALFORMED = (OSError, EOFError, ValueError, LookupError, TypeError, AssertionError, http.client.HTTPException)


class Soak:
    def __init__(self, stage: Stage, rest: RestApi, options: argparse.Namespace) -> None:
        self.config = SoakConfig(stage, rest, options.clients, options.callers)
        self.endings: list[tuple[str, str]] = []
        self.problems: list[str] = []
        self.kills: list[int] = []  # of workers, by the number of the run that made each
        self.crashes: list[int] = []  # by the number of the run that was struck
        process = stage.serve_http(self.config.path)
        self._gateway, self._rest, self._options = psutil.Process(process.pid), rest, options
        tokens = list(self.config.tokens.values())
        self._observer = WebClient(process.port, tokens[0]).handshake()
        self._clients = [WebClient(process.port, tokens[n % len(tokens)]).handshake() for n in range(options.clients)]
        for _ in range(min(options.runs // 10, _SESSIONS_OF_A_CALLER)):
            new_drifter(process.port)
        self._expected: dict[int, Writes] = {}
        self._taking = threading.Lock()

    def play(self, numbers: range) -> float:
        """Gives the seconds that the runs took."""
        to_do, began = iter(numbers), time.monotonic()
        with ThreadPoolExecutor(len(self._clients)) as pool:
            playing = [pool.submit(self._play_as, client, to_do) for client in self._clients]
            try:
                self._save_configs_during(playing, numbers)
            finally:  # After an interrupt, the clients stop at their next run.
                with self._taking:
                    list(to_do)
        took_s = time.monotonic() - began
        for each in playing:
            each.result()
        self.config.save(may_be_broken=False)
        self._check_saved_config()
        return took_s

    def levels(self) -> dict[str, int]:
        """Once the gateway is at rest, with one worker, no job, and every connector open."""
        eventually(lambda: self._observer.execute(_USE_EVERY_CONNECTOR)["ok"])
        time.sleep(_REST_S)
        eventually(lambda: len(self._sandbox_processes()) == 1 and "\ncallsheet_workers 1.0" in self._metrics())
        if 'callsheet_jobs{state="running"} 0.0' not in self._metrics():
            self.problems.append("A job is still running.")
        family = [self._gateway, *self._gateway.children(recursive=True)]
        return {
            "memory (MB)": round(sum(each.memory_info().rss for each in family) / 2**20),
            "descriptors": sum(each.num_fds() for each in family),
            "processes": len(family),
        }

    def check_writes(self) -> int:
        """Compares what the servers noted with what the answers promised. Gives the number of writes."""
        noted = {name: server.written for name, server in self.config.servers.items()} | {"rest": self._rest.written}
        noted["folder"] = [json.loads(file.read_bytes()) for file in self.config.folder.iterdir()]
        self.problems += [f"Run {number} made a write that was not checked." for number in self._rest.unchecked]
        made = Counter((args["n"], (name, args.get("step", 0))) for name, written in noted.items() for args in written)
        for (number, write), count in made.items():
            if count > 1:
                self.problems.append(f"Run {number} made the write {write} {count} times.")
            if (writes := self._expected.get(number)) and write not in writes.made + writes.perhaps_made:
                self.problems.append(f"Run {number} made the write {write}, which its answer rules out.")
        for number, writes in self._expected.items():
            missing = [write for write in writes.made if (number, write) not in made]
            self.problems += [f"Run {number} did not make the write {write}." for write in missing]
        return made.total()

    def _save_configs_during(self, playing: list[Future[None]], numbers: range) -> None:
        """Also prints the progress. With `--rewrite` a save does not wait for the one before it to take effect."""
        began = shown_at = time.monotonic()
        saved_at_run = numbers.start
        while wait(playing, timeout=1 if self._options.rewrite else 0.1).not_done:
            if self._options.rewrite:
                self.config.save()
            elif len(self.endings) >= saved_at_run + self._options.save_every:
                saved_at_run += self._options.save_every
                self.config.save()
                self._check_saved_config()
            if time.monotonic() >= shown_at + _PROGRESS_EVERY_S:
                shown_at, memory_mb = time.monotonic(), self._gateway.memory_info().rss / 2**20
                done = f"{len(self.endings) - numbers.start} of {len(numbers)} runs in {shown_at - began:.0f} s"
                print(f"{done}, {len(self.problems)} problems, the gateway at {memory_mb:.0f} MB", flush=True)

    def _check_saved_config(self) -> None:
        if not self.config.is_heeded(self._observer):
            self.problems.append(f"Save {self.config.saves} of the config was not heeded.")

    def _play_as(self, client: WebClient, to_do: Iterator[int]) -> None:
        while True:
            with self._taking:
                number = next(to_do, None)
            if number is None:
                return
            self._run(client, number)

    def _run(self, client: WebClient, number: int) -> None:
        kind = kind_of(number, self._options.fault_every)
        run = Run(client, number, kind, lambda: self._kill_a_worker(number))
        try:
            ending = run.ending()
            self._expected[number] = kind.endings[ending]
        except (WrongAnswer, *_MALFORMED) as error:
            ending = "wrong"
            self.problems.append(f"Run {number} ({kind.name}) was answered wrongly: {error!r}")
        self.crashes += [number] * run.crashes
        self.endings.append((kind.name, ending))

    def _kill_a_worker(self, number: int) -> None:
        with contextlib.suppress(psutil.Error, IndexError):
            random.Random(number).choice(self._workers()).kill()
            self.kills.append(number)

    def _metrics(self) -> str:
        return str(WebClient(self._observer.port, METRICS_TOKEN).fetch("/metrics")[2])

    def _workers(self) -> list[psutil.Process]:
        """The process that forks workers is not one."""
        return [
            each
            for each in self._sandbox_processes()
            if each.ppid() != self._gateway.pid or "worker.forker" not in " ".join(each.cmdline())
        ]

    def _sandbox_processes(self) -> list[psutil.Process]:
        found = []
        for child in self._gateway.children(recursive=True):
            with contextlib.suppress(psutil.Error):
                found += [child] * ("callsheet-worker" in child.cmdline())
        return found


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--runs", type=int, default=100_000)
    parser.add_argument("--clients", type=int, default=32)
    parser.add_argument("--callers", type=int, default=24, help="among whom the clients are divided")
    parser.add_argument("--fault-every", type=int, default=200, help="the number of runs for each fault")
    parser.add_argument("--save-every", type=int, default=500, help="the number of runs for each saved config")
    parser.add_argument("--rewrite", action="store_true", help="save the config every second instead")
    return parser.parse_args()


def main() -> None:
    options = _options()
    compile_callsheet()
    warm_up = max(min(options.runs // 10, _MAX_WARM_UP), options.fault_every * len(FAULTS))
    with tempfile.TemporaryDirectory() as folder, RestApi() as rest, Stage(folder) as stage:
        soak = Soak(stage, rest, options)
        soak.play(range(warm_up))
        before = soak.levels()
        took_s = soak.play(range(warm_up, warm_up + options.runs))
        after, writes, log = soak.levels(), soak.check_writes(), stage.log.read_text()
    soak.problems += [line for line in log.splitlines() if '"level": "error"' in line]

    callers = f"{options.clients} clients of {min(options.callers, options.clients)} callers"
    print(f"{options.runs} runs from {callers} in {took_s:.0f} s, after {warm_up} to warm up. In all:")
    for (kind, ending), count in sorted(Counter(soak.endings).items()):
        print(f"  {kind}, {ending}: {count}")
    print(f"Writes that the servers made: {writes}")
    print(f"Workers killed: {len(soak.kills)}. Runs that lost their worker: {len(soak.crashes)}")
    soak.problems += ["More sandboxes crashed than were killed."] * (len(soak.crashes) > len(soak.kills))
    saves, reloads = soak.config.saves, log.count("The config was read again")
    print(f"Saved configs: {saves}, of which {soak.config.broken_saves} were broken and {reloads} took effect")
    for name, level in before.items():
        print(f"{name}: {level} after the warm-up, {after[name]} at the end")
        soak.problems += [f"A leak of {name}."] * (after[name] > level * _MAX_GROWTH)
    print("\n".join(soak.problems[:30]) or "Clean.")
    sys.exit(bool(soak.problems))


if __name__ == "__main__":
    main()
