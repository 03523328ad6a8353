"""A config that is saved while Callsheet serves."""

import json

import psutil
import pytest

from tests.kit.agent import warning_codes
from tests.kit.clients import WebClient
from tests.kit.jobs import HELD_WRITE, SOON, end_of, statuses, wait
from tests.kit.stage import eventually, is_running
from tests.kit.systems import needs_posix
from tests.kit.team import TOKENS

PID = "return (await tools.%s.environment()).pid"
FAN_OUT = "await Promise.all([1, 2, 3].map(n => tools.s.write({n, hold: 1})))"
ONE_AT_A_TIME = SOON | {"maxConcurrentCalls": 1}


@needs_posix
def test_a_stdio_gateway_follows_a_link_a_rename_and_a_named_file_and_outlasts_a_broken_one(stage):
    def text(servers, **settings):
        return json.dumps({"mcpServers": servers, "callsheet": settings})

    def save_by_rename(content):
        stage.new_file(".json", content).replace(real)

    key = stage.new_file(".txt", "first-key")
    servers = {"kept": stage.server().entry, "keyed": stage.server().entry | {"env": {"KEY": f"${{file:{key}}}"}}}
    real, link = stage.new_file(".json", text(servers)), stage.folder / "link.json"
    link.symlink_to(real)
    client = stage.serve(link)
    kept, keyed = (client.execute(PID % name)["value"] for name in servers)
    assert client.greeting["capabilities"]["tools"]["listChanged"]

    key.write_text("other-key")
    read_key = "return (await tools.keyed.environment()).variables.KEY"
    eventually(lambda: client.execute(read_key).get("value") == "other-key")
    eventually(lambda: not psutil.pid_exists(keyed))

    save_by_rename(text(servers, policy={"deny": ["kept.write"]}, search="hybrid"))
    denied = eventually(lambda: (seen := client.execute("await tools.kept.write()"))["ok"] is False and seen)
    assert denied["error"]["code"] == "denied" and "needs a restart: search." in denied["warnings"][0]["message"]
    assert "notifications/tools/list_changed" in [message["method"] for message in client.heard]

    for break_it, said in ((lambda: real.write_text('{"mcpServers": {'), "link.json:1:17"), (real.unlink, "no config")):
        break_it()
        eventually(lambda said=said: said in json.dumps(client.execute("return 1").get("warnings")))
        assert client.execute("await tools.kept.write()")["error"]["code"] == "denied"

    (other_link := stage.folder / "other").symlink_to(stage.new_file(".json", text({"kept": servers["kept"]})))
    other_link.replace(link)
    eventually(lambda: client.execute("return Object.keys(tools)") == {"ok": True, "value": ["kept"]})
    assert client.execute(PID % "kept")["value"] == kept


def test_callers_come_and_go_and_the_endpoint_never_opens_by_itself(open_team, server):
    def status_of(token):
        return WebClient(team.port, token).fetch("/mcp", "{}")[0]

    policies = {"bob": {"deny": ["s.count"]}}
    team = open_team({"s": server}, http={"policies": policies}, limits=SOON)
    job = team.member("bob").execute(HELD_WRITE, background=True)
    eventually(lambda: len(server.written) == 2)
    team.save({"s": server}, http={"tokens": {"dee": "d" * 20}, "policies": policies, "operatorToken": "o" * 20})
    assert status_of(TOKENS["bob"]) == 401
    assert WebClient(team.port, "o" * 20).fetch("/")[0] == 200
    team.member(token="d" * 20).value("await tools.s.release()")

    team.save({"s": server}, http={"tokens": {}})
    assert [status_of(token) for token in (None, "d" * 20)] == [401, 401]
    team.save({"s": server})
    ended = end_of(team.member("bob"), job)
    assert ended["error"]["code"] == "denied" and statuses(ended) == {1: "applied", 2: "applied"}


def test_a_caller_is_told_that_the_config_is_stale_but_not_what_is_in_it(open_team):
    team = open_team({})
    team.config.write_text(json.dumps({"callsheet": {"http": {"tokens": TOKENS, "secrets": {"bob": {"KEY": 7}}}}}))
    ann = team.member("ann")
    stale = eventually(lambda: ann.execute("return 1").get("warnings"))
    assert stale[0]["code"] == "config_stale" and "bob" not in json.dumps(stale)


