"""Idempotency keys, and pages and raw responses under resume, plans, jobs and budgets."""

import json

import pytest

from tests.kit.person import approve
from tests.kit.rest import DROP, ITEMS, described
from tests.kit.stage import eventually

KEYED = {"idempotencyHeader": "Idempotency-Key"}
APIS = {"a": (ITEMS, KEYED), "plain": (ITEMS, {})}
SETTINGS = {"limits": {"maxHostCalls": 6}, "policy": {"ask": ["a.put"]}}
TWO = "const ids = []; for (const n of [1, 2]) ids.push((await tools.a.create({body: {n}})).id); return ids"


def keys(rest):
    """Each write's key, as its number in the order in which they were first seen."""
    sent = [each.headers["idempotency-key"] for each in rest.seen if each.method != "GET"]
    assert all(sent)
    return [list(dict.fromkeys(sent)).index(key) for key in sent]


def answer_pages(rest, count):
    for page in range(1, count + 1):
        rest.answer(200, [page], link=f"<?page={page + 1}>; rel=next" if page < count else None)


@pytest.mark.parametrize("status", [DROP, 502])
def test_an_unknown_write_goes_again_with_its_key_and_gives_its_real_result(api, status):
    api.rest.answer(status)
    failed = api.run(f"{TWO} // {status}")
    assert "idempotency key" in failed["error"]["hint"] and "settle" not in failed["error"]["hint"]
    api.rest.answer(201, {"id": 7})
    api.rest.answer(201, {"id": 8})
    resumed = api.run(resume=failed["run"])
    assert (resumed["value"], resumed["writes"], keys(api.rest)) == ([7, 8], {"applied": 2}, [0, 0, 1])
    assert api.rest.seen[0].body == api.rest.seen[1].body


def test_only_a_success_ends_the_doubt_and_the_key_stays(api):
    api.rest.answer(DROP)
    envelope = api.run(f"{TWO} // refused")
    for status in (409, 401, 429, DROP):
        api.rest.answer(status)
        envelope = api.run(resume=envelope["run"])
        assert (envelope["error"]["code"], envelope["writes"]) == ("outcome_unknown", {"unknown": 1})
        assert "settle" in envelope["error"]["hint"] and envelope["receipts"][0]["id"] == 1
    assert api.run(resume=envelope["run"])["ok"] and keys(api.rest) == [0] * 6 + [1]


@pytest.mark.parametrize(
    ("status", "settle", "expected"),
    [(422, {}, [0, 1]), (DROP, {"1": "failed"}, [0, 1]), (DROP, {"1": "applied"}, [0])],
)
def test_a_write_that_is_known_to_have_failed_gets_a_new_key(api, status, settle, expected):
    api.rest.answer(status)
    failed = api.run("await tools.a.create({body: inputs})", inputs={"case": [status, settle]})
    assert api.run(resume=failed["run"], settle=settle)["ok"] and keys(api.rest) == expected


def test_an_unknown_write_that_the_program_dealt_with_stays_unsent(api):
    api.rest.answer(DROP)
    code = "await tools.a.create({body: {n: 'caught'}}).catch(() => tools.a.remove({id: 1})); if (!inputs.go) throw 1"
    resumed = api.run(resume=api.run(code)["run"], inputs={"go": 1})
    assert resumed["ok"] and keys(api.rest) == [0, 1]


def test_corrected_code_with_other_arguments_is_not_sent_under_any_key(api):
    api.rest.answer(DROP)
    failed = api.run("await tools.a.create({body: {n: 'first'}})")
    assert api.error("await tools.a.create({body: {n: 'second'}})", resume=failed["run"])["code"] == "resume_failed"
    assert len(api.rest.seen) == 1


def test_each_unknown_write_of_a_fan_out_keeps_its_own_key(api):
    for status in (DROP, 200, DROP):
        api.rest.answer(status)
    failed = api.run("await Promise.all([1, 1, 1].map((same) => tools.a.create({body: {same}})))")
    assert api.run(resume=failed["run"])["writes"] == {"applied": 2, "replayed": 1}
    assert sorted(keys(api.rest)) == [0, 0, 1, 2, 2]


