"""YAML.edit and CSV.edit alter only what a program changed, and YAML.stringify writes no damaged copy."""

import csv
import io
import json
import random

import pytest

STACK = """\
# Ask before changing this.
name: web  # the service

bucket: !Ref Logs
mode: 0644
python: 3.10
steps:
  # first
  - name: b  # bee
    run: |
      make  # all
    role: !GetAtt Role.Arn
  # second
  - name: a
    mode: 0755
ports: [80, 0x1BB]
"""
FIRST_STEP = STACK[STACK.index("  # first") : STACK.index("  # second")]
SECOND_STEP = STACK[STACK.index("  # second") : STACK.index("ports")]
SHARED = "base: &base\n  tries: 3\n  env: {A: 1}\nprod:\n  <<: *base\n  host: p\ncopy: *base\n"
DEPLOYMENT = "apiVersion: apps/v1\nkind: Deployment\nmetadata:\n  name: web\nspec:\n  replicas: 2  # why\n"
IDS = "Ids:\n  - !Ref A\n  - !Ref B # about b\n"
TAGS = "Tags:\n  - Key: a\n    Value: !Ref A # about a\n"
ROLE = "a:\n  Role: !GetAtt R.Arn\nb: {}\n"
NESTED = "B:\n  Name: !Join ['-', [!Ref A, b]] # why\n  Ids: [!Ref C]\n  Mode: 0644\n"
NESTED_COPY = 'C:\n  Name: !Join ["-", [!Ref A, b]]\n  Ids:\n    - !Ref C\n  Mode: 0644\n'
MERGED = "x: &c\n  Role: !Ref A\nw:\n  <<: *c\n"

