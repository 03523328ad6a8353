"""One stdio server for several callers: whose question it asks, what a wait costs others, and who reads its stderr."""

import contextlib
import http.client
import json
import logging

import pytest

from tests.kit.jobs import end_of
from tests.kit.stage import eventually
from tests.kit.team import ASKING, TOKENS, Answering, Stateless

ACCEPT = {"action": "accept", "content": {}}
HOLD_S = "callsheet_connectors.mcp.questions._LONGEST_HOLD_S"
REMOVE = "return (await tools.s.remove()).action"


def accept(question):
    return ACCEPT


def person(team, name, answer=accept):
    return Answering(team.port, TOKENS[name], answer)


def until_held(client, count):
    eventually(lambda: client.value("return tools.s.release({only_count: true})") == str(count))


def test_a_question_waits_for_another_caller_s_call_to_end_and_then_reaches_its_own(open_team):
    team = open_team({"s": ASKING})
    ann, bob = person(team, "ann"), person(team, "bob")
    held = bob.start("await tools.s.hold()")
    until_held(ann, 1)
    assert ann.execute("await tools.s.remove({then_release: true})")["writes"] == {"applied": 1}
    assert bob.envelope_of(held)["ok"] and (len(ann.asked), bob.asked) == (1, [])

    held = bob.start("await tools.s.hold()")
    until_held(ann, 1)
    bob.hang_up(held)  # The server goes on with it, and its late answer shows that it has finished.
    eventually(lambda: team.count_running() == 0)
    assert ann.value("return (await tools.s.remove({then_release: true})).action") == "accept"


def test_a_question_that_could_be_another_caller_s_is_shown_to_nobody_and_fails_its_call(open_team, monkeypatch):
    monkeypatch.setattr(HOLD_S, 0.05)
    monkeypatch.setattr("callsheet_connectors.mcp.open_calls._ABANDONED_CALL_LASTS_S", (0, 0))
    team = open_team({"s": ASKING})
    ann, bob = person(team, "ann"), person(team, "bob")
    held = bob.start("await tools.s.hold()")
    until_held(ann, 1)
    envelope = ann.execute(REMOVE)
    assert envelope["writes"] == {"unknown": 1} and "perCaller" in envelope["error"]["hint"]
    assert "secret" not in json.dumps(envelope) and not ann.asked and not bob.asked
    bob.notify("notifications/cancelled", requestId=held)  # It is never answered, and counts only for a time.
    eventually(lambda: team.count_running() == 0)
    assert ann.value("return (await tools.s.ask()).action") == "accept"


def test_a_call_that_was_given_up_keeps_its_question_from_other_callers(open_team, monkeypatch):
    monkeypatch.setattr(HOLD_S, 0.05)
    team = open_team({"s": ASKING})
    ann, bob = person(team, "ann"), person(team, "bob")
    held = bob.start("await tools.s.hold()")
    until_held(ann, 1)
    bob.notify("notifications/cancelled", requestId=held)
    eventually(lambda: team.count_running() == 0)
    assert "nobody was shown" in ann.error("await tools.s.ask()")["message"] and bob.value(REMOVE) == "accept"


def test_whatever_keeps_a_question_from_the_person_its_write_is_not_applied(open_team):
    team = open_team({"s": ASKING})
    both = team.member("ann").execute("await Promise.all([tools.s.remove({n: 1}), tools.s.remove({n: 2})])")
    assert not both["ok"] and "applied" not in both["writes"]
    malformed = person(team, "ann").execute("await tools.s.remove({with: {message: 7}})")
    assert malformed["writes"] == {"unknown": 1} and "malformed" in malformed["error"]["message"]
    beside = """const held = tools.s.hold(); await tools.s.release({only_count: true});
        return [await tools.s.ask({then_release: true}).catch(e => e.code), await held]"""
    assert team.member("ann").value(beside)[0] == "connector_call_failed"


