"""Budgets, and the bounds of what reaches the agent."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from callsheet.core.problems import Problem
from callsheet.core.text import dumps, size_of
from callsheet.envelope.envelope import Contents, Receipt, envelope_json
from callsheet.envelope.shorten import shorten
from tests.kit.agent import warning_codes
from tests.kit.values import JSON, TEXT

LONG_TEXT = st.builds(str.__mul__, TEXT, st.sampled_from([1, 30, 3000]))
PROBLEMS = st.builds(
    Problem,
    st.sampled_from(["tool_error", "rate_limited"]),
    LONG_TEXT,
    tool=LONG_TEXT,
    line=st.integers(1, 10**6),
    hints=st.lists(LONG_TEXT, max_size=3).map(tuple),
    suggestions=st.lists(LONG_TEXT, max_size=3).map(tuple),
    details=st.dictionaries(TEXT, LONG_TEXT, max_size=2),
)
RECEIPTS = st.builds(
    Receipt, LONG_TEXT, st.sampled_from(["applied", "unknown"]), st.dictionaries(TEXT, LONG_TEXT, max_size=2).map(dumps)
)


@settings(max_examples=150)
@given(PROBLEMS, st.lists(RECEIPTS, max_size=5), st.lists(LONG_TEXT, max_size=5), st.sampled_from([1, 40]))
def test_any_failure_fits_its_bounds_and_is_valid_json(problem, receipts, texts, times):
    names = {f"{number}{text}": number for number, text in enumerate(texts * times)}
    contents = Contents(
        problem, receipts=receipts * times, logs=texts * times, calls=names, warnings=dict.fromkeys(names, "w")
    )
    data = envelope_json(contents, 20_000).encode()
    envelope = json.loads(data)
    assert (
        len(data) <= 11_000 and size_of(envelope["error"]) <= 3_700 and size_of(envelope["error"]["message"]) <= 2_000
    )
    assert size_of(envelope.get("receipts")) <= 3_000 and size_of(envelope.get("calls")) <= 1_000
    statuses = [receipt["status"] for receipt in envelope.get("receipts", ())]
    assert statuses == sorted(statuses, reverse=True)


@settings(max_examples=400)
@given(st.one_of(LONG_TEXT, st.lists(JSON | LONG_TEXT), st.dictionaries(TEXT, JSON | LONG_TEXT)), st.integers(2, 1500))
def test_any_value_is_shortened_to_its_own_type_within_any_budget(value, budget):
    short = shorten(value, budget)
    assert type(json.loads(dumps(short).encode())) is type(value) and size_of(short) <= budget
    assert short == value or size_of(value) > budget


def test_shortening_keeps_small_fields_and_says_how_much_went():
    short = shorten({"rows": list(range(1000)), "text": "é" * 1000, "total": 1000}, 300)
    assert short["total"] == 1000 and short["rows"][-1] == f"… [{1001 - len(short['rows'])} more items]"
    assert short["text"].endswith(f"… [{1000 - short['text'].count('é')} more characters]")


def test_a_shortened_value_is_whole_again_through_its_handle(agent):
    envelope = agent.run("return await tools.web.read({rows: 5000})")
    assert list(envelope)[-3:] == ["truncated", "handle", "value"] and size_of(envelope["value"]) <= 20_000
    assert (
        agent.value("return (await results.get(inputs.handle)).length", inputs={"handle": envelope["handle"]}) == 5000
    )


def test_a_kept_value_waits_for_a_later_run(agent):
    handle = agent.value("return results.keep({n: 2n ** 70n, half: '\\ud800'})")
    assert agent.value(f"return results.get('{handle}')") == {"n": 2**70, "half": "\ud800"}
    assert agent.error("await results.get('h_gone')")["code"] == "not_found"


def test_one_budget_goes_to_the_value_then_rejections_then_logs(open_agent):
    agent = open_agent(limits={"maxOutputBytes": 300})
    code = (
        "console.log('line'); for (const n of [1, 2, 3]) Promise.reject(new Error(n)); return 'v'.repeat(inputs.length)"
    )
    roomy, tight = agent.run(code, inputs={"length": 1}), agent.run(code, inputs={"length": 226})
    assert (len(roomy["unhandledRejections"]), roomy["logs"], "truncated" in roomy) == (3, ["line"], False)
    assert (len(tight["value"]), len(tight["unhandledRejections"]), tight["logs"]) == (226, 1, ["… [1 more lines]"])
    assert tight["truncated"] and tight["unhandledRejectionsTruncated"]


def test_a_flood_of_logs_is_cut_and_counted(agent):
    logs = agent.run("for (let i = 0; i < 1e5; i++) console.log('line', i); return 1")["logs"]
    assert logs[0] == "line 0" and "more lines" in logs[-1] and size_of(logs) < 20_100


def test_every_host_call_counts_and_a_swallowed_refusal_is_reported(stage, open_agent):
    agent = open_agent({"s": stage.server()}, limits={"maxHostCalls": 4})
    calls = "[search('x'), describe('s.read'), tools.s.nothing(), tools.s.read(), tools.s.read()]"
    envelope = agent.run(f"return (await Promise.allSettled({calls})).map((each) => each.reason?.code ?? 'ok')")
    assert envelope["value"] == ["ok", "ok", "unknown_tool", "ok", "budget_exceeded"]
    assert (envelope["calls"], warning_codes(envelope)) == ({"s.read": 1}, ["budget_exceeded"])
    assert "maxHostCalls" in agent.error("for (;;) await tools.s.read().catch(() => {})")["message"]


@pytest.mark.parametrize("flood", ["for (;;) tools.local.read()", "for (;;) emit({type: 'text', text: ''})"])
def test_a_flood_of_calls_that_never_waits_meets_the_budget(agent, flood):
    assert agent.error(flood)["code"] == "budget_exceeded"


def test_each_connector_has_its_own_limit_on_calls_at_once(stage, open_agent):
    one, two = stage.server(), stage.server(http=True)
    agent = open_agent({"one": one, "two": two}, limits={"maxConcurrentCalls": 3})
    agent.value(
        "await Promise.all([tools.one, tools.two].flatMap((s) => Array.from({length: 9}, () => "
        "s.read({wait_ms: 150}))))"
    )
    assert [max(each["busy"] for each in server.events("called")) for server in (one, two)] == [3, 3]


@pytest.mark.parametrize(
    ("limits", "code", "kind"),
    [
        ({"maxCodeBytes": 20}, "return 'é'.length + 10", "code_too_large"),
        ({"maxResultBytes": 500}, "await tools.s.read({rows: 50})", "result_too_large"),
        ({"callTimeoutMs": 300}, "await tools.s.read({hold: 1})", "timeout"),
        ({"timeoutMs": 100}, "await sleep(1e6)", "deadline_exceeded"),
        ({"maxWrites": 0}, "await tools.s.write()", "budget_exceeded"),
    ],
)
def test_each_limit_names_its_setting(stage, open_agent, limits, code, kind):
    error = open_agent({"s": stage.server()}, limits=limits).error(code, timeout_ms=10**9)
    assert error["code"] == kind and f"limits.{next(iter(limits))}" in error["message"]


def test_media_at_any_depth_of_the_value_is_sent_as_a_block_once(agent):
    shot = {"type": "image", "data": "AP8Q" * 9_000, "mimeType": "image/png"}
    sound = {"type": "audio", "data": "AAAA", "mimeType": "audio/wav"}
    code = "return {pages: [{total: 3, shot: [inputs.shot]}], sound: new Map([[1, inputs.sound]]), again: inputs.shot}"
    value = agent.value(code, inputs={"shot": shot, "sound": sound})
    assert list(agent.result.blocks) == [shot, sound] and value["pages"][0]["total"] == 3
    assert value["again"]["data"] == value["pages"][0]["shot"][0]["data"] == "[block 1, after this envelope]"
