"""Programs as models send them."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from callsheet_sandbox.compile.program import candidates
from tests.sandbox.node import answers_of_node

FORMS = [
    "```typescript\nconst n: number = 42;\nreturn n\n```\n",
    "~~~\nreturn 42\n~~~",
    "```js\nreturn 42",
    "\ufeff#!/usr/bin/env node\nreturn 42",
    "() => 42",
    "async function () { return 42 }",
    "(async function () { return 42 });",
    "const base = 40;\nasync () => base + 2",
    "export default () => 42",
    "export default 42",
    "export default async function answer() { return 42 }",
    "async function answer() { return 42 }\nexport default answer;",
    "export const n = 42;\nexport {};\nreturn n",
    "function answer() { return 42 }",
    "function answer() { return 42 }\nexport { answer as default }",
    "const answer = async () => 42",
    "function half() { return 21 }\nfunction whole() { return 2 * half() }",
    "function fall(n = 3) { return n ? fall(n - 1) : 42 }",
    "let n = 41;\nconst main = async () => ++n;",
    "let n = 41;\nasync function main() { return ++n }\nmain();",
    "let n = 41;\nasync function main() { n++ }\nawait main();\nn",
    "async function main({ tools, inputs }) { return (await tools.local.read({n: 42})).n }",
    "async (tools) => (await tools.local.read({n: 42})).n",
    "const n = 42\nfunction unused() { throw 1 }\nn // the answer",
    "if (true) { var n = 42 }\n[n][0]",
    "undeclared = 42; undeclared",
    "'use strict';\nconst self = (function () { return this })();\nself === undefined ? 42 : 0",
]
TYPESCRIPT = [
    (
        "import type { A } from 'a';\ndeclare const x: number;\ndeclare namespace N { const y: 1 }\n"
        "return 42 as A satisfies B"
    ),
    (
        "function f(a: string): string;\nfunction f(this: void, a?: any, "
        "...rest: any[]): a is number { return 42 }\nreturn f()"
    ),
    "const f = async <T,>(\n a: T\n): Promise<{\n n: T\n}> => ({ n: a });\nreturn (await f(42)).n",
    "enum E { A, B = 20, C, D = C * 2, S = 's', 'x-y' = 1 }\nreturn E[21] === 'C' && E.S === 's' ? E.D : 0",
    "const enum E { default = 41, next }\nreturn E.next",
    """class A { constructor(public n: number) {} }
    class B extends A implements I { constructor(private readonly m = 2) { super(40) } }
    const b = new B();
    return b.n + b.m""",
    (
        "abstract class A<T> { abstract f(): T; declare x: 1; y?: 1; z!: 2; static readonly n = 42; "
        "[k: string]: any }\nreturn A.n"
    ),
    "const same = (x) => x; return same<Row>(42)",
    "const m = new Map<string, number[]>([['a', [42]]]); let v!: number; v = <number>m.get('a')![0]; return v",
    "const pair = [1] as number[]\nlet n: number\n[n] = [42]\ntry { throw 1 } catch (e: unknown) { return n }",
    "class A { n = 42\n async ['get'](): Promise<number> { return this.n } }\nreturn new A().get()",
]
# Each is a statement that may change `n`, and that a TypeScript grammar or the async rewrite could get wrong.
JAVASCRIPT = [
    "{ const b = 2, c = 1; n += [n < b, c > (0)].filter(Boolean).length + (n < b > (0)) }",
    "{ const unique = [1, 2]; for (let i = 0; i < unique.length; i++) n += unique[i] }",
    "{ let in_stock = 1\nin_stock += n\nn = in_stock }",
    "n += String.raw`C:\\users\\x`.length",
    (
        "{ let type = 1, declare = 2, namespace = 3, abstract = 4, keyof = 5, as = 6\ntype\n"
        "n += type < keyof ? declare + namespace + abstract + as : 0 }"
    ),
    "n = n ? (n) : m => m",
    "n += await (async (a, b = 2, ...c) => a + b + c.length)(1, undefined, 3)",
    "n += (async function (a, b) {}).length + (async (a, { b }, c = 1) => {}).length",
    "n += await (async function named() { return named.name.length + arguments.length })(1, 2)",
    "n += await (async ({ a }) => a)().catch((e) => e instanceof TypeError)",
    "n += await ({ k: 3, async m()\n{ return this.k } }).m()",
    (
        "{ class A { async m() { return 1 } }\nclass B extends A { static async #p() { return 2 }\n"
        "async m() { return await super.m() + await B.#p() } }\nn += await new B().m() }"
    ),
    "for await (const v of (async function* () { yield 1; yield 2 })()) n += v",
    "try { throw 1, 2 } catch (e) { n += e }",
    "try { throw{a:1} } catch ({ a }) { n += a }",
    "n += /<(?<x>a)>/.test('<a>') + `${n < 1}async x => throw`.length",
    "n += ((async () => {})().constructor === Promise) + (Promise !== Promise.resolve().constructor)",
    "label: for (;;) { n++; break label }",
    "{ const async = (x) => x; n += async(1) }",
    "n += '\u2028é😀'.length /* async () => {\n} */",
    "n += await (async x => async y => x + y)(1).then((f) => f(2))",
]


@pytest.mark.parametrize("code", FORMS + TYPESCRIPT)
def test_each_form_gives_its_answer(agent, code):
    assert agent.value(code) == 42


@pytest.mark.parametrize("code", TYPESCRIPT)
def test_erasing_types_moves_no_line(agent, code):
    before, _, after = code.rpartition("return")
    assert agent.error(f"{before}\nthrow new Error(); return{after}")["line"] == before.count("\n") + 2


@settings(max_examples=8)
@given(st.lists(st.lists(st.sampled_from(JAVASCRIPT), min_size=1, max_size=5), min_size=10, max_size=10))
def test_compiling_plain_javascript_changes_neither_its_result_nor_its_lines(agent, programs):
    codes = ["let n = 1;\n" + ";\n".join(statements) + ";\nreturn n" for statements in programs]
    assert [agent.value(code) for code in codes] == [answer["value"] for answer in answers_of_node(codes)]
    for code in codes:
        assert candidates(code, lambda _: True)[0].count("\n") == code.count("\n") + 1


@pytest.mark.parametrize("statement", JAVASCRIPT)
def test_no_quirk_of_the_grammar_costs_a_program_its_last_expression(agent, statement):
    assert agent.value(f"let n = 1;\n{statement};\n'reached'") == "reached"


@pytest.mark.parametrize(
    ("code", "kind", "line", "words"),
    [
        ("const a = 1;\r\nconst b = ;", "syntax_error", 2, "Line 2: const b = ;"),
        ("```ts\nconst a: number = 1;\nlet let let\n```", "syntax_error", 3, "Line 3: let let let"),
        ("if (true) {\n  f(\n\n", "syntax_error", 2, "Line 2: f("),
        ("export default async function () {\n  f(1 2)\n}", "syntax_error", 2, "argument list"),
        ("[1].map(x => await x)", "syntax_error", 1, "Line 1"),
        ("\nnamespace N { export const a = 1 }", "syntax_error", 2, "plain object"),
        ("\nimport fs from 'fs'", "syntax_error", 2, "tools."),
        ("const s = '\u2028';\nnull.x", "runtime_error", 2, "Line 2: null.x"),
        ("\n\nthrow 'text'", "runtime_error", 3, "text"),
        ("\nthrow {reason: 'odd'}", "runtime_error", 2, "reason: 'odd'"),
        ("setTimeout(() => {\n oops() }, 1); await sleep(5000)", "runtime_error", 2, "oops is not defined"),
        ("\nawait import('fs')", "runtime_error", 2, "tools."),
        ("process.env.HOME", "runtime_error", 1, "inputs"),
        ("eval('1')", "runtime_error", 1, "JSON.parse"),
        ("new Function('1')", "runtime_error", 1, "cannot be made from strings"),
        ("local.read()", "runtime_error", 1, "Write tools.local."),
        ("tools.read()", "runtime_error", 1, "tools.<connector>.<tool>"),
        ("Buffer.from('a')", "runtime_error", 1, "TextEncoder"),
    ],
)
def test_an_error_has_the_line_that_was_sent_and_a_way_on(agent, code, kind, line, words):
    error = agent.error(code)
    assert (error["code"], error["line"]) == (kind, line)
    assert words in error["message"] + error["hint"]


@pytest.mark.parametrize(
    "escape", ["}); tools.local.write({}); (async () => {", "}, tools.local.write({}), x => async () => {"]
)
def test_code_cannot_close_the_function_that_it_runs_in(agent, escape):
    assert agent.error(escape)["code"] == "syntax_error"
    assert agent.local.written == []