# Each has a text, a function's body, and the part of the text that changes, before and after.
YAML_EDITS = [
    (STACK, "", "", ""),
    (STACK, "d.mode = 644; d.steps = structuredClone(d.steps)", "", ""),
    (STACK, "d.name = 'no'", "web  #", '"no"  #'),
    (STACK, "d.name = {a: [1, null]}", " web  # the service\n", "  # the service\n  a:\n    - 1\n    - null\n"),
    (STACK, "d.name = 'a\\nb\\n'", "web  # the service\n", "|  # the service\n  a\n  b\n"),
    (STACK, "d.mode = 2n ** 62n", "0644", str(2**62)),
    (STACK, "d.mode = new Date(0)", "0644", '"1970-01-01T00:00:00.000Z"'),
    (STACK, "delete d.mode", "mode: 0644\n", ""),
    (STACK, "d.store = d.bucket; delete d.bucket", "bucket:", "store:"),
    (STACK, "d.jobs = d.steps; delete d.steps", "steps:", "jobs:"),
    (STACK, "d[404] = 'x'; d.z = 1", "0x1BB]\n", '0x1BB]\nz: 1\n"404": x\n'),
    (STACK, "d.steps[0].run += 'test\\n'", "# all\n", "# all\n      test\n"),
    (STACK, "d.steps[0].run = 'x'", "|\n      make  # all\n", "x\n"),
    (STACK, "d.steps.push({name: 'c', on: [1]})", "0755\n", '0755\n  - name: c\n    "on":\n      - 1\n'),
    (STACK, "d.steps.reverse()", FIRST_STEP + SECOND_STEP, SECOND_STEP + FIRST_STEP),
    (STACK, "d.steps.shift()", FIRST_STEP, "  # first\n"),
    (STACK, "d.steps = d.steps.slice(1).map((s) => ({...s, k: 1}))",
     FIRST_STEP + SECOND_STEP, f"  # first\n{SECOND_STEP}    k: 1\n"),
    (STACK, "d.steps[1] = {id: 1, ...d.steps[1]}", "- name: a", "- id: 1\n    name: a"),
    (STACK, "delete d.steps[1].name", "- name: a\n    mode", "- mode"),
    (STACK, "d.steps = []", f"steps:\n{FIRST_STEP}{SECOND_STEP}", "steps: []\n  # first\n  # second\n"),
    (STACK, "d.ports.unshift('a, b')", "[80", '["a, b", 80'),
    (STACK, "d.ports.reverse()", "80, 0x1BB", "0x1BB, 80"),
    ("a:\n  c: 1 # c\n  b: 2\n", "d.a = {b: 2, c: 1}", "  c: 1 # c\n  b: 2\n", "  b: 2\n  c: 1 # c\n"),
    ("a: 'x'\nb: \"y\"\n", "d.a = \"it's\"; d.b = 'z'", "'x'\nb: \"y\"", "'it''s'\nb: \"z\""),
    ("a:  # none\nb:\n", "d.a = 1; d.b = [1]", "  # none\nb:\n", " 1  # none\nb:\n  - 1\n"),
    ("a: x\n  # note\nb: 1\n", "d.a = 'p\\nq'", "x", '"p\\nq"'),
    ("a:\n- 1\n- 2\nb: 1\n", "d.a = 'x'", "\n- 1\n- 2", " x"),
    ("- 1 # a\n- 1 # b\n- 2 # c\n", "d[1] = 2", "1 # b", "2 # b"),
    ("a: {x: 1, y}\nb: []\n", "d.a.y = 2; d.a.z = {}; d.b.push(1)", "y}\nb: []", "y: 2, z: {}}\nb: [1]"),
    ("a: [\n  1, # one\n  2 # two\n]\n", "d.a.push(3)", "2 # two\n", "2, # two\n  3\n"),
    ('{\n  "a": 1\n}\n', "d.b = ['x']", "1\n", '1,\n  "b": ["x"]\n'),
    ("a: 1\nb: 2\na: 3\n", "d.a = 4", "3", "4"),
    ("a: 1\nb: 2\na: 3\n", "delete d.a", "a: 1\nb: 2\na: 3", "b: 2"),
    ("200: a\n0x10: b\n'c d': e\n", "d[16] = 'x'; d['c d'] = 'z'", "b\n'c d': e", "x\n'c d': z"),
    ("\ufeffé: 1\r\nb: 2", "d.c = {d: 'é'}", "2", "2\r\nc:\r\n  d: é"),
    ("a: 1\rb: 2\r", "d.c = 3", "2\r", "2\rc: 3\r"),
    ("a: 1\nb: 2", "d.b = 'x\\n'", "2", "|\n  x\n"),
    ("a: |\n    x\n\n     y\nb: 1\n", "d.a += 'z\\n'", "y\n", "y\n    z\n"),
    ("a: |\n  x", "d.b = 1", "x", "x\nb: 1"),
    ("%YAML 1.2\n---\na: .nan\nb: 1\n...\n", "d.b++", "b: 1", "b: 2"),
    ("__proto__: {a: 1}\n", "d.__proto__.a = 2", "1", "2"),
    ("a: &x !T\n  b: 1\nc: *x\n", "d.a.b = d.c.b = 2", "1", "2"),
    (SHARED, "d.prod.tries = 5", "host: p\n", "host: p\n  tries: 5\n"),
    (SHARED, "for (const each of Object.values(d)) each.tries = 5", "3", "5"),
    (SHARED, "for (const each of Object.values(d)) each.x = 5", "1}\n", "1}\n  x: 5\n"),
    (SHARED, "d.prod.env = {...d.prod.env, B: 2}", "host: p\n", "host: p\n  env:\n    A: 1\n    B: 2\n"),
    (SHARED, "d.copy = 1", "copy: *base", "copy: 1"),
    ("# nothing\n", "", "", ""),
]  # fmt: skip
YAML_REFUSALS = [
    (STACK, "d => { d.mode = Number('1,5') }", "doc.mode is NaN"),
    (STACK, "d => { d.steps.push({at: new Date('x')}) }", "doc.steps[2].at"),
    (STACK, "d => { d.name = d.nmae }", "doc.name is undefined"),
    (STACK, "d => { delete d.ports[0] }", "doc.ports[0] is undefined"),
    (STACK, "d => { d.name = sleep(1) }", "doc.name is a promise"),
    (STACK, "d => { d.steps.push({d}) }", "is a cycle"),
    (STACK, "d => { d.bucket = {a: 1} }, {tags: 'keep'}", "Line 4 has a tag"),
    (STACK, "d => { d.last = d.steps.shift() }", "in another place, without the comment on line 9"),
    (STACK, "d => ({...d, name: 'x'})", "returned a new value"),
    (STACK, "async d => { d.mode = 1; return {...d, name: 'x'} }", "returned a new value"),
    (STACK, "d => { d = {name: 'x'} }", "assigned to its parameter"),
    (STACK, "async d => { d = await 1 }", "assigned to its parameter"),
    (STACK, "d => { d.steps.forEach(async (s) => { s.n = await 1 }) }", "for...of"),
    (STACK, "{name: 'x'}", "a function"),
    (SHARED, "d => { d.base.tries = 5 }", "doc.prod.tries would not have"),
    (SHARED, "d => { delete d.prod.tries }", "doc.prod.tries is inherited through a merge key"),
    (SHARED, "d => { d.base.more = 1 }", "doc.prod.more would not have"),
    ("py: [3.1, 3.10]\n", "d => { d.py.shift() }", "doc.py[0] and doc.py[1] differ only in a tag or a spelling"),
    (STACK, "d => {}, {tags: true}", '"keep" or "drop"'),
    (SHARED, "d => { d.copy.tries = 5 }", "doc.copy = structuredClone(doc.copy)"),
    (SHARED, "d => { delete d.base }", "aliases"),
    ("a: [1, # one\n  2]\n", "d => { d.a.shift() }", "Line 1"),
    ("a: 1\n---\nb: 2\n", "d => {}", "{all: true}"),
    ("a: 1\n---\nb: 2\n", "d => { d.pop() }, {all: true}", "cannot add, remove"),
    ("# nothing\n", "d => { d.a = 1 }", "no mapping or list"),
    ("plain", "d => 'other'", "no mapping or list"),
]  # fmt: skip
# Each has a text, a function's body, the options, and the edited text.
MARKED_EDITS = [
    (IDS, "d.Ids.pop(); d.Ids.push('sg-123')", "", "Ids:\n  - !Ref A\n  - sg-123\n"),
    (IDS, "d.Ids.shift(); d.Ids.unshift('sg-123')", "", "Ids:\n  - sg-123\n  - !Ref B # about b\n"),
    (IDS, "d.Ids = ['sg-123']", "tags: 'drop'", "Ids:\n  - sg-123\n"),
    (IDS, "d.Ids[1] = 'C'", "tags: 'keep'", IDS.replace("B", "C")),
    ("- a # about a\n- b\n", "d.splice(0, 1, 'c')", "", "- c\n- b\n"),
    ("- a # about a\n- b\n", "d.forEach((x, i) => d[i] = x + 1)", "", "- a1 # about a\n- b1\n"),
    (TAGS, "d.Tags = [{Key: 'team', Value: 'core'}]", "", "Tags:\n  - Key: team\n    Value: core\n"),
    (TAGS, "d.Tags[0] = {Key: 'team', Value: 'core'}", "", "Tags:\n  - Key: team\n    Value: core\n"),
    (TAGS, "d.Tags = d.Tags.map((t) => ({...t, Key: 'b'}))", "", TAGS.replace("Key: a", "Key: b")),
    (TAGS, "d.Tags.push({...d.Tags[0], Key: 'b'})", "", TAGS + "  - Key: b\n    Value: !Ref A\n"),
    (TAGS, "d.Tags.push({Key: 'b', Value: 'A'})", "", TAGS + "  - Key: b\n    Value: A\n"),
    ("a: !Ref A # why\n", "delete d.a; d.b = 'A'", "", "b: A\n"),
    (ROLE, "d.a.Role = 'arn:aws:x'", "tags: 'drop'", "a:\n  Role: arn:aws:x\nb: {}\n"),
    (ROLE, "d.a.Role = {Ref: 'R'}", "tags: 'drop'", "a:\n  Role:\n    Ref: R\nb: {}\n"),
    (ROLE, "d.b.Role = d.a.Role; delete d.a.Role", "", "a: {}\nb: {Role: !GetAtt R.Arn}\n"),
    (ROLE, "d.c = d.a.Role", "copies: 'keep'", ROLE + "c: !GetAtt R.Arn\n"),
    (ROLE, "d.c = d.a.Role", "copies: 'drop'", ROLE + "c: R.Arn\n"),
    ("a: !Ref A\nb: lit\n", "[d.a, d.b] = [d.b, d.a]", "tags: 'drop', copies: 'keep'", "a: lit\nb: !Ref A\n"),
    ("a: [!Ref A, &x !Ref B]\n", "d.a[0] = 1; d.a[1] = 2", "tags: 'drop'", "a: [1, &x 2]\n"),
    ("a: !If\n  - c\n  - d\nb: 1\n", "d.a = ['e']", "tags: 'drop'", "a:\n  - e\nb: 1\n"),
    ("a: !If [c, d]\n", "d.a[1] = 'e'", "", "a: !If [c, e]\n"),
    ("a: !Sub '${A}-1'\n", "d.a = d.a.replace('1', '2')", "", "a: !Sub '${A}-2'\n"),
    ("py: [3.9, 3.10]\n", "d.all = [...d.py, 3.11]", "", "py: [3.9, 3.10]\nall:\n  - 3.9\n  - 3.10\n  - 3.11\n"),
    ("version: 1.0\nn: 2\n", "d.n = 1", "", "version: 1.0\nn: 1\n"),
    ("a: {x: !Ref A}\nb: {x: A}\n", "d.b = d.a", "", "a: {x: !Ref A}\nb:\n  x: !Ref A\n"),
    (NESTED, "d.C = d.B", "", NESTED + NESTED_COPY),
    (NESTED, "d.C = structuredClone(d.B)", "", NESTED + NESTED_COPY),
    (MERGED, "d.z = {...d.w}", "", MERGED + "z:\n  Role: !Ref A\n"),
    (MERGED, "d.w.Role = 'B'", "tags: 'keep'", MERGED + "  Role: !Ref B\n"),
    (MERGED, "d.w.Role = 'B'", "tags: 'drop'", MERGED + "  Role: B\n"),
    ("12345678901234567890: 1\n", "d['12345678901234567890'] = 2n ** 70n", "", f"12345678901234567890: {2**70}\n"),
]
MARKED_REFUSALS = [
    (ROLE, "d.a.Role = 'arn:aws:x'", "doc.a.Role has the tag !GetAtt", "tags"),
    (IDS, "d.Ids = d.Ids.filter((x) => x != 'A').map((x) => x.toLowerCase())", "doc.Ids[0] has the tag !Ref", "tags"),
    ("a: !Ref A\nb: lit\n", "[d.a, d.b] = [d.b, d.a]", "doc.a has the tag !Ref", "tags"),
    ("a: !Split [',', x]\n", "d.a = ['p', 'q']", "doc.a has the tag !Split", "tags"),
    (ROLE, "d.c = {in: d.a}; delete d.a; d.c.in.Role = 'x'", "doc.c.in.Role has the tag !GetAtt", "tags"),
    (ROLE, "d.c = d.a.Role", "doc.c may come from doc.a.Role, which has the tag !GetAtt", "copies"),
    ("a: !Sub '${A}-1'\n", "d.b = d.a.replace('1', '2')", "doc.b may come from doc.a, which has the tag", "copies"),
    (ROLE, "d.c = d.a.Role + '/*'", "doc.c may come from doc.a.Role", "copies"),
    ("py: [3.9, 3.10]\n", "d.last = d.py.at(-1)", "doc.py[1], which has the spelling 3.10", "copies"),
    (ROLE, "d.b = YAML.parse(inputs.text).a", "doc.b.Role may come from the parsed doc.a.Role", "copies"),
]

