"""How long one run can hold up the others: the slowest answer to a stream of pings, during each kind of heavy work.

python -m benchmarks.holds [--rounds N] [--scale X]
"""

import argparse
import json
import statistics
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor

from benchmarks.timing import compile_callsheet
from tests.kit.clients import WebClient
from tests.kit.stage import Stage

_TEXTS = {"type": "array", "items": {"type": "string"}}
_SCHEMAS = {
    "tag": {"anyOf": [_TEXTS, {"type": "null"}]},
    "name": {"type": "array", "items": {"type": "string", "pattern": "^((?!x)a+)+b"}},
}
_READS = "for (const i of [1, 2, 3]) await tools.s.read({i, ...inputs})"
_ROWS = "Array.from({length: inputs.n}, (_, i) => ({id: i, group: i % 7, note: 'n'.repeat(64)}))"
_FAN_OUT = "await Promise.all(Array.from({length: inputs.n}, (_, i) => tools.s.read({i})))"
_FILES = "Array.from({length: inputs.n}, (_, i) => ({id: i, mimeType: 'text/plain', name: 'n'.repeat(64)}))"
_REFUSED = "await Promise.allSettled(Array.from({length: inputs.n}, (_, i) => tools.s.typed({i})))"
_WITH_STAND_IN = f"const {{a}} = await tools.s.write({{a: 1}}); await tools.s.write({{rows: 1, a, x: {_ROWS}}})"
_MANY_STAND_INS = (
    "const {a} = await tools.s.write({a: 1}); await tools.s.write({rows: 1, x: Array(inputs.n).fill({parent: a})})"
)
_IMAGE = "{type: 'image', data: 'AA==', mimeType: 'image/png'}"
_ERROR = f"{{isError: true, content: [], structuredContent: {{x: {_ROWS}}}}}"
_BLOCKS = "{content: Array(inputs.n).fill({type: 'text', text: '[1]'})}"
_THEN_FAILS = "await tools.s.write({at: Date.now()}); throw 1"


def code_of(envelope: dict) -> str:
    return "ok" if envelope["ok"] else envelope["error"]["code"]


def heavy_work(client: WebClient, scale: float) -> dict:
    """Each gives the code that its run ended with, beside the one that it should."""
    items, rows, blocks, latest = round(500_000 * scale), round(160_000 * scale), round(300_000 * scale), {}
    oversized = json.dumps({"jsonrpc": "2.0", "id": 0, "method": "tools/call", "params": _call_with_inputs()})

    def record(reads: str, **inputs):
        latest.update(client.execute(f"{reads}; {_THEN_FAILS}", inputs=inputs))
        return code_of(latest)

    def succeeding(code: str, size: int):
        return lambda: code_of(client.execute(code, inputs={"n": size})), "ok"

    def plan(code: str):
        answer = client.call("execute_read_code", code=code, inputs={"n": rows}, plan=True)
        latest.update(json.loads(answer["content"][0]["text"]))
        return code_of(latest)

    resume = lambda: code_of(client.execute("", resume=latest["run"])), "runtime_error"
    calls, many, arrays = round(10_000 * scale), round(19_000 * scale), round(1_000_000 * scale)
    return {
        f"{items:,} items of the wrong type": (
            lambda: code_of(client.execute(f"await tools.strict.tag({{x: Array({items}).fill(1)}})")),
            "invalid_args",
        ),
        "A pattern with lookaround, on 100 strings": (
            lambda: code_of(client.execute("await tools.strict.name({x: Array(100).fill('a'.repeat(40))})")),
            "ok",
        ),
        f"Recording three reads of {rows:,} rows": (lambda: record(_READS, rows=rows), "runtime_error"),
        "Resuming that run": resume,
        "Recording half as many, as text and as structured content": (
            lambda: record(_READS, rows=rows // 2, structured=True),
            "runtime_error",
        ),
        "One such read with .raw": succeeding("await tools.s.read.raw({rows: inputs.n})", rows),
        "A write of as many rows": succeeding(f"await tools.s.write({{rows: 1, x: {_ROWS}}})", rows),
        "Returning as many rows": succeeding(f"return {_ROWS}", rows),
        "Returning as many rows that each have a mimeType": succeeding(f"return {_FILES}", rows),
        f"Returning {arrays:,} empty arrays": succeeding("return Array(inputs.n).fill([])", arrays),
        f"{calls:,} calls at once": succeeding(_FAN_OUT, calls),
        f"{calls:,} calls at once that are all refused": succeeding(_REFUSED, calls),
        f"Recording {many:,} reads at the first write": (lambda: record(_FAN_OUT, n=many), "runtime_error"),
        "Resuming that run, with its many entries": resume,
        "10 MB of inputs": (
            lambda: "code_too_large" if "code_too_large" in client.fetch("/mcp", oversized)[2] else "another",
            "code_too_large",
        ),
        f"Planning a write of {rows:,} rows": (lambda: plan(_WITH_STAND_IN), "ok"),
        "Applying it, with its stand-in": (resume[0], "ok"),
        "Planning one whose rows each have a stand-in": (lambda: plan(_MANY_STAND_INS), "ok"),
        "Applying that plan": (resume[0], "ok"),
        f"Returning {blocks:,} images": succeeding(f"return Array(inputs.n).fill({_IMAGE})", blocks),
        f"Redacting an error of {rows:,} rows": succeeding(f"await tools.s.read.raw({{result: {_ERROR}}})", rows),
        f"A result of {blocks:,} blocks": succeeding(f"await tools.s.read({{result: {_BLOCKS}}})", blocks),
    }


def _call_with_inputs() -> dict:
    return {"name": "execute_code", "arguments": {"code": "return 1", "inputs": {"x": [[]] * 2_500_000}}}


def longest_hold_ms(pinger: WebClient, work, expected: str) -> float:
    longest_s, ended_at = 0.0, None
    with ThreadPoolExecutor(1) as pool:
        working = pool.submit(work)
        while ended_at is None or time.monotonic() < ended_at + 1.5:  # Shapes are learned a second after a call.
            began = time.perf_counter()
            pinger.fetch("/healthz")
            longest_s = max(longest_s, time.perf_counter() - began)
            ended_at = ended_at or (time.monotonic() if working.done() else None)
            time.sleep(0.005)
    if working.result() != expected:
        raise SystemExit(f"A run ended with {working.result()}, not {expected}.")
    return longest_s * 1000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--scale", type=float, default=1, help="multiplies the number of items and rows")
    options = parser.parse_args()
    compile_callsheet()
    with tempfile.TemporaryDirectory() as folder, Stage(folder) as stage:
        tools = [{"name": name, "inputSchema": {"properties": {"x": part}}} for name, part in _SCHEMAS.items()]
        servers = {"s": stage.server(diary=False), "strict": stage.server_of(tools)}
        config = stage.config(servers, http={"maxBodyBytes": 16 * 2**20}, limits={"maxHostCalls": 20_000})
        port = stage.serve_http(config).port
        client, pinger = WebClient(port).handshake(), WebClient(port)
        client.execute("await tools.s.read(); await tools.strict.tag()")
        kinds = heavy_work(client, options.scale)
        rounds = [{name: longest_hold_ms(pinger, *kinds[name]) for name in kinds} for _ in range(options.rounds)]
        print("| Work | Longest hold |\n|---|---|")
        for name in kinds:
            print(f"| {name} | {statistics.median(each[name] for each in rounds):.0f} ms |")


if __name__ == "__main__":
    main()
