"""Each caller signs in to a connector as itself, or has its JWT exchanged."""

import json
import re

import httpx2
import pytest

from tests.kit.authority import KNOWN_CLIENT, Authority
from tests.kit.team import ACCOUNT, TOKENS, code_for, link_in


def rest_entry(stage, authority):
    operation = {"operationId": "account", "responses": {"200": {"description": ""}}}
    described = {"openapi": "3.0.0", "info": {"title": "t", "version": "1"}, "paths": {"/account": {"get": operation}}}
    return {"openapi": str(stage.new_file(".json", json.dumps(described))), "baseUrl": f"{authority.url}/api"}


@pytest.mark.parametrize("kind", ["mcp", "rest"])
def test_a_sign_in_counts_only_for_the_caller_who_gives_its_code_back(open_team, stage, authority, kind):
    endpoints = {"tokenUrl": f"{authority.url}/token", "authorizationUrl": f"{authority.url}/authorize"}
    entry = authority.entry if kind == "mcp" else rest_entry(stage, authority) | {"oauth": KNOWN_CLIENT | endpoints}
    team = open_team({"s": entry | {"perCaller": True}})
    ann, bob, cy = map(team.member, TOKENS)
    of_ann, of_bob = (link_in(each.error(ACCOUNT)["hint"]) for each in (ann, bob))
    assert of_ann != of_bob and of_ann in ann.search()

    passed_on = code_for(authority, of_ann, "bob's account")  # Ann has sent Bob her link.
    assert "not the code" in bob.search(sign_in=passed_on)
    assert [each.error(ACCOUNT)["code"] for each in (ann, bob)] == ["auth_required"] * 2

    own = code_for(authority, of_ann, "ann's account")
    assert re.match(r"(?s)Signed in to s\..*tools\.s\.account", ann.search(sign_in=f" {own.lower()}"))
    assert "not the code" in ann.search(sign_in=own)
    assert bob.value(ACCOUNT, sign_in=code_for(authority, of_bob, "bob's own")) == "bob's own"
    authority.access_tokens.clear()  # Each is renewed with its own refresh token.
    assert [each.value(ACCOUNT) for each in (ann, bob)] == ["ann's account", "bob's own"]
    assert cy.error(ACCOUNT)["code"] == "auth_required"
    assert httpx2.get(of_ann + "0", trust_env=False).status_code == 404

    if kind == "mcp":
        assert "Signed out" in stage.command("logout", "s", "--caller", "ann", "--config", team.config).out
        authority.access_tokens.clear()
        assert ann.error(ACCOUNT)["code"] == "auth_required" and bob.value(ACCOUNT) == "bob's own"


@pytest.mark.parametrize("kind", ["mcp", "rest"])
def test_a_jwt_is_exchanged_and_never_reaches_the_server(open_team, stage, authority, kind):
    oauth = KNOWN_CLIENT | {"grant": "token_exchange", "audience": "notes"}
    entry = authority.entry if kind == "mcp" else rest_entry(stage, authority)
    team = open_team({"s": entry | {"oauth": oauth}}, http={"jwt": {"issuer": authority.url, "audience": "callsheet"}})
    jwts = {name: authority.jwt_for(name) for name in ("dee", "eve", "flo")}
    dee, eve, flo = (team.member(token=token) for token in jwts.values())
    assert [each.value(ACCOUNT) for each in (dee, eve, dee)] == ["dee", "eve", "dee"]
    assert [(each["subject_token"], each["audience"]) for each in authority.exchanges] == [
        (jwts[name], "notes") for name in ("dee", "eve")
    ]
    assert "JWT" in team.member("ann").error(ACCOUNT)["message"]
    authority.echoes_in_exchange = True
    assert "own token" in flo.error(ACCOUNT)["message"]
    assert not set(authority.bearers) & {*jwts.values(), *TOKENS.values()}


def test_a_server_cannot_have_the_jwt_sent_to_an_issuer_of_its_own(open_team, authority):
    with Authority() as stranger:
        servers = {"s": stranger.entry | {"oauth": KNOWN_CLIENT | {"grant": "token_exchange"}}}
        team = open_team(servers, http={"jwt": {"issuer": authority.url, "audience": "callsheet"}})
        assert team.member(token=authority.jwt_for("dee")).error(ACCOUNT)["code"] == "auth_required"
        assert not stranger.grants
