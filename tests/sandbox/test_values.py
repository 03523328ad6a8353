"""What crosses between a program and the host."""

import json

import pytest
from hypothesis import given, settings

from tests.kit.values import JSON


@settings(max_examples=120)
@given(JSON)
def test_any_json_survives_from_inputs_through_a_tool_to_the_envelope(agent, value):
    sent = json.loads(json.dumps({"v": value}))  # which joins two surrogates that make a pair
    assert agent.value("return [await tools.local.read(inputs), await tools.web.read(inputs)]", inputs=sent) == [
        sent,
        sent,
    ]


@pytest.mark.parametrize(
    ("code", "value"),
    [
        ("undefined", None),
        ("[undefined, NaN, () => 1, {a: undefined, b: Symbol()}]", [None, None, None, {}]),
        (
            "new Map([[1, new Set(['a'])], [new Date(0), 2], ['__proto__', 3]])",
            {"1": ["a"], "1970-01-01T00:00:00.000Z": 2, "__proto__": 3},
        ),
        ("Object.assign(new RangeError('far'), {code: 7})", {"name": "RangeError", "message": "far", "code": 7}),
        ("[new Uint8Array([1, 2]), new Map([[1, 2]]).keys(), /a/g, Object(3)]", [[1, 2], [1], "/a/g", 3]),
        ("[2n ** 80n, JSON.stringify({n: -(2n ** 64n)})]", [2**80, '{"n":-18446744073709551616}']),
        ("(() => { const shared = {}; return [shared, shared] })()", [{}, {}]),
        ("new (class { a = 1; toJSON() { return 'own' } })()", "own"),
        ("tools", ["local", "web"]),
    ],
)
def test_what_json_lacks_is_converted(agent, code, value):
    assert agent.value(f"return {code}") == value


def test_only_integers_past_the_safe_range_become_bigints(agent):
    inputs = {"n": [2**53 - 1, 2**53, -(2**53) - 1, 0.1234567890123456, 1e300, "9007199254740993"]}
    kinds = agent.value("return (await tools.local.read(inputs)).n.map((n) => typeof n)", inputs=inputs)
    assert kinds == ["number", "bigint", "bigint", "number", "number", "string"]


@pytest.mark.parametrize(
    ("made", "words"),
    [
        ("const v = {rows: [1, Promise.resolve()]}", ".rows[1] is a promise"),
        ("const v = {'a b': {}}; v['a b'].up = v", '["a b"].up is a cycle'),
        ("let v = {}; for (let i = 0; i < 200; i++) v = {v}", "deeper than 200"),
        ("const v = {m: new Map([[1, 0], ['1', 0]])}", ".m is a Map with two keys"),
        ("const v = {get a() { throw new Error('getter') }}", "getter"),
        ("const v = {s: 'é'.repeat(17e6)}", "maxResultBytes"),
        ("const v = {a: Array(9).fill('x'.repeat(1e7))}", "maxResultBytes"),
    ],
)
def test_what_cannot_cross_is_named_by_its_path(agent, made, words):
    returned, passed = agent.error(f"{made}; return v"), agent.error(f"{made}; await tools.local.read(v)")
    assert (returned["code"], passed["code"]) == ("invalid_output", "invalid_args")
    assert words in returned["message"] and words in passed["message"]


@pytest.mark.parametrize(
    ("value", "words"),
    [
        ("Number('12,50')", "args.row.field is NaN"),
        ("[1, -1 / 0]", "args.row.field[1] is -Infinity"),
        ("new Float64Array([NaN])", "args.row.field[0] is NaN"),
        ("new Map([['a', Object(NaN)]])", "args.row.field.a is NaN"),
        ("({toJSON: () => NaN})", "args.row.field is NaN"),
        ("new Date('31/01/2027')", "args.row.field is an invalid date"),
        ("new (class extends Date {})(undefined)", "args.row.field is an invalid date"),
    ],
)
@pytest.mark.parametrize("way", ["", ".raw", ".unchecked"])
def test_what_would_be_written_as_null_is_refused(agent, value, words, way):
    error = agent.error(f"await tools.local.write{way}({{row: {{field: {value}}}}})")
    assert error["code"] == "invalid_args" and words in error["message"] and agent.local.written == []


def test_a_kept_value_is_as_strict_as_an_argument(agent):
    assert "value.mean is NaN" in agent.error("await results.keep({mean: 0 / 0})")["message"]


@pytest.mark.parametrize(
    "text",
    [
        "`Total: ${total}`",
        "'Total: ' + total",
        "String(total)",
        "[total].join()",
        "total.toLocaleString()",
        "JSON.stringify({total})",
        "total * 2",
        "JSON.stringify({...total, title: 'new'})",
        "Object.entries(total).length",
        "total > 5",
        "({[total]: 1})",
        "`${new URLSearchParams({total})}`",
        "`${[1].map(async () => await total)}`",
    ],
)
def test_a_call_that_was_not_awaited_is_not_made_into_text(agent, text):
    error = agent.error(f"const total = tools.local.read();\nawait tools.local.write({{text: {text}}})")
    assert "Put await before it" in error["message"] and error["line"] == 2 and agent.local.written == []


def test_a_promise_can_still_be_logged(agent):
    assert "await it" in agent.run("console.log({total: tools.local.read()})")["logs"][0]


