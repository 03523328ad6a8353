"""What a program's opening comment, or its first inputs, say of it."""

import json

import pytest

from callsheet.catalog.signatures import signature
from callsheet.catalog.tool import Tool
from callsheet.programs.program import SavedProgram


def arguments_of(program):
    return signature(Tool.from_listing("saved", program.listed()), None).split("(args: ")[1].split("): Promise")[0]


@pytest.mark.parametrize(
    ("comment", "description", "arguments"),
    [
        ("", "", "Record<string, unknown>"),
        ("```js\n// One,\n// two.\n\n// Not this.", "One,\ntwo.", "Record<string, unknown>"),
        ("/** Mails a@b.c. @param {string} to @param {int=} n */", "Mails a@b.c.", "{to: string; n?: number}"),
        ("// @param {'a|b' | 'c'} inputs.kind - Which.", "", '{kind: "a|b" | "c"}'),
        ("// @param {Array<{id: number, tag?: ?string}>} rows", "", "{rows: {id: number; tag?: string | null}[]}"),
        ("// @param {object[]} rows\n// @param {Row} rows[].it", "", "{rows: {it: unknown}[]}"),
        ("// @param {number[]} [ids=[1]]\n// @param plain", "", "{ids?: number[]; plain: unknown}"),
        ("// @param {{a: boolean}} inputs\n// @param {never closed", "", "{a: boolean}"),
    ],
)
def test_the_opening_comment_gives_the_description_and_the_signature(comment, description, arguments):
    program = SavedProgram("p", f"{comment}\nreturn 1 // @param {{string}} late")
    assert (program.header.description, arguments_of(program)) == (description, arguments)
    described = program.described_as("First */ line.")
    assert described.header.description.startswith("First *") and arguments_of(described) == arguments


def test_without_param_lines_the_first_inputs_give_types_and_no_values():
    inputs = {"path": "/private", "limit": 5, "rows": [{"id": 1}], "mixed": [1, "a"], "none": None}
    code = "const {path, limit = 10, rows, mixed, none} = inputs"
    program = SavedProgram.from_run("p", code, json.dumps(inputs), is_read_only=True)
    expected = "{path: string; limit?: number; rows: {id?: number}[]; mixed: unknown[]; none?: unknown}"
    assert arguments_of(program) == expected and "private" not in str(program)
