"""The library's parsers, on ordinary text and on text that is meant to hurt."""

import hashlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.kit.stage import eventually

ALIAS_BOMB = "a0: &a0 [x, x, x, x, x, x, x, x, x]\n" + "".join(
    f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, 12)
)
LAUGHS = "".join(f'<!ENTITY e{n} "{f"&e{n - 1};" * 10}">' for n in range(1, 11))
ENTITY_CHAIN = "".join(f'<!ENTITY e{n} "&e{n - 1};">' for n in range(1, 20_000))
PLAYWRIGHT = "### Result\n{}\n### Ran Playwright code\n```js\nawait page.evaluate(() => [1, 2].map(f));\n```"
LONG = "12345678901234567890"

READ = [
    ("YAML.parse(t)", "\ufeffon: no\r\nday: 2024-01-01\r\n7: 0o17\r\n", {"on": "no", "day": "2024-01-01", "7": 15}),
    ("YAML.parse(t).c", "a: &a {x: 1, y: 1}\nb: &b {y: 2, z: 2}\nc: {x: 0, <<: [*a, *b]}", {"x": 0, "y": 1, "z": 2}),
    ("YAML.parse(t)", "glob: '*.py &c'\nref: !Ref id\n---\n", {"glob": "*.py &c", "ref": "id"}),
    (
        "YAML.parse(t).map(String)",
        "[.inf, -.inf, .nan, 9007199254740993]",
        ["Infinity", "-Infinity", "NaN", "9007199254740993"],
    ),
    ("YAML.parse(t)", "# nothing", None),
    (
        "YAML.parse(t).map((each) => typeof each + JSON.stringify(each))",
        "- @\n- '@'\n- !!str @\n- a @ b\n- @ b\n- {@: [-@]}\n- |-\n  @\n".replace("@", LONG),
        [
            each.replace("@", LONG)
            for each in ("bigint@", *['string"@"'] * 2, 'string"a @ b"', 'string"@ b"', 'object{"@":[-@]}', 'string"@"')
        ],
    ),
    (
        "JSON.extract(t)",
        "[Row(id=1, tags=['a']), Row(id=2, tags=[])]",
        [{"id": 1, "tags": ["a"]}, {"id": 2, "tags": []}],
    ),
    ("JSON.extract(t)", "Got Row(id=1, tags=['a']).", {"id": 1, "tags": ["a"]}),
    ("JSON.extract(t)", "[<Record id=1 tags=['a', 'b c=>']>]", [{"id": 1, "tags": ["a", "b c=>"]}]),
    ("JSON.extract(t)", "Got <Record id=1 tags=['a']>", {"id": 1, "tags": ["a"]}),
    ("JSON.extract(t)", "Rows: [RealDictRow([('id', 1), ('n', 'x')])]", [{"id": 1, "n": "x"}]),
    ("JSON.extract(t)", "Row: (1, ['a'])", [1, ["a"]]),
    ("JSON.extract(t)", "Got [np.int64(3), np.True_, np.float64(0.5)]", [3, True, 0.5]),
    ("JSON.extract(t)", 'Row(s) of User(id=1): [{"a": 1}]', [{"a": 1}]),
    ("YAML.parseAll(t)", "a: 1\n---\nb: 2\n", [{"a": 1}, {"b": 2}]),
    (
        "YAML.stringify({on: 'no', at: '12:30', big: 2n ** 70n, text: t})",
        "a\nb\n",
        '"on": "no"\nat: "12:30"\nbig: 1180591620717411303424\ntext: |\n  a\n  b\n',
    ),
    (
        "XML.parse(t)",
        '\n<?xml version="1.0" encoding="latin1"?><r:a xmlns:r="u" k="&lt;&eacute;">é<b><![CDATA[&x;]]></b>&#33;</r:a>',
        {
            "name": "r:a",
            "attributes": {"xmlns:r": "u", "k": "<é"},
            "text": "é&x;!",
            "children": [{"name": "b", "attributes": {}, "text": "&x;", "children": []}],
        },
    ),
    ("XML.parse(t).text", '<!DOCTYPE a SYSTEM "a.dtd" [<!ENTITY who "me">]><a>&who;&nbsp;</a>', "me\xa0"),
    ("XML.parse(t).text", "<a>" * 50_000 + "deep" + "</a>" * 50_000, "deep"),
    (
        "HTML.select(t, 'div, .in').map((e) => e.text)",
        "<div>a<br>b<script>no()</script><div class=in>&copy;</div></div>",
        ["a\nb©", "©"],
    ),
    (
        "HTML.select(t, 'td').map((e) => [e.text, e.attributes])",
        "<tr><td hidden>1<td>2",
        [["1", {"hidden": ""}], ["2", {}]],
    ),
    ("HTML.select(t, 'script')[0].text", '<script type="application/ld+json">{"a": 1}</script>', '{"a": 1}'),
    ("HTML.select(t, 'p')", "", []),
    ("JSON.extract(t)", 'As [1] says, it\'s {"a": "}"} [done].', {"a": "}"}),
    ("JSON.extract(t)", '[2024-01-01 12:00:00] INFO {"a": 1}', {"a": 1}),
    ("JSON.extract(t)", 'Send {"like": "this"}:\n```json\n{"a": "```"}\n```', {"a": "```"}),
    ("JSON.extract(t)", PLAYWRIGHT.format('[{"a": 1}]'), [{"a": 1}]),
    ("JSON.extract(t)", PLAYWRIGHT.format('"{\\"a\\":[1]}"'), {"a": [1]}),
    ("JSON.extract(t)", PLAYWRIGHT.format('"A title"'), "A title"),
    (
        "JSON.extract(t)",
        "Rows: [(1, -2.5, b'hi', Decimal('1.10')), {3: '\\d é'}]",
        [[1, -2.5, "aGk=", "1.10"], {"3": "\\d é"}],
    ),
    ("JSON.extract(t)", 'See [find(query)](/docs): {"a": 1}', {"a": 1}),
    ("JSON.extract(t)", "Found: []", []),
    ("JSON.extract(t, {all: true})", '{"a": 1}\n{"a": 2}\n', [{"a": 1}, {"a": 2}]),
    ("JSON.extract({t})", "parsed", {"t": "parsed"}),
]