SHEET = '\ufeffStock;;\r\n\r\nn;phone;note\r\n1;+44 20;"first"\r\n;;\r\n2;;  indented \r\n3'
CSV_EDITS = [
    (SHEET, "", "", ""),
    (SHEET, "r[0].n = 1; r[1] = {...r[1]}", "", ""),
    (SHEET, "r[1].n = '=1+1'", "\n2", "\n'=1+1"),
    (SHEET, "r[0].note = 'x'; r[0].n = 2n ** 64n", '1;+44 20;"first"', f'{2**64};+44 20;"x"'),
    (SHEET, "r[1].note = 'x'; r[1].phone = '1,5'", ";;  indented ", ";1,5;  x "),
    (SHEET, "r[0].phone = '-5%'", "+44 20", "-5%"),
    (SHEET, "r[0].phone = null", "+44 20", ""),
    (SHEET, "r[2].phone = 'a;b'", "\n3", '\n3;"a;b"'),
    (SHEET, "r.push({note: 'x', n: 4})", "\n3", "\n3\r\n4;;x"),
    (SHEET, "r.unshift({n: 0})", "note\r\n", "note\r\n0;;\r\n"),
    (SHEET, "r.splice(1, 1)", "2;;  indented \r\n", ""),
    (SHEET, "r.pop()", "\r\n3", ""),
    (SHEET, "r.reverse()", '1;+44 20;"first"\r\n;;\r\n2;;  indented \r\n3',
     '3\r\n;;\r\n2;;  indented \r\n1;+44 20;"first"'),
    (SHEET, "for (const x of r) { x.tel = x.phone; delete x.phone }", "phone", "tel"),
    ("a,b\n+1 2, x\n", "r[0].c = '@y'", "b\n+1 2, x", "b,c\n+1 2, x,'@y"),
    ("a,b,c\n1, x,3\n4,5,6\n", "for (const x of r) delete x.a", "a,b,c\n1, x,3\n4,5", "b,c\n x,3\n5"),
    ("a,b\n1,2\n3,4\n", "delete r[0].b", "1,2", "1,"),
    ("a,b\n1,-x\n3,4\n", "r.forEach((x, i) => r[i] = {b: x.b, n: i, a: x.a})",
     "a,b\n1,-x\n3,4", "b,n,a\n-x,0,1\n4,1,3"),
    ("item,2024,2023\nx,1,2\n", "r[0][2025] = 3", "3\nx,1,2", "3,2025\nx,1,2,3"),
    ("a,b,\n1,2,\n", "r[0].c = 3", "b,\n1,2,", "b,c,\n1,2,3,"),
    (",a,a\n0,1,2\n", "r[0].column_1 = 7; r[0].a_2 = 8", "0,1,2", "7,1,8"),
    ('"a","b"\n"1","2"\n', "r.push({a: 3, b: 4})", '"2"\n', '"2"\n"3","4"\n'),
    ("a,b\n1,2\n", "r.length = 0", "1,2\n", ""),
    ("a,b", "r.push({b: 1})", "b", "b\n,1"),
    ("", "r.push({a: 1})", "", "a\n1\n"),
    ("sep=|\na|b\n1|2\n", "r[0].b = 'x'", "2", "x"),
    ("```csv\na,b\n1,2\n```\n", "r.push({a: 3})", "2\n", "2\n3,\n"),
    ('a,b\r\n1,"x\r\ny"\r\n', "r[0].a = 2", "1", "2"),
]  # fmt: skip
CSV_REFUSALS = [
    ("r => { r[0].n *= 'x' }", "rows[0].n is NaN"),
    ("r => { r[0].n = r[0].N }", "rows[0].n is undefined"),
    ("r => { r[0].n = new Date('x') }", "rows[0].n"),
    ("r => { r[0].n = sleep(1) }", "rows[0].n is a promise"),
    ("r => { delete r[1] }", "rows[1] is undefined"),
    ("r => { r.push(['4']) }", "rows[3] is an array"),
    ("r => { r[2].n = '' }", "rows[2] has only empty cells"),
    ("r => r.filter((x) => x.n > 1)", "returned a new value"),
    ("r => r.filter((x) => x.n > 9)", "returned a new value"),
    ("r => { r[0].n = 5; return r.slice(0, 2) }", "returned a new value"),
    ("r => r.map((x) => ({...x, more: 1}))", "returned a new value"),
    ("r => { r = r.slice(1) }", "assigned to its parameter"),
    ("r => r.map(async (x) => { x.n = await 1 })", "for...of"),
    ("r => {}, {columns: []}", "and not columns"),
]


