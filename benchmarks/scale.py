"""A very large catalog: the size of the surface, the time to index and to search, and how long other work is held up.

    python -m benchmarks.scale [CATALOG ...] [--tools 10000]

Its tools are generated, or are copies of those in the catalogs given (`{"tools": [...]}`).
"""

import argparse
import asyncio
import gc
import json
import random
import statistics
import time
from pathlib import Path
from typing import Any

from callsheet.catalog.catalog import Catalog
from callsheet.config.model import Limits, PolicySettings
from callsheet.core.policy import Policy
from callsheet.serve import surface

_CONNECTORS = 50
_QUERIES = 300
_VERBS = ("list", "get", "create", "update", "delete", "search", "merge", "export", "assign", "archive")


def generated_tools(chance: random.Random, count: int) -> list[dict[str, Any]]:
    """A few words are very common and most are rare, as in real text."""
    vocabulary = ["".join(chance.choices("aeioubcdglmnprst", k=chance.randint(4, 9))) for _ in range(5_000)]
    weights = [1 / rank for rank in range(5, len(vocabulary) + 5)]
    supply = iter(chance.choices(vocabulary, weights, k=count * 90))

    def words(length: int, between: str = " ") -> str:
        return between.join(next(supply) for _ in range(length))

    return [
        {
            "name": f"{chance.choice(_VERBS)}_{words(2, '_')}",
            "description": words(25),
            "inputSchema": {
                "properties": {words(2, "_"): {"type": "string", "description": words(8)} for _ in range(5)}
            },
        }
        for _ in range(count)
    ]


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("catalogs", nargs="*", type=Path)
    parser.add_argument("--tools", type=int, default=10_000)
    options, chance = parser.parse_args(), random.Random(1)
    given = [tool for path in options.catalogs for tool in json.loads(path.read_bytes())["tools"]]
    tools = chance.choices(given, k=options.tools) if given else generated_tools(chance, options.tools)
    names = [f"connector_{number}" for number in range(_CONNECTORS)]
    policy = Policy(PolicySettings())
    listed = json.dumps(surface.tools(names, policy), separators=(",", ":")) + surface.instructions(
        names, Limits(), policy
    )
    print(
        f"{len(tools):,} tools on {len(names)} connectors. tools/list and instructions: {len(listed.encode()):,} bytes."
    )

    catalog = Catalog(names)
    gc.freeze()  # as the server does once it has loaded
    began = time.perf_counter()
    for number, name in enumerate(names):
        catalog.replace(
            name, [tool | {"name": f"{tool['name']}_{n}"} for n, tool in enumerate(tools[number::_CONNECTORS])]
        )
    indexing, longest_s = asyncio.create_task(catalog.index(names)), 0.0
    while not indexing.done():
        turn = time.perf_counter()
        await asyncio.sleep(0)
        longest_s = max(longest_s, time.perf_counter() - turn)
    print(
        f"Indexing: {time.perf_counter() - began:.2f} s, holding other work up for at most {longest_s * 1000:.0f} ms."
    )

    times_ms = []
    for tool in chance.choices(tools, k=_QUERIES):
        query = " ".join(
            [*tool["name"].split("_")[:3], *chance.choices(tool.get("description", "").split() or [""], k=2)]
        )
        began = time.perf_counter()
        await catalog.search(query)
        times_ms.append((time.perf_counter() - began) * 1000)
    median_ms, slow_ms = statistics.median(times_ms), statistics.quantiles(times_ms, n=20)[-1]
    print(f"A search: median {median_ms:.1f} ms, 95th percentile {slow_ms:.1f} ms.")


if __name__ == "__main__":
    asyncio.run(main())