REFUSED = [
    ("YAML.parse(t)", ALIAS_BOMB, "aliases repeat each other"),
    ("YAML.parse(t)", "- " * 100_000 + "a", "deeper than 200"),
    ("YAML.parse(t)", "[" * 100_000, "Line 1"),
    ("YAML.parse(t)", f"a: # !x\n  {LONG}", "cannot be read exactly"),
    ("YAML.parse(t)", "a: 1\nb: [\n", "Line 3"),
    ("YAML.parse(t)", "a: 1\nb: x\0\nc: 2", "Line 2 has a NUL"),
    ("YAML.parse(t)", "a: 1\n---\nb: 2", "YAML.parseAll"),
    ("YAML.parse(t)", "```yaml\na: 1\n```", "Markdown fence"),
    ("YAML.parse(t)", "a: 1\nb:\xa02\nc: 3\n", "Line 2 has a no-break space"),
    ("YAML.parse({content: t})", "", "may be in .content"),
    ("XML.parse(t)", f'<!DOCTYPE a [<!ENTITY e0 "lol">{LAUGHS}]><a>&e10;</a>', "entities repeat each other"),
    ("XML.parse(t)", f'<!DOCTYPE a [<!ENTITY e0 "lol">{LAUGHS}]><a k="&e10;"/>', "entities repeat each other"),
    ("XML.parse(t)", f'<!DOCTYPE a [<!ENTITY e0 "">{ENTITY_CHAIN}]><a>&e19999;</a>', "more than 200 entities"),
    ("XML.parse(t)", '<!DOCTYPE a [<!ENTITY e SYSTEM "other.xml">]><a>&e;</a>', "nothing is fetched"),
    ("XML.parse(t)", '<!DOCTYPE a SYSTEM "a.dtd"><a k="&mine;"/>', "&mine; is not defined"),
    ("XML.parse(t)", "\n<a>\n<br></a>", "Line 3, column 7: mismatched tag"),
    ("HTML.select(t, 'a[')", "<a>", "not a CSS selector"),
    ("HTML.select(HTML.select(t, 'a')[0], 'b')", "<a>", "not an element"),
    ("JSON.extract(t)", 'Here: {"rows": [{"id": 1}], "more": [', "cut short"),
    ("JSON.extract(t)", "{rows: [10, 20, 30, 40, 50, 60]}", "neither JSON"),
    ("JSON.extract(t)", "[{'at': Point(2024, 1, 1)}, {'id': 1}]", "neither JSON"),
    ("JSON.extract(t)", "[{'at': datetime.date(2024, 13, 1)}, {'id': 1}]", "neither JSON"),
    ("JSON.extract(t)", "[datetime.date(len('a'), 1, 1), [10, 20]]", "neither JSON"),
    ("JSON.extract(t)", "[datetime.datetime(2027, 1, 2, tzinfo=tzlocal())]", 'text.replaceAll("tzlocal()"'),
    ("JSON.extract(t)", "[<User id=1 tags=['a']>]", "<User id=1 tags=['a']>"),
    ("JSON.extract(t)", "Got Pair(1, ['a'])", "Pair(1, ['a'])"),
    ("JSON.extract(t)", "[Row(id=1, id=2)]", "no certain value"),
    ("JSON.extract(t)", "KeyError('x', {'a': 1})", "is an error message"),
    ("JSON.extract(t)", "ApiError(body={'a': 1})", "is an error message"),
    ("YAML.stringify({q: NaN})", "", "value.q is NaN"),
    ("CSV.stringify([{q: 1}, {q: NaN}])", "", "rows[1].q is NaN"),
    ("CSV.stringify([[new Date('x')]])", "", "rows[0][0] is an invalid date"),
    ("new TextDecoder('klingon')", "", "not supported"),
    ("new TextDecoder('sjis', {fatal: true}).decode(new Uint8Array([0x93]))", "", "not valid for encoding shift_jis"),
    ("JSON.extract(t)", 'Was {"a": 1}, is {"a": 2}', "{all: true}"),
    ("JSON.extract(t)", "No rows today.", "no JSON or Python literal"),
    ("JSON.extract(t)", "[" * 100_000, "deeper than 200"),
    ("crypto.subtle.digest('MD5', new Uint8Array())", "", "knows SHA-1, SHA-256"),
    ("crypto.subtle.digest('SHA-256', t)", "", "new TextEncoder().encode(text)"),
]