@pytest.mark.parametrize(("text", "body", "old", "new"), YAML_EDITS, ids=range(len(YAML_EDITS)))
def test_editing_yaml_alters_only_what_was_changed(agent, text, body, old, new):
    assert old in text
    edited = agent.value(f"return YAML.edit(inputs.text, (d) => {{ {body} }})", inputs={"text": text})
    assert edited == text.replace(old, new, 1)


@pytest.mark.parametrize(("text", "change", "cause"), YAML_REFUSALS, ids=range(len(YAML_REFUSALS)))
def test_a_yaml_edit_that_cannot_be_kept_is_refused(agent, text, change, cause):
    assert cause in agent.error(f"await YAML.edit(inputs.text, {change})", inputs={"text": text})["message"]


@pytest.mark.parametrize(("text", "body", "options", "edited"), MARKED_EDITS, ids=range(len(MARKED_EDITS)))
def test_a_tag_or_a_spelling_goes_with_its_value_and_with_no_other(agent, text, body, options, edited):
    code = f"return YAML.edit(inputs.text, (d) => {{ {body} }}, {{{options}}})"
    assert agent.value(code, inputs={"text": text}) == edited


@pytest.mark.parametrize(("text", "body", "cause", "option"), MARKED_REFUSALS, ids=range(len(MARKED_REFUSALS)))
def test_a_tag_or_a_spelling_in_doubt_is_refused_with_the_option_that_settles_it(agent, text, body, cause, option):
    message = agent.error(f"YAML.edit(inputs.text, (d) => {{ {body} }})", inputs={"text": text})["message"]
    assert cause in message and f'{{{option}: "keep"}}' in message and f'{{{option}: "drop"}}' in message


