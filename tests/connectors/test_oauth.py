"""Signing in, against a real authorization server on loopback."""

import json
import stat
import subprocess

import httpx2
import pytest
from redis import Redis

from tests.kit.authority import KNOWN_CLIENT
from tests.kit.stage import CALLSHEET, eventually, unused_port
from tests.kit.systems import IS_WINDOWS

WHOAMI = "return tools.p.whoami()"


def log_in(stage, authority, config, *, pasting=False):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "encoding": "utf-8"}
    process = stage.start([*CALLSHEET, "login", "p", "--no-open", "--config", config], **pipes)
    back = authority.consent(next(line for line in process.stdout if line.startswith("http")).strip())
    if pasting:
        print(back, file=process.stdin, flush=True)
    else:
        assert "You are signed in" in httpx2.get(back, trust_env=False).text
    assert process.wait(30) == 0, stage.log.read_text()
    return back


@pytest.mark.parametrize("setting", ["callbackPort", "redirectUri"])
def test_the_browser_comes_back_to_the_configured_address(stage, authority, setting):
    port = unused_port()
    value, start = (
        (port, f"http://localhost:{port}/") if setting == "callbackPort" else [f"http://127.0.0.1:{port}/done"] * 2
    )
    assert log_in(stage, authority, stage.config({"p": authority.entry | {"oauth": {setting: value}}})).startswith(
        start
    )


@pytest.mark.parametrize(("pasting", "oauth"), [(False, {}), (True, KNOWN_CLIENT)])
def test_a_running_gateway_takes_up_a_login_and_a_logout(stage, authority, open_agent, pasting, oauth):
    agent = open_agent({"p": authority.entry | {"oauth": oauth}})
    error = agent.error(WHOAMI)
    assert error["code"] == "auth_required" and "callsheet login p" in error["hint"]
    log_in(stage, authority, agent.config, pasting=pasting)
    assert agent.value(WHOAMI) == "signed in"
    for path in (home := stage.folder / "home", *home.rglob("*")):
        assert IS_WINDOWS or stat.S_IMODE(path.stat().st_mode) & 0o077 == 0, path
    assert "Signed out" in stage.command("logout", "p", "--config", agent.config).out
    assert eventually(lambda: agent.run(WHOAMI).get("error", {}).get("code") == "auth_required")


@pytest.mark.parametrize("store", ["sqlite", "redis"])
def test_two_processes_with_one_rotating_refresh_token_refresh_once(request, stage, authority, store):
    settings = {"store": request.getfixturevalue("redis").url, "storeKey": "k" * 32} if store == "redis" else {}
    config = stage.config({"p": authority.entry}, **settings)
    log_in(stage, authority, config)
    clients = [stage.serve(config) for _ in range(2)]
    assert [client.execute(WHOAMI)["value"] for client in clients] == ["signed in"] * 2
    authority.access_tokens.clear()
    asked = [(client, client.start("return Promise.all([1, 2, 3].map(() => tools.p.whoami()))")) for client in clients]
    assert [client.envelope_of(number)["value"] for client, number in asked] == [["signed in"] * 3] * 2
    assert authority.grants == ["authorization_code", "refresh_token"] and "access-" not in stage.log.read_text()
    if settings:
        with Redis.from_url(settings["store"]) as redis:
            stored = [redis.hgetall(key) for key in redis.keys("callsheet:token:*")]
        assert stored and "access-" not in str(stored) and "refresh-" not in str(stored)


def test_client_credentials_need_no_person(authority, open_agent):
    oauth = KNOWN_CLIENT | {"grant": "client_credentials"}
    assert open_agent({"p": authority.entry | {"oauth": oauth}}).value(WHOAMI) == "signed in"


def test_a_wrong_client_secret_is_explained_and_not_shown(authority, open_agent):
    oauth = KNOWN_CLIENT | {"grant": "client_credentials", "clientSecret": "the-wrong-secret"}
    error = open_agent({"p": authority.entry | {"oauth": oauth}}).error(WHOAMI)
    assert error["code"] == "auth_required" and "the-wrong-secret" not in json.dumps(error)


@pytest.mark.parametrize(
    ("name", "status", "words"), [("locl", 2, "Did you mean local"), ("local", 1, "has no sign-in")]
)
def test_login_says_why_it_cannot(stage, name, status, words):
    done = stage.command("login", name, "--config", stage.config({"local": stage.server()}))
    assert done.returncode == status and words in done.err
