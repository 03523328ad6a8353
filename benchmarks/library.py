"""How long the library takes to read 1 MB and 10 MB of text and to edit 1 MB, and what loading it costs.

    python -m benchmarks.library [--rounds N] [--scale FRACTION]

A time is the worker's processor time for a whole run that builds the text, parses or edits it, and counts the items.
For a workbook or an archive, it is what the client waits for a run that reads the file from a folder and parses it.
"""

import argparse
import gzip
import statistics
import tempfile
import time
from pathlib import Path

from benchmarks.footprint import own_processes, value_of
from benchmarks.timing import compile_callsheet
from tests.kit.clients import PipeClient
from tests.kit.stage import Stage
from tests.sandbox.workbooks import Cell, styled, workbook, zipped

_BUILD = "const text = inputs.head + inputs.item.repeat(inputs.n) + inputs.tail; return "
# Each has its opening, one item, its end, and the code that counts the items.
_FORMATS = {
    "CSV.parse": (
        "id,name,city,total,note\n",
        '10482,"Lindqvist, Anna",Göteborg,1234.50,paid in full on delivery\n',
        "",
        "CSV.parse(text).length",
    ),
    "YAML.parse": (
        "",
        "- id: 10482\n  name: Lindqvist, Anna\n  note: paid in full on delivery\n",
        "",
        "YAML.parse(text).length",
    ),
    "TOML.parse": (
        "",
        '[[rows]]\nid = 10482\nname = "Lindqvist, Anna"\nnote = "paid in full on delivery"\n',
        "",
        "TOML.parse(text).rows.length",
    ),
    "XML.parse": (
        "<rows>",
        '<row id="10482"><name>Lindqvist, Anna</name><note>paid in full &amp; delivered</note></row>',
        "</rows>",
        "XML.parse(text).children.length",
    ),
    "HTML.select": (
        "<ul>",
        '<li class="row"><a href="/orders/10482">Lindqvist, Anna</a> paid in full &amp; delivered',
        "</ul>",
        "HTML.select(text, 'li a').length",
    ),
    "JSON.extract": (
        "Here are the rows: [",
        '{"id": 10482, "name": "Lindqvist, Anna", "note": "paid in full on delivery"},',
        "null] and no more.",
        "JSON.extract(text).length - 1",
    ),
}
_COUNT_CHANGES = ".split('paid!').length - 1"
# Each has the format of its text, and the code that edits it. A note that ends in "paid!" is one that was changed.
_EDITS = {
    "`CSV.edit`, one cell": ("CSV.parse", "CSV.edit(text, (rows) => { rows.at(-1).note = 'paid!' })"),
    "`CSV.edit`, every row": ("CSV.parse", "CSV.edit(text, (rows) => { for (const row of rows) row.note = 'paid!' })"),
    "`YAML.edit`, one key": ("YAML.parse", "YAML.edit(text, (doc) => { doc.at(-1).note = 'paid!' })"),
    "`YAML.edit`, every item": (
        "YAML.parse",
        "YAML.edit(text, (doc) => { for (const row of doc) row.note = 'paid!' })",
    ),
}


def worker_cpu_s(client: PipeClient) -> float:
    """Of the workers that are alive, and of those that have ended."""
    gateway, *workers = own_processes(client)
    times = gateway.cpu_times()
    return times.children_user + times.children_system + sum(sum(worker.cpu_times()[:2]) for worker in workers)


def cpu_ms(client: PipeClient, code: str, expected: int, **inputs: object) -> float:
    value_of(client, "return 1")  # A worker that the last run made too large is replaced by now.
    before_s = worker_cpu_s(client)
    if (answer := value_of(client, code, **inputs)) != expected:
        raise SystemExit(f"{code} answered {answer}, not {expected}.")
    return max(1000 * (worker_cpu_s(client) - before_s), 1)


def resident_mb(client: PipeClient) -> float:
    return sum(process.memory_info().rss for process in own_processes(client)) / 2**20


