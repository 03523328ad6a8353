"""Work stays with the account that it began under, and a sign-in outlasts its gateway."""

import pytest

from callsheet_connectors.auth import credentials
from tests.kit.faults import calls_to, release
from tests.kit.jobs import SOON
from tests.kit.stage import eventually
from tests.kit.team import ACCOUNT

TWO_WRITES = "await tools.s.put({n: 1}); await tools.other.read({hold: 1}); await tools.s.put({n: 2})"


@pytest.fixture
def signed_in(open_agent, authority, server, monkeypatch):
    """Gives a gateway that is signed in to staging, and the function with which another project signs in."""
    monkeypatch.setattr(credentials, "RECHECK_S", 0)
    project = open_agent({"s": authority.entry})

    def sign_in(account):
        steps = project.gateway.for_operator().directory.connectors["s"].sign_in
        url = project.portal.call(steps.begin, "http://127.0.0.1:1/callback")
        project.portal.call(steps.finish, authority.consent(url, account))

    def begin():
        sign_in("staging")
        return open_agent({"s": authority.entry, "other": server}, limits=SOON), sign_in

    return begin


@pytest.mark.parametrize(
    ("is_named", "account", "is_stopped"),
    [(False, "staging", True), (True, "production", True), (True, "staging", False), (False, None, False)],
)
def test_a_new_sign_in_stops_a_job_unless_its_account_is_known_to_be_the_same(
    signed_in, authority, server, is_named, account, is_stopped
):
    authority.names_accounts = is_named
    agent, sign_in = signed_in()
    started = agent.execute(TWO_WRITES, background=True)
    eventually(lambda: calls_to(server, "read"))
    if account is None:
        authority.access_tokens.clear()  # The token is then renewed.
    else:
        sign_in(account)
    release(server)
    ended = agent.end_of(started)
    if is_stopped:
        stop = ended["error"]["details"]
        assert (stop["reason"], ended["writes"], len(authority.puts)) == ("server_changed", {"applied": 1}, 1)
        assert agent.end_of(agent.execute(resume=ended["run"]))["error"]["details"] == stop
        ended = agent.end_of(agent.execute(resume=ended["run"], override=stop["override"]))
    assert ended["ok"] and authority.puts == [("staging", 1), (account or "staging", 2)]


def test_a_plan_is_not_applied_under_another_sign_in(signed_in, authority):
    agent, sign_in = signed_in()
    planned = agent.run("await tools.s.put({n: 1})", read_only=True, plan=True)
    sign_in("production")
    error = agent.error(resume=planned["run"])
    assert error["details"]["reason"] == "server_changed" and "sign-in of s" in error["message"] and not authority.puts


def test_a_refresh_is_seen_to_its_end_when_the_gateway_closes(signed_in, authority, open_agent):
    agent, _ = signed_in()
    agent.value(ACCOUNT)
    authority.access_tokens.clear()
    authority.refresh_takes_s = 2.5  # longer than the connectors get to close
    agent.begin(ACCOUNT)
    eventually(lambda: "refresh_token" in authority.grants)
    agent.close()
    assert open_agent(config=agent.config).value(ACCOUNT) == "staging"
    assert authority.grants.count("refresh_token") == 1
