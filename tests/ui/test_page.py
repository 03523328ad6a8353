"""The operator page, in a real browser."""

import re

import httpx2
import pytest

from tests.kit.clients import WebClient
from tests.kit.rest import Rest
from tests.ui.browsing import login_in, open_ui, sign_in

MARKUP = "<img src=x onerror=alert(1)><b>bold</b>"
OPERATOR, CALLER = "o" * 32, "c" * 32
PAGES = [
    "/",
    "/runs/r_1",
    "/runs/r_1/writes/1",
    "/runs/r_1/go-on",
    "/attention",
    "/approvals",
    "/approvals.json",
    "/approvals/r_1",
    "/connectors",
    "/tools",
    "/static/page.css",
    "/oauth/s/callback",
    "/other",
]
ACTIONS = [
    "/approvals/r_1/approve",
    "/approvals/r_1/deny",
    "/runs/r_1/stop",
    "/runs/r_1/go-on",
    "/attention/dismiss",
    "/runs/r_1/writes/1/applied",
    "/connectors/s/sign-in",
    "/connectors/s/reconnect",
    "/sign-in",
]


def test_a_waiting_write_appears_is_approved_by_keyboard_and_is_resumed(stage, page):
    server = stage.server()
    config = stage.config({"s": server}, policy={"writes": "ask"})
    page.goto(open_ui(stage, config))
    page.get_by_text("No runs yet").wait_for()
    assert "key=" not in page.url
    page.get_by_role("link", name="Approvals").click()
    client, code = stage.serve(config), "await tools.s.read({rows: 100}); await tools.s.write({amount: 12})"
    waiting = client.execute(code)
    page.get_by_text("amount").wait_for()
    page.get_by_role("button", name="Approve this call").press("Enter")
    page.get_by_role("link", name="Follow the run").click()
    page.get_by_text("Nothing is sent until the run is resumed").wait_for()
    resumed = client.execute(code, resume=waiting["run"])
    assert resumed["ok"] and server.written == [{"amount": 12}]
    page.locator(".chain").get_by_role("link", name=resumed["run"]).click()
    page.get_by_text("write applied").wait_for()
    assert "Approved by the operator, on the page: 1 × s.write." in page.inner_text("#story")


def test_markup_from_a_tool_or_a_program_stays_text_and_fits_a_phone(stage, page):
    server = stage.server_of(
        [{"name": MARKUP, "description": MARKUP, "inputSchema": {"properties": {MARKUP: {"enum": [MARKUP]}}}}]
    )
    config = stage.config({MARKUP: server}, policy={"writes": "ask"})
    run = stage.serve(config).execute("await tools[inputs.m][inputs.m]({[inputs.m]: inputs.m})", inputs={"m": MARKUP})[
        "run"
    ]
    page.set_viewport_size({"width": 360, "height": 700})
    base = sign_in(page, stage, config)
    for path in (
        "/",
        "/approvals",
        f"/approvals/{run}",
        f"/runs/{run}",
        "/connectors",
        "/tools",
        f"/tools?connector=x{MARKUP}",
    ):
        page.goto(base + path)
        assert MARKUP in page.inner_text("main") and page.locator("img, b").count() == 0
        assert page.locator("html").evaluate("(root) => root.scrollWidth <= root.clientWidth"), path


def test_an_operator_signs_a_remote_endpoint_in_to_a_connector(stage, page, authority):
    config = stage.config({"my crm": authority.entry}, http={"tokens": {"agent": CALLER}, "operatorToken": OPERATOR})
    port = stage.serve_http(config).port
    page.goto(f"http://localhost:{port}/")
    for token in (CALLER, OPERATOR):
        page.get_by_label("Operator token").fill(token)
        page.get_by_role("button", name="Sign in").click()
    page.get_by_role("link", name="Connectors").click()
    page.get_by_role("button", name="Sign in").click()
    page.get_by_role("button", name="Allow").click()
    page.get_by_text("ready").wait_for()
    assert WebClient(port, CALLER).handshake().execute("return tools.my_crm.whoami()")["value"] == "signed in"
    assert "access-" not in page.content()


@pytest.mark.parametrize("where", ["ui", "endpoint", "endpoint with no operator token"])
def test_every_route_is_refused_without_the_key(stage, where):
    if where == "ui":
        base = open_ui(stage, stage.config({})).partition("/?")[0]
    else:
        settings = {"tokens": {"agent": CALLER}} | ({"operatorToken": OPERATOR} if where == "endpoint" else {})
        base = f"http://127.0.0.1:{stage.serve_http(stage.config({}, http=settings)).port}"
    with httpx2.Client(
        base_url=base, trust_env=False, timeout=60, headers={"authorization": f"Bearer {CALLER}"}
    ) as client:
        answers = [*(client.get(path, params={"key": CALLER}) for path in PAGES), *map(client.post, ACTIONS)]
    assert {answer.status_code for answer in answers} == {403 if "no operator" in where else 401}
    assert all("default-src 'none'" in answer.headers["content-security-policy"] for answer in answers)


def test_another_port_gets_no_login_and_a_plain_link_still_opens_the_page(stage, page):
    url = open_ui(stage, stage.config({}))
    page.goto(url)
    with Rest() as other:
        page.goto(f"{other.url}/approvals")
    assert page.context.cookies() and other.seen and not re.search("cookie|/~", str(other.seen), re.IGNORECASE)
    page.goto(url.partition("/?")[0] + "/tools?query=a")
    page.get_by_role("heading", name="Tools").wait_for()
    page.get_by_role("button", name="Sign out").click()
    page.get_by_label("The address that").wait_for()
    assert page.context.cookies() == []


def test_an_action_from_another_origin_decides_nothing(stage, open_agent):
    agent = open_agent({"s": stage.server()}, policy={"writes": "ask"})
    path = f"/approvals/{agent.run('await tools.s.write()')['run']}/approve"
    url = open_ui(stage, agent.config)
    with httpx2.Client(base_url=url.partition("/?")[0], trust_env=False, timeout=60) as client:
        client.base_url = login_in(client.get(url))
        token = dict(re.findall(r'name="(token|shown)" value="(\w+)"', client.get("/approvals").text))
        forged = [
            client.post(path),
            client.post(path, data=token, headers={"origin": "http://127.0.0.1:1"}),
            client.get(path),
        ]
        assert [answer.status_code for answer in forged] == [403, 403, 404]
        assert client.post(path, data=token | {"shown": "something else"}).status_code == 409
        assert client.post(path, data=token | {"strike": ["1"] * 150_000}).status_code == 413
        assert [client.post(path, data=token).status_code for _ in range(2)] == [200, 200]
        assert client.post(path.removesuffix("approve") + "deny", data=token).status_code == 409
        other = agent.run("await tools.s.write({n: 2})")["run"]
        assert client.post(f"/approvals/{other}/approve", data={"token": token["token"]}).status_code == 303
        assert agent.run(resume=other)["ok"]