def test_an_approved_plan_goes_on_past_an_unknown_write_with_no_new_approval(api):
    code = "const {id} = await tools.a.put({id: 1, body: {}}); await tools.a.put({id, body: {}})"
    asked = api.run(resume=api.run(code, read_only=True, plan=True)["run"])
    approve(api, asked["run"])
    api.rest.answer(DROP)
    failed = api.run(resume=asked["run"])
    api.rest.answer(200, {"id": 9})
    assert api.run(resume=failed["run"])["writes"] == {"applied": 2}
    assert (api.rest.calls, keys(api.rest)) == (["PUT /items/1", "PUT /items/1", "PUT /items/9"], [0, 0, 1])


@pytest.mark.parametrize(
    ("change", "sent"), [({}, 2), ({"headers": {"x-key": "another"}}, 1), ({"query": {"key": "another"}}, 1)]
)
def test_a_key_outlives_its_gateway_unless_the_server_has_changed(stage, open_agent, rest, change, sent):
    entry = rest.entry(stage, ITEMS, **KEYED)
    rest.answer(DROP)
    failed = open_agent({"a": entry}).run("await tools.a.create({body: {}})")
    agent = open_agent({"a": entry | change})
    resumed = agent.run(resume=failed["run"])
    if change:
        assert resumed["error"]["details"]["reason"] == "server_changed"
        resumed = agent.run(resume=failed["run"], override=resumed["error"]["details"]["override"])
    assert (resumed["ok"], keys(rest)) == (not change, [0] * sent)


def test_a_write_that_was_under_way_when_its_gateway_was_killed_goes_again_with_its_key(stage, open_agent, rest):
    entry = rest.entry(stage, ITEMS, **KEYED)
    rest.answer(200, holds="head")
    killed = stage.serve(stage.config({"a": entry}))
    killed.start(TWO)
    eventually(lambda: rest.seen)
    killed.process.kill()
    killed.process.wait()
    agent = open_agent({"a": entry})
    assert (lost := agent.run(TWO))["error"]["code"] == "resume_failed"
    assert (agent.run(resume=lost["run"])["writes"], keys(rest)) == ({"applied": 2}, [0, 0, 1])


def test_a_record_cannot_be_resumed_once_its_description_names_another_server(stage, open_agent, rest, other):
    file = stage.new_file(".json", json.dumps(described(ITEMS, servers=[{"url": rest.url}])))
    failed = open_agent({"a": {"openapi": str(file)}}).run("await tools.a.create({body: {}}); throw 1")
    failed = open_agent({"a": {"openapi": str(file), "lazy": True}}).run(resume=failed["run"])
    assert failed["writes"] == {"replayed": 1}
    file.write_text(json.dumps(described(ITEMS, servers=[{"url": other.url}])))
    assert (
        open_agent({"a": {"openapi": str(file), "lazy": True}}).error(resume=failed["run"])["code"] == "resume_failed"
    )


def test_pages_and_raw_responses_are_replayed_from_the_record(api):
    answer_pages(api.rest, 2)
    api.rest.answer(404, {"gone": True})
    api.rest.answer(201, {"id": 1}, location="/items/1")
    code = """const all = [];
    for await (const page of tools.plain.list.pages()) all.push(...page);
    const missing = await tools.plain.get.raw({id: 'none'});
    const made = await tools.plain.create.raw({body: {all}});
    if (!inputs.go) throw 1;
    return [all, missing.status, missing.body, made.status, made.headers.location]"""
    assert api.value(resume=api.run(code)["run"], inputs={"go": 1}) == [[1, 2], 404, {"gone": True}, 201, "/items/1"]
    assert len(api.rest.seen) == 4


def test_paging_past_the_budget_goes_on_at_the_next_page(api):
    for page in range(1, 5):
        api.rest.answer(200, [page], link=f"<?after={page}>; rel=next" if page < 4 else None)
        api.rest.answer(204)
    failed = api.run("for await (const [id] of tools.plain.list.pages()) await tools.plain.remove({id})")
    assert failed["error"]["code"] == "budget_exceeded"
    assert api.run(resume=failed["run"])["writes"] == {"applied": 1, "replayed": 3}
    assert (
        api.rest.calls[-3:] == ["DELETE /items/3", "GET /items?after=3", "DELETE /items/4"] and len(api.rest.seen) == 8
    )


