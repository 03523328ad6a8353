"""Heavy work is done in steps, between which other runs go on. It must give what the work in one step gives."""

import asyncio
import json
import threading
from unittest import mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from callsheet.envelope import blocks
from callsheet.records import record
from callsheet.runs import fan_out, program_pass
from callsheet.store import sqlite_documents
from callsheet.store.base import Change
from callsheet.store.sqlite import SqliteStore
from callsheet_connectors import error_data, heavy_replies, heavy_results, replies, turns
from callsheet_connectors.jsontext import decode_result
from callsheet_connectors.large_json import LARGE_BYTES, Unparsed
from callsheet_connectors.mcp import values
from callsheet_connectors.outcomes import Reply
from callsheet_sandbox import json_in_steps
from tests.kit.faults import calls_to

PAD = "x" * LARGE_BYTES
HEAVY_ROWS = 45_000  # about 5 MB
VALUES = st.recursive(
    st.none() | st.text() | st.integers() | st.floats(allow_nan=False, allow_infinity=False),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=8,
)


def as_texts(*texts):
    return {"content": [{"type": "text", "text": text} for text in texts]}


def counted_pauses(monkeypatch, module):
    pauses = []

    async def pause():
        pauses.append(None)

    monkeypatch.setattr(module, "let_others_go", pause)
    return pauses


RESULTS = {
    "JSON": as_texts(f' ["é{PAD}"]'),
    "nearly JSON": as_texts(f'["{PAD}",]'),
    "NaN": as_texts(f'["{PAD}", NaN]'),
    "a JSON string": as_texts(f'"{PAD}"'),
    "a lone surrogate": as_texts(f'["\ud800{PAD}"]'),
    "as deep as may be": as_texts("[" * 200 + f'"{PAD}"' + "]" * 200),
    "too deep": as_texts("[" * 201 + f'"{PAD}"' + "]" * 201),
    "two blocks": as_texts(f'["{PAD}"]', "[1]"),
    "many blocks": as_texts(f'["{PAD}"]', *["{}"] * 500),
    "a document over several blocks": as_texts(f'["{PAD}",', "1]"),
    "a block that is too deep for a list": as_texts(f'["{PAD}"]', "[" * 200 + "]" * 200),
    "an image too": {"content": [*as_texts(f'["{PAD}"]')["content"], {"type": "image", "data": "AA=="}]},
    "structured": as_texts("[1]") | {"structuredContent": Unparsed(f'{{"a":"{PAD}"}}')},
    "structured and too deep": {"structuredContent": Unparsed("[" * 201 + f'"{PAD}"' + "]" * 201)},
    "structured and small": as_texts(f'["{PAD}"]') | {"structuredContent": {"a": 1}},
}


@pytest.mark.parametrize("name", RESULTS)
def test_a_heavy_reply_gets_its_ordinary_value_in_steps_and_only_once(name, monkeypatch):
    reply, pauses = Reply(RESULTS[name], len(PAD)), counted_pauses(monkeypatch, heavy_replies)
    ordinary, prepared = replies.value_json(reply), asyncio.run(heavy_replies.with_value(reply))
    monkeypatch.delattr(values, "value_json")
    assert replies.value_json(prepared) == ordinary and len(pauses) >= 2


def test_a_large_raw_result_is_too_deep_only_by_its_structure():
    brackets, deep = as_texts("[" * 300 + PAD), json.loads("[" * 201 + "]" * 201)
    assert json.loads(replies.raw_json(Reply(brackets, len(PAD)))) == brackets
    brackets["content"][0]["_meta"] = deep
    assert replies.raw_json(Reply(brackets, len(PAD))).code == "result_too_large"


def masking(text):
    return text.replace('se"cré\nt', "[redacted]")


@settings(max_examples=100)
@given(VALUES, st.integers(0, 60), st.booleans())
def test_json_is_redacted_as_text_just_as_it_is_as_a_value(value, offset, is_ascii):
    text = "\\" * offset + 'se"cré\nt' + "😀" * 70 + 'se"cré\nt'
    whole = [value, {text: [text, value]}]
    with mock.patch.multiple(error_data, _PIECE_CHARACTERS=20, _LONGEST_SECRET=8):
        pieces = list(error_data.redacted_json(json.dumps(whole, ensure_ascii=is_ascii), masking))
    assert json.loads("".join(pieces)) == error_data.redacted(whole, masking)
    assert not any("😀" * 50 in piece for piece in pieces)


