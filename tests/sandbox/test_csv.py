"""CSV as people and spreadsheets save it."""

import csv
import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

ROWS = [{"name": "Ång, A.", "total": "1,5"}, {"name": 'Say "hi"\nnow', "total": "007"}]
BODY = '"Ång, A.","1,5"\n"Say ""hi""\nnow",007\n'
CLEAN = f"name,total\n{BODY}"
SAME = {
    "clean": CLEAN,
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "semicolons": 'name;total\nÅng, A.;1,5\n"Say ""hi""\nnow";007',
    "tabs": 'name\ttotal\nÅng, A.\t1,5\n"Say ""hi""\nnow"\t007\n\t\n',
    "declared": 'sep=|\nname|total\nÅng, A.|1,5\n"Say ""hi""\nnow"|007',
    "spaces": 'name , total \n "Ång, A." , "1,5"\n   \n"Say ""hi""\nnow", 007 \n',
    "empty rows": f"\n\nname,total\n\n{BODY},\n,\n",
    "trailing delimiters": 'name,total,\n"Ång, A.","1,5",\n"Say ""hi""\nnow",007,,\n',
    "title": f"Sales\n{CLEAN}",
    "padded title": f"Sales,\n,\n{CLEAN}",
    "title with a comma": f"Sales of May 3, 2024\n\n{CLEAN}",
    "details": f"Report\nExported:,2024-01-31\n\n{CLEAN}",
    "comment": f"# made by a script\n{CLEAN}",
    "fence": f"```csv\n{CLEAN}```\n",
}
READ = [
    ("", {}, []),
    ("a,b\n", {}, []),
    ("id,not found,denied\n", {}, []),
    ("Error,Count\nx,1", {}, [{"Error": "x", "Count": "1"}]),
    ("[a],[b]\n1,2", {}, [{"[a]": "1", "[b]": "2"}]),
    ("Error: kind,n\nx,1", {"skip": 0}, [{"Error: kind": "x", "n": "1"}]),
    ("Staff\nname;mail\nA;a@x\n", {}, [{"name": "A", "mail": "a@x"}]),
    ("Emails\na@x;b@x\n", {"delimiter": "\t"}, [{"Emails": "a@x;b@x"}]),
    ("# one, two\n# three\nx,y\n1,2", {}, [{"x": "1", "y": "2"}]),
    ("# x,y\n1,2", {}, [{"# x": "1", "y": "2"}]),
    ("mail\na@b.c\nd;e\nf\ng", {}, [{"mail": each} for each in ("a@b.c", "d;e", "f", "g")]),
    ("a,b,c\n1\n2,3", {}, [{"a": "1", "b": "", "c": ""}, {"a": "2", "b": "3", "c": ""}]),
    (",a,a,a_2\n0,1,2,3", {}, [{"column_1": "0", "a": "1", "a_3": "2", "a_2": "3"}]),
    ("Sales\n\nitem,2023,2024\nx,1,2", {}, [{"item": "x", "2023": "1", "2024": "2"}]),
    ("a,b,c\nx,,\n\ny,z,w\nu,v,t", {}, [dict(zip("abc", row, strict=True)) for row in (("x", "", ""), "yzw", "uvt")]),
    ('a,b\n5" nail,"Big" Joe', {}, [{"a": '5" nail', "b": '"Big" Joe'}]),
    ("a;b\n1,5;2,5\n3,5;4,5", {}, [{"a": "1,5", "b": "2,5"}, {"a": "3,5", "b": "4,5"}]),
    ("Title\n1;2\n\n3;", {"header": False}, [["Title"], ["1", "2"], ["3", ""]]),
    ('k,v\n1,"|a|b|\n|c|d|\n|e|f|\n"\n2,x', {}, [{"k": "1", "v": "|a|b|\n|c|d|\n|e|f|\n"}, {"k": "2", "v": "x"}]),
    ('1;"a,b\nc,d\ne,f"', {"header": False}, [["1", "a,b\nc,d\ne,f"]]),
    ("May 3, 2025;1;2;x;y\n" * 2, {"header": False}, [["May 3, 2025", "1", "2", "x", "y"]] * 2),
    ("May 3, 2025;17\n" * 2, {"header": False}, [["May 3, 2025", "17"]] * 2),
    ("a,b;1;2;x;y\n" * 2, {"header": False}, [["a,b", "1", "2", "x", "y"]] * 2),
    ("a, b;c;d;e\n" * 2 + "f, g;h", {"header": False}, [["a, b", "c", "d", "e"]] * 2 + [["f, g", "h"]]),
    ("a, b;c;d;e;f\ng, h;i;j;k", {"header": False}, [["a, b", "c", "d", "e", "f"], ["g, h", "i", "j", "k"]]),
    ("1,a|b|c|d\n2,e|f|g\n3,h", {"header": False}, [["1", "a|b|c|d"], ["2", "e|f|g"], ["3", "h"]]),
    ("id,tags\n1,a;b;c;d\n2,e;f;g;h", {}, [{"id": "1", "tags": "a;b;c;d"}, {"id": "2", "tags": "e;f;g;h"}]),
    ("x,y\na:b\n 1:2", {"skip": 1, "delimiter": ":", "trim": False}, [{"a": " 1", "b": "2"}]),
]
REFUSED = [
    ("a,b\n1,2\n3,4,5\n6,7", {}, "Line 3 has 3 cells, and the header has 2"),
    ('a,b\n1,2\n"3,4\n5,6', {}, "Line 3 opens a quote"),
    ('a,b\n1,"x\n2,"y"', {}, "Line 2 has a quoted cell"),
    ("a,b;c\nd,e;f", {}, 'Pass {delimiter: ","} or {delimiter: ";"}'),
    ("Who,,Sums,\nname,city,net,gross\nA,B,1,2", {}, "{skip: 0} or {skip: 1}"),
    ("Keys,Sums\nid,net\n1,2\n3,4", {}, "whether line 1 or line 2"),
    ("name\nSmith, John\nDoe, Jane", {}, "may be a title, or the name of one column"),
    ("Emails\na@x;b@x\nc@x;d@x\n", {}, "may be a title, or the name of one column"),
    ("Tags\nred\nred|blue\ngreen|pink\n", {}, "may be a title, or the name of one column"),
    ('{"error":"unauthorized","code":401}', {}, "is JSON"),
    ('[\n  {"id": 1}\n]', {"header": False}, "is JSON"),
    ("Error: rate limit exceeded, try later", {}, "is an error message"),
    ("Traceback (most recent call last):\n  File x\nKeyError: 1", {}, "is an error message"),
    ("404 Not Found", {}, "is an error message"),
    ("Rate limit exceeded, try later.\n", {}, "is an error message"),
    ("amount\n1,5\n2,5", {}, "whether line 1 or line 2"),
    ("a,b\n1,2".encode("utf-16le").decode(), {}, "UTF-16"),
    ("<!DOCTYPE html><p>Sign in, please", {}, "HTML"),
    ("a,b", {"columns": True}, "and not columns"),
]
CELLS = st.text('a1,;\t" \né', max_size=5)