PRINTED = {
    "decimal.Decimal('1.10')": "1.10",
    "UUID('12345678-1234-5678-1234-567812345678')": "12345678-1234-5678-1234-567812345678",
    "ObjectId('abc')": "abc",
    "Timestamp('2027-01-02 03:04:00+0100', tz='Europe/Paris')": "2027-01-02T03:04:00+01:00",
    "datetime.date(2027, 1, 2)": "2027-01-02",
    "datetime.time(3, 4, 5, 6)": "03:04:05.000006",
    "datetime.timedelta(days=1, seconds=3723, microseconds=500000)": "P1DT1H2M3.5S",
    "datetime.timedelta(days=-1, seconds=86340)": "-PT1M",
    "datetime.timedelta(0)": "PT0S",
    "datetime.datetime(2027, 1, 2, 3, 4)": "2027-01-02T03:04:00",
    **{
        f"datetime.datetime(2027, 10, 31, 2, 30, {zone})": f"2027-10-31T02:30:00{offset}"
        for zone, offset in {
            "tzinfo=datetime.timezone.utc": "+00:00",
            "tzinfo=datetime.timezone(datetime.timedelta(days=-1, seconds=68400), 'EST')": "-05:00",
            "tzinfo=zoneinfo.ZoneInfo(key='Europe/Paris')": "+02:00",
            "fold=1, tzinfo=zoneinfo.ZoneInfo(key='Europe/Paris')": "+01:00",
            "tzinfo=zoneinfo.ZoneInfo(key='No/Where')": "[No/Where]",
            "tzinfo=psycopg2.tz.FixedOffsetTimezone(offset=60, name=None)": "+01:00",
            "tzinfo=tzoffset(None, 19800)": "+05:30",
            "tzinfo=<UTC>": "+00:00",
            "tzinfo=<DstTzInfo 'Asia/Tokyo' JST+9:00:00 STD>": "+09:00",
        }.items()
    },
}
ERROR_OPENINGS = [
    "Error:",
    "Database error:",
    "ERROR:  operator",
    "ERROR 1064 (42000):",
    "Error executing tool query:",
    "MCP error -32602:",
    "Traceback (most recent call last):\n",
    "sqlite3.OperationalError:",
    "psycopg2.errors.UndefinedTable:",
    "(sqlite3.OperationalError)",
    "Query failed:",
    "Failed to run",
    "❌ **Error**:",
    "### Error\n",
    "[ERROR]",
    "404 Not Found:",
    "HTTP/1.1 500",
    "401 Client Error:",
    "Unauthorized:",
    "1 validation error for X\n  Input should be int",
]
OTHER_OPENINGS = [
    "Errors:",
    "No error:",
    "Error rate by day:",
    "3 failed:",
    "Fixed error:",
    "Rows with an error:",
    "404 rows:",
    "Error(s):",
]

