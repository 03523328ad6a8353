"""Callsheet beside its peers, on the same servers, through the same client, in turns.

    python -m benchmarks.speed [--rounds N] [--only TEXT]

Every answer is checked. It exits with 1 if a target is missed.
"""

import argparse
import asyncio
import json
import os
import platform
import sys
import tempfile
from functools import partial
from typing import Any

from benchmarks.contenders import Callsheet, FastMcp, Servers, Toolplane, Utcp, Work, install_peers, utcp_version
from benchmarks.timing import compile_callsheet, medians_ms
from tests.kit.clients import INITIALIZE
from tests.kit.stage import Stage

_PEERS = ("UTCP", "toolplane", "fastmcp")
_REST_S = 0.03
_ROWS_IN_A_MEGABYTE = 9_300
# A peer hands a text result over as text.
_PARSED = "import json, asyncio\ndef parsed(r):\n    return json.loads(r) if isinstance(r, str) else r\n"


def in_turn(name: str, target: float, server: str, count: int) -> Work:
    javascript = f"let n = 0; for (let i = 0; i < {count}; i++) n += (await tools.{server}.read({{i}})).i; return n"
    python = f'n = 0\nfor i in range({count}):\n    n += parsed(await CALL({server}, {{"i": i}}))["i"]\nreturn n'
    return Work(name, target, sum(range(count)), javascript, _PARSED + python)


def at_once(name: str, target: float, count: int, more: str = "") -> Work:
    calls = f"Array.from({{length: {count}}}, (_, i) => tools.web.read({{i{more}}}))"
    gathered = f'await asyncio.gather(*[CALL(web, {{"i": i{more}}}) for i in range({count})])'
    javascript = f"return (await Promise.all({calls})).reduce((n, r) => n + r.i, 0)"
    return Work(name, target, sum(range(count)), javascript, f'{_PARSED}return sum(parsed(r)["i"] for r in {gathered})')


EMPTY = Work("An empty program", 0.7, 1, "return 1", "return 1")
LARGE = Work(
    "A 1 MB result reduced to a number",
    0.5,
    sum(number % 7 for number in range(_ROWS_IN_A_MEGABYTE)),
    f"return (await tools.web.read({{rows: {_ROWS_IN_A_MEGABYTE}}})).reduce((n, row) => n + row.group, 0)",
    f'{_PARSED}return sum(row["group"] for row in parsed(await CALL(web, {{"rows": {_ROWS_IN_A_MEGABYTE}}})))',
)
ROWS = Work(
    "Build, sort and group 200,000 rows",
    0.8,
    sum(number * 7919 % 10007 for number in range(0, 200_000, 100)),
    """const rows = [];
    for (let i = 0; i < 200000; i++) rows.push({id: i, group: i % 100, score: (i * 7919) % 10007});
    rows.sort((a, b) => a.score - b.score);
    const sums = {};
    for (const row of rows) sums[row.group] = (sums[row.group] ?? 0) + row.score;
    return sums[0]""",
    """rows = [{"id": i, "group": i % 100, "score": (i * 7919) % 10007} for i in range(200000)]
rows.sort(key=lambda row: row["score"])
sums = {}
for row in rows:
    sums[row["group"]] = sums.get(row["group"], 0) + row["score"]
return sums[0]""",
)
FIRST = in_turn("Launch to first result", 1.5, "local", 1)
# With its floor: the server, the calls' arguments, and whether they are made at once.
WORKS: list[tuple[Work, tuple[str, list[dict[str, int]], bool] | None]] = [
    (EMPTY, None),
    (in_turn("20 calls in turn, HTTP", 0.65, "web", 20), ("web", [{"i": 1}] * 20, False)),
    (at_once("100 calls at once, HTTP", 0.3, 100), ("web", [{"i": 1}] * 100, True)),
    (in_turn("100 calls in turn, stdio", 1.0, "local", 100), ("local", [{"i": 1}] * 100, False)),
    (
        at_once("50 calls at once that each take 50 ms", 0.35, 50, ', "wait_ms": 50'),
        ("web", [{"wait_ms": 50}] * 50, True),
    ),
    (LARGE, ("web", [{"rows": _ROWS_IN_A_MEGABYTE}], False)),
    (ROWS, None),
]


