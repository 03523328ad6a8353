"""Many clients and a steady trickle of faults against one HTTP gateway, on loopback.

    python -m benchmarks.soak [--runs 10000] [--clients 32] [--rewrite]

It exits with 1 if an answer is malformed, a write repeats, a healthy run fails, or anything leaks.
With --rewrite, the config is saved again every second: in place or by a rename, and every fifth time broken.
"""

import argparse
import contextlib
import itertools
import random
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

import psutil

from tests.kit.clients import WebClient
from tests.kit.stage import Stage, eventually

_FAULT_EVERY = 20
_MAX_GROWTH = 1.1
_REST_S = 10  # Connections that have been idle for four seconds are closed by a sweep that comes every four.
_HEALTHY = """const [a, b] = await Promise.all([tools.steady.read({rows: 20}), tools.steady.read(inputs)]);
    await tools.steady.write(inputs);
    return a.length + b.n"""
_AMID_REWRITES = "await Promise.all([tools.changing.read(), tools.own.read()]);"
_LIMITS = {"callTimeoutMs": 5_000, "queueTimeoutMs": 60_000}
# Each with the codes that it may end in. One fault on the flaky server can strike another's call.
_FAULTS = {
    "runaway": ("for (;;);", {"deadline_exceeded"}),
    "killed worker": ("await sleep(300); return 20 + inputs.n", {"ok"}),
    "killed server": ("await tools.flaky.write({...inputs, exit: 1})", {"outcome_unknown", "unavailable"}),
    "hanging server": ("await tools.flaky.write({...inputs, hold: 1})", {"outcome_unknown", "unavailable"}),
    "429": ("await retry(() => tools.steady.write({status: 429, headers: {'retry-after': '0'}}))", {"rate_limited"}),
    "cancel": ("await tools.steady.write(inputs); await sleep(20000)", {"cancelled"}),
}


