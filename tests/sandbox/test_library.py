"""The guest's helpers."""

from pathlib import Path

import pytest

from tests.kit.agent import warning_codes
from tests.sandbox.node import answers_of_node

AS_IN_NODE = Path(__file__).with_name("as_in_node.js").read_text("utf-8").split("// ---\n")
IMAGE = {"type": "image", "data": "aGk=", "mimeType": "image/png"}


@pytest.mark.parametrize("code", AS_IN_NODE, ids=range(len(AS_IN_NODE)))
def test_a_helper_answers_as_in_node(agent, code):
    (expected,) = answers_of_node([code])
    envelope = agent.run(code)
    assert (envelope.get("value", envelope), envelope.get("logs", [])) == (expected["value"], expected["logs"])


def test_the_clock_moves_only_when_something_arrives(agent):
    code = """const times = () => [Date.now(), +new Date(), Temporal.Now.instant().epochMilliseconds];
        const first = times(); for (let i = 0; i < 5e6; i++); const second = times();
        await sleep(25); return [new Set([...first, ...second]).size, Date.now() - first[0] >= 25,
        performance.now() >= 25]"""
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


def test_a_returned_image_counts_towards_the_value_only_as_its_note(agent):
    envelope = agent.run("return [{...inputs, data: 'aGk='.padStart(100000, 'A')}, 7]", inputs=IMAGE)
    assert envelope["value"][1] == 7 and "handle" not in envelope and len(agent.result.blocks[0]["data"]) == 100_000


def test_a_long_list_with_an_image_in_it_is_shortened_and_kept_whole(agent):
    envelope = agent.run("return [inputs, ...Array(5000).fill({mimeType: 'text/plain'})]", inputs=IMAGE)
    assert agent.result.blocks == [IMAGE] and "more items" in envelope["value"][-1]
    assert agent.value("return (await results.get(inputs.h)).length", inputs={"h": envelope["handle"]}) == 5001


def test_a_block_that_is_far_too_large_is_refused_and_spends_no_room(agent):
    code = "const e = await emit({type: 'text', text: 'x'.repeat(5e6)}).catch((e) => e); await emit(inputs); return e"
    assert agent.value(code, inputs=IMAGE)["code"] == "budget_exceeded" and agent.result.blocks == [IMAGE]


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
        "return ['left', 'WebAssembly', 'SharedArrayBuffer', 'Atomics', 'use', 'define'].map((n) => "
        "typeof globalThis[n])"
    )
    assert set(kinds) == {"undefined"}
