"""How many writes of real descriptions and catalogs get a reader, and how many could be undone.

    python -m benchmarks.readers [--pairs] [FILE ...]

A FILE is an OpenAPI description, or a catalog as `tools/list` gives it. With none, it reads GitHub's description.
"""

import argparse
import json
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NoReturn

from callsheet.catalog.meanings import Meanings
from callsheet.catalog.tool import Tool
from callsheet.catalog.tool_set import ToolSet
from callsheet.rules.readers import Pairing
from callsheet.rules.words import deletes, sets_fields
from callsheet_connectors.openapi.description.documents import Documents
from callsheet_connectors.openapi.description.operations import api_of
from callsheet_connectors.openapi.description.options import Options
from callsheet_connectors.openapi.description.parsing import Unreadable
from tests.kit.outside import NODE_MODULES

_GITHUB = NODE_MODULES / "@octokit" / "openapi" / "generated" / "api.github.com.json"


def _no_other_file(address: str) -> NoReturn:
    raise Unreadable(f"{address} is another file")


def tools_in(file: Path, connector: str = "x", meanings: Meanings | None = None) -> ToolSet:
    data = file.read_bytes()
    if isinstance(listed := json.loads(data).get("tools"), list):
        return ToolSet(connector, listed, meanings)
    api = api_of(Documents(file.name, data, _no_other_file), file.name, Options([], False, None, []))
    return ToolSet(connector, api.tools, meanings, api.definitions)


def pairs_of(tools: ToolSet) -> Iterator[tuple[Tool, str, str | None]]:
    """Each write, what it does, and its reader or its delete."""
    pairing = Pairing(tools.tools, {}, lambda tool: tool.declared_read_only)
    for tool in (tool for tool in tools.tools if not tool.declared_read_only):
        if (pair := pairing.of(tool)) is not None and pair.action == "make":
            yield tool, "make", (deleter := pairing.deleter_of(pair.reader)) and deleter[0].name
        else:
            kind = "delete" if deletes(tool) else "update" if sets_fields(tool) else "other"
            yield tool, kind, pair and pair.reader.name


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("files", nargs="*", type=Path, default=[_GITHUB], metavar="FILE")
    parser.add_argument("--pairs", action="store_true", help="list each pair too")
    options = parser.parse_args()
    print("| Source | Writes | Updates and deletes | Of those, with a reader | Writes with an undo |")
    print("|---|---|---|---|---|")
    for file in options.files:
        found = list(pairs_of(tools_in(file)))
        kinds, paired = Counter(kind for _, kind, _ in found), Counter(kind for _, kind, other in found if other)
        changing, checked = kinds["update"] + kinds["delete"], paired["update"] + paired["delete"]
        undone = paired["update"] + paired["make"]
        shares = f"{checked} ({checked / max(changing, 1):.0%}) | {undone} ({undone / max(len(found), 1):.0%})"
        print(f"| {file.stem} | {len(found)} | {changing} | {shares} |")
        for tool, kind, other in found if options.pairs else ():
            print(f"  {kind} {tool.name}: {other}")


if __name__ == "__main__":
    main()
