"""The parsers of workbooks, archives, TOML, and XML as bytes."""

import base64
import gzip
import hashlib
import random
import zipfile

import pytest

from callsheet_sandbox.mentions import Parsers, library_names, parsers_for
from tests.sandbox.workbooks import Cell, sheet, styled, workbook, zipped

TABLE = [["name", "total"], ["Zoë", 3], ["Bo", 1.5]]
ROWS = [{"name": "Zoë", "total": 3}, {"name": "Bo", "total": 1.5}]
CLEAN = workbook(TABLE)
TWO_SHEETS = workbook({"Notes": sheet([["a", "b"]]), "R&D": sheet(TABLE)})
UNCALCULATED = workbook([["n", "sum"], [1, Cell("<f>A2&amp;1</f><v/>")], [None, None, Cell("<f>A2</f>")]])
RECALCULATES = '<calcPr fullCalcOnLoad="1"/>'
ZERO = Cell("<f>1-1</f><v>0</v>")
OFFICE = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1".ljust(600, b"\0")
STORED = zipped([("a.txt", "one two")], zipfile.ZIP_STORED)
GZIPPED = gzip.compress(b"one two")
TEXTS = "Object.entries(ZIP.parse(b)).map(([name, bytes]) => [name, new TextDecoder().decode(bytes)])"


def run(agent, expression, data):
    code = f"const b = Uint8Array.fromBase64(inputs.base64); return {expression}"
    return agent.run(code, inputs={"base64": base64.b64encode(data).decode()})


def value(agent, expression, data):
    envelope = run(agent, expression, data)
    assert envelope["ok"], envelope
    return envelope["value"]


def with_directory_byte(archive, offset, byte):
    at = archive.index(b"PK\x01\x02") + offset
    return archive[:at] + bytes([byte]) + archive[at + 1 :]


def cases(names, **named):
    return pytest.mark.parametrize(names, named.values(), ids=named)


@cases(
    "cell, expected",
    integer=(7, 7),
    large=(1234567890123456, 1234567890123456),
    zero=(0, 0),
    false=(False, False),
    digits_as_text=("007", "007"),
    spaces=(" a b ", "a b"),
    empty=(None, ""),
    day=(styled("day", 46023), "2026-01-01"),
    midnight=(styled("moment", 46023), "2026-01-01"),
    moment=(styled("moment", 46023.5625), "2026-01-01T13:30:00"),
    time=(styled("time", 0.395833333333333), "09:30:00"),
    duration=(styled("span", 1.125), "P1DT3H"),
    formula=(Cell("<f>1+0.5</f><v>1.5</v>"), 1.5),
    formula_of_zero=(ZERO, 0),
    formula_of_no_text=(Cell('<f>""</f><v></v>', 't="str"'), ""),
    error=(Cell("<f>1/0</f><v>#DIV/0!</v>", 't="e"'), "#DIV/0!"),
    newer_error=(Cell("<v>#SPILL!</v>", 't="e"'), "#SPILL!"),
)
def test_a_cell_has_its_value(agent, cell, expected):
    (row,) = value(agent, "XLSX.parse(b)", workbook([["id", "cell"], [1, cell]]))
    assert (row["cell"], type(row["cell"])) == (expected, type(expected))


@cases(
    "data",
    title=workbook({"Data": sheet([["Sales, 2026"], [], *TABLE], merged=["A1:B2"])}),
    details=workbook([["Exported:", styled("day", 46023)], [], *TABLE]),
    margins=workbook({"Data": sheet([["Sales"], *TABLE], top=4, left="C")}),
    empty_rows=workbook([TABLE[0], [], TABLE[1], [" ", ""], TABLE[2]]),
    empty_column=workbook([[name, None, total] for name, total in TABLE]),
    empty_first_sheet=workbook({"Sheet1": sheet([]), "Data": sheet(TABLE)}),
)
def test_a_workbook_as_people_save_it_gives_the_rows_of_a_clean_one(agent, data):
    assert value(agent, "XLSX.parse(b)", data) == ROWS