VALUES = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-(2**53), 2**53)
    | st.text(st.sampled_from("a0 .-:#\n\r\t'\"\\|>&*!~?[{,é😀\x85\ufeff"), max_size=6)
    | st.sampled_from(["no", "null", "1e3", "0x1F", ".inf", "---", "...", "<<"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text("a1 :\n#?-", max_size=3), inner, max_size=3),
)


@pytest.mark.parametrize(("call", "text", "value"), READ, ids=range(len(READ)))
def test_a_text_is_read(agent, call, text, value):
    envelope = agent.run(f"const {{t}} = inputs; return {call}", inputs={"t": text})
    assert envelope == {"ok": True, "value": value}


@pytest.mark.parametrize(("call", "text", "cause"), REFUSED, ids=range(len(REFUSED)))
def test_a_text_that_cannot_be_read_gives_an_error_that_can_be_caught(agent, call, text, cause):
    code = f"const {{t}} = inputs; try {{ await {call} }} catch (error) {{ return error.message }}"
    assert cause in agent.value(code, inputs={"t": text})


@pytest.mark.parametrize(("printed", "text"), PRINTED.items(), ids=range(len(PRINTED)))
def test_what_python_prints_for_a_column_becomes_a_string_wherever_it_stands(agent, printed, text):
    forms = ["@", "Rows: [@]", "Rows: [(@, [1])]", "Sums: {@: {'a': @}}", "Row: (1, @, [2])"]
    values = agent.value(
        "return inputs.t.map((t) => JSON.extract(t))", inputs={"t": [form.replace("@", printed) for form in forms]}
    )
    assert values == [text, [text], [[text, [1]]], {text: {"a": text}}, [1, text, [2]]]


@pytest.mark.parametrize("opening", ERROR_OPENINGS)
def test_nothing_is_extracted_from_an_error_message(agent, opening):
    message = agent.error("JSON.extract(inputs.t)", inputs={"t": f"{opening} near any(array[10,20])"})["message"]
    assert "is an error message" in message and "near any(array[10,20])" in message


@pytest.mark.parametrize("opening", OTHER_OPENINGS)
def test_data_about_errors_is_extracted(agent, opening):
    assert agent.value("return JSON.extract(inputs.t)", inputs={"t": f'{opening} [{{"error": 1}}]'}) == [{"error": 1}]