class Soak:
    def __init__(self, stage: Stage, *, rewrites: bool) -> None:
        self.servers = {"steady": stage.server(http=True), "flaky": stage.server()}
        self._stage, self._rewrites, self._changing = stage, rewrites, stage.server(diary=False)
        self._config = self._config_number(0) if rewrites else stage.config(self.servers, limits=_LIMITS)
        self._healthy, self._numbers = _AMID_REWRITES * rewrites + _HEALTHY, itertools.count(1)
        process = stage.serve_http(self._config)
        self.port, self.gateway = process.port, psutil.Process(process.pid)
        self.endings: list[tuple[str, str]] = []
        self.problems: list[str] = []
        self._own = threading.local()

    def play(self, numbers: range, clients: int) -> None:
        with ThreadPoolExecutor(clients) as pool:
            runs = [pool.submit(self._run, number) for number in numbers]
            while self._rewrites and wait(runs[-clients:], timeout=1).not_done:
                self._save_config(next(self._numbers))
        for run in runs:
            run.result()
        if self._rewrites:
            self._save_config(0)

    def levels(self) -> dict[str, float]:
        """Once the gateway is at rest, with one worker and both connections."""
        client = WebClient(self.port).handshake()
        eventually(lambda: client.execute("await tools.flaky.read(); await tools.steady.read()")["ok"])
        time.sleep(_REST_S)
        eventually(lambda: len(self._workers()) == 1 and "\ncallsheet_workers 1.0" in client.fetch("/metrics")[2])
        family = [self.gateway, *self.gateway.children(recursive=True)]
        return {
            "memory (MB)": round(sum(each.memory_info().rss for each in family) / 2**20),
            "descriptors": sum(each.num_fds() for each in family),
            "processes": len(family),
        }

    def check_writes(self) -> None:
        made = Counter(args["n"] for server in self.servers.values() for args in server.written)
        self.problems += [f"Run {number} wrote {count} times." for number, count in made.items() if count > 1]
        if sum(number % _FAULT_EVERY > 0 for number in made) < self.endings.count(("healthy", "ok")):
            self.problems.append("A healthy run succeeded without its write.")

    def _config_number(self, number: int) -> Path:
        """Each restarts one process, replaces one caller's own session, and has another policy and other limits."""
        servers = self.servers | {
            "changing": self._changing.entry | {"env": {"NUMBER": str(number)}},
            "own": self.servers["steady"].entry | {"headers": {"x-key": "${caller:KEY}"}},
        }
        limits = _LIMITS | {"maxHostCalls": 200 + number, "maxOutputBytes": 20_000 + number // 10}
        secrets = {"local": {"KEY": f"key-{number}"}}
        return self._stage.config(servers, limits=limits, policy={"deny": [f"x{number}.*"]}, http={"secrets": secrets})

    def _save_config(self, number: int) -> None:
        draft = self._config_number(number)
        if number % 5 == 4:
            draft.write_text(draft.read_text()[:-20])
        if number % 2:
            self._config.write_bytes(draft.read_bytes())
        else:
            draft.replace(self._config)

    def _run(self, number: int) -> None:
        if not hasattr(self._own, "client"):
            self._own.client = WebClient(self.port).handshake()
        client = self._own.client
        kind = "healthy" if number % _FAULT_EVERY else list(_FAULTS)[number // _FAULT_EVERY % len(_FAULTS)]
        code, allowed = _FAULTS.get(kind, (self._healthy, {"ok"}))
        request = client.start(code, inputs={"n": number}, **({"timeout_ms": 150} if kind == "runaway" else {}))
        if kind == "killed worker":
            with contextlib.suppress(psutil.Error, IndexError):
                random.Random(number).choice(self._workers()).kill()
        elif kind == "cancel":
            time.sleep(0.5)
            client.notify("notifications/cancelled", requestId=request)
        try:
            ending = self._ending(client, request, number, is_cancelled=kind == "cancel")
        except (OSError, EOFError, ValueError, LookupError, AssertionError) as error:
            ending = f"malformed ({error!r})"
        self.endings.append((kind, ending))
        if ending not in (*allowed, "sandbox_crashed"):
            self.problems.append(f"Run {number} ({kind}) ended {ending}.")

    def _ending(self, client: WebClient, request: int, number: int, *, is_cancelled: bool) -> str:
        if is_cancelled:  # The protocol gives a cancelled request no result, unless the result came first.
            with contextlib.suppress(EOFError):
                client.reply_to(request)
            return "cancelled"
        envelope = client.envelope_of(request)
        if envelope["ok"]:
            return "ok" if envelope["value"] == 20 + number else "with a wrong value"
        return str(envelope["error"]["code"])

    def _workers(self) -> list[psutil.Process]:
        found = []
        for child in self.gateway.children():
            with contextlib.suppress(psutil.Error):
                found += [child] * ("callsheet-worker" in child.cmdline())
        return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--runs", type=int, default=10_000)
    parser.add_argument("--clients", type=int, default=32)
    parser.add_argument("--rewrite", action="store_true")
    options = parser.parse_args()
    warm_up = max(options.runs // 10, _FAULT_EVERY * len(_FAULTS))
    with tempfile.TemporaryDirectory() as folder, Stage(folder) as stage:
        soak = Soak(stage, rewrites=options.rewrite)
        soak.play(range(warm_up), options.clients)
        before, began = soak.levels(), time.monotonic()
        soak.play(range(warm_up, warm_up + options.runs), options.clients)
        took_s, after = time.monotonic() - began, soak.levels()
        soak.check_writes()
        soak.problems += [line for line in stage.log.read_text().splitlines() if '"level": "error"' in line]
        reloads = stage.log.read_text().count("The config was read again")

    print(f"{options.runs} runs from {options.clients} clients in {took_s:.0f} s, after {warm_up} to warm up. In all:")
    for (kind, ending), count in sorted(Counter(soak.endings).items()):
        print(f"  {kind}, {ending}: {count}")
    if options.rewrite:
        print(f"Saved configs that took effect: {reloads}")
        soak.problems += ["No saved config took effect."] * (not reloads)
    kinds, endings = map(Counter, zip(*soak.endings, strict=True))
    if endings["sandbox_crashed"] > kinds["killed worker"]:
        soak.problems.append("More sandboxes crashed than were killed.")
    for name, level in before.items():
        print(f"{name}: {level} after the warm-up, {after[name]} at the end")
        soak.problems += [f"A leak of {name}."] * (after[name] > level * _MAX_GROWTH)
    print("\n".join(soak.problems[:30]) or "Clean.")
    sys.exit(bool(soak.problems))


if __name__ == "__main__":
    main()