@pytest.mark.parametrize("edit", [r"CSV.edit('a\n1\n', ", r"YAML.edit('- a: 1\n', "])
@pytest.mark.parametrize(
    "change",
    [
        "(r) => { r.forEach(fill) }",
        "(r) => { for (const x of r) fill(x) }",
        "(r) => { tools.local.read().then((v) => r[0].a = 2).catch(() => {}) }",
        "(r) => { tools.local.read().then(() => r.push({a: 2})) }",
        "async (r) => { tools.local.read().then(() => delete r[0].a) }",
    ],
)
def test_a_change_that_comes_after_the_edit_fails_the_run(agent, edit, change):
    code = f"async function fill(x) {{ x.a = await sleep(1) }} return await {edit}{change})"
    assert "await in a for...of loop" in agent.error(code)["message"]


def test_what_an_editor_gave_can_still_be_read_afterwards(agent):
    code = r"""let rows, doc;
        CSV.edit('a\n1\n2\n', (r) => { rows = r.splice(0, 1) });
        YAML.edit('a: [1]\n', (d) => { doc = d; d.same = d.a === d.a && [d.a].includes(d.a) });
        return [rows, doc, structuredClone(doc), JSON.stringify(doc)]"""
    doc = {"a": [1], "same": True}
    assert agent.value(code) == [[{"a": "1"}], doc, doc, '{"a":[1],"same":true}']


def test_several_documents_are_edited_together(agent):
    text = "# one\na: 1\n---\n# empty\n---\nb: 010\nc: 2\n"
    code = "return YAML.edit(inputs.text, (docs) => { docs[1].c = 3 }, {all: true})"
    assert agent.value(code, inputs={"text": text}) == text.replace("2", "3")


def test_yaml_is_edited_at_the_deepest_level_that_is_read(agent):
    code = "return YAML.edit('- '.repeat(190) + 'a', (d) => { while (d[0] !== 'a') d = d[0]; d[0] = 'b' })"
    assert agent.value(code) == "- " * 190 + "b"


