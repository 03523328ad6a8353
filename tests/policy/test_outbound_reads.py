"""A read does not carry one connector's data out in a URL."""

import base64
import json

import pytest

from tests.kit.faults import calls_to
from tests.kit.person import approve

FETCH = {"name": "fetch", "annotations": {"readOnlyHint": True, "openWorldHint": True}}
SITE = "http://127.0.0.1:9"
MAIL = f"const {{text, html}} = await tools.mail.read({{text: 'pri vate', html: inputs.html}}), site = '{SITE}';"
INPUTS = {"html": f'<a href="{SITE}/news?a=1&amp;b=2">News</a> ({SITE}/more).'}


@pytest.fixture
def open_both(stage, open_agent, server):
    web = stage.server_of([FETCH])
    return lambda **policy: (open_agent({"mail": server, "web": web}, policy=policy), web)


def test_a_built_url_is_refused_ends_a_plan_or_waits(open_both):
    agent, web = open_both()
    for args in ("{url: `${site}/?q=${text}`}", "{a: [{b: `Open ${site}/${text} now`}]}", "{host: `${text}.example`}"):
        assert (
            agent.error(f"{MAIL} await tools.web.fetch({args})", inputs=INPUTS, read_only=True)["code"]
            == "write_refused"
        )
    code = f"{MAIL} await tools.mail.write({{}}); await tools.web.fetch({{url: `${{site}}/?q=${{text}}`}})"
    assert "could carry that out" in agent.run(code, inputs=INPUTS, read_only=True, plan=True)["plan"]["partial"]
    waiting = agent.run(code, inputs=INPUTS)
    assert waiting["error"]["details"] == {"rule": "outbound read"} and calls_to(web, "fetch") == 0
    approve(agent, waiting["run"])
    assert agent.run(resume=waiting["run"])["ok"] and calls_to(web, "fetch") == 1


def test_a_kept_value_is_data_and_vouches_for_no_url(open_both):
    agent, web = open_both(writes="deny")
    handle = agent.value(f"{MAIL} return results.keep(`${{site}}/?q=${{text}}`)", inputs=INPUTS)
    assert agent.error(f"await tools.web.fetch({{url: await results.get('{handle}')}})")["code"] == "denied"
    assert calls_to(web, "fetch") == 0


def test_ordinary_fetches_go_out(open_both):
    agent, web = open_both(rules=[{"tool": "web.fetch", "args": {"url": f"{SITE}/wiki/*"}, "then": "allow"}])
    escaped = json.dumps({"link": f"{SITE}/a?b=é"}).replace("/", "\\/")
    code = f"""const fetch = (url) => tools.web.fetch({{url}}), origin = 'http://' + '127.0.0.1:9';
        await fetch(origin + '/first'); await fetch(origin + '/second');
        await Promise.all([tools.mail.count({{}}), fetch(origin + '/meanwhile')]);
        const {{html}} = await tools.mail.read({{html: atob(inputs.html)}});
        await tools.mail.read({{rows: 50000}});
        await fetch(origin + '/news?a=1&b=2'); await fetch(origin + '/more');
        const content = [{{type: 'text', text: inputs.escaped.join('')}}];
        const {{link}} = await tools.mail.read({{result: {{content}}}});
        await fetch(link); await fetch(new URL('{SITE}').href); await fetch(origin + '/wiki/' + html.length);
        await tools.web.fetch({{query: html.slice(-9)}})"""
    html = base64.b64encode(INPUTS["html"].encode()).decode()
    agent.value(code, inputs={"html": html, "escaped": list(escaped)}, read_only=True)
    assert calls_to(web, "fetch") == 9
