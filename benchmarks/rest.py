"""A REST connector on GitHub's description: how soon it can be searched, what it holds, and what a call costs.

    python -m benchmarks.rest [--rounds N] [--calls N] [--description FILE]

Every answer is checked.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import psutil

from benchmarks.contenders import install_peers, start_peer
from benchmarks.timing import compile_callsheet, medians_ms
from tests.kit.clients import PipeClient
from tests.kit.outside import NODE_MODULES, ROOT
from tests.kit.rest import described, operation, parameter
from tests.kit.stage import Stage

_GITHUB = NODE_MODULES / "@octokit" / "openapi" / "generated" / "api.github.com.json"
_WATCHED_AFTER_S = 0.5  # The listing is stored once it can be searched.
_SEARCH = {"name": "search_tools", "arguments": {"query": "get an issue"}}
_ARGS = {"owner": "o", "repo": "r", "issue_number": 1}
ONE_OPERATION = described(
    {
        "/repos/{owner}/{repo}/issues/{issue_number}": {
            "get": operation("issues/get", *(parameter(n, "path") for n in _ARGS))
        }
    }
)


@dataclass(frozen=True)
class Start:
    searchable_s: float
    cpu_s: float  # of the gateway and the process that reads the description, until then
    longest_ping_ms: float
    resident_mb: float


def start(stage: Stage, config: Path, home: Path) -> Start:
    """A search is sent as soon as the gateway has greeted its client, and pings go on beside it."""
    stage.env["CALLSHEET_HOME"] = str(home)
    client = stage.serve(config)
    gateway = psutil.Process(client.process.pid)
    began, searchable_s, longest_s, cpu_s = time.perf_counter(), None, 0.0, -sum(gateway.cpu_times()[:4])
    search = client.ask("tools/call", _SEARCH)
    while searchable_s is None or time.perf_counter() < began + searchable_s + _WATCHED_AFTER_S:
        sent = time.perf_counter()
        client.request("ping")
        longest_s = max(longest_s, time.perf_counter() - sent)
        if searchable_s is None and (found := [each for each in client.heard if each.get("id") == search]):
            text = found[0]["result"]["content"][0]["text"]
            if "api (starting)" in text:
                search = client.ask("tools/call", _SEARCH)
            elif 'issues/get"](' in text:
                searchable_s, cpu_s = time.perf_counter() - began, cpu_s + sum(gateway.cpu_times()[:4])
            else:
                raise SystemExit(f"The search gave: {text}")
        time.sleep(0.01)
    calls_in_turn(client, "api.issues_get", 1)
    resident_mb = gateway.memory_info().rss / 2**20
    client.process.stdin.close()
    client.process.wait()
    return Start(searchable_s, cpu_s, longest_s * 1000, resident_mb)


def calls_in_turn(client: PipeClient, tool: str, count: int) -> object:
    args = json.dumps({"i": 1} if tool == "mcp.read" else _ARGS)
    envelope = client.execute(f"let n = 0; while (n < {count}) n += (await tools.{tool}({args})).i; return n")
    return envelope.get("value", envelope)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--calls", type=int, default=100, help="in turn, for the time of one")
    parser.add_argument("--description", type=Path, default=_GITHUB, help="any that has GitHub's issues/get")
    options = parser.parse_args()
    if not options.description.exists():
        raise SystemExit(f"There is no {options.description}. For GitHub's, run `npm install` in tests/.")
    print(f"Against {install_peers().partition(' and ')[2]}. Medians of {options.rounds}.\n")
    print("| | Measured | Target |\n|---|---|---|")
    compile_callsheet()
    with tempfile.TemporaryDirectory() as folder, Stage(folder) as stage:
        server = stage.start([sys.executable, "-m", "benchmarks.rest_server"], stdout=subprocess.PIPE, cwd=ROOT)
        url = f"http://127.0.0.1:{int(server.stdout.readline())}"
        small = stage.new_file(".json", json.dumps(ONE_OPERATION))
        entry = {"openapi": str(options.description.absolute()), "baseUrl": url}
        large_config, small_config = (stage.config({"api": each}) for each in (entry, entry | {"openapi": str(small)}))

        homes = [Path(folder, f"home{number}") for number in range(options.rounds)]
        rounds = [
            [start(stage, config, home) for config in (large_config, large_config, small_config)] for home in homes
        ]
        first, later, bare = (
            Start(*(statistics.median(getattr(each, name) for each in starts) for name in Start.__annotations__))
            for starts in zip(*rounds, strict=True)
        )
        print(f"| Searchable, the first time | {first.searchable_s:.2f} s ({first.cpu_s:.2f} s of CPU) | 3 s |")
        print(f"| Searchable, afterwards | {later.searchable_s:.2f} s ({later.cpu_s:.2f} s of CPU) | 0.5 s |")
        grown = ", and afterwards ".join(f"{each.resident_mb - bare.resident_mb:.0f} MB" for each in (first, later))
        print(f"| More resident than with one operation | {grown} | 60 MB |")
        pings = f"{first.longest_ping_ms:.0f} ms, and afterwards {later.longest_ping_ms:.0f} ms"
        print(f"| The slowest ping meanwhile | {pings}; with one operation, {bare.longest_ping_ms:.0f} ms | 50 ms |")

        ours = stage.serve(stage.config({"api": entry, "mcp": {"url": f"{url}/mcp"}}))
        peer = start_peer(stage, "fastmcp_openapi.py", small, url)
        (name,) = (tool["name"] for tool in peer.request("tools/list")["result"]["tools"])

        def through_peer() -> int:
            return sum(json.loads(peer.call(name, **_ARGS)["content"][0]["text"])["i"] for _ in range(options.calls))

        tries = {
            "rest": (lambda: calls_in_turn(ours, "api.issues_get", options.calls), options.calls),
            "mcp": (lambda: calls_in_turn(ours, "mcp.read", options.calls), options.calls),
            "peer": (through_peer, options.calls),
        }
        ms = {name: total / options.calls for name, total in medians_ms(tries, options.rounds * 3, 0.03).items()}
        for what, other, target in (("an MCP call over HTTP", "mcp", "1"), ("FastMCP's", "peer", "under 1")):
            times = f"{ms['rest'] / ms[other]:.2f} times ({ms['rest']:.2f} and {ms[other]:.2f} ms)"
            print(f"| A call against {what} | {times} | {target} |")


if __name__ == "__main__":
    main()