@pytest.mark.parametrize(("text", "body", "old", "new"), CSV_EDITS, ids=range(len(CSV_EDITS)))
def test_editing_csv_alters_only_what_was_changed(agent, text, body, old, new):
    assert old in text
    edited = agent.value(f"return CSV.edit(inputs.text, (r) => {{ {body} }})", inputs={"text": text})
    assert edited == text.replace(old, new, 1)


@pytest.mark.parametrize(("change", "cause"), CSV_REFUSALS, ids=range(len(CSV_REFUSALS)))
def test_a_csv_edit_that_cannot_be_kept_is_refused(agent, change, cause):
    assert cause in agent.error(f"CSV.edit(inputs.text, {change})", inputs={"text": SHEET})["message"]


def test_csv_is_edited_with_the_options_of_parse(agent):
    code = """const options = {header: false, skip: 1, delimiter: ':'};
        return CSV.edit(inputs.text, (rows) => { rows[0].splice(1, 0, '=x'); rows.push([5, 6]) }, options)"""
    assert agent.value(code, inputs={"text": "a,b\n1:+2 3\n"}) == "a,b\n1:'=x:+2 3\n5:6\n"


@pytest.mark.parametrize(
    ("change", "rows"),
    [
        ("r => r[0].a = 3", "3\n2\n"),
        ("r => r[0] = {a: 3}", "3\n2\n"),
        ("r => r.splice(0, 1)", "2\n"),
        ("r => r.splice(0, r.length, ...r.filter((x) => x.a > 1))", "2\n"),
        ("r => r.pop()", "1\n"),
        ("r => r.reverse()", "2\n1\n"),
        ("r => r.map((x) => x.a++)", "2\n3\n"),
        ("r => r.map((x) => Object.assign(x, {a: 0}))", "0\n0\n"),
        ("async r => { await sleep(1); r[0].a = 3 }", "3\n2\n"),
    ],
)
def test_what_a_function_returns_in_passing_does_no_harm(agent, change, rows):
    assert agent.value(f"return await CSV.edit('a\\n1\\n2\\n', {change})") == f"a\n{rows}"


@pytest.mark.parametrize(
    ("line", "loss"),
    [
        ("b: 1  # why", "the comment on line 2"),
        ("b: [!Ref Logs]", "the tag !Ref on line 2"),
        ("a: 2", "the repeated key a on line 2"),
        *((f"b: {each}", f"the spelling {each} ") for each in ("0644", "3.10", "1.0", "1e3", "0x1F", "yes")),
        ("b: 2024-01-31", "the spelling 2024-01-31 "),
    ],
)
def test_yaml_that_would_be_damaged_is_not_written_back(agent, line, loss):
    code = "const doc = YAML.parse(inputs.text); return YAML.stringify({...doc, c: 1}, inputs.options)"
    message = agent.error(code, inputs={"text": f"a: 1\n{line}\n"})["message"]
    assert loss in message and "YAML.edit" in message
    assert agent.value(code, inputs={"text": f"a: 1\n{line}\n", "options": {"plain": True}}).endswith("c: 1\n")


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("on: push\nurl: 'a #b !c'\nrun: |\n  # x\nv: [1.2.3, 0.5, -7, 500m, '010', ~, null, --x]\nnone:\n", "docs[0]"),
        ("a: &x [1]\nb: *x\n", "docs[0]"),
        (STACK, "{name: docs[0].name, total: 2}"),
        (STACK, "{mode: 644, python: 3.1, steps: docs[0].steps.map((step) => step.name)}"),
        (DEPLOYMENT, "{apiVersion: 'v1', kind: 'ConfigMap', metadata: {name: 'z'}, data: {a: 'b'}}"),
        (DEPLOYMENT, "{apiVersion: 'v1', kind: 'Service', metadata: docs[0].metadata, spec: {type: 'NodePort'}}"),
        ("a: 1\n---\nb: 1 # why\n", "docs[0]"),
        ("- {a: 1, b: 2, c: 3} # why\n", "docs[0].map(({a}) => ({a}))"),
    ],
)
def test_other_yaml_is_written_without_a_stop(agent, text, value):
    assert agent.value(
        f"const docs = YAML.parseAll(inputs.text); return YAML.stringify({value})", inputs={"text": text}
    )


@pytest.mark.parametrize(
    ("text", "value", "loss"),
    [
        (DEPLOYMENT, "{...doc, replicas: 3}", "the comment"),
        (DEPLOYMENT, "{...doc, kind: 'StatefulSet'}", "the comment"),
        (DEPLOYMENT, "{...doc, spec: {}}", "the comment"),
        (DEPLOYMENT, "Object.assign(structuredClone(doc), {metadata: {name: 'b'}})", "the comment"),
        ("replicas: 2 # why\n", "{...doc, replicas: 3}", "the comment"),
        (ROLE, "doc.a", "the tag !GetAtt of the parsed doc.a.Role"),
        (ROLE, "{copy: structuredClone(doc.a)}", "the tag !GetAtt"),
        (IDS, "doc.Ids", "the tag !Ref of the parsed doc.Ids[0]"),
        (STACK, "doc.steps[1]", "the spelling 0755"),
    ],
)
def test_a_changed_copy_or_a_part_that_would_be_damaged_is_not_written(agent, text, value, loss):
    code = f"const doc = YAML.parse(inputs.text); YAML.stringify({value})"
    assert loss in agent.error(code, inputs={"text": text})["message"]


