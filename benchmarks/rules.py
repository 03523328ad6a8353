"""What a hundred rules on arguments add to a call.

    python -m benchmarks.rules [--rounds N] [--calls N]

The figure is the gateway's processor time for each call, against that of a gateway with no rules.
"""

import argparse
import statistics
import tempfile

import psutil

from benchmarks.jobs import check, envelope_from
from benchmarks.timing import compile_callsheet
from tests.kit.clients import RawClient
from tests.kit.stage import Stage

_CODE = "for (let i = 0; i < inputs.n; i++) await tools.s.read({to: `ana${i}@example.com`, amount: i}); return 1"
_LAST = {"tool": "s.read", "args": {"to": "*@example.com"}, "then": "allow"}


def _rule(number: int, tool: str) -> dict[str, object]:
    kinds = [
        ({"to": f"*@site{number}.example"}, "allow"),
        ({"to": f"*@rival{number}.example"}, "deny"),
        ({"amount": {"max": -number - 1}}, "ask"),
    ]
    args, then = kinds[number % len(kinds)]
    return {"tool": tool, "args": args, "then": then}


# Only the last rule matches, so a call is held against all those of its tool.
_POLICIES = {
    "None": [],
    "100, of which ten concern the tool": [*(_rule(n, "s.write" if n >= 9 else "s.read") for n in range(99)), _LAST],
    "100, which all concern the tool": [*(_rule(n, "s.read") for n in range(99)), _LAST],
}


def microseconds_a_call(client: RawClient, calls: int) -> float:
    gateway = psutil.Process(client.process.pid)
    began = sum(gateway.cpu_times()[:2])
    check(envelope_from(client, "execute_code", code=_CODE, inputs={"n": calls}).get("value"), 1)
    return (sum(gateway.cpu_times()[:2]) - began) / calls * 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--calls", type=int, default=2_000)
    options = parser.parse_args()
    compile_callsheet()
    with tempfile.TemporaryDirectory() as folder, Stage(folder) as stage:
        servers, limits = {"s": stage.server(diary=False)}, {"maxHostCalls": options.calls}
        clients = [stage.serve(stage.config(servers, limits=limits, policy={"rules": r})) for r in _POLICIES.values()]
        rounds = [[microseconds_a_call(each, options.calls) for each in clients] for _ in range(options.rounds)]
    print("| Rules | A call | Added |\n|---|---|---|")
    for place, name in enumerate(_POLICIES):
        whole, added = (statistics.median(each[place] - each[0] * share for each in rounds) for share in (0, 1))
        print(f"| {name} | {whole:.0f} µs | {added:.0f} µs |")


if __name__ == "__main__":
    main()