@cases(
    "expression, data, expected",
    every_kind_of_bytes=(
        "[b.buffer, inputs, Uint8Array.of(0, ...b).subarray(1)].map((each) => XLSX.parse(each))",
        CLEAN,
        [ROWS] * 3,
    ),
    arrays=("XLSX.parse(b, {header: false})", CLEAN, TABLE),
    skip=("XLSX.parse(b, {skip: 3})", workbook({"Data": sheet([["a", "b"], *TABLE], top=3)}), ROWS),
    untrimmed=("XLSX.parse(b, {trim: false})", workbook([["a"], [" b"]]), [{"a": " b"}]),
    headings=(
        "Object.keys(XLSX.parse(b, {skip: 0})[0])",
        workbook([["a", "a", None, 1.5, "__proto__"], [1, 2, 3, 4, 5]]),
        ["a", "a_2", "1.5", "__proto__", "column_3"],
    ),
    sheets=(
        "[XLSX.sheets(b), XLSX.parse(b, {sheet: 'R&D'}), XLSX.parse(b, {sheet: 1})]",
        TWO_SHEETS,
        [["Notes", "R&D"], ROWS, ROWS],
    ),
    no_cells=("XLSX.parse(b)", workbook([]), []),
    merged_rows=(
        "XLSX.parse(b).map((row) => row.team)",
        workbook({"Data": sheet([["team", "n"], ["x", 1], [None, 2], [None, 3]], top=2, left="B", merged=["B3:B4"])}),
        ["x", "x", ""],
    ),
    from_1904=(
        "XLSX.parse(b)",
        workbook([["day"], [styled("day", 44561)]], settings='<workbookPr date1904="1"/>'),
        [{"day": "2026-01-01"}],
    ),
    formulas=(
        "XLSX.parse(b, {uncalculated: 'formula', header: false})",
        UNCALCULATED,
        [["n", "sum", ""], [1, "=A2&1", ""], ["", "", "=A2"]],
    ),
    zero_among_stored_values=(
        "XLSX.parse(b)",
        workbook([["n"], [ZERO], [Cell("<f>1+1</f><v>2</v>")]], settings=RECALCULATES),
        [{"n": 0}, {"n": 2}],
    ),
    zip_names=(
        TEXTS,
        zipped([("d/", ""), ("d\\é.txt", "1"), ("__proto__", "2"), ("a", "old"), ("a~1", ""), ("a", "new")]),
        [["d/é.txt", "1"], ["__proto__", "2"], ["a~2", "old"], ["a~1", ""], ["a", "new"]],
    ),
    zip_names_without_a_flag=(
        "Object.keys(ZIP.parse(b))",
        zipped([("cafX.txt", ""), ("thYY.txt", "")]).replace(b"cafX", b"caf\x82").replace(b"thYY", "thé".encode()),
        ["café.txt", "thé.txt"],
    ),
    bzip2=(TEXTS, zipped([("a", "b")], zipfile.ZIP_BZIP2), [["a", "b"]]),
    lzma=(TEXTS, zipped([("a", "b")], zipfile.ZIP_LZMA), [["a", "b"]]),
    empty_zip=("ZIP.parse(b)", zipped([]), {}),
    gzip_members=("new TextDecoder().decode(GZIP.parse(b))", GZIPPED + gzip.compress(b"") + GZIPPED, "one two" * 2),
    xml_in_utf8=("XML.parse(b).text", "\ufeff<a>é\ufffd</a>".encode(), "é\ufffd"),
    xml_by_its_mark=("XML.parse(inputs).text", '<?xml version="1.0" encoding="UTF-16"?><a>é</a>'.encode("utf-16"), "é"),
    xml_by_its_declaration=(
        "XML.parse(b).text",
        "<?xml version='1.0' encoding='Shift_JIS'?><a><meta charset='utf-8'/>日本</a>".encode("shift_jis"),
        "日本",
    ),
)
def test_bytes_are_read(agent, expression, data, expected):
    assert value(agent, expression, data) == expected