class Direct:
    """The same calls with no gateway, on connections that stay open."""

    def __init__(self, stage: Stage, servers: Servers, port: int) -> None:
        self._local = stage.piped([servers["local"]["command"], *servers["local"]["args"]])
        self._loop, self._port, self._session = asyncio.new_event_loop(), port, ""
        self._idle: list[tuple[asyncio.StreamReader, asyncio.StreamWriter]] = []
        self._loop.run_until_complete(self._post(0, "initialize", INITIALIZE))

    def run(self, server: str, calls: list[dict[str, int]], together: bool) -> bool:
        if server == "local":
            results = [self._local.call("read", **args) for args in calls]
        else:
            results = self._loop.run_until_complete(self._over_http(calls, together))
        return all(json.loads(result["content"][0]["text"]) for result in results)

    async def _over_http(self, calls: list[dict[str, int]], together: bool) -> list[Any]:
        posts = (self._post(n, "tools/call", {"name": "read", "arguments": args}) for n, args in enumerate(calls))
        return await asyncio.gather(*posts) if together else [await post for post in posts]

    async def _post(self, number: int, method: str, params: object) -> Any:
        reader, writer = self._idle.pop() if self._idle else await asyncio.open_connection("127.0.0.1", self._port)
        body = json.dumps({"jsonrpc": "2.0", "id": number, "method": method, "params": params})
        head = f"POST /mcp HTTP/1.1\r\nmcp-session-id: {self._session}\r\ncontent-length: {len(body)}"
        writer.write(f"{head}\r\n\r\n{body}".encode())
        headers = dict(line.split(": ") for line in (await reader.readuntil(b"\r\n\r\n")).decode().splitlines()[1:-1])
        self._session = headers["mcp-session-id"]
        reply = json.loads(await reader.readexactly(int(headers["content-length"])))
        self._idle.append((reader, writer))
        return reply["result"]


def report(work: Work, ms: dict[str, float]) -> bool:
    ratio = ms["Callsheet"] / min(ms[name] for name in _PEERS)
    cells = (f"{ms[name]:.1f}" if name in ms else "" for name in ("direct", "Callsheet", *_PEERS))
    verdict = f"{work.target}{' MISSED' * (ratio > work.target)}"
    print(f"| {work.name} | {' | '.join(cells)} | {ratio:.2f} | {verdict} |", flush=True)
    return ratio <= work.target


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rounds", type=int, default=21)
    parser.add_argument("--only", default="", help="only the rows whose name has this text")
    options = parser.parse_args()
    peers = f"UTCP {utcp_version()}, {install_peers()}"
    print(f"Against {peers}; Python {platform.python_version()}, {os.cpu_count()} cores. Medians, in ms.\n")
    print(f"| Work | Direct | Callsheet | {' | '.join(_PEERS)} | Ratio to the fastest | Target |\n" + "|---" * 8 + "|")
    compile_callsheet()
    contenders, held = (Callsheet(), Utcp(), Toolplane(), FastMcp()), []
    with tempfile.TemporaryDirectory() as folder, Stage(folder) as stage:
        web = stage.server(http=True, diary=False)
        servers = {"web": web.entry, "local": stage.server(diary=False).entry}
        direct = Direct(stage, servers, web.port)
        clients = {each: each.launch(stage, servers) for each in contenders}
        for work, floor in WORKS:
            if options.only in work.name:
                tries = {each.name: (partial(each.run, client, work), work.answer) for each, client in clients.items()}
                tries |= {"direct": (partial(direct.run, *floor), True)} if floor else {}
                held.append(report(work, medians_ms(tries, options.rounds * (5 if work is EMPTY else 1), _REST_S)))

        def first_result(contender: Any) -> object:
            client = contender.launch(stage, servers)
            answer = contender.run(client, FIRST)
            client.process.stdin.close()
            return answer

        if options.only in FIRST.name:
            tries = {each.name: (partial(first_result, each), FIRST.answer) for each in contenders}
            held.append(report(FIRST, medians_ms(tries, max(options.rounds // 3, 1), rest_s=1)))
    sys.exit(0 if all(held) else 1)


if __name__ == "__main__":
    main()
