"""Result shapes are learned from use, and hold no values."""

from functools import reduce

import pytest

from callsheet.catalog.shapes import merge, shape_of
from callsheet.catalog.signatures import shape_text


@pytest.mark.parametrize(
    ("results", "written"),
    [
        (
            [[{"id": 1, "tag": None}, {"id": 2**60, "tag": "x", "more": []}]],
            "{id: bigint | number; tag: string | null; more?: unknown[]}[]",
        ),
        (["text", {"sha256": True}], "{sha256: boolean} | string"),
        ([{"ann@example.com": 1}], "{[key: string]: number}"),
        ([{"2026-01-01": [1], "U024BE7LH": [2]}], "{[key: string]: number[]}"),
        ([{name: {"age": 1} for name in ("ann", "bob", "cy")}], "{[key: string]: {age: number}}"),
        ([{"ann": 1, "bob": 2}, {"cy": 3, "di": 4}], "{[key: string]: number}"),
        ([{"total": 1, "next": "x", "ok": True, "cus_8812": 1}], "{total: number; next: string; ok: boolean}"),
    ],
)
def test_a_shape_has_keys_and_types_and_no_data(results, written):
    assert shape_text(reduce(merge, map(shape_of, results)), 1000) == written


def test_a_shape_outlives_a_restart_and_no_value_reaches_the_disk(stage, open_agent):
    servers = {"s": stage.server()}
    first = open_agent(servers)
    first.value("await tools.s.read({rooms: 'PRIVATE'}); return 1")
    first.close()
    assert "Promise</* observed */ {rooms: string}>" in open_agent(servers).search(query="s.read")
    assert not any(b"PRIVATE" in file.read_bytes() for file in (stage.folder / "home").glob("store.*"))


def test_a_wrong_guess_is_told_the_real_shape(agent):
    error = agent.error("const page = await tools.local.read({hits: [{sku: 'a'}]}); return page.items.length")
    assert "local.read returned (observed): {hits: {sku: string}[]}" in error["hint"]
