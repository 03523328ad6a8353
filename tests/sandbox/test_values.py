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
