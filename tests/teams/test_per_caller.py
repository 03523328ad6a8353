"""Connectors that each caller has for itself."""

import json
import sys

import psutil

from tests.kit.stage import eventually, is_running
from tests.kit.team import TOKENS

SECRETS = {"ann": {"KEY": "key-of-ann-${x"}, "bob": {"KEY": "key-of-$HOME-bob"}, "cy": {"KEY": ""}}
PID = "return (await tools.s.environment()).pid"
OWN = {"perCaller": True}


def test_each_caller_sends_its_own_key_and_one_without_gets_nobody_s(open_team, server):
    servers = {"s": server.entry | {"headers": {"x-key": "${caller:KEY}"}}}
    team = open_team(servers, http={"secrets": SECRETS})
    assert not server.events("session")
    ann, bob, cy = map(team.member, TOKENS)
    for member in (ann, bob, ann):
        member.value("await tools.s.read()")
    error = cy.error("await tools.s.read()")
    assert error["code"] == "auth_required" and "http.secrets.cy.KEY" in error["hint"]
    assert "s: 0 tools, auth_required" in cy.search() and cy.value("return Object.keys(tools.s)") == []

    team.save(servers, http={"secrets": {"ann": SECRETS["ann"], "cy": {"KEY": "key-of-cy"}}})
    assert [member.execute("await tools.s.read()")["ok"] for member in (ann, bob, cy)] == [True, False, True]
    keys = [session["headers"]["x-key"] for session in server.events("session")]
    assert keys == [SECRETS["ann"]["KEY"], SECRETS["bob"]["KEY"], "key-of-cy"]
    eventually(
        lambda: [each["session"] for each in server.events("DELETE")] == [server.events("session")[1]["session"]]
    )


def test_tools_shapes_and_state_stay_with_their_caller_across_a_restart(open_team, stage):
    servers = {"s": stage.server().entry | OWN}
    team = open_team(servers)
    ann, bob = team.member("ann"), team.member("bob")
    ann.value("await tools.s.count(); await tools.s.read({salary: 1}); await tools.s.grow({name: 'payroll'})")
    eventually(lambda: "payroll" in ann.search(connector="s"))
    assert "salary" in ann.search(query="read")
    assert bob.value("return (await tools.s.count()).count") == 1

    later = open_team(servers)  # It shares the store.
    eventually(lambda: "salary" in (seen := later.member("ann").search(connector="s")) and "payroll" in seen)
    for member in (bob, later.member("bob"), later.member("cy")):
        seen = [member.search(connector="s"), member.value("return Object.keys(tools.s)")]
        seen.append(member.error("await tools.s.payrol()"))
        assert "count" in seen[1] and "payroll" not in json.dumps(seen) and "salary" not in json.dumps(seen)


def test_one_caller_s_failure_and_stderr_are_its_own(open_team, stage):
    script = (
        "import os, sys; os.environ['KEY'][7] == 'a' and sys.exit('diary of ann'); os.execv(sys.argv[1], sys.argv[1:])"
    )
    entry = stage.server().entry
    entry = {"command": sys.executable, "args": ["-S", "-c", script, entry["command"], *entry["args"]]}
    team = open_team({"s": entry | {"env": {"KEY": "${caller:KEY}"}}}, http={"secrets": SECRETS})
    assert "diary of ann" in team.member("ann").error("await tools.s.read()")["message"]
    bob = team.member("bob")
    assert "ready" in bob.search() and "diary" not in bob.search() + team.member("cy").search()


def test_the_same_write_of_another_caller_is_no_repeat_and_cannot_be_resumed(open_team, server):
    team = open_team({"s": server.entry | OWN})
    ann, bob = team.member("ann"), team.member("bob")
    code = "await tools.s.write({n: 1}); await tools.s.read({hold: 1})"
    lost = ann.start(code)
    eventually(lambda: len(server.events("called")) == 2)
    ann.hang_up(lost)
    eventually(lambda: server.events("cancelled"))
    bob.value("await tools.s.release()")
    stopped = ann.execute(code)
    assert stopped["error"]["code"] == "resume_failed" and bob.execute(code).get("warnings") is None
    assert not bob.execute("", resume=stopped["run"])["ok"] and len(server.written) == 2


def test_processes_are_capped_and_end_when_idle_but_not_under_a_run(open_team, stage, server):
    servers = {"s": stage.server().entry | OWN, "gate": server}
    team = open_team(servers, limits={"maxCallerProcesses": 2})
    ann, bob, cy = map(team.member, TOKENS)
    of_ann, of_bob = (psutil.Process(member.value(PID)) for member in (ann, bob))
    error = cy.error(PID)
    assert error["code"] == "overloaded" and error["retryable"] and "limits.maxCallerProcesses" in error["message"]

    held = ann.start("await tools.s.count(); await tools.gate.read({hold: 1}); return (await tools.s.count()).count")
    eventually(lambda: server.events("called"))
    team.save(servers, limits={"maxCallerProcesses": 2, "callerIdleMs": 200})
    eventually(lambda: not is_running(of_bob))
    cy.value("await tools.s.read(); await tools.gate.release()")
    assert ann.envelope_of(held)["value"] == 2
    eventually(lambda: not is_running(of_ann))
    assert ann.value("return (await tools.s.count()).count") == 1


def test_the_page_masks_every_caller_s_values_and_doctor_names_the_missing(open_team, stage, server):
    servers = {"s": server.entry | {"headers": {"x-key": "${caller:KEY}"}}}
    team = open_team(servers, http={"secrets": SECRETS, "operatorToken": "o" * 20}, history={"days": 1})
    run = team.member("bob").execute(f"await tools.s.write({{key: '{SECRETS['bob']['KEY']}'}}); throw 1")["run"]
    page = team.member("ann").fetch(f"/runs/{run}", authorization=f"Bearer {'o' * 20}")[2]
    assert "[redacted]" in page and "key-of" not in page
    checkup = json.loads(stage.command("doctor", "--json", "--config", team.config).out)
    assert checkup["ok"] and checkup["connectors"][0]["state"] == "per_caller"
    assert "http.secrets.cy.KEY" in checkup["warnings"][0]