def test_a_hidden_sheet_and_one_of_notes_are_passed_over_and_named(agent):
    sheets = {"Old": sheet([["a", "b"]]), "Notes": sheet([["Read me"]]), "Data": sheet(TABLE)}
    envelope = run(agent, "XLSX.parse(b)", workbook(sheets, hidden=["Old"]))
    assert envelope["value"] == ROWS and '["Old","Notes"]' in envelope["logs"][0]


@cases(
    "expression, data, cause",
    several_sheets=("XLSX.parse(b)", TWO_SHEETS, '"Notes", "R&D"'),
    wrong_name=("XLSX.parse(b, {sheet: 'Sales'})", TWO_SHEETS, '"Notes", "R&D"'),
    wrong_index=("XLSX.parse(b, {sheet: -1})", TWO_SHEETS, "no sheet -1"),
    only_hidden=("XLSX.parse(b)", workbook({"A": sheet([]), "B": sheet(TABLE)}, hidden=["B"]), "some are hidden"),
    two_headers=("XLSX.parse(b)", workbook([["Sales"], [1, 2], [3, 4]]), "whether row 1 or row 2"),
    unknown_option=("XLSX.parse(b, {range: 1})", CLEAN, "and not range"),
    uncalculated=("XLSX.parse(b)", UNCALCULATED, 'Cell B2 of "Data" has the formula =A2&1'),
    uncalculated_with_no_place=(
        "XLSX.parse(b)",
        workbook({"A": "<sheetData><row><c><f>1</f></c></row></sheetData>"}),
        "no stored value",
    ),
    zeros_for_values=("XLSX.parse(b)", workbook([["n"], [ZERO]], settings=RECALCULATES), "no stored value"),
    encrypted=("XLSX.parse(b)", OFFICE + "EncryptedPackage".encode("utf-16le"), "is encrypted"),
    cut_workbook=("XLSX.parse(b)", CLEAN[:-100], "cut short"),
    cut_xls=("XLSX.parse(b)", OFFICE, "cut short"),
    csv_as_workbook=("XLSX.parse(b)", b"name,total\r\nZo\xeb,3\r\n", "Use CSV.parse"),
    html_as_workbook=("XLSX.parse(b)", b"\n<html><table>", "Use HTML.select"),
    zip_as_workbook=("XLSX.parse(b)", STORED, "Use ZIP.parse"),
    no_bytes=("XLSX.parse(b)", b"", "empty"),
    text_as_workbook=("XLSX.parse(inputs.base64)", CLEAN, "Uint8Array.fromBase64"),
    workbook_as_csv=("CSV.parse(b)", CLEAN, "XLSX.parse"),
    body_as_csv=("CSV.parse({...inputs, mimeType: 'text/csv'})", CLEAN, "XLSX.parse"),
    decoded_as_csv=("CSV.parse(new TextDecoder().decode(b))", CLEAN, "XLSX.parse"),
    encrypted_member=("ZIP.parse(b)", with_directory_byte(STORED, 8, 1), '"a.txt" in the archive is encrypted'),
    other_method=("ZIP.parse(b)", with_directory_byte(STORED, 10, 9), "deflate64"),
    damaged_member=("ZIP.parse(b)", STORED.replace(b"one", b"uno"), '"a.txt" in the archive is damaged'),
    smaller_than_declared=("ZIP.parse(b)", with_directory_byte(STORED, 24, 99), "is damaged"),
    larger_than_declared=("ZIP.parse(b)", with_directory_byte(STORED, 24, 1), "is damaged"),
    cut_zip=("ZIP.parse(b)", STORED[:-30], "cut short"),
    gzip_as_zip=("ZIP.parse(b)", GZIPPED, "Use GZIP.parse"),
    cut_gzip=("GZIP.parse(b)", GZIPPED[:-3], "cut short"),
    damaged_gzip=("GZIP.parse(b)", GZIPPED[:-8] + bytes(8), "damaged"),
    unpacked_gzip=("GZIP.parse(b)", b"one two", "plain text"),
    undeclared_encoding=("XML.parse(b)", b"<a>\ncaf\xe9</a>", "Line 2 is not text in the encoding utf-8"),
    toml=("TOML.parse('a = 1\\na = 2\\n')", b"", "line 2"),
    cut_toml=("TOML.parse('a = 1\\nb = [')", b"", "line 2"),
)
def test_what_cannot_be_read_names_the_cause(agent, expression, data, cause):
    assert cause in run(agent, expression, data)["error"]["message"]