@pytest.mark.parametrize("http", [False, True])
def test_a_heavy_error_is_redacted_live_and_replayed_and_many_blocks_are_a_list(stage, open_agent, http):
    secret = {"headers" if http else "env": {"KEY": "T0PSECRET-key"}}
    agent = open_agent({"s": stage.server(http=http, diary=False).entry | secret})
    code = f"""const rows = Array({HEAVY_ROWS}).fill({{said: "T0PSECRET-key", pad: "x".repeat(80)}});
        const error = await tools.s.read.raw({{result: {{isError: true, content: [], structuredContent: {{rows}}}}}});
        const content = rows.map((row, i) => ({{type: "text", text: JSON.stringify({{i, pad: row.pad}})}}));
        const list = await tools.s.read({{result: {{content}}}});
        const seen = [...new Set(error.structuredContent.rows.map((row) => row.said)), list.length, list.at(-1).i];
        await tools.s.write({{seen}});"""
    failed = agent.run(code + "throw 1")
    resumed = agent.run(code + "return seen", resume=failed["run"])
    assert (resumed["value"], resumed["writes"]) == (["[redacted]", HEAVY_ROWS, HEAVY_ROWS - 1], {"replayed": 1})


def test_a_large_planned_write_has_its_stand_ins_filled(open_agent, server):
    agent = open_agent({"s": server})
    code = """const made = await tools.s.write({n: 7});
        const row = {parent: made.n, absent: made.absent, list: [made.absent], [`of ${made.n}`]: `#${made.n}`};
        await tools.s.write({rows: 1, x: Array(5000).fill(row)})"""
    planned = agent.run(code, read_only=True, plan=True)
    applied = agent.run("", resume=planned["run"])
    assert applied.get("writes") == {"applied": 2}, applied.get("error")
    assert server.written[1]["x"] == [{"parent": 7, "list": [None], "of 7": "#7"}] * 5000


@pytest.mark.parametrize(
    "result",
    [
        as_texts(f"\ud800{PAD}"),
        as_texts(*["x" * 3_000] * 200),
        as_texts("[1]") | {"structuredContent": {"a": PAD}},
        {"structuredContent": {"a": PAD}, "isError": True},
        {"content": [PAD, None]},
        {"status": 200, "content": f'["é{PAD}"]'},
    ],
)
def test_an_odd_result_is_decoded_in_steps_as_it_is_at_once(result):
    text = json.dumps(result)
    assert asyncio.run(heavy_results.decode_in_steps(text)) == decode_result(text)


def test_a_very_large_planned_write_is_shortened_in_the_envelope(open_agent, server):
    code = f"await tools.s.write({{first: 1, x: Array({HEAVY_ROWS}).fill('x'.repeat(100))}})"
    [call] = open_agent({"s": server}).run(code, read_only=True, plan=True)["plan"]["calls"]
    assert call["args"]["first"] == 1 and len(json.dumps(call)) < 4_000


def test_only_the_first_of_very_many_returned_images_are_tried():
    images = [{"type": "image", "data": f"{number:04}", "mimeType": "image/png"} for number in range(2_000)]
    with mock.patch.object(blocks, "_fault_of", wraps=blocks._fault_of) as tried:
        asyncio.run((lifter := blocks.Blocks()).lift([1] * 40_000 + images))
    assert (tried.call_count, len(lifter.all), lifter.refusal.code) == (1_000, 32, "budget_exceeded")
    assert images[0]["data"] == "[block 1, after this envelope]" and images[32]["data"] == "0032"


def parsed_in_steps(text, window):
    with mock.patch.multiple(json_in_steps, _WINDOW=window, _PAUSE_S=0):
        return asyncio.run(json_in_steps.SteppingParser().parse(text))


@settings(max_examples=200)
@given(VALUES, st.integers(48, 80), st.booleans())
def test_a_report_is_parsed_in_steps_as_it_is_at_once(value, window, is_ascii):
    awkward = '\\\\\\"😀😀\n\x01\\u0041' * 9
    whole = [value, {awkward: [value] * 9, "": awkward}, [[value] * 9], -1.5e-300, "\\" * 99]
    assert parsed_in_steps(json.dumps(whole, separators=(",", ":"), ensure_ascii=is_ascii), window) == whole


@pytest.mark.parametrize(
    "text",
    [
        "[P,]",
        "[P",
        "[P}",
        "[P:1]",
        "[P,NaN]",
        "[P],1",
        "{P}",
        "{P,1}",
        "{P:1:2}",
        "{1:P}",
        "{P:1,}",
        "[P,1.]",
        "P1",
        "[,P]",
    ],
)
def test_what_is_not_json_is_refused_in_steps_too(text):
    with pytest.raises(ValueError):
        parsed_in_steps(text.replace("P", f'"{"x" * 99}"'), 48)