@pytest.mark.parametrize("text", SAME.values(), ids=SAME)
def test_an_ordinary_file_gives_the_same_rows_as_a_clean_one(agent, text):
    assert agent.value("return CSV.parse(inputs.text)", inputs={"text": text}) == ROWS


@pytest.mark.parametrize(("text", "options", "rows"), READ)
def test_an_uneven_file_loses_no_cell(agent, text, options, rows):
    assert (
        agent.value("return CSV.parse(inputs.text, inputs.options)", inputs={"text": text, "options": options}) == rows
    )


@pytest.mark.parametrize(("text", "options", "cause"), REFUSED)
def test_a_file_that_is_in_doubt_is_refused_with_the_cause(agent, text, options, cause):
    error = agent.error("CSV.parse(inputs.text, inputs.options)", inputs={"text": text, "options": options})
    assert cause in error["message"]


@settings(max_examples=30)
@given(st.lists(st.tuples(CELLS, CELLS, CELLS.map("x{}".format)), max_size=8), st.sampled_from(",;\t|"))
def test_what_another_writer_quotes_is_read_back(agent, rows, delimiter):
    csv.writer(text := io.StringIO(), delimiter=delimiter, quoting=csv.QUOTE_ALL).writerows(["abc", *rows])
    expected = [dict(zip("abc", row, strict=True)) for row in rows]
    assert agent.value("return CSV.parse(inputs.text)", inputs={"text": text.getvalue()}) == expected


def test_written_text_runs_no_formula_and_keeps_numbers(agent):
    code = """return CSV.stringify([{'=h': '=1+1', n: -5}, {'=h': ' @x', n: '-1.5', more: 'a;=b'},
        {'=h': '-2+3', n: 10n ** 20n, more: {at: new Date(0)}}, {more: new Date(0), n: null}])"""
    text = agent.value(code)
    assert list(csv.reader(io.StringIO(text))) == [
        ["'=h", "n", "more"],
        ["'=1+1", "-5", ""],
        ["' @x", "-1.5", "a;=b"],
        ["'-2+3", "1" + "0" * 20, '{"at":"1970-01-01T00:00:00.000Z"}'],
        ["", "", "1970-01-01T00:00:00.000Z"],
    ]
    assert '"a;=b"' in text


def test_an_amount_is_written_as_it_is_and_a_formula_is_guarded(agent):
    amounts = ["-1,200.00", "-1.234,50", "-5%", "-$5.00", "-", "+5 €", "-1 200,50", "-CHF 1'200.50", "-3 kg", "-1e-3"]
    formulas = ["-1+cmd|' /C calc'!A0", "=1", "@x", "+A1", "-A$1", "-$A$1", "-5%+A1", "-SUM(1)", "-1-1", "-\n=1"]
    text = agent.value("return CSV.stringify(inputs.cells.map((cell) => [cell]))", inputs={"cells": amounts + formulas})
    assert [cell for (cell,) in csv.reader(io.StringIO(text))] == amounts + [f"'{each}" for each in formulas]