def packed_files(scale: float) -> dict[str, tuple[bytes, str, int]]:
    """Each has its bytes, the code that counts what is in them, and that count."""
    rows = [
        [
            n,
            f"Customer {n}",
            "Göteborg",
            "paid",
            n / 8,
            n % 97,
            n % 2 == 0,
            styled("day", 46000 + n % 365),
            n * 7,
            Cell(f"<f>E{n + 2}*2</f><v>{n / 4}</v>"),
        ]
        for n in range(int(50_000 * scale))
    ]
    lines = range(int(1_000_000 * scale))
    log = b"".join(b"2026-01-01 12:00:00 GET /orders/%012d 200\n" % (n * n % 999_983) for n in lines)
    members = [(f"{n}.log", log[n * len(log) // 100 : (n + 1) * len(log) // 100]) for n in range(100)]
    sizes = "Object.values(ZIP.parse(bytes)).reduce((sum, each) => sum + each.length, 0)"
    book, size = workbook([list("abcdefghij"), *rows]), f"{len(log) / 1e6:.0f} MB"
    return {
        f"`XLSX.parse`, {10 * len(rows):,} cells": (book, "XLSX.parse(bytes).length", len(rows)),
        f"`ZIP.parse`, {size} in 100 files": (zipped(members), sizes, len(log)),
        f"`GZIP.parse`, {size}": (gzip.compress(log, 6), "GZIP.parse(bytes).length", len(log)),
    }


def measure_packed_files(stage: Stage, folder: Path, rounds: int, scale: float) -> None:
    folder.mkdir()
    client = stage.serve(stage.config({"disk": {"folder": str(folder)}}))
    value_of(client, "return 1")
    print("\n| File | Packed, in MB | First run, in ms | Later runs, in ms |\n|---|---|---|---|")
    for name, (data, counting, expected) in packed_files(scale).items():
        (folder / "packed").write_bytes(data)
        code = "const bytes = await files.bytes(await tools.disk.read.file({path: 'packed'})); return " + counting
        times_ms = []
        for _ in range(1 + rounds):
            began = time.perf_counter()
            if (answer := value_of(client, code)) != expected:
                raise SystemExit(f"{code} answered {answer}, not {expected}.")
            times_ms.append(1000 * (time.perf_counter() - began))
        print(f"| {name} | {len(data) / 1e6:.1f} | {times_ms[0]:.0f} | {statistics.median(times_ms[1:]):.0f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--scale", type=float, default=1, help="Of the sizes.")
    options = parser.parse_args()
    compile_callsheet()
    with tempfile.TemporaryDirectory() as folder, Stage(folder) as stage:
        client = stage.serve(stage.config({}, limits={"memoryMb": 1024}))
        value_of(client, "return 1")
        before_mb, first_ms = resident_mb(client), cpu_ms(client, "return YAML.parse('1')", 1)
        print(f"The first use takes {first_ms:.0f} ms, and adds {resident_mb(client) - before_mb:.0f} MB.\n")

        print("| Function | 1 MB, in ms | 10 MB, in ms | Ratio |\n|---|---|---|---|")
        for name, (head, item, tail, counting) in _FORMATS.items():
            count, parts = (
                int(options.scale * 1_000_000 / len(item.encode())),
                {"head": head, "item": item, "tail": tail},
            )
            small_ms, large_ms = (
                statistics.median(cpu_ms(client, _BUILD + counting, n, n=n, **parts) for _ in range(options.rounds))
                for n in (count, 10 * count)
            )
            print(f"| `{name}` | {small_ms:.0f} | {large_ms:.0f} | {large_ms / small_ms:.1f} |", flush=True)

        print("\n| Edit | 1 MB, in ms |\n|---|---|")
        for name, (format_name, editing) in _EDITS.items():
            head, item, tail, _ = _FORMATS[format_name]
            count = int(options.scale * 1_000_000 / len(item.encode()))
            code, changes = _BUILD + editing + _COUNT_CHANGES, count if "every" in name else 1
            times_ms = [
                cpu_ms(client, code, changes, n=count, head=head, item=item, tail=tail) for _ in range(options.rounds)
            ]
            print(f"| {name} | {statistics.median(times_ms):.0f} |", flush=True)

        measure_packed_files(stage, Path(folder, "packed"), options.rounds, options.scale)


if __name__ == "__main__":
    main()