def test_others_go_on_while_a_large_report_is_parsed(monkeypatch):
    monkeypatch.setattr(json_in_steps, "_STRETCH_S", 0)
    monkeypatch.setattr(json_in_steps, "_PAUSE_S", 0)

    async def turns_during(text):
        parsing, count = asyncio.create_task(json_in_steps.SteppingParser().parse(text)), 0
        while not parsing.done():
            count += await asyncio.sleep(0, 1)
        return count

    for value in ([[1]] * 300_000, {"text": "a\n" * 400_000}):
        assert asyncio.run(turns_during(json.dumps(value, separators=(",", ":")))) > 15


def test_a_large_fan_out_begins_in_slices_keeps_its_order_and_is_replayed(open_agent, server, monkeypatch):
    monkeypatch.setattr(fan_out, "_CALLS_PER_PAUSE", 4)
    while_taken_in, while_begun = counted_pauses(monkeypatch, program_pass), counted_pauses(monkeypatch, fan_out)
    writer = open_agent({"s": server}, limits={"maxConcurrentCalls": 1})
    code = "await Promise.all(Array.from({length: inputs.n}, (_, i) => tools.s.write({i})));"
    failed = writer.run(code + "throw 1", inputs={"n": 10})
    assert len(while_taken_in) == len(while_begun) == 3
    resumed = writer.run(code, inputs={"n": 30}, resume=failed["run"])
    assert resumed["writes"] == {"replayed": 10, "applied": 20} and server.written == [{"i": i} for i in range(30)]


@pytest.mark.parametrize(
    ("last", "policy", "slices"),
    [("read", {}, 3), ("write", {}, 0), ("typed", {"ask": ["s.typed"]}, 0), ("unknown", {}, 0)],
)
def test_only_a_fan_out_of_plain_reads_begins_in_small_slices(open_agent, server, monkeypatch, last, policy, slices):
    events, event_of = set(), fan_out.FanOut.event_of
    monkeypatch.setattr(fan_out.FanOut, "event_of", lambda *args: events.add(event_of(*args)) or event_of(*args))
    code = """await tools.s.read();
        const reads = Array.from({length: 24}, (_, i) => tools.s.read({i}));
        tools.s[inputs.last]({title: "last"}).catch(() => {});
        return (await Promise.all(reads)).map((each) => each.i)"""
    envelope = open_agent({"s": server}, policy=policy).run(code, inputs={"last": last})
    assert len(events - {None}) == slices
    assert envelope["error"]["code"] == "approval_required" if policy else envelope["value"] == list(range(24))


def test_a_long_record_is_stored_and_read_in_steps_and_replayed_whole(open_agent, server, monkeypatch):
    monkeypatch.setattr(turns, "_LONG_STEP_S", 0)
    for module in (turns, record):
        monkeypatch.setattr(module, "ITEMS_PER_STEP", 3)
    pauses, writer = counted_pauses(monkeypatch, turns), open_agent({"s": server})
    code = """const read = await Promise.all(Array.from({length: 10}, (_, i) => tools.s.read({i})));
        await tools.s.write({sum: read.reduce((sum, each) => sum + each.i, 0)});"""
    failed = writer.run(code + "throw 1")
    pauses_while_storing = len(pauses)
    resumed = writer.run(code + "return read.length", resume=failed["run"])
    assert 0 < pauses_while_storing < len(pauses)
    assert (resumed["value"], resumed["writes"]) == (10, {"replayed": 1})
    assert server.written == [{"sum": 45}] and len(server.events("called")) == 11


def test_a_record_is_read_off_the_event_loop(tmp_path, monkeypatch):
    threads, read = [], sqlite_documents.read
    monkeypatch.setattr(sqlite_documents, "read", lambda *args: threads.append(threading.get_ident()) or read(*args))

    async def store_and_read():
        store = SqliteStore(tmp_path, 10)
        try:
            await store.commit([Change("record", "run", {"head": "1"}, 60)])
            return await store.read("record", "run")
        finally:
            await store.close()

    assert asyncio.run(store_and_read()) == {"head": "1"} and threading.get_ident() not in threads


def test_heavy_results_and_large_arguments_are_replayed(writer, server):
    code = """const [rows, same] = await Promise.all([tools.s.read(inputs), tools.s.read.raw(inputs)]);
        await tools.s.write({ids: rows.map((row) => row.id + 1e6), blocks: same.content.length});"""
    failed = writer.run(code + "throw 1", inputs={"rows": HEAVY_ROWS})
    resumed = writer.run(code + "return rows.at(-1).id", resume=failed["run"])
    assert (resumed["value"], resumed["writes"]) == (HEAVY_ROWS - 1, {"replayed": 1})
    assert [len(args["ids"]) for args in server.written] == [HEAVY_ROWS] and calls_to(server, "read") == 2