@pytest.mark.parametrize("parser", ["CSV.parse", "CSV.edit", "YAML.parse", "YAML.edit", "TOML.parse", "JSON.extract"])
@pytest.mark.parametrize(
    ("data", "encoding"), [("Y2Fm6Q==", "encoding"), ("Y2Fmw6k=", '"utf-8"'), ("//5hAA==", '"utf-16le"')]
)
def test_a_parser_that_is_given_undecoded_bytes_names_the_encoding(agent, parser, data, encoding):
    message = agent.error(f"{parser}(inputs)", inputs={"base64": data, "mimeType": "text/csv"})["message"]
    assert "encoding" in message and f"new TextDecoder({encoding})" in message


@pytest.mark.parametrize(
    ("label", "codec", "text"),
    [
        ("windows-1251", "cp1251", "Привет"),
        ("KOI8-R", "koi8_r", "Привет"),
        ("iso-8859-15", "iso8859_15", "5 €"),
        ("latin2", "iso8859_2", "Łódź"),
        ("shift_jis", "cp932", "日本語①"),
        ("euc-jp", "euc_jis_2004", "日本語①"),
        ("iso-2022-jp", "iso2022_jp", "a日本語b"),
        ("gb2312", "gbk", "中文"),
        ("big5", "cp950", "中文€"),
        ("euc-kr", "cp949", "한국어"),
    ],
)
def test_a_legacy_encoding_is_decoded_whole_and_byte_by_byte(agent, label, codec, text):
    code = """const decoder = new TextDecoder(inputs.label), bytes = Uint8Array.fromHex(inputs.hex);
        const pieces = Array.from(bytes, (byte) => decoder.decode(new Uint8Array([byte]), {stream: true}));
        return [pieces.join('') + decoder.decode(), decoder.decode(bytes)]"""
    assert agent.value(code, inputs={"label": label, "hex": text.encode(codec).hex()}) == [text, text]


def test_a_legacy_encoding_is_there_for_the_first_program_of_a_gateway(open_agent):
    assert open_agent().value("return new TextDecoder('shift_jis').decode(Uint8Array.fromHex('93fa'))") == "日"


@settings(max_examples=5)
@given(st.lists(VALUES, min_size=30, max_size=30))
def test_written_yaml_reads_back_the_same(agent, values):
    code = "return inputs.values.map((value) => YAML.parse(YAML.stringify(value)))"
    assert agent.value(code, inputs={"values": values}) == values


def test_a_key_named_proto_stays_a_key(agent):
    code = """const all = [YAML.parse('__proto__: {x: 1}\\nn: .nan'), JSON.extract("see {'__proto__': {'x': 1}}"),
        XML.parse('<a __proto__="1"/>').attributes, HTML.select('<a __proto__=1>', 'a')[0].attributes,
        CSV.parse('__proto__,b\\n1,2')[0], YAML.parse('<<: {__proto__: {x: 1}}')];
        return all.map((each) => Object.hasOwn(each, '__proto__') && each.x === undefined)"""
    assert agent.value(code) == [True] * 6


def test_a_long_text_crosses_whole_in_both_directions(agent):
    code = """const text = 'x'.repeat(2 ** 20 - 4) + '😀'.repeat(2 ** 20);
        return XML.parse(`<a>${text}</a>`).text === text"""
    assert agent.value(code) is True


def test_digests_are_those_of_the_bytes_in_view(agent):
    code = """const bytes = new Uint8Array(2_000_000).map((_, i) => i).subarray(3);
        const names = ['sha-1', 'SHA-256', {name: 'SHA-384'}, 'SHA-512'];
        const digests = await Promise.all(names.map((name) => crypto.subtle.digest(name, bytes)));
        return digests.map((digest) => new Uint8Array(digest).toHex())"""
    data = (bytes(range(256)) * 7813)[3:2_000_000]
    assert agent.value(code) == [hashlib.new(name, data).hexdigest() for name in ("sha1", "sha256", "sha384", "sha512")]


