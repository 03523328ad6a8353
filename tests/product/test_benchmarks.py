"""Each benchmark command of the docs runs, in small, and checks its answers. No time is judged here."""

import importlib
import json
import shlex
import sys

import pytest

from benchmarks.rest import ONE_OPERATION
from benchmarks.soak_runs import FAULTS, HEALTHY
from tests.kit.docs import commands
from tests.kit.outside import ROOT, search_model

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="The benchmarks are for Linux.")


def check_soak(stage, run):
    report = run("--runs", 240, "--clients", 8, "--callers", 3, "--fault-every", 15, "--save-every", 60)
    assert report.endswith("Clean.\n"), report
    assert all(f"  {kind.name}, " in report for kind in (*HEALTHY, *FAULTS)), report


def check_teams(stage, run):
    report = run("--callers", 2, "--rounds", 1, "--rest", 0, "--clients", 2, "--runs", 4)
    assert "runs a second" in report and "a warm call" in report


def check_speed(stage, run):
    """The benchmark fails unless all the gateways give the same answer."""
    assert "| A 1 MB result reduced to a number |" in run("--rounds", 1, "--only", "1 MB")


def check_context(stage, run):
    """Code mode saves context on all but a lookup. A saved program and a direct tool save on what is written."""
    *table, _, fixed = run().replace(",", "").splitlines()[2:]
    rows = [[int(cell) for cell in line.split("|")[2:6]] for line in table]
    assert [sum(row[2:]) < sum(row[:2]) for row in rows] == [True, True, True, True, False, False]
    assert rows[2][3] < rows[1][3] and rows[5][3] < rows[4][3] and int(fixed.split()[-2]) <= 5500


def check_library(stage, run):
    """The benchmark fails unless each parser finds every item."""
    assert "| `JSON.extract` |" in run("--rounds", 1, "--scale", 0.002)


def check_search(stage, run):
    search_model()
    catalog = stage.new_file(".json", json.dumps({"tools": [{"name": "send_mail"}, {"name": "read_file"}]}))
    cases = [{"query": text, "tools": ["send_mail"]} for text in ("mail", "file")]
    assert "first 0.500" in run(CATALOG=catalog, QUERIES=stage.new_file(".json", json.dumps(cases)))


def check_scale(stage, run):
    assert "A search" in run("--tools", 500)


def check_footprint(stage, run):
    assert "rows in one result" in run("--rounds", 1)


def check_jobs(stage, run):
    """The benchmark fails unless every answer is right, and the job that is taken over makes each write once."""
    rows = run("--rounds", 1, "--size", 40).splitlines()[2:]
    assert len(rows) == 7 and rows[-1].startswith("| Planning 40 writes |")


def check_writes(stage, run):
    """The benchmark fails unless every write is applied."""
    assert run("--rounds", 1, "--size", 40).count("| 400 of them |") == 2


def check_page(stage, run):
    """The benchmark fails unless each page has the rows that it should."""
    assert "| The newest runs |" in run("--runs", 200, "--writes", 20, "--rounds", 1)


def check_review(stage, run):
    """The benchmark fails unless the review lists every change."""
    assert "20 changes opens" in run("--changes", 20, "--rounds", 1)


def check_holds(stage, run):
    assert "| 10 MB of inputs |" in run("--rounds", 1, "--scale", 0.01)


def check_rest(stage, run):
    """The benchmark fails unless each search finds the operation, and each call gives the server's answer."""
    description = stage.new_file(".json", json.dumps(ONE_OPERATION))
    assert "| A call against FastMCP's |" in run("--rounds", 1, "--calls", 2, "--description", description)


def check_readers(stage, run):
    catalog = {"tools": [{"name": "update_card"}, {"name": "send_mail"}]}
    assert "| 2 | 1 | 0 (0%) |" in run(stage.new_file(".json", json.dumps(catalog)))


def check_rules(stage, run):
    assert "| 100, which all concern the tool |" in run("--rounds", 1, "--calls", 5)


def check_lists(stage, run):
    """The benchmark fails unless each way of reading gives every row."""
    assert "| 3 of 1,000 rows" in (report := run("--rounds", 1, "--pages", 3)) and "| GitHub |" in report


def check_files(stage, run):
    """The benchmark fails unless every copy has the right sum."""
    assert "| 2 files of 1 MB" in run("--rounds", 1, "--large-mb", 3, "--count", 2, "--each-mb", 1)


def check_graphql_schema(stage, run):
    """The benchmark fails unless the search finds its tool and each call succeeds."""
    assert "| Introspection |" in run("--rounds", 1)


def check_waits(stage, run):
    """The benchmark fails unless every update is applied, and every launch gives its result."""
    assert run("--rounds", 1, "--updates", 5).count("\n") == 7


CHECKS = {
    "benchmarks.waits": check_waits,
    "benchmarks.graphql_schema": check_graphql_schema,
    "benchmarks.files": check_files,
    "benchmarks.lists": check_lists,
    "benchmarks.rules": check_rules,
    "benchmarks.readers": check_readers,
    "benchmarks.rest": check_rest,
    "benchmarks.holds": check_holds,
    "benchmarks.page": check_page,
    "benchmarks.review": check_review,
    "benchmarks.jobs": check_jobs,
    "benchmarks.writes": check_writes,
    "benchmarks.soak": check_soak,
    "benchmarks.teams": check_teams,
    "benchmarks.speed": check_speed,
    "benchmarks.context": check_context,
    "benchmarks.library": check_library,
    "benchmarks.search": check_search,
    "benchmarks.scale": check_scale,
    "benchmarks.footprint": check_footprint,
}


CHECK_THE_PRODUCT = ("benchmarks.soak", "benchmarks.context", "benchmarks.search")  # The others only measure it.


@pytest.mark.parametrize(
    "line",
    [
        pytest.param(line, marks=() if line.split()[2] in CHECK_THE_PRODUCT else pytest.mark.measuring)
        for line in commands("benchmark")
    ],
)
def test_a_documented_benchmark_runs(stage, line):
    _python, _flag, module, *documented = shlex.split(line)

    def run(*to_keep_it_small, **placeholders):
        words = [placeholders.get(word, word) for word in documented]
        done = stage.finish([sys.executable, "-m", module, *words, *to_keep_it_small], cwd=ROOT)
        assert (done.returncode, done.err) == (0, ""), done.out + done.err
        return done.out

    CHECKS[module](stage, run)


def test_every_checked_benchmark_is_documented_and_can_be_imported():
    assert all(callable(importlib.import_module(name).main) for name in CHECKS)
    assert {line.split()[2] for line in commands("benchmark")} == CHECKS.keys()
