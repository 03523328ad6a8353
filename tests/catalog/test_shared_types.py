"""A search says each type once."""

from mcp import types
from pydantic import TypeAdapter

from callsheet.catalog.shared_types import with_shared_types
from callsheet.catalog.signatures import signature
from callsheet.catalog.tool import Tool

FIELDS = "; ".join(f"field_{letter}?: string" for letter in "abcdefgh")


def result_of(schema):
    return signature(Tool.from_listing("s", {"name": "t", "outputSchema": schema}), None).partition("Promise")[2]


def test_the_protocols_content_blocks_are_a_word_unless_a_server_adds_to_them():
    assert result_of(TypeAdapter(list[types.ContentBlock]).json_schema()) == "<ContentBlock[]>"
    text = types.TextContent.model_json_schema()
    assert result_of(text) == "<TextContent>"
    text["properties"]["language"] = {"type": "string"}
    assert "language?: string" in result_of(text)


def test_types_and_opening_arguments_that_repeat_are_named_and_strings_and_comments_stay_text():
    record = f'{{brace: "}};"; /* {{ */ {FIELDS}}}'
    assert with_shared_types(
        [
            f"tools.s.a(args: {{{FIELDS}; id: number}}): Promise<{record}>",
            f"tools.s.b(args: {{{FIELDS}}}): Promise<{record}[]>",
            f"tools.s.c(args: {{small: {{id: 1}}}}): Promise<{{id: 1}} /* {record.replace('*/', '')} */>",
        ]
    ) == (
        [f"type Result1 = {record}", f"type Args1 = {{{FIELDS}}}"],
        [
            "tools.s.a(args: Args1 & {id: number}): Promise<Result1>",
            "tools.s.b(args: Args1): Promise<Result1[]>",
            f"tools.s.c(args: {{small: {{id: 1}}}}): Promise<{{id: 1}} /* {record.replace('*/', '')} */>",
        ],
    )