def test_a_parser_is_bound_by_the_memory_and_the_deadline_of_its_run(open_agent):
    agent = open_agent(limits={"memoryMb": 32})
    assert agent.error("YAML.parse('- [a]\\n'.repeat(2e6))")["code"] == "memory_exceeded"
    assert agent.error("HTML.select('<div>'.repeat(4e5), 'p')", timeout_ms=1000)["code"] in (
        "deadline_exceeded",
        "memory_exceeded",
    )
    assert agent.value("return YAML.parse('a: 1')") == {"a": 1}


def test_a_program_can_have_its_own_things_under_the_names_of_the_library(agent):
    code = """const CSV = 1; let XML = 2; class YAML { static n = 3 } function HTML() { return 4 }
        JSON.extract = 5; crypto.subtle = 6; return [CSV, XML, YAML.n, HTML(), JSON.extract, crypto.subtle]"""
    assert agent.value(code) == [1, 2, 3, 4, 5, 6]
    assert agent.value("CSV = 'mine'; globalThis.XML = CSV; return XML") == "mine"


@pytest.mark.parametrize(
    "use",
    [
        "CSV.parse(made.text)",
        "CSV.parse(`id\\n${made.id}`)",
        "CSV.stringify([{id: made.id}])",
        "CSV.edit(made.text, () => {})",
        "CSV.edit('id\\n1', (rows) => { rows[0].id = made.id })",
        "CSV.edit('id\\n1', (rows) => { rows[0].id = `#${made.id}` })",
        "CSV.edit('id\\n1', (rows) => { rows.push(made) })",
        "YAML.edit(made.text, () => {})",
        "YAML.edit('id: 1', (doc) => { doc.id = made.id })",
        "YAML.edit('id: [1]', (doc) => { doc.id.push({of: made.id}) })",
        "YAML.parse(made)",
        "YAML.stringify({id: made.id})",
        "XML.parse(`<a>${made.id}</a>`)",
        "HTML.select(made.html, 'a')",
        "JSON.extract(made)",
        "XLSX.parse(made)",
        "GZIP.parse({base64: made.data})",
        "JSON.parse(made.text)",
        "btoa(made.id)",
        "await crypto.subtle.digest('SHA-1', new TextEncoder().encode(made.id))",
    ],
)
def test_a_stand_in_that_is_given_to_a_parser_ends_the_plan(agent, use):
    code = f"const made = await tools.web.write({{}});\ntry {{ {use} }} catch {{}}\nawait tools.web.write({{n: 2}})"
    plan = agent.run(code, read_only=True, plan=True)["plan"]
    assert plan["partial"].startswith("Line 2: The program gives") and "<write 1>" in plan["partial"]
    assert len(plan["calls"]) == 1


@pytest.mark.parametrize(
    ("code", "advice"),
    [
        ("Buffer.from('a')", "Use Uint8Array"),
        ("new Blob([])", "Pass text"),
        ("new DOMParser()", "Use HTML.select"),
        ("Papa.parse('')", "Use CSV.parse"),
        ("YAML.load('')", "Use YAML.parse"),
        ("crypto.subtle.encrypt()", "Hash with"),
        ("crypto.createHash('sha1')", "Hash with"),
        ("HTML.select('<a>', 'a')[0].getAttribute('href')", "Use .attributes"),
        ("JSON.parse('Rows: [1]')", "Use JSON.extract"),
        ("JSON.parse({})", "Leave out JSON.parse"),
        ("new AbortController()", "Use Promise.race"),
    ],
)
def test_the_hint_for_something_missing_opens_with_what_to_use(agent, code, advice):
    assert agent.error(code)["hint"].startswith(advice)


def test_runs_that_are_under_way_outlive_the_change_to_workers_with_parsers(writer, server):
    held = writer.begin("await tools.s.read({hold: 1}); return 'held'")
    parsing = [writer.begin(f"return YAML.parse('{n}')") for n in range(3)]
    assert [writer.finish(run)["value"] for run in parsing] == [0, 1, 2]
    eventually(lambda: server.events("called"))
    writer.value("await tools.s.release()")
    assert writer.finish(held)["value"] == "held"
