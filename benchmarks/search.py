"""How often search puts a right tool first, and within five.

    python -m benchmarks.search CATALOG QUERIES [--hybrid]

CATALOG is `{"tools": [...]}`, as a server lists them, or an OpenAPI description in JSON. QUERIES is
`[{"query": "...", "tools": ["right_name"]}]`. A request that needs several tools has an entry for each.
"""

import argparse
import asyncio
import json
import tempfile
from pathlib import Path

from benchmarks.readers import tools_in
from callsheet.catalog.catalog import Catalog
from callsheet.catalog.meanings import Meanings
from callsheet.config.model import Settings


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("catalog", type=Path)
    parser.add_argument("queries", type=Path)
    parser.add_argument("--hybrid", action="store_true")
    args = parser.parse_args()
    queries = json.loads(args.queries.read_bytes())
    with tempfile.TemporaryDirectory() as folder:
        meanings = Meanings(Settings().search_model, Path(folder, "vectors")) if args.hybrid else None
        if meanings:
            meanings.start()
            if problem := await meanings.status(600):
                raise SystemExit(problem)
        catalog = Catalog([args.catalog.stem], meanings)
        catalog.put(args.catalog.stem, tools_in(args.catalog, args.catalog.stem, meanings))
        while (await catalog.search("ready?")).notice:
            await asyncio.sleep(1)
        first = five = 0
        for case in queries:
            right = [tool.name in case["tools"] for tool in (await catalog.search(case["query"])).tools[:5]]
            first, five = first + any(right[:1]), five + any(right)
    print(f"{len(queries)} queries: first {first / len(queries):.3f}, within five {five / len(queries):.3f}")


if __name__ == "__main__":
    asyncio.run(main())
