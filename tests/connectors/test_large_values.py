"""Large results and requests take a path of their own, which must give what the ordinary one does."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from callsheet.catalog.cost import depth_of
from callsheet.catalog.validation import Checker
from callsheet_connectors import large_json
from tests.kit.clients import WebClient
from tests.kit.faults import calls_to

ROWS = 4_000  # about 400 kB
TEXTS = st.text('[]{}"\\n é', max_size=6)
VALUES = st.recursive(
    TEXTS | st.integers(), lambda inner: st.lists(inner) | st.dictionaries(TEXTS, inner), max_leaves=8
)


@settings(max_examples=50)
@given(VALUES)
def test_depth_is_found_whatever_the_strings_hold(value):
    data, depth = json.dumps([value]).encode(), depth_of([value])
    assert large_json.is_deeper_than(data, depth - 1) and not large_json.is_deeper_than(data, depth)


def test_a_large_structured_result_is_the_same_live_raw_and_replayed(writer, server):
    code = """const {rows} = await tools.s.read({rows: inputs.n, structured: true});
        const raw = await tools.s.read.raw({rows: inputs.n, structured: true});
        const last = rows.at(-1).id;
        await tools.s.write({last, raw: raw.structuredContent.rows.length, text: raw.content.length});"""
    failed = writer.run(code + "rows.nope.nope", inputs={"n": ROWS})
    assert "{rows: {id: number; group: number; note: string}[]}" in failed["error"]["hint"].replace(",", ";")
    assert writer.run(code, resume=failed["run"])["writes"] == {"replayed": 1}
    assert server.written == [{"last": ROWS - 1, "raw": ROWS, "text": 1}] and calls_to(server, "read") == 2


def test_a_large_result_keeps_its_odd_parts(agent):
    code = """const pad = 'x'.repeat(300000), read = (more) => tools.local.read({result: {content: [], ...more}});
        let deep = {pad}; for (let i = 0; i < 150; i++) deep = {deep};
        const text = '['.repeat(250) + `"${pad}"` + ']'.repeat(250);
        return [
            (await read({structuredContent: {pad, half: '\\ud800'}})).half.charCodeAt(0),
            JSON.stringify(await read({structuredContent: deep})) === JSON.stringify(deep),
            await read({content: [{type: 'text', text}]}).catch((error) => error.code),
            String((await read({content: [{type: 'text', text: `[12345678901234567890, "${pad}"]`}]}))[0]),
            typeof await read({content: [{type: 'text', text: `["${pad}",]`}]}),
            await read({isError: true, structuredContent: {pad}}).catch((error) => error.code),
        ]"""
    assert agent.value(code) == [0xD800, True, "result_too_large", "12345678901234567890", "string", "tool_error"]


@pytest.mark.parametrize(
    ("schema", "path"),
    [({"items": {"type": "string"}}, "/x/700"), ({"anyOf": [{"items": {"type": "string"}}, {"type": "null"}]}, "/x")],
)
def test_the_first_fault_of_a_large_argument_is_named(schema, path):
    checker = Checker({"properties": {"x": schema}})
    assert [issue["path"] for issue in checker.issues({"x": ["a"] * 700 + [1] * 5_000})] == [path]
    assert checker.issues({"x": ["a"] * 700}) == []


@pytest.mark.parametrize(
    "of_x",
    [
        {"minItems": 300},
        {"contains": {"const": 499}},
        {"not": {"maxItems": 200}},
        {"oneOf": [{"maxItems": 200}, {"type": "array"}]},
        {"enum": [None, list(range(500))]},
    ],
)
def test_a_long_array_is_not_blamed_for_what_only_its_opening_lacks(of_x):
    checker = Checker({"properties": {"x": of_x, "y": {"type": "string"}}})
    assert [issue["path"] for issue in checker.issues({"x": list(range(500)), "y": 1})] == ["/y"]


def test_a_long_array_of_the_wrong_type_is_not_copied_into_an_error():
    checker = Checker({"properties": {"x": {"anyOf": [{"items": {"type": "string"}}, {"type": "null"}]}}})
    [error] = checker._first_error({"x": [1] * 5_000})
    assert error.instance_path == ["x"] and len(error.instance) == 100


def test_a_pattern_with_lookaround_still_decides_ordinary_strings():
    checker = Checker({"properties": {"x": {"pattern": r"^(?!\.)(?=.*\d)[\w.]+$"}}})
    assert [len(checker.issues({"x": text})) for text in ("a.1", ".a1", "abc" * 50)] == [0, 1, 1]


@pytest.mark.parametrize("is_http", [False, True])
def test_oversized_inputs_are_refused_and_escapes_do_not_count(stage, is_http):
    config = stage.config({})
    client = WebClient(stage.serve_http(config).port).handshake() if is_http else stage.serve(config)
    error = client.execute("return 1", inputs={"x": [0] * 1_000_000})["error"]
    assert error["code"] == "code_too_large" and "limits.maxCodeBytes" in error["message"]
    assert client.execute("return inputs.x.length", inputs={"x": "é" * 500_000})["value"] == 500_000


def test_a_client_that_reads_late_gets_every_answer(stage):
    """The answers pass the bound on what may wait, so the gateway stops reading for a while."""
    client = stage.serve(stage.config({}, limits={"maxOutputBytes": 4_000_000}))
    numbers = [client.start("return 'x'.repeat(3e6)") for _ in range(4)]
    numbers += [client.ask("ping") for _ in range(200)]
    answered = {json.loads(client.process.stdout.readline())["id"] for _ in numbers}
    assert answered == set(numbers)
