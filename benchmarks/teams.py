"""What many callers cost one HTTP gateway on loopback: in runs a second, and for five connectors each of their own.

    python -m benchmarks.teams [--callers 200] [--tools 40] [--clients 50] [--runs 500]

For the runs a second, the same clients are first all one caller, and then each a caller, in turns.

For the connectors, one gateway has the five both shared and per caller. Memory is the gateway's own: first after every
caller has searched the shared ones, and again after each has searched and called its own.
"""

import argparse
import json
import statistics
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor

import psutil

from benchmarks.timing import compile_callsheet, medians_ms
from tests.kit.stage import Stage, eventually
from tests.kit.team import Member

_CONNECTORS = 5
_CALLS = 100
_TURNS = 3


def catalog(tools: int) -> str:
    fields = {f"field_{n}": {"type": "string", "description": f"What field {n} of this tool is for."} for n in range(8)}
    listed = [
        {
            "name": f"tool_{n}" if n else "read",
            "description": f"Tool {n} finds and changes one kind of thing. " * 5,
            "inputSchema": {"type": "object", "properties": fields},
            "annotations": {"readOnlyHint": True},
        }
        for n in range(tools)
    ]
    return json.dumps({"tools": listed})


def use_all(member: Member, kind: str, *, calls: bool) -> None:
    for name in (f"{kind}{n}" for n in range(_CONNECTORS)):
        eventually(lambda name=name: f"tools.{name}." in member.search(query="finds", connector=name))
    if calls:
        assert member.value(f"for (let n = 0; n < {_CONNECTORS}; n++) await tools['{kind}' + n].read({{}}); return 1")


def runs_a_second(clients: list[Member], runs: int) -> float:
    def play(client: Member) -> None:
        for n in range(each):
            assert client.value("return (await tools.s.read(inputs)).n", inputs={"n": n}) == n

    each, began = max(runs // len(clients), 1), time.monotonic()
    with ThreadPoolExecutor(len(clients)) as pool:
        list(pool.map(play, clients))
    return each * len(clients) / (time.monotonic() - began)


def compare_callers(clients: int, runs: int) -> None:
    tokens = {f"caller{n}": f"token-of-{n:*<16}" for n in range(clients)}
    with tempfile.TemporaryDirectory() as folder, Stage(folder) as stage:
        config = stage.config({"s": stage.server(http=True, diary=False)}, http={"tokens": tokens})
        port = stage.serve_http(config).port
        one = [Member(port, tokens["caller0"]).handshake() for _ in tokens]
        many = [Member(port, token).handshake() for token in tokens.values()]
        # The first turn warms the gateway up.
        turns = [(runs_a_second(one, runs), runs_a_second(many, runs)) for _ in range(1 + _TURNS)][1:]
    of_one, of_many = map(statistics.median, zip(*turns, strict=True))
    ratio = f"{of_many / of_one:.2f} times"
    print(f"{clients} clients: {of_one:.0f} runs a second as one caller, {of_many:.0f} as one each ({ratio})")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--callers", type=int, default=200)
    parser.add_argument("--tools", type=int, default=40, help="of each connector")
    parser.add_argument("--rounds", type=int, default=30)
    parser.add_argument("--rest", type=float, default=5, help="seconds before memory is read")
    parser.add_argument("--clients", type=int, default=50, help="for the runs a second")
    parser.add_argument("--runs", type=int, default=500, help="in each turn")
    options = parser.parse_args()
    compile_callsheet()
    compare_callers(options.clients, options.runs)
    names = [f"caller{n}" for n in range(options.callers)]
    http = {"tokens": {name: f"token-of-{name:*<16}" for name in names}}
    secrets = {"secrets": {name: {"KEY": f"key-of-{name}"} for name in names}}
    with tempfile.TemporaryDirectory() as folder, Stage(folder) as stage:
        entry = stage.server("--catalog", stage.new_file(".json", catalog(options.tools)), http=True, diary=False).entry
        servers = {f"shared{n}": entry | {"headers": {"x-key": "key-of-all"}} for n in range(_CONNECTORS)}
        servers |= {f"own{n}": entry | {"headers": {"x-key": "${caller:KEY}"}} for n in range(_CONNECTORS)}
        process = stage.serve_http(stage.config(servers, http=http | secrets))
        gateway = psutil.Process(process.pid)
        members = [Member(process.port, token).handshake() for token in http["tokens"].values()]
        resident_mb = {}
        for kind in ("shared", "own"):
            for member in members:
                use_all(member, kind, calls=kind == "own" or member is members[0])
            time.sleep(options.rest)
            resident_mb[kind] = gateway.memory_info().rss / 2**20
        programs = {
            kind: f"for (let n = 0; n < {_CALLS}; n++) await tools.{kind}0.read({{}}); return 1" for kind in resident_mb
        }
        tries = {kind: (lambda code=code: members[0].value(code), 1) for kind, code in programs.items()}
        ms = medians_ms(tries, options.rounds, 0)
    added_mb = resident_mb["own"] - resident_mb["shared"]
    print(f"{options.callers} callers, each with {_CONNECTORS} connectors of {options.tools} tools")
    print(f"memory: {resident_mb['shared']:.0f} MB on shared connectors; their own add {added_mb:.0f} MB")
    shared_ms, own_ms = ms["shared"] / _CALLS, ms["own"] / _CALLS
    print(f"a warm call: {shared_ms:.2f} ms shared, {own_ms:.2f} ms own ({own_ms / shared_ms:.2f} times)")


if __name__ == "__main__":
    main()
