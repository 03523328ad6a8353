"""What it costs for each of many callers to have five HTTP connectors of its own, on loopback.

    python -m benchmarks.teams [--callers 200] [--tools 40]

One gateway has the five both shared and per caller. Memory is the gateway's own: first after every caller has searched
the shared ones, and again after each has searched and called its own. Each caller's program starts a worker, which is
most of the time that this takes.
"""

import argparse
import json
import tempfile
import time

import psutil

from benchmarks.timing import medians_ms
from tests.kit.stage import Stage, eventually
from tests.kit.team import Member

_CONNECTORS = 5
_CALLS = 100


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
        assert member.value(f"for (let n = 0; n < {_CONNECTORS}; n++) await tools['{kind}' + n].read({{n}}); return 1")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--callers", type=int, default=200)
    parser.add_argument("--tools", type=int, default=40, help="of each connector")
    parser.add_argument("--rounds", type=int, default=30)
    parser.add_argument("--rest", type=float, default=5, help="seconds before memory is read")
    options = parser.parse_args()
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
            kind: f"for (let n = 0; n < {_CALLS}; n++) await tools.{kind}0.read({{n}}); return 1"
            for kind in resident_mb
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
