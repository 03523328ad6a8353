"""Servers at a URL, as they really behave."""

import json

from tests.kit.stage import eventually


def test_calls_at_once_each_keep_their_own_status(agent):
    code = """const args = (n) => (n % 2 ? {status: 429, headers: {'retry-after': `${n}`}} : {n});
        const calls = [1, 2, 3, 4, 5, 6, 7, 8].map((n) => tools.web.read(args(n)));
        return (await Promise.allSettled(calls)).map(({value, reason}) => value?.n ?? reason.retryAfterMs)"""
    assert agent.value(code) == [1000, 2, 3000, 4, 5000, 6, 7000, 8]


def test_a_secret_that_a_server_echoes_is_shown_nowhere(stage, open_agent):
    server = stage.server(http=True)
    entry = {
        "url": server.entry["url"] + "/T0PSECRET-path?key=T0PSECRET-query",
        "headers": {"x-key": "Bearer T0PSECRET-header"},
    }
    agent, echo = open_agent({"s": entry}), "No entry: /mcp/T0PSECRET-path?key=T0PSECRET-query with T0PSECRET-header"
    for args in ({"status": 403, "body": echo}, {"error": echo}):
        error = agent.error("await tools.s.read(inputs)", inputs=args)
        assert "No entry" in error["message"] and "T0PSECRET" not in json.dumps(error)
    assert server.events("session")[0]["headers"]["x-key"] == "Bearer T0PSECRET-header"


def test_a_server_that_is_down_is_used_as_soon_as_it_is_back(stage, open_agent):
    server = stage.server(http=True)
    server.process.kill()
    server.process.wait()
    agent = open_agent({"s": server})
    envelope = agent.run("await tools.s.write()")
    assert envelope["error"]["details"] == {"host": f"http://127.0.0.1:{server.port}", "code": "ECONNREFUSED"}
    assert envelope["error"]["retryable"] and "writes" not in envelope
    server.listen()
    assert agent.run("await tools.s.write()")["writes"] == {"applied": 1}


def test_one_session_lasts_is_renewed_when_it_expires_and_is_deleted(stage, open_agent):
    server = stage.server("--page-size", 2, http=True)
    agent = open_agent({"s": server})
    for _ in range(2):
        agent.value("for (let i = 0; i < 20; i++) await tools.s.read()")
    assert len(server.events("session")) == 1 and len(server.events("connected")) < 6
    server.process.kill()
    server.process.wait()
    server.listen()
    assert agent.run("await tools.s.write()")["writes"] == {"applied": 1} and len(server.written) == 1
    agent.close()
    assert server.events("session")[-1]["session"] in [each["session"] for each in server.events("DELETE")]


def test_a_redirect_is_followed_within_the_origin_only(stage, open_agent):
    server, elsewhere = stage.server(http=True), stage.server(http=True)
    agent = open_agent({"s": server})
    code = "await tools.s.arm({after: 0, status: 307, headers: inputs}); return tools.s.read({a: 1})"
    assert agent.value(code, inputs={"location": "/moved"}) == {"a": 1}
    assert agent.error(code, inputs={"location": elsewhere.entry["url"]})["code"] == "connector_call_failed"
    assert elsewhere.events("connected") == []


def test_the_proxy_in_the_environment_is_used(stage, open_agent, monkeypatch):
    proxy = stage.server(http=True)  # It answers whatever address it is asked for.
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{proxy.port}")
    assert open_agent({"s": {"url": "http://server.invalid/mcp"}}).value("return tools.s.read({a: 1})") == {"a": 1}


def test_a_read_that_times_out_is_cancelled_downstream(stage, open_agent):
    server = stage.server(http=True)
    agent = open_agent({"s": server}, limits={"callTimeoutMs": 500})
    assert agent.error("await tools.s.read({hold: 1})")["retryable"] and eventually(lambda: server.events("cancelled"))
    assert agent.error("await tools.s.write({hold: 1})")["code"] == "outcome_unknown"


def test_raw_gives_the_whole_result_and_does_not_throw(agent):
    result = {"content": [{"type": "future", "x": 1}], "structuredContent": {"why": 1}, "isError": True}
    assert agent.value("return tools.web.read.raw({result: inputs})", inputs=result) == result
    assert agent.error("await tools.web.read({result: inputs})", inputs=result)["details"] == {"data": {"why": 1}}
