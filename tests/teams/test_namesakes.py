"""Configs that share a state folder share no caller, and no saved program."""

import json

import pytest

from callsheet.programs import stored
from callsheet.programs.program import SavedProgram
from callsheet.store.scoped_tokens import ScopedTokens
from callsheet.store.sqlite import SqliteStore
from callsheet.store.tokens import StoredTokens
from tests.kit.curious import Curious
from tests.kit.faults import numbers
from tests.kit.jobs import wait
from tests.kit.team import ACCOUNT, TOKENS, Stateless, code_for, link_in


def test_a_namesake_on_another_endpoint_has_none_of_a_callers_things(open_team, server):
    sales, ops = (open_team({"s": server}).member("ann") for _ in range(2))
    job = sales.execute("await tools.s.write({n: 1}); return 'private'", background=True)["run"]
    kept = sales.value("return [await results.keep('private'), await files.create('private')]", save="mine")
    failed = sales.execute(code := "await tools.s.write({n: 2}); throw new Error('halfway')")["run"]

    assert wait(ops)["jobs"] == [] and wait(ops, job)["error"]["code"] == "not_found"
    assert ops.error(None, resume=failed)["details"]["reason"] == "no_record"
    undo = json.loads(ops.call("execute_read_code", undo=job)["content"][0]["text"])
    assert undo["error"]["details"]["reason"] == "no_record"
    assert ops.error("tools.saved.mine()")["code"] == "unknown_tool"
    for reading in ("results.get(inputs.kept[0])", "files.text(inputs.kept[1])"):
        assert ops.error(reading, inputs={"kept": kept})["code"] == "not_found"
        assert sales.value(reading, inputs={"kept": kept}) == "private"
    assert ops.error(code)["message"].endswith("halfway") and numbers(server) == [1, 2, 2]
    assert sales.error(code)["details"]["runs"] == [failed] and wait(sales, job)["value"] == "private"


def test_a_namesake_answers_none_of_a_callers_questions(open_team):
    with Curious() as server:
        sales, ops = (Stateless(open_team({"s": server.entry("stateless")}).port, TOKENS["ann"]) for _ in range(2))
        call = {"name": "execute_code", "arguments": {"code": "return tools.s.write({n: 1})"}}
        asked = sales.request("tools/call", call)["result"]
        answers = {key: {"action": "accept", "content": {"colour": "red"}} for key in asked["inputRequests"]}
        call |= {"inputResponses": answers, "requestState": asked["requestState"]}
        assert "wrong_answers" in str(ops.request("tools/call", call))
        assert "red" in str(sales.request("tools/call", call)) and len(server.written) == 1


def test_a_namesake_cannot_fetch_a_callers_large_answer(open_team):
    sales, ops = (Stateless(open_team({}).port, TOKENS["ann"]) for _ in range(2))
    code = "await sleep(700); emit({type: 'image', mimeType: 'image/png', data: 'A'.repeat(1_500_000)})"
    call = {"name": "execute_code", "arguments": {"code": code}, "_meta": {"progressToken": 1}}
    call["requestState"] = sales.request("tools/call", call)["result"]["requestState"]
    with pytest.raises(ConnectionError, match="no longer kept"):
        ops.request("tools/call", call)
    assert len(sales.request("tools/call", call)["result"]["content"][1]["data"]) == 1_500_000


def test_a_namesake_has_a_sign_in_of_its_own(open_team, authority):
    sales, ops = (open_team({"s": authority.entry | {"perCaller": True}}).member("ann") for _ in range(2))
    code = code_for(authority, link_in(sales.error(ACCOUNT)["hint"]), "in sales")
    assert "not the code" in ops.search(sign_in=code)
    assert sales.value(ACCOUNT, sign_in=code) == "in sales"
    assert ops.value(ACCOUNT, sign_in=code_for(authority, link_in(ops.error(ACCOUNT)["hint"]), "in ops")) == "in ops"
    authority.access_tokens.clear()
    assert [each.value(ACCOUNT) for each in (sales, ops)] == ["in sales", "in ops"]


def test_a_program_belongs_to_its_config_and_one_with_no_scope_stays_with_all(open_agent, stage):
    mine, theirs = open_agent(), open_agent()
    store, earlier = mine.gateway.for_operator().store, SavedProgram.from_run("old", "'old'", "{}", is_read_only=True)
    mine.portal.call(lambda: stored.put(store, "local", "", earlier, may_replace=False))
    mine.value("'mine'", save="tidy"), theirs.value("'theirs'", save="tidy")
    both = "[await tools.saved.tidy(), await tools.saved.old()]"
    assert [each.value(both) for each in (mine, theirs)] == [["mine", "old"], ["theirs", "old"]]
    assert "only execute_code" in mine.error("'new'", save="old", read_only=True)["message"]
    mine.value("'new'", save="old")
    assert [each.value(both) for each in (mine, theirs)] == [["mine", "new"], ["theirs", "old"]]
    assert "Removed" in stage.command("programs", "remove", "old", "--config", mine.config).out
    assert mine.error(both)["code"] == "unknown_tool" and theirs.value(both) == ["theirs", "old"]
    assert mine.value("'again'", save="old", read_only=True) and mine.value(both) == ["mine", "again"]


@pytest.mark.anyio
async def test_tokens_with_no_scope_are_renewed_for_all_until_one_signs_in_anew(tmp_path):
    store = SqliteStore(tmp_path, 10)
    try:
        await (tokens := StoredTokens(store, None, must_encrypt=False)).compare_and_set("key", None, "first", None)
        one, other = ScopedTokens(tokens, "one"), ScopedTokens(tokens, "other")
        assert await one.compare_and_set("key", "first", "renewed", None) and await other.get("key") == "renewed"
        await one.set_own("key", "own", None)
        assert (await one.get("key"), await other.get("key")) == ("own", "renewed")
        assert await one.compare_and_set("key", "own", None, None)
        assert (await one.get("key"), await other.get("key")) == (None, "renewed")
    finally:
        await store.close()