def test_a_flood_of_questions_fails_its_call(open_team, monkeypatch):
    monkeypatch.setattr("callsheet_connectors.mcp.transports.base._MAX_OPEN_QUESTIONS", 0)
    envelope = person(open_team({"s": ASKING}), "ann").execute(REMOVE)
    assert envelope["writes"] == {"unknown": 1} and "fewer calls" in envelope["error"]["hint"]


@pytest.mark.parametrize("client", [Answering, Stateless])
def test_a_question_beside_a_job_reaches_the_person(open_team, client):
    team = open_team({"s": ASKING}, limits={"waitMs": 100})
    ann = client(team.port, TOKENS["ann"], accept)
    job = ann.execute("await tools.s.hold()", background=True)
    until_held(ann, 1)
    assert ann.value(REMOVE) == "accept"
    assert end_of(ann, ann.execute(f"await sleep(1); {REMOVE}", background=True))["value"] == "accept"
    ann.value("await tools.s.release()")
    assert end_of(ann, job)["ok"]


def test_a_question_is_asked_again_when_the_request_that_carried_it_ends(open_team):
    team = open_team({"s": ASKING}, limits={"waitMs": 100})
    job = person(team, "ann").execute(f"await sleep(300); {REMOVE}", background=True)

    def leave(question):
        raise EOFError

    first = person(team, "ann", leave)
    with pytest.raises(EOFError):
        end_of(first, job)
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", team.port)) as connection:
        connection.request("DELETE", "/mcp", headers=first.headers)
        assert connection.getresponse().status == 200
    assert end_of(person(team, "ann"), job)["value"] == "accept"


def test_a_job_s_question_moves_on_from_a_run_that_was_not_its_source(open_team):
    team = open_team({"s": ASKING}, limits={"waitMs": 100})
    ann, other = person(team, "ann"), team.member("ann")
    bystander = person(team, "ann", lambda _: other.value("await tools.s.release(); return null"))
    held = bystander.start("await tools.s.hold()")
    until_held(ann, 1)
    job = ann.execute(REMOVE, background=True)
    assert bystander.envelope_of(held)["ok"] and len(bystander.asked) == 1
    assert end_of(ann, job)["value"] == "accept"


def test_runs_that_wait_for_a_person_hold_no_slot_and_are_bounded_for_each_caller(open_team, monkeypatch):
    monkeypatch.setattr(HOLD_S, 0.05)
    limits = {"maxConcurrentRuns": 2, "queueTimeoutMs": 20_000}
    team = open_team({"s": ASKING | {"perCaller": True}}, limits=limits, policy={"ask": ["s.hold"]})
    ann = Stateless(team.port, TOKENS["ann"])
    asked = [ann.call("execute_code", code=f"await tools.s.remove({{n: {n}}})") for n in range(2)]
    running = []
    bob = person(team, "bob", lambda _: running.append(team.count_running()) or {"action": "decline"})
    assert bob.error("await tools.s.hold()")["code"] == "denied" and running == [0]
    assert all("inputRequests" in each for each in asked) and ann.value("return 1") == 1
    third = ann.execute("await tools.s.remove({n: 2})")
    assert "too many of your runs" in third["error"]["hint"] and "applied" not in third["writes"]
    for each in asked:
        answers = {"requestState": each["requestState"], "inputResponses": dict.fromkeys(each["inputRequests"], ACCEPT)}
        answered = ann.ask("tools/call", {"name": "execute_code", "arguments": {}, **answers})
        assert ann.envelope_of(answered)["writes"] == {"applied": 1}


def test_a_shared_server_s_stderr_goes_only_to_the_operator(open_team, caplog):
    team = open_team({"s": ASKING | {"lazy": True}, "own": ASKING | {"perCaller": True}})
    ann = team.member("ann")
    with caplog.at_level(logging.WARNING, "callsheet_connectors"):
        envelope = ann.execute("await tools.s.crash({words: 'lloryap'})")
        assert "exited with code 1" in envelope["error"]["message"]
        assert "payroll" not in json.dumps(envelope) + team.member("bob").search()
        eventually(lambda: "payroll" in caplog.text)
    assert "payroll" in ann.error("await tools.own.crash({words: 'lloryap'})")["message"]
