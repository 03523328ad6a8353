"""How long `.all` and `.pages` take beside a loop, and how many paged lists of real descriptions the rules fit.

    python -m benchmarks.lists [--rounds N] [--pages N] [--misses] [FILE ...]

A FILE is an OpenAPI description in JSON. With none, it reads those that the tests read.
"""

import argparse
import json
import re
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.jobs import envelope_from
from benchmarks.readers import tools_in
from benchmarks.timing import compile_callsheet, medians_ms
from callsheet.catalog.refs import followed, types_in
from callsheet.catalog.tool import Tool
from callsheet.lists.items import list_in
from callsheet.lists.walk import Walk
from callsheet.lists.ways import Page
from callsheet_connectors.openapi.description.parsing import Unreadable
from tests.kit.clients import RawClient
from tests.kit.outside import NODE_MODULES
from tests.kit.stage import Stage
from tests.lists.serving import Serving

_PROGRAMS = {
    "A loop": """const rows = [];
for (let page = 1; ; page++) {
  const {items, total} = await tools.a.list({page});
  rows.push(...items);
  if (rows.length >= total) return rows.length;
}""",
    ".pages": """const rows = [];
for await (const {items} of tools.a.list.pages({})) rows.push(...items);
return rows.length""",
    ".all": "return (await tools.a.list.all({})).length",
}
_DESCRIPTIONS = {
    "GitHub": ("@octokit/openapi", "generated/api.github.com.json"),
    "ReadMe's examples": ("@readme/oas-examples", "[23].*/json/*.json"),
}
_ABOUT_PAGES = re.compile(r"page|cursor|offset|limit|skip|marker|continu|next|^after$|max_?results", re.IGNORECASE)
_MAX_DEPTH = 4


def value_of(client: RawClient, code: str) -> object:
    envelope = envelope_from(client, "execute_code", code=code)
    return envelope.get("value", envelope)


def times_ms(client: RawClient, server: Serving, pages: int, size: int, wait_s: float, rounds: int) -> list[float]:
    rows = [{"id": n, "title": f"Row {n}", "state": "open", "amount": n / 4} for n in range(pages * size)]
    bodies = [json.dumps({"items": rows[at : at + size], "total": len(rows)}) for at in range(0, len(rows), size)]

    def answer(page: int = 1) -> bytes:
        time.sleep(wait_s)
        return bodies[page - 1].encode()

    server.tools["list"] = answer
    medians = medians_ms({n: (partial(value_of, client, code), len(rows)) for n, code in _PROGRAMS.items()}, rounds, 0)
    return list(medians.values())


def sample_of(root: Any, part: Any, depth: int = 0) -> Any:
    """An answer of the declared shape, with two items in each array, which says that there is more."""
    own, kinds = followed(root, part), types_in(root, part)
    if "array" in kinds:
        return [{"id": 1}, {"id": 2}]
    if members := own.get("properties"):
        return {name: sample_of(root, each, depth + 1) for name, each in members.items() if depth < _MAX_DEPTH}
    return 99 if "integer" in kinds or "number" in kinds else "text" if "string" in kinds else None


def paged_lists(files: list[Path]) -> Iterator[tuple[Tool, bool]]:
    """Each read that has an argument named for paging, and whether the rules find its items and a second page."""
    for file in files:
        try:
            tools = tools_in(file).tools
        except Unreadable:
            continue
        for tool in (tool for tool in tools if tool.declared_read_only and tool.listed_output):
            if not (tool.links_pages or any(map(_ABOUT_PAGES.search, tool.input_schema.get("properties", ())))):
                continue
            sample = sample_of(tool.output_schema, tool.output_schema)
            if (found := list_in(sample, tool.name, None)).items or found.arrays:
                walk, link = Walk(tool, {}, None, needs_items=True), "http://api/list?cursor=2"
                headers = {"link": f'<{link}>; rel="next"'} if tool.links_pages else {}
                page = Page(walk.first, sample, headers, "http://api/list", link if headers else None)
                yield tool, walk.take(page).next is not None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("files", nargs="*", type=Path, metavar="FILE")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--pages", type=int, help="for every list, in place of 40 and 100")
    parser.add_argument("--misses", action="store_true", help="name each list that the rules do not fit")
    options = parser.parse_args()
    compile_callsheet()
    print(f"| Pages | {' | '.join(_PROGRAMS)} | .all to the loop |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder, Stage(folder) as stage, Serving(list="page#") as server:
        client = stage.serve(stage.config({"a": server.as_rest(stage)}))
        for usual, size, wait_ms in ((40, 100, 50), (100, 100, 0), (100, 1_000, 0)):
            times = times_ms(client, server, pages := options.pages or usual, size, wait_ms / 1000, options.rounds)
            cells = " | ".join(f"{each:,.0f} ms" for each in times)
            print(f"| {pages} of {size:,} rows, after {wait_ms} ms | {cells} | {times[-1] / times[0]:.2f} |")
    print("\n| Source | Paged lists | With a declared Link | That the rules fit |\n|---|---|---|---|")
    known = {name: sorted((NODE_MODULES / folder).glob(files)) for name, (folder, files) in _DESCRIPTIONS.items()}
    for name, files in ({file.stem: [file] for file in options.files} or known).items():
        lists = list(paged_lists(files))
        linked, fitted = sum(tool.links_pages for tool, _ in lists), sum(fits for _, fits in lists)
        print(f"| {name} | {len(lists)} | {linked} | {fitted} ({fitted / max(len(lists), 1):.0%}) |")
        for tool in (tool for tool, fits in lists if options.misses and not fits):
            print(f"  {tool.name}")


if __name__ == "__main__":
    main()