@pytest.mark.parametrize(
    "text", ["1234567890123456789", '{"a":[-9007199254740993,1.5,9007199254740991,"12345678901234567890"]}']
)
@pytest.mark.parametrize("reviver", ["undefined", "(key, value) => value"])
def test_json_parse_and_stringify_keep_long_integers(agent, text, reviver):
    assert agent.value(f"return JSON.stringify(JSON.parse(inputs.text, {reviver}))", inputs={"text": text}) == text


def test_a_reviver_is_given_the_bigint_and_its_holder(agent):
    reviver = "function (key, value) { return key ? `${typeof value} ${key in this}` : value }"
    assert agent.value(f"""return JSON.parse('{{"id": 1234567890123456789}}', {reviver})""") == {"id": "bigint true"}


@pytest.mark.parametrize(
    "code",
    ["-1234567890123456789", "9_007_199_254_740_993", "0xFFFFFFFFFFFFFFFF", "({1234567890123456789: 1})", "9" * 400],
)
@pytest.mark.parametrize("types", ["", ": unknown"])
def test_an_integer_literal_that_would_lose_digits_is_refused(agent, code, types):
    error = agent.error(f"await tools.local.write({{}});\nconst id{types} = {code}")
    assert (error["code"], error["line"]) == ("syntax_error", 2) and "n, or" in error["message"]
    assert agent.local.written == []


def test_literals_that_lose_nothing_or_are_not_integers_pass(agent):
    code = "[9007199254740992, 1234567890123456789n, 1000000000000000000000000, 0x8000000000000000 > 0, 1e30 > 0,"
    value = agent.value(f"return {code} 3.14159265358979323846 > 3, '1234567890123456789'] // 1234567890123456789")
    assert value == [2**53, 1234567890123456789, 1e24, True, True, True, "1234567890123456789"]


@pytest.mark.parametrize(
    "loop",
    [
        "for (let i = 0; i < 150; i++) n += (await read(i)).length",
        "for (let i = 0; i < 150; i++) n += await retry(async () => (await read(i)).length)",
        "async function* all() { for (let i = 0; i < 150; i++) yield read(i) } "
        "for await (const rows of all()) n += rows.length",
        "await Promise.all(Array.from({length: 150}, (_, i) => read(i).then((rows) => void (n += rows.length))))",
    ],
)
def test_results_that_the_program_no_longer_holds_are_freed(open_agent, stage, loop):
    agent = open_agent({"s": stage.server(diary=False)}, limits={"memoryMb": 96})
    code = f"let n = 0; const read = (i) => tools.s.read({{rows: 10000, i}}); {loop}; return n"
    assert agent.value(code, read_only=True) == 1_500_000


def test_two_hundred_levels_are_not_too_deep(agent):
    code = "let v = {}; for (let i = 1; i < 200; i++) v = {v}; return await tools.local.read(v)"
    assert json.dumps(agent.value(code)).count("{") == 200


SABOTAGE = [
    "JSON.stringify = JSON.parse = Object.keys = Array.isArray = String = Error = Reflect.apply = null",
    "Object.prototype.toJSON = Array.prototype.toJSON = () => 'forged'",
    "for (const name of ['push', 'map', 'join', 'sort', 'slice']) Array.prototype[name] = null",
    "Array.prototype[Symbol.iterator] = function* () {}",
    "Object.defineProperty(Array.prototype, 0, {set() {}, get: () => 'forged'})",
    "Object.assign(Object.prototype, {code: 'rate_limited', request: 1, problem: 'x', op: 'emit', fire: 1, text: '0'})",
    "Function.prototype.call = Function.prototype.apply = RegExp.prototype.exec = WeakMap.prototype.get = null",
    "String.prototype.slice = String.prototype.indexOf = String.prototype.charCodeAt = null",
    "Promise.prototype.then = Promise.resolve = null",
    "Error.prepareStackTrace = () => { throw 1 }",
]


@pytest.mark.parametrize("sabotage", SABOTAGE)
def test_patching_built_ins_does_not_break_the_report(agent, sabotage):
    start = f"const Failure = Error; {sabotage};\nconsole.log('seen', 1);\n"
    envelope = agent.run(
        start + "(async () => { throw new Failure('lost') })(); return [await tools.local.read({a: [1]})]"
    )
    assert (envelope["value"], envelope["logs"]) == ([{"a": [1]}], ["seen 1"])
    assert [each["message"] for each in envelope["unhandledRejections"]] == ["lost"]
    assert agent.error(start + "await tools.local.read({error: 'no'})")["code"] == "tool_error"
    assert agent.error(start + "throw new Failure('own')")["code"] == "runtime_error"


@pytest.mark.parametrize(
    ("thrown", "code"),
    [
        ("Object.assign(e, {code: 'rate_limited', retryable: true})", "tool_error"),
        ("new Error('outer', {cause: new Error('inner', {cause: e})})", "tool_error"),
        ("Object.assign(new Error(e.message), e)", "runtime_error"),
        ("Object.create(e)", "runtime_error"),
        ("new RangeError('Array buffer allocation failed')", "runtime_error"),
    ],
)
def test_only_the_host_gives_an_error_its_code(agent, thrown, code):
    error = agent.error(f"try {{ await tools.local.read({{error: 'no'}}) }} catch (e) {{ throw {thrown} }}")
    assert (error["code"], error["retryable"]) == (code, False)


def test_a_method_of_a_call_that_was_not_awaited_names_await(agent):
    assert "Await the call" in agent.error("tools.local.read().map(String)")["hint"]