def test_a_replayed_page_is_read_again_at_its_own_address_before_a_write_of_the_same_thing(api):
    answer_pages(api.rest, 2)
    code = """for await (const page of tools.plain.list.pages({q: 'x'}));
    await tools.plain.remove({id: 'first'});
    if (!inputs.go) throw 1;
    await tools.plain.create({body: {q: 'x'}})"""
    failed = api.run(code)
    api.rest.reset()
    answer_pages(api.rest, 2)
    assert api.run(resume=failed["run"], inputs={"go": 1})["ok"]
    assert api.rest.calls == ["GET /items?q=x", "GET /items?page=2", "POST /items"]


def test_a_plan_reads_real_pages_and_fills_in_a_raw_result(api):
    code = """const all = [];
    for await (const page of tools.plain.list.pages()) all.push(...page);
    const made = await tools.plain.create.raw({body: {all}});
    await tools.plain.remove({id: made.body.id})"""
    for _ in range(2):
        answer_pages(api.rest, 2)
    api.rest.answer(201, {"id": "a/b"})
    planned = api.run(code, read_only=True, plan=True)
    assert [call["args"] for call in planned["plan"]["calls"]] == [
        {"body": {"all": [1, 2]}},
        {"id": "<write 1>.body.id"},
    ]
    assert api.run(resume=planned["run"])["writes"] == {"applied": 2}
    assert api.rest.calls[-2:] == ["POST /items", "DELETE /items/a%2Fb"]


def test_a_job_waits_out_a_limit_on_a_page_and_on_a_write(api):
    api.rest.answer(200, [1], link="<?page=2>; rel=next")
    api.rest.answer(403, retry_after=0)
    api.rest.answer(200, [2])
    api.rest.answer(429, retry_after=0)
    code = """const all = (await Array.fromAsync(tools.a.list.pages())).flat();
    await tools.a.create({body: {all}});
    return all"""
    envelope = api.end_of(api.execute(code, background=True))
    assert (envelope["value"], envelope["writes"], keys(api.rest)) == ([1, 2], {"applied": 1}, [0, 0])


@pytest.mark.parametrize("doubts", [[DROP], [DROP, 502], [DROP, 409, 429]])
def test_a_hand_written_retry_goes_with_the_same_key_and_has_one_receipt(api, doubts):
    for status in doubts:
        api.rest.answer(status)
    api.rest.answer(200, {"id": 9})
    code = "for (;;) try { await tools.a.create({body: {}}); break } catch {}"
    failed = api.run(f"{code}; oops()")
    assert failed["writes"] == {"applied": 1} and keys(api.rest) == [0] * (len(doubts) + 1)
    assert api.run(code, resume=failed["run"])["writes"] == {"replayed": 1} and len(api.rest.seen) == len(doubts) + 1


@pytest.mark.parametrize(("status", "expected"), [(408, [0, 0]), (429, [0, 0]), (422, [0, 1])])
@pytest.mark.parametrize("resumes", [False, True])
def test_a_write_keeps_its_key_if_it_was_only_put_off(api, status, expected, resumes):
    api.rest.answer(status)
    call = "await tools.a.create({body: {}})"
    assert (api.run(resume=api.run(call)["run"]) if resumes else api.run(f"{call}.catch(() => {{}}); {call}"))["ok"]
    assert keys(api.rest) == expected


@pytest.mark.parametrize("status", [302, 303, 307])
@pytest.mark.parametrize(
    "location", ["/login?next=/items", "/users/sign_in", "https://accounts.example.com/x", "/idp?redirect_uri=x"]
)
def test_a_write_that_is_redirected_to_a_sign_in_is_unknown(api, status, location):
    api.rest.answer(status, location=location)
    envelope = api.run("await tools.plain.create({body: {}})")
    assert (envelope["error"]["code"], envelope["writes"]) == ("outcome_unknown", {"unknown": 1})


@pytest.mark.parametrize("location", ["/items/7", "/authors/7", "/login-attempts/7"])
def test_a_write_that_is_redirected_to_its_result_is_applied(api, location):
    api.rest.answer(303, location=location)
    assert api.run("await tools.plain.create({body: {}})")["writes"] == {"applied": 1}