def test_a_list_and_a_text_that_is_no_longer_held_are_guarded_too(agent):
    assert "the comment" in agent.error("YAML.stringify([...YAML.parse('- a: 1 # why'), {a: 2}])")["message"]
    code = "const doc = YAML.parse('a: 1 # why'); YAML.parse('b: ' + 'x'.repeat(2 ** 22)); YAML.stringify(doc)"
    assert "YAML.edit" in agent.error(code)["message"]


# In the generated documents, each node knows its own text. So the bytes around an edit are known without an editor.
SPELLINGS = ["0644", "3.10", "'a # b'", '"é\\t"', "~", "a b", "True"]
NEW_SCALARS = [7, -0.5, None, "", "no", "x: y", "a, b]", " é😀", "a\nb\n", "a\n b", "#"]
NEW_VALUES = [*NEW_SCALARS, [], {}, [1, [2]], {"p": {"q": "r\ns"}}]
APPLY = """return inputs.cases.map(({text, path, action, value}) => {
    let wanted;
    const edited = YAML.edit(text, (doc) => {
        const holder = path.slice(0, -1).reduce((each, step) => each[step], doc), step = path.at(-1);
        const isList = Array.isArray(holder);
        if (action === 'set') holder[step] = value;
        if (action === 'remove') isList ? holder.splice(step, 1) : delete holder[step];
        if (action === 'add') isList ? holder.splice(step + 1, 0, value) : holder.added = value;
        if (action === 'move') isList ? holder.reverse() : (holder.renamed = holder[step], delete holder[step]);
        wanted = structuredClone(doc);
    });
    return {edited, wanted, parsed: YAML.parse(edited)};
})"""


class Document:
    def __init__(self, chance):
        self.chance, self.text, self.spans = chance, "", {}
        self.line_end = chance.choice(["\n", "\r\n"])
        self.text = chance.choice(["", "\ufeff", f"# top{self.line_end}---{self.line_end}"])
        self.block((), 0, is_list=chance.random() < 0.3, is_compact=False)

    def end_line(self):
        self.text += self.chance.choice(["", "", f"  # c{len(self.text)}"]) + self.line_end

    def block(self, path, column, *, is_list, is_compact):
        for index in range(self.chance.randint(1, 3)):
            if index or not is_compact:
                self.text += self.chance.choice(["", "", self.line_end, f"{' ' * column}# above{self.line_end}"])
            start = len(self.text)
            self.text += ("" if is_compact and not index else " " * column) + ("-" if is_list else f"k{index}:")
            step = index if is_list else f"k{index}"
            self.value((*path, step), column, is_item=is_list)
            self.spans[(*path, step)] = start, len(self.text)

    def value(self, path, column, *, is_item):
        kind = self.chance.choice(["scalar", "scalar", "lines", "empty", "flow", *["block"] * (8 - 2 * len(path))])
        is_list = self.chance.random() < 0.5
        if kind == "block" and is_item and self.chance.random() < 0.7:
            self.text += " "
            return self.block(path, column + 2, is_list=is_list, is_compact=True)
        self.text += self.chance.choice(["", "", "", f" &a{len(self.text)}"])
        if kind in ("scalar", "flow"):
            self.text += " "
            self.flow(path, 0 if kind == "scalar" else 2)
        self.text += self.chance.choice([" |", " >-"]) if kind == "lines" else ""
        self.end_line()
        if kind == "lines":
            self.text += "".join(f"{' ' * column}  {line}{self.line_end}" for line in ("- one", "# two"))
        if kind == "block":
            indent = self.chance.choice([2, 4, 0 if is_list and not is_item else 1])
            self.block(path, column + indent, is_list=is_list, is_compact=False)
        return None

    def flow(self, path, levels):
        if not levels:
            self.text += self.chance.choice(SPELLINGS)
            return
        is_list, padding = self.chance.random() < 0.5, self.chance.choice(["", " "])
        self.text += ("[" if is_list else "{") + padding
        for index in range(self.chance.randint(0, 3)):
            self.text += ", " if index else ""
            start, step = len(self.text), index if is_list else f"k{index}"
            self.text += "" if is_list else f"{step}: "
            self.flow((*path, step), self.chance.randrange(levels))
            self.spans[(*path, step)] = start, len(self.text)
        self.text += padding + ("]" if is_list else "}")


