"""How long a copy between two REST servers takes, and how much memory, beside a plain streaming copy in Python.

python -m benchmarks.files [--large-mb N] [--count N] [--each-mb N] [--rounds N]
"""

import argparse
import asyncio
import http.client
import json
import shutil
import statistics
import sys
import tempfile
import threading
import time
import zlib
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from pathlib import Path

import psutil
from aiohttp import web

from benchmarks.jobs import envelope_from
from benchmarks.timing import compile_callsheet
from tests.kit.outside import ROOT
from tests.kit.rest import described, operation, parameter
from tests.kit.stage import Stage, unused_port

_MB = 10**6
_BYTES = {"type": "string", "format": "binary"}
_PATHS = {
    "/down": {"get": operation("download", parameter("mb"), parameter("n"))},
    "/up": {"post": operation("upload", body=_BYTES, media="application/octet-stream")},
}
_COPY = """const sums = [];
for (const n of inputs.numbers)
  sums.push((await tools.to.upload({body: await tools.from.download.file({mb: inputs.mb, n})})).sum);
return sums"""


def piece_of(number: str) -> bytes:
    return f"{number:>10}".encode() * (_MB // 10)


def sum_of(number: int, mb: int) -> int:
    total, piece = 0, piece_of(str(number))
    for _ in range(mb):
        total = zlib.crc32(piece, total)
    return total


async def download(request: web.Request) -> web.StreamResponse:
    mb, piece = int(request.query["mb"]), piece_of(request.query["n"])
    response = web.StreamResponse(headers={"content-length": str(mb * _MB)})
    await response.prepare(request)
    for _ in range(mb):
        await response.write(piece)
    return response


async def upload(request: web.Request) -> web.Response:
    total = 0
    async for piece in request.content.iter_any():
        total = zlib.crc32(piece, total)
    return web.json_response({"sum": total})


def serve(port: int) -> None:
    app = web.Application()
    app.add_routes([web.get("/down", download), web.post("/up", upload)])
    web.run_app(app, host="127.0.0.1", port=port, loop=asyncio.new_event_loop())


def plain_copy(ports: list[int], number: int, mb: int, by_way_of: Path | None) -> list[int]:
    """From one socket to the other, or by way of a file."""
    source, target = (http.client.HTTPConnection("127.0.0.1", port, blocksize=2**20) for port in ports)
    source.request("GET", f"/down?mb={mb}&n={number}")
    with source.getresponse() as body, by_way_of.open("w+b") if by_way_of else nullcontext() as file:
        if file is not None:
            shutil.copyfileobj(body, file, 2**20)
            file.seek(0)
        target.request("POST", "/up", file or body, {"content-length": str(mb * _MB)})
    return [json.load(target.getresponse())["sum"]]


def measured(process: psutil.Process, work: Callable[[], object], expected: list[int]) -> tuple[float, float]:
    """The seconds that it takes, and how many MB the process grows by at its largest."""
    sizes, done = [process.memory_info().rss], threading.Event()

    def watch() -> None:
        while not done.wait(0.02):
            sizes.append(process.memory_info().rss)

    threading.Thread(target=watch).start()
    began = time.perf_counter()
    try:
        assert (sums := work()) == expected, sums
    finally:
        done.set()
    return time.perf_counter() - began, (max(sizes) - sizes[0]) / _MB


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    for name, default in {"--large-mb": 500, "--count": 200, "--each-mb": 20, "--rounds": 3, "--serve": 0}.items():
        parser.add_argument(name, type=int, default=default, help=argparse.SUPPRESS if not default else None)
    options = parser.parse_args()
    if options.serve:
        return serve(options.serve)
    compile_callsheet()
    with tempfile.TemporaryDirectory() as folder, Stage(folder) as stage:
        ports, description = [unused_port(), unused_port()], stage.new_file(".json", json.dumps(described(_PATHS)))
        for port in ports:
            stage.listening([sys.executable, "-m", "benchmarks.files", "--serve", port], port, cwd=ROOT)
        entries = [{"openapi": str(description), "baseUrl": f"http://127.0.0.1:{port}"} for port in ports]
        config = stage.config(dict(zip(("from", "to"), entries, strict=True)), limits={"maxFilesMb": 8_192})
        gateway = psutil.Process((client := stage.serve(config)).process.pid)

        def copied(numbers: list[int], mb: int, **more: object) -> tuple[float, float]:
            def work() -> object:
                inputs = {"numbers": numbers, "mb": mb}
                answer = envelope_from(client, "execute_code", code=_COPY, inputs=inputs, **more)
                while "ok" not in answer:
                    answer = envelope_from(client, "wait_for_run", run=answer["run"])
                return answer.get("value", answer)

            return measured(gateway, work, [sum_of(number, mb) for number in numbers])

        copied([0], 1)
        mb, rounds = options.large_mb, []
        for n in range(1, options.rounds + 1):
            plain = (partial(plain_copy, ports, n, mb, file) for file in (None, stage.folder / f"copy{n}"))
            rounds.append([copied([n], mb), *(measured(gateway, work, [sum_of(n, mb)]) for work in plain)])
        times = " | ".join(f"{statistics.median(s for s, _ in way):.2f} s" for way in zip(*rounds, strict=True))
        print("| Work | Callsheet | Socket to socket | By way of a file | The gateway grows by |")
        print(f"|---|---|---|---|---|\n| One file of {mb} MB | {times} | {max(each[0][1] for each in rounds):.0f} MB |")
        took_s, grown = copied(list(range(100, 100 + options.count)), options.each_mb, background=True)
        print(f"| {options.count} files of {options.each_mb} MB, in a job | {took_s:.1f} s | | | {grown:.0f} MB |")
    return None


if __name__ == "__main__":
    main()
