"""The guest's helpers."""

import pytest

from tests.kit.agent import warning_codes
from tests.sandbox.node import answers_of_node

PARTS = "const parts = (u) => [u.href, u.origin, u.protocol, u.username, u.host, u.port, u.pathname, u.search, u.hash];"
AS_IN_NODE = [
    PARTS
    + "return ['HTTP://U:p@Bücher.example:80/a/../b c?q=é#f', 'http://0x7f.1/', 'https://[::1]:8/', 'mailto:a@b', 'file:///C|/x'].map((t) => parts(new URL(t)))",
    PARTS
    + "return ['', '?x', '//h/p', '../../..', '\\\\a'].map((t) => parts(new URL(t, 'https://example.com/a/b?q#f')))",
    PARTS
    + "const u = new URL('https://a.example/'); u.port = 'x'; u.hostname = 'B.example'; u.pathname = 'p q'; u.hash = 'h'; u.protocol = 'http'; return parts(u)",
    "try { new URL('/relative') } catch (e) { return [e.name, e.code, URL.canParse('a:b'), URL.parse('?')] }",
    "const u = new URL('https://e.example/?a=1&b=%ZZ+%C3%A9%FF&a=2'); const p = u.searchParams; const seen = [[...p], p.getAll('a'), p.size]; p.set('a', '~*!'); p.append('c', 'x y'); p.sort(); seen.push(u.href); u.search = 'z'; seen.push([...p]); p.delete('z'); return [seen, u.href]",
    "return [{a: 1, b: [2, 3]}, [['k', 'v']], '?=&&x', new Map([['m', null]])].map((init) => `${new URLSearchParams(init)}`)",
    "return [[...new TextEncoder().encode('aé😀\\ud800')], new TextEncoder().encodeInto('aé😀', new Uint8Array(4))]",
    "const d = new TextDecoder(); return [[0xef, 0xbb, 0xbf, 0xf0, 0x9f], [0x98, 0x80, 0xff]].map((b) => d.decode(new Uint8Array(b), {stream: true})).concat(d.decode(), new TextDecoder('utf-16le').decode(new Uint8Array([97, 0])), new TextDecoder('latin1').decode(new Uint8Array([233]).buffer))",
    "try { new TextDecoder('utf8', {fatal: true}).decode(new Uint8Array([255])) } catch (e) { return e.name }",
    "return ['', 'YQ', ' Y Q = = ', 'YQ=', '*', '/+8='].map((t) => { try { return btoa(atob(t)) } catch (e) { return e.name } })",
    "try { btoa('€') } catch (e) { return e.name }",
    "const a = {d: new Date(5), m: new Map([[1, {}]]), e: new TypeError('t'), b: new Int8Array([1]), r: /x/i}; a.a = a; const c = structuredClone(a); return [c.a === c, c !== a, c.m.get(1) !== a.m.get(1), +c.d, c.e instanceof TypeError, c.e.message, [...c.b], c.r.flags]",
    "try { structuredClone({f() {}}) } catch (e) { return e.name }",
    "console.log('text', 1, -0, 2n, null, undefined, Symbol('s'), [1, 'a', [{}]], {a: {'b-c': \"it's\"}}, new Set([1]), new Map([['k', []]]), new Date(0), /r/g)",
    "class Point { x = 1 }; console.log(new Point(), Point, function f() {}, new Uint8Array(2), {get a() {}})",
    "console.log('%s is %d%% %j %o', 'it', 5.5, {a: 1}, 'q', 'extra'); console.log('100%', '%s'); console.log()",
    "const seen = []; await new Promise((done) => { setTimeout(() => { seen.push('a'); queueMicrotask(() => seen.push('micro')) }, 1); setTimeout((x) => seen.push(x), 1, 'b'); clearTimeout(setTimeout(() => seen.push('never'), 1)); let n = 0; const i = setInterval(() => { seen.push(++n); if (n === 3) { clearInterval(i); done() } }, 20) }); return seen",
    "return [new Date(2020, 0, 1) instanceof Date, new Date(0).constructor === Date, typeof Date(), Date.UTC(2000, 0), (1234.5).toLocaleString('de-DE'), new Date(0).toLocaleTimeString('en-GB', {timeZone: 'Asia/Tokyo'}), ['b', 'ä'].sort(new Intl.Collator('de').compare)]",
]
IMAGE = {"type": "image", "data": "aGk=", "mimeType": "image/png"}