def test_a_run_keeps_its_connector_and_the_old_process_ends_with_it(open_team, stage):
    old, new, gate = stage.server(), stage.server(), stage.server(http=True)
    team = open_team({"s": old, "gate": gate})
    ann, bob = team.member("ann"), team.member("bob")
    process = psutil.Process(ann.value(PID % "s"))
    run = ann.start("await tools.s.write({n: 1}); await tools.gate.read({hold: 1}); await tools.s.write({n: 2})")
    eventually(lambda: gate.events("called"))
    team.save({"s": new, "gate": gate})
    bob.value("await tools.s.write({n: 3}); await tools.gate.release()")
    assert ann.envelope_of(run)["ok"] and (old.written, new.written) == ([{"n": 1}, {"n": 2}], [{"n": 3}])
    eventually(lambda: not is_running(process))


@pytest.mark.parametrize(
    ("entry", "policy", "outcome"),
    [({}, {"deny": ["s.write"]}, "denied"), ({"excludeTools": ["write"]}, {}, "denied"), ({}, {"writes": "ask"}, None)],
)
def test_a_tighter_config_binds_the_calls_that_a_job_has_already_queued(open_team, server, entry, policy, outcome):
    team = open_team({"s": server}, limits=ONE_AT_A_TIME)
    ann = team.member("ann")
    job = ann.execute(FAN_OUT, background=True)
    eventually(lambda: server.written)
    team.save({"s": server.entry | entry}, limits=SOON, policy=policy)
    ann.value("await tools.s.release()")
    answer = eventually(lambda: (seen := wait(ann, job["run"])).get("state") != "running" and seen)
    assert answer["error"]["code"] == outcome if outcome else answer["state"] == "waiting"
    assert server.written == [{"n": 1, "hold": 1}]


def test_a_job_whose_server_is_changed_ends_and_resumes_only_on_the_first(open_team, stage, server):
    other = stage.server(http=True)
    team = open_team({"s": server, "same": server}, limits=SOON)
    ann = team.member("ann")
    job = ann.execute(HELD_WRITE, background=True)
    eventually(lambda: len(server.written) == 2)
    team.save({"s": other, "same": server}, limits=SOON)
    ann.value("await tools.same.release()")
    ended = end_of(ann, job)
    assert ended["error"]["code"] == "resume_failed" and statuses(ended) == {1: "applied", 2: "applied"}
    assert end_of(ann, ann.execute("", resume=job["run"]))["error"]["code"] == "resume_failed"
    team.save({"s": server}, limits=SOON)
    assert end_of(ann, ann.execute("", resume=job["run"]))["value"] == "done"
    assert [each["n"] for each in server.written] == [1, 2, 3] and not other.written


def test_limits_take_effect_without_a_new_session(open_team, server):
    team = open_team({"s": server})
    ann = team.member("ann")
    large, greedy = "await tools.s.read({rows: 100})", "return Array.from({length: 6e6}, (_, n) => n + 0.5).length"
    assert ann.execute(large)["ok"] and ann.execute(greedy)["ok"]
    team.save({"s": server}, limits={"maxResultBytes": 2000, "memoryMb": 16, "maxWrites": 0})
    codes = [ann.error(code)["code"] for code in (large, greedy, "await tools.s.write()")]
    assert codes == ["result_too_large", "memory_exceeded", "budget_exceeded"] and len(server.events("session")) == 1


def test_reloading_can_be_turned_off(open_team, server):
    fixed, live = open_team({"s": server}, reload=False), open_team({"s": server})
    fixed.config.write_text(fixed.config.read_text().replace('"reload"', '"policy": {"writes": "deny"}, "reload"'))
    for _ in range(2):  # By the time that another gateway has taken up two saves, this one would have.
        live.save({})
    envelope = fixed.member("ann").execute("await tools.s.write()")
    assert envelope["ok"] and not warning_codes(envelope)