def test_toml_keeps_dates_and_long_integers(agent):
    text = "\ufeffid = 9007199254740993\r\nfar = inf\r\n[on]\r\nall = [2026-01-02, 03:04:05, 2026-01-02T03:04:05Z]\r\n"
    code = "const {id, far, on} = TOML.parse(inputs.text); return [typeof id, `${id} ${far}`, ...on.all]"
    expected = ["bigint", "9007199254740993 Infinity", "2026-01-02", "03:04:05", "2026-01-02T03:04:05+00:00"]
    assert agent.value(code, inputs={"text": text}) == expected


def test_every_parser_says_how_to_read_a_file(agent):
    code = """const file = await files.create('a');
        return [XLSX.parse, ZIP.parse, GZIP.parse, CSV.parse, YAML.parse, TOML.parse, JSON.extract, XML.parse]
          .map((parse) => [file, Promise.resolve()].map((given) => {
            try { parse(given) } catch (error) { return /await files\\.(\\w+)\\(file\\)/.exec(error.message)[1] }
          }))"""
    assert agent.value(code) == [["bytes"] * 2] * 3 + [["text"] * 2] * 4 + [["bytes", "text"]]


def test_long_bytes_cross_whole_in_both_directions(agent):
    noise = random.Random(1).randbytes(2**18) * 10
    code = """const part = Uint8Array.fromBase64(inputs.base64), size = part.length;
        const whole = new Uint8Array(10 * size).map((_, i) => part[i % size]);
        return new Uint8Array(await crypto.subtle.digest('SHA-1', GZIP.parse(whole))).toHex()"""
    inputs = {"base64": base64.b64encode(gzip.compress(noise[: 2**18])).decode()}
    assert agent.value(code, inputs=inputs) == hashlib.sha1(noise).hexdigest()


def test_what_expands_past_the_memory_ends_its_run_alone(open_agent):
    agent, zeros = open_agent(limits={"memoryMb": 32}), bytes(20 * 2**20)
    corners = (
        '<sheetData><row r="1"><c r="A1"><v>1</v></c></row><row r="{0}"><c r="XFD{0}"><v>2</v></c></row></sheetData>'
    )
    for expression, data in (
        ("GZIP.parse(b)", gzip.compress(zeros) * 10),
        ("ZIP.parse(b)", zipped([("a", zeros)])),
        ("XLSX.parse(b)", workbook({"Data": corners.format(5000)})),
        ("XLSX.parse(b)", workbook({"Data": corners.format(1_048_576)})),
    ):
        assert run(agent, expression, data)["error"]["code"] == "memory_exceeded"
    error = run(agent, "ZIP.parse(b)", zipped([("a", zeros)]))["error"]
    assert "unpacks to more than 16 MB" in error["message"] and "loop" not in error["hint"]
    assert value(agent, "XLSX.parse(b)", CLEAN) == ROWS


def test_a_program_asks_only_for_the_parsers_that_it_names(agent):
    assert [parsers_for(library_names(f"{name}.parse(x)")) for name in ("CSV", "YAML", "GZIP")] == [
        Parsers(0),
        Parsers.TEXT,
        Parsers.TEXT | Parsers.FILE_FORMATS,
    ]
    assert agent.value("YAML.parse(''); return typeof globalThis['XL' + 'SX']") == "undefined"