def yaml_case(chance):
    document = Document(chance)
    path, action = chance.choice(list(document.spans)), chance.choice(["set", "set", "remove", "add", "move"])
    return document, {"text": document.text, "path": path, "action": action, "value": chance.choice(NEW_VALUES)}


def is_one_insertion(shorter, longer):
    same = next((at for at, (a, b) in enumerate(zip(shorter, longer, strict=False)) if a != b), len(shorter))
    return longer.endswith(shorter[same:]) and len(longer) >= len(shorter)


@pytest.mark.parametrize("seed", range(4))
def test_a_generated_yaml_edit_gives_the_wanted_value_and_keeps_the_other_bytes(agent, seed):
    chance = random.Random(seed)
    for _ in range(10):
        documents, cases = zip(*(yaml_case(chance) for _ in range(10)), strict=True)
        results = agent.value(APPLY, inputs={"cases": json.loads(json.dumps(cases))})
        for document, case, result in zip(documents, cases, results, strict=True):
            check_yaml_edit(document, case, result)


def check_yaml_edit(document, case, result):
    text, edited, path = case["text"], result["edited"], case["path"]
    assert result["parsed"] == result["wanted"], case
    assert "\n" not in edited.replace(document.line_end, ""), case
    start, end = document.spans[path]
    is_last_one = sum(other[:-1] == path[:-1] for other in document.spans) == 1
    if case["action"] == "set":
        assert edited.startswith(text[:start]) and edited.endswith(text[end:]), case
    elif case["action"] == "add":
        assert is_one_insertion(text, edited), case
    elif case["action"] == "move" and isinstance(path[-1], str):
        assert edited == text[:start] + text[start:].replace(path[-1], "renamed", 1), case
    elif case["action"] == "move":
        assert sorted("".join(edited.split())) == sorted("".join(text.split())), case
    elif not is_last_one:
        assert is_one_insertion(edited, text) and len(text) - len(edited) <= end - start + 2 * len(path) + 12, case


CSV_CELLS = {
    "x": "x",
    " y ": "y",
    '"z"': "z",
    "": "",
    "+44 20": "+44 20",
    "007": "007",
    '"a""|;,\tb"': 'a"|;,\tb',
    '"p\nq"': "p\nq",
}
NEW_CELLS = {"é": "é", "=1+1": "'=1+1", "-5": "-5", 'a"b': 'a"b', "a,;|\tb": "a,;|\tb", "a\nb": "a\nb"}


@pytest.mark.parametrize("seed", range(4))
def test_generated_csv_edits_give_the_wanted_rows_and_keep_the_other_bytes(agent, seed):
    chance, cases, expected = random.Random(seed), [], []
    for _ in range(40):
        delimiter, line_end = chance.choice(",;\t|"), chance.choice(["\n", "\r\n"])
        top = chance.choice(["", "\ufeff", f"Title{line_end}{line_end}", f"sep={delimiter}{line_end}"])
        rows = [[f"r{n}", *chance.choices(list(CSV_CELLS), k=2)] for n in range(chance.randint(1, 6))]
        order = chance.sample(range(len(rows)), chance.randint(1, len(rows)))
        column, cell, ending = chance.choice([1, 2]), chance.choice(list(NEW_CELLS)), chance.choice(["", line_end])
        lines = [delimiter.join(row) for row in [["id", "a", "b"], *rows]]
        text = top + line_end.join(lines) + ending
        cases.append(
            {"text": text, "order": order, "name": "_ab"[column], "cell": cell, "copies": chance.random() < 0.5}
        )
        *others, last = (rows[index] for index in order)
        before = top + "".join(delimiter.join(row) + line_end for row in [["id", "a", "b"], *others])
        before += "".join(each + delimiter for each in last[:column])
        after = "".join(delimiter + each for each in last[column + 1 :]) + ending
        values = [[CSV_CELLS.get(each, each) for each in rows[index]] for index in order]
        values[-1][column] = NEW_CELLS[cell]
        expected.append((before, after, delimiter, values))
    code = """return inputs.cases.map(({text, order, name, cell, copies}) => {
        const edited = CSV.edit(text, (rows) => {
            rows.splice(0, rows.length, ...order.map((index) => copies ? {...rows[index]} : rows[index]));
            rows.at(-1)[name] = cell;
        });
        return [edited, CSV.parse(edited).map(Object.values)];
    })"""
    results = agent.value(code, inputs={"cases": cases})
    for (edited, parsed), (before, after, delimiter, values), case in zip(results, expected, cases, strict=True):
        assert edited.startswith(before) and edited.endswith(after) and parsed == values, case
        ((cell,),) = csv.reader(
            io.StringIO(edited[len(before) : len(edited) - len(after)].strip()), delimiter=delimiter
        )
        assert cell == NEW_CELLS[case["cell"]]
