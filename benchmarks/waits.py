"""What checks cost on a server that takes its time, and what servers that are not needed cost at launch."""

import argparse
import json
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from benchmarks.timing import compile_callsheet, medians_ms
from tests.kit.board import Board
from tests.kit.clients import PipeClient
from tests.kit.jobs import end_of
from tests.kit.outside import NODE_MODULES, node
from tests.kit.stage import Stage

_LATENCY_S = 0.02
_SPARE_SERVERS = 8
_MEMORY_SERVER = NODE_MODULES / "@modelcontextprotocol" / "server-memory" / "dist" / "index.js"
_ONE_CALL = "return (await tools.local.read({i: 7})).i"
_UPDATES = {
    "in turn": "for (const {id} of await list()) await update(id, inputs)",
    "after a read each": "for (const {id} of await list()) { await get(id); await update(id, inputs) }",
    "at once": "await Promise.all((await list()).map(({id}) => update(id, inputs)))",
}


def seconds_to_apply(client: PipeClient, board: Board, code: str, points: int) -> float:
    planning = client.call(
        "execute_read_code", code=board.code(code), inputs={"points": points}, plan=True, background=True
    )
    plan = end_of(client, json.loads(planning["content"][0]["text"]))
    began = time.perf_counter()
    applied = end_of(client, client.execute(None, resume=plan["run"]))
    took_s = time.perf_counter() - began
    assert applied["writes"] == {"applied": len(board.cards)} and set(board.column("points")) == {points}, applied
    return took_s


def applying(stage: Stage, code: str, updates: int, rounds: int) -> tuple[float, float]:
    with Board(stage, "rest", updates) as board:
        board.hold = lambda tool, id: time.sleep(_LATENCY_S)
        clients = [stage.serve(stage.config({"b": board.entry | more})) for more in ({}, {"readers": False})]
        times = [
            [seconds_to_apply(each, board, code, 2 * n + m + 1) for m, each in enumerate(clients)]
            for n in range(rounds)
        ]
    checked_s, unchecked_s = (sorted(each)[rounds // 2] for each in zip(*times, strict=True))
    return checked_s * 1000, unchecked_s * 1000


def first_result(stage: Stage, config: Path) -> object:
    client = stage.serve(config)
    answer = client.execute(_ONE_CALL).get("value")
    client.process.stdin.close()
    return answer


def one_run(stage: Stage, config: Path) -> object:
    return json.loads(stage.command("run", "-e", _ONE_CALL, "--config", config).out).get("value")


def launching(stage: Stage, launch: Callable[[Stage, Path], object], rounds: int) -> tuple[float, float]:
    """The spare servers are real ones, on Node."""
    needed = {"local": stage.server(diary=False).entry}
    spare = {f"spare{n}": {"command": str(node(22)), "args": [str(_MEMORY_SERVER)]} for n in range(_SPARE_SERVERS)}
    configs = {"many": stage.config(needed | spare), "one": stage.config(needed)}
    for config in configs.values():
        stage.command("doctor", "--config", config)  # This stores their tools.
    ms = medians_ms({name: (partial(launch, stage, config), 7) for name, config in configs.items()}, rounds, rest_s=1)
    return ms["many"], ms["one"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--updates", type=int, default=200)
    parser.add_argument("--only", default="", help="only the rows whose name has this text")
    args = parser.parse_args()
    compile_callsheet()
    print("| Work | With, in ms | Without | Ratio |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder, Stage(folder) as stage:
        rows: dict[str, Callable[[], tuple[float, float]]] = {
            f"Applying {args.updates} updates {how}, with checks": partial(
                applying, stage, code, args.updates, args.rounds
            )
            for how, code in _UPDATES.items()
        }
        rows["Launch to first result, with eight spare servers"] = partial(launching, stage, first_result, args.rounds)
        rows["`callsheet run` of one call, with those servers"] = partial(launching, stage, one_run, args.rounds)
        for name in (name for name in rows if args.only in name):
            with_ms, without_ms = rows[name]()
            print(f"| {name} | {with_ms:,.0f} | {without_ms:,.0f} | {with_ms / without_ms:.2f} |", flush=True)


if __name__ == "__main__":
    main()