@pytest.mark.parametrize("code", AS_IN_NODE)
def test_a_helper_answers_as_in_node(agent, code):
    (expected,) = answers_of_node([code])
    envelope = agent.run(code)
    assert (envelope.get("value", envelope), envelope.get("logs", [])) == (expected["value"], expected["logs"])


def test_the_clock_moves_only_when_something_arrives(agent):
    code = """const times = () => [Date.now(), +new Date(), Temporal.Now.instant().epochMilliseconds];
        const first = times(); for (let i = 0; i < 5e6; i++); const second = times();
        await sleep(25); return [new Set([...first, ...second]).size, Date.now() - first[0] >= 25, performance.now() >= 25]"""
    assert agent.value(code) == [1, True, True]


def test_a_busy_wait_on_the_clock_ends(agent):
    assert agent.value("const end = Date.now() + 3000; while (Date.now() < end); return 'over'") == "over"


def test_ids_differ_within_and_between_runs(agent):
    ids = [each for _ in range(2) for each in agent.value("return Array.from({length: 50}, () => crypto.randomUUID())")]
    assert len(set(ids)) == 100 and all(each[14] == "4" and each[19] in "89ab" and len(each) == 36 for each in ids)


def test_retry_goes_on_only_while_the_error_is_retryable(agent):
    attempts = "let n = 0; await retry(() => (n++, tools.web.read(inputs)), {attempts: 4}).catch(() => {}); return n"
    limited = {"status": 429, "headers": {"retry-after": "0"}}
    assert [agent.value(attempts, inputs=inputs) for inputs in (limited, {"status": 400}, {})] == [4, 1, 1]


def test_retry_gives_up_at_once_if_the_wait_would_pass_the_deadline(agent):
    envelope = agent.run("await retry(() => tools.web.read({status: 429, headers: {'retry-after': '3600'}}))")
    assert (envelope["error"]["retryAfterMs"], envelope["calls"]) == (3_600_000, {"web.read": 1})


def test_retry_explains_that_it_takes_a_function(agent):
    assert "retry(() =>" in agent.error("await retry(tools.local.read())")["message"]


def test_emitted_and_returned_blocks_follow_the_envelope(agent):
    value = agent.value("await emit({type: 'text', text: 'hi'}); return [inputs, 7]", inputs=IMAGE)
    assert agent.result.blocks == [{"type": "text", "text": "hi"}, IMAGE]
    assert value[1] == 7 and "block 2" in value[0]["data"]


def test_a_failed_run_sends_no_blocks(agent):
    agent.error("await emit(inputs); throw 1", inputs=IMAGE)
    assert not agent.result.blocks


@pytest.mark.parametrize(
    "block", ["'text'", "{type: 'image', data: '*', mimeType: 'image/png'}", "{type: 'text', txt: ''}"]
)
def test_a_malformed_block_is_refused(agent, block):
    assert agent.error(f"await emit({block})")["code"] == "invalid_args"


def test_past_its_budget_emit_says_what_remains(agent):
    envelope = agent.run(
        "for (let i = 0; ; i++) try { await emit({type: 'text', text: 'x'}) } catch (e) { return [i, e.message] }"
    )
    assert envelope["value"][0] == 32 and "0 of 32 blocks" in envelope["value"][1]
    assert warning_codes(envelope) == ["budget_exceeded"]


def test_each_run_has_a_new_isolate_with_nothing_dangerous_in_it(agent):
    agent.value("globalThis.left = Object.prototype.left = 1")
    kinds = agent.value(
        "return ['left', 'WebAssembly', 'SharedArrayBuffer', 'Atomics', 'use', 'define'].map((n) => typeof globalThis[n])"
    )
    assert set(kinds) == {"undefined"}
