"""How soon GitHub's GraphQL schema can be searched, how long it holds up other runs, and the memory that it takes.

python -m benchmarks.graphql_schema [--rounds N]
"""

import argparse
import json
import statistics
import tempfile
import time
from collections import defaultdict

import psutil

from benchmarks.holds import code_of, longest_hold_ms
from benchmarks.timing import compile_callsheet
from tests.kit.clients import WebClient
from tests.kit.outside import npm_package
from tests.kit.rest import Rest
from tests.kit.stage import Stage

_SELECT = """name owner { login } issues(states: [OPEN], orderBy: {field: CREATED_AT, direction: DESC}) { nodes { title
author { login } assignees { nodes { login } } milestone { title } labels { nodes { name } } comments { nodes { body
reactions { totalCount } } } timelineItems { nodes { ... on ClosedEvent { closer { ... on Commit { oid } } } } } } }"""
_CALLS = """await tools.github.repository({owner: 'o', name: 'n', ...inputs});
await tools.github.search({query: 'q', type: 'ISSUE'}); await tools.github.updateIssue({input: {id: '1'}})"""


def one_round(source: str, figures: dict[str, list[float]]) -> None:
    """The connector is lazy, so that the gateway is up before the schema is read. The second start is a restart."""
    package = npm_package("@octokit/graphql-schema")
    with tempfile.TemporaryDirectory() as folder, Stage(folder) as stage, Rest() as rest:
        introspection = b'{"data":' + (package / "schema.json").read_bytes() + b"}"
        entry = {"graphql": rest.url, "lazy": True} | (
            {"schema": str(package / "schema.graphql")} if source == "SDL" else {}
        )
        config = stage.config({"github": entry})
        for is_restart in (False, True):
            rest.reset()
            if source != "SDL":
                rest.answer(200, introspection)
            for field in ("repository", "search", "updateIssue"):
                rest.answer(200, {"data": {field: None}})
            process = stage.serve_http(config)
            client, pinger = WebClient(process.port).handshake(), WebClient(process.port)
            client.execute("return 1")

            def search(client: WebClient = client, is_restart: bool = is_restart) -> str:
                began = time.perf_counter()
                found = json.dumps(client.call("search_tools", query="update an issue", connector="github"))
                figures["restart" if is_restart else "search"].append(time.perf_counter() - began)
                return "ok" if "tools.github.updateIssue(" in found else found

            def call(client: WebClient = client) -> str:
                return code_of(client.execute(_CALLS, inputs={"select": _SELECT}))

            figures["reading"].append(longest_hold_ms(pinger, search, "ok"))
            figures["calling"].append(longest_hold_ms(pinger, call, "ok"))
            figures["memory"].append(psutil.Process(process.pid).memory_info().rss / 10**6)
            process.terminate()
            process.wait()


def idle_mb() -> float:
    with tempfile.TemporaryDirectory() as folder, Stage(folder) as stage:
        client = stage.serve(stage.config({}))
        client.execute("return 1")
        return psutil.Process(client.process.pid).memory_info().rss / 10**6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rounds", type=int, default=3)
    rounds = parser.parse_args().rounds
    compile_callsheet()
    print("| Schema | Searchable in | After a restart | Longest hold, reading | Longest hold, first calls | Gateway |")
    print("|---|---|---|---|---|---|")
    for source in ("SDL", "Introspection"):
        figures: dict[str, list[float]] = defaultdict(list)
        for _ in range(rounds):
            one_round(source, figures)
        first, again, memory = (statistics.median(figures[name]) for name in ("search", "restart", "memory"))
        holds = " | ".join(f"{max(figures[name]):.0f} ms" for name in ("reading", "calling"))
        print(f"| {source} | {first:.2f} s | {again:.2f} s | {holds} | {memory:.0f} MB |")
    print(f"\nA gateway that uses no GraphQL takes {idle_mb():.1f} MB.")


if __name__ == "__main__":
    main()
