"""Result shapes are learned from use, and hold no values."""

from functools import reduce

import pytest

from callsheet.catalog.shapes import merge, shape_of
from callsheet.catalog.signatures import shape_text, signature
from callsheet.catalog.tool import Tool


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
        (
            [{"id": 1, "title": "", "due": ""}, {"id": 1, "title": "", "owner": ""}, {"id": 1, "title": ""}],
            "{id: number; title: string; due?: string; owner?: string}",
        ),
        (
            [{"id": 1, "title": ""}, {"error": ""}, {"id": 1, "title": "", "due": ""}],
            "{id: number; title: string; due?: string} | {error: string}",
        ),
        (
            [{"rows": [{"id": 1, column: ""}]} for column in ("email", "sku", "city", "total", "plan", "note")],
            "{rows: {id: number; [key: string]: unknown}[]}",
        ),
    ],
)
def test_a_shape_has_keys_and_types_and_no_data(results, written):
    shape = reduce(merge, map(shape_of, results))
    assert shape_text(shape, 1000) == written
    stored = shape_of(results[0])
    assert shape_text(merge(shape, stored), 1000) == written


def test_a_query_tool_shows_no_merged_columns_even_from_a_shape_that_was_stored_so():
    schema = {"properties": {"query": {"description": "A SELECT statement"}}}
    tool = Tool.from_listing("db", {"name": "read", "inputSchema": schema})
    text = {"types": ["string"]}
    stored = {"items": {"fields": {"id": text, "email": text, "sku": text}, "optional": ["email", "sku"]}}
    alike = merge(shape_of([{"id": 1, "name": "", "email": ""}]), shape_of([{"id": 1, "name": "", "sku": ""}]))
    for shape in (stored, alike):
        assert signature(tool, shape).endswith("may depend on the arguments */ Record<string, unknown>[]>")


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
