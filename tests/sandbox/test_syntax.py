"""A program means what TypeScript's compiler and Node take it to mean, or it is refused."""

import pytest

from callsheet_sandbox.compile.program import candidates
from tests.kit.outside import npm_package
from tests.sandbox import compare_syntax

TYPED = "const typed: number = 0, id = (x) => x, a = 1, b = 2, c = 3;\n"


@pytest.mark.parametrize(
    ("code", "value"),
    [
        ("const limits = {max: 10}; return [500, 3].filter((d) => d < limits.max && d > -limits.max)", [3]),
        ("return [a < b, c > -1, a < b || c > (a), a < b >= a, a < c >> a, a << b > (c)]", [*[True] * 4, False, True]),
        ("return id<b>(c)", 3),
        ("return id<<T>(x: T) => T>(c)", 3),
        ("const same = id<number>; return same(c)", 3),
        ("return (() => <any>{a: 1})()", {"a": 1}),
        ("return <\nnumber\n>\nc", 3),
        ("return a + b as number * c", 9),
        ("return a as number < b", True),
        ("let n = a as number\n[n] = [c]\nreturn n", 3),
        ("const o = null; return o?.a!.b ?? c! / 3 / 1", 1),
        ("return (a ? (b) : c => c)", 2),
        ("return (a ? (b): number => b : id)(7)", 7),
        ("switch (a) { case (a): id => id; return b }", 2),
        ("return (async <\nT,\n>(x: T): Promise<\nT\n> => x)(c)", 3),
        ("let type = 1, as = 2\ntype\nas\nreturn type as number", 1),
        ("class A { get?: number\n m() { return 4 } }\nreturn new A().m()", 4),
        ("class A { n = 1; constructor(public m = 2) {} }\nreturn Object.keys(new A())", ["m", "n"]),
        ("enum E { A = 1 }\nenum E { B = A + 1, E = B + 1, F = E + 1 }\nreturn E.F", 4),
        ("enum E { A }\n{ enum E { B } }\nreturn E", {"0": "A", "A": 0}),
        ("export enum E { A }\nexport enum E { B = 5 }\nE.B", 5),
        ("namespace Types { export type N = number }\nreturn c as Types.N", 3),
        ("export default function () { return d }\nconst d: number = 4", 4),
        ("{ a, sum: b + c }", {"a": 1, "sum": 5}),
        ("return " + "[" * 150 + "c" + "]" * 150 + ".flat(Infinity)", [3]),
        ("return " + "(typed2 = " * 60 + "c" + ")" * 60, 3),
    ],
)
def test_typescript_has_its_own_meaning(agent, code, value):
    assert agent.value(TYPED + code) == value


@pytest.mark.parametrize(
    ("code", "value"),
    [
        ("const a = 1, b = 2, c = 0; return a < b > (c)", True),
        ("const a = 1, b = 2, c = 0; export default () => [a<b, b>(c)]", [True, True]),
        ("N = 2; return 1 < N > (0)", True),
        ("return [1 < Math.PI, 2 > (1)]", [True, True]),
        ("return new Set<Date>([new Date(0)]).size", 1),
        ("class Row {}; return new Set<Row>([new Row()]).size", 1),
        ("function id(x) { return x }; return id<'a'>('a')", "a"),
        ("const number = 4; return [1].reduce<number>((sum, n) => sum + n, number)", 5),
    ],
)
def test_without_other_types_angle_brackets_are_comparisons_unless_they_plainly_hold_types(agent, code, value):
    assert agent.value(code) == value


@pytest.mark.parametrize(
    ("code", "value"),
    [
        ("async () => { return 1 } // the answer", 1),
        ("let n = 0\nconst f = async () => {}\n[1, 2].forEach((x) => { n += x })\nn", 3),
        ("function f() { return 1 }\n[2][0]", 2),
        ("const a = 1, b = 2\n{ a, b }", {"a": 1, "b": 2}),
        ("let n = 0\n{ if (n === 0) { n = 1 } }", None),
        ("const made = new\nArray(3)\nmade.length", 3),
        ("let n = 2\nn --< 3", True),
        ("let n = 1 <!-- an old comment\nn", 1),
        ("const \\u{61} = 1\na", 1),
        ("{ using r = null }\n1", 1),
    ],
)
def test_javascript_that_is_easy_to_misread_keeps_its_meaning(agent, code, value):
    assert agent.value(code) == value


@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("let x: = 1", "Unexpected token"),
        ("let x: Map<string = 1", "Unexpected token"),
        ("a as", "Unexpected"),
        ("a <!--b", "without types"),
        ("@sealed class A {}", "Call the function"),
        ("class A extends Object { constructor(public n) { if (n) super() } }", "statement of its own"),
        ("export = 1", "export default"),
        ("let x = " + "(" * 5000 + "1" + ")" * 5000, "nested too deeply"),
        ("(a = " * 1000 + "1" + ")" * 1000, "nested too deeply"),
    ],
    ids=lambda text: text[:30],
)
def test_what_cannot_be_erased_is_refused_before_anything_runs(agent, code, words):
    error = agent.error(f"{TYPED}await tools.local.write({{}});\n{code}")
    assert (error["code"], error["line"]) == ("syntax_error", 3)
    assert words in error["message"] and agent.local.written == []


def test_javascript_keeps_the_columns_of_its_calls_since_records_name_calls_by_them():
    code = "const f = (x) => { return x }; if (f(1)) { f(2) } tools.a.b()\nlet n\n"
    assert code in candidates(code, lambda _: True)[0]


def test_generated_typescript_has_the_value_that_the_compiler_gives_it():
    tally = compare_syntax.compare_values(compare_syntax.generated_typescript(600))
    assert (tally.wrong, tally.refused) == ([], []) and tally.counts["same"] > 500
    assert tally.counts["same as Node alone"] == 0


def test_the_sources_of_packages_are_erased_as_node_erases_them():
    files = compare_syntax.typescript_files(npm_package("ajv"), npm_package("zod"))[::6]
    tally = compare_syntax.compare_trees(files)
    assert tally.wrong == [] and tally.counts["same"] > 0.95 * len(files) > 40


def test_the_landmarks_of_generated_javascript_agree_with_the_compilers():
    tally = compare_syntax.compare_landmarks(compare_syntax.generated_javascript(1500))
    assert (tally.wrong, tally.refused) == ([], []) and tally.counts["same"] > 900


def test_generated_javascript_does_what_it_does_in_node(agent):
    codes = compare_syntax.generated_javascript(400, seed=2)
    tally = compare_syntax.compare_runs(codes, agent)
    assert tally.wrong == [] and tally.counts["same"] > 200
