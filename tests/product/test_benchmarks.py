"""Each benchmark runs, in small, and checks its answers. No time is judged here."""

import json
import sys

import pytest

from tests.kit.outside import ROOT, program

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="The benchmarks are for Linux.")


def benchmark(stage, name, *words):
    done = stage.finish([sys.executable, "-m", f"benchmarks.{name}", *words], cwd=ROOT)
    assert done.err == "", done.err
    return done.out


def test_a_short_soak_is_clean(stage):
    assert (report := benchmark(stage, "soak", "--runs", 240)).endswith("Clean.\n"), report


def test_all_three_gateways_give_the_same_answer(stage):
    program("toolplane")
    assert "| A 1 MB result reduced to a number |" in benchmark(stage, "speed", "--rounds", 1, "--only", "1 MB")


def test_code_mode_saves_context_on_a_join_and_not_on_a_lookup(stage):
    rows = [line.replace(",", "").split("|")[2:4] for line in benchmark(stage, "context").splitlines()[2:]]
    assert [int(through) < int(direct) for direct, through in rows] == [True, True, False]


def test_the_other_benchmarks_run(stage):
    catalog = stage.new_file(".json", json.dumps({"tools": [{"name": "send_mail"}, {"name": "read_file"}]}))
    queries = stage.new_file(
        ".json", json.dumps([{"query": text, "tools": ["send_mail"]} for text in ("mail", "file")])
    )
    assert "first 0.500" in benchmark(stage, "search", catalog, queries)
    assert "A search" in benchmark(stage, "scale", "--tools", 500)
    assert "rows in one result" in benchmark(stage, "footprint", "--rounds", 1)
