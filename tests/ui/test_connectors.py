"""The Connectors and Tools screens, and getting in and out of the page."""

import re
from pathlib import Path

import httpx2

from callsheet import ui
from tests.kit.authority import KNOWN_CLIENT
from tests.kit.clients import WebClient
from tests.kit.rest import ITEMS, Rest, described
from tests.kit.stage import unused_port
from tests.ui.browsing import OPERATOR, PHONE, card_of, log_in, open_ui, phone_faults, sign_in

ANN, BOB = "a" * 32, "b" * 32


def test_the_page_shows_what_the_gateway_saw_and_has_it_check(stage, page, server):
    local = stage.server()
    config = stage.config({"web": server, "keyed": local.entry | {"env": {"KEY": "${ONLY_THE_GATEWAY}"}}})
    page.set_viewport_size(PHONE)
    base = sign_in(page, stage, config)
    page.goto(f"{base}/connectors")
    card_of(page, "web").get_by_role("button", name="Check now").click()
    assert "this page made the check" in page.inner_text("main") and "It answered in" in page.inner_text("main")

    stage.env["ONLY_THE_GATEWAY"] = "1"
    client = stage.serve(config)
    page.goto(f"{base}/connectors")
    card_of(page, "keyed").get_by_text("ready", exact=True).wait_for()
    shown = card_of(page, "keyed").inner_text()
    assert f"stdio gateway {client.process.pid}" in shown and str(config) in shown and len(local.events("started")) == 1

    server.process.kill()
    card_of(page, "web").get_by_role("button", name="Check now").click()
    assert "down" in page.inner_text(".card h2") and f"gateway {client.process.pid}" in page.inner_text(".card")
    page.goto(f"{base}/tools?connector=web")
    assert "connector is down" in page.inner_text(".card h2") and phone_faults(page) == []
    page.goto(f"{base}/tools?connector=keyed")
    assert card_of(page, "keyed.write").count() and "are not known" not in page.inner_text("main")
    assert "misconfigured" not in page.inner_text("main") and phone_faults(page) == []

    client.process.kill()
    page.goto(f"{base}/connectors")
    card_of(page, "keyed").get_by_text("was ready").wait_for()
    assert "which has stopped" in card_of(page, "keyed").inner_text() and phone_faults(page) == []


def test_a_sign_in_is_shown_revoked_made_again_and_ended(stage, page, authority):
    keyed = authority.entry | {"headers": {"X-Api-Key": "wrong"}}
    broken = {"lost": {"url": f"{authority.url}/nothing"}, "shut": {"url": f"http://127.0.0.1:{unused_port()}/mcp"}}
    config = stage.config({"crm": authority.entry, "keyed": keyed, **broken})
    client = stage.serve(config)
    page.goto(f"{sign_in(page, stage, config)}/connectors")
    card_of(page, "keyed").get_by_text("Check the key in the headers").wait_for()
    for name in broken:
        card_of(page, name).get_by_text("Fix:").wait_for()
    assert [card_of(page, name).get_by_role("button").all_inner_texts() for name in ("keyed", *broken)] == [
        ["Check now"]
    ] * 3

    for is_revoked in (True, False):
        card_of(page, "crm").get_by_role("button", name="Sign in").click()
        page.get_by_role("button", name="Allow").click()
        card_of(page, "crm").get_by_text("ready", exact=True).wait_for()
        assert "Signed in" in card_of(page, "crm").inner_text()
        if is_revoked:
            authority.revoke_all()
            card_of(page, "crm").get_by_role("button", name="Check now").click()
            shown = page.inner_text(".card")
            assert "needs credentials" in shown and "was revoked or has expired" in shown and "Signed in" not in shown
            page.set_viewport_size(PHONE)
            assert phone_faults(page) == []
    assert client.execute("return tools.crm.whoami()")["ok"]
    page.get_by_role("button", name="Sign out of crm").click()
    card_of(page, "crm").get_by_text("needs credentials").wait_for()
    assert "they may still work. No revocation endpoint" in page.inner_text("main .note") and phone_faults(page) == []
    assert client.execute("return tools.crm.whoami()")["error"]["code"] == "auth_required"


def test_a_sign_in_is_shown_where_only_the_description_names_the_api_and_its_endpoints(stage, page, authority):
    flows = {"clientCredentials": {"tokenUrl": f"{authority.url}/token", "scopes": {}}}
    schemes = {"securitySchemes": {"o": {"type": "oauth2", "flows": flows}}}
    with Rest() as rest:
        description = described(ITEMS, servers=[{"url": rest.url}], components=schemes)
        entry = rest.entry(stage, description, oauth=KNOWN_CLIENT | {"grant": "client_credentials"})
        del entry["baseUrl"]
        config = stage.config({"api": entry})
        assert stage.serve(config).execute("await tools.api.list()")["ok"]
        page.goto(f"{sign_in(page, stage, config)}/connectors")
        assert "Signed in" in card_of(page, "api").inner_text()


def test_a_login_leads_to_the_opened_address_under_a_prefix_and_ends_everywhere(stage, page, server):
    http = {"tokens": {"ann": ANN}, "operatorToken": OPERATOR, "publicUrl": "http://gateway.example/team/tools"}
    port = stage.serve_http(stage.config({"s": server}, http=http, policy={"writes": "ask"})).port
    run = WebClient(port, ANN).handshake().execute("await tools.s.write({n: 1})")["run"]
    base, requested = f"http://localhost:{port}/team/tools", []
    page.on("request", lambda request: requested.append(request.url))
    page.goto(f"{base}/approvals/{run}")
    log_in(page)
    page.get_by_role("button", name="Approve this call").click()
    page.get_by_role("link", name="Follow the run").click()
    for name in ("Approvals", "Connectors", "Tools", "Runs"):
        page.get_by_role("link", name=name).first.click()
    assert [url for url in requested if not url.startswith(base) and "favicon" not in url] == []

    (cookie,) = page.context.cookies()
    copied = {"cookie": f"{cookie['name']}={cookie['value']}"}
    assert WebClient(port).fetch("/connectors", **copied)[0] == 200  # as a proxy that takes the prefix off sends it
    page.get_by_role("button", name="Sign out").click()
    page.get_by_label("Operator token").wait_for()
    status, _, text = WebClient(port).fetch("/connectors", **copied)
    assert status == 401 and "Your login has ended" in text

    log_in(page)
    page.get_by_role("heading", name="Runs").wait_for()
    page.context.clear_cookies()
    page.get_by_role("link", name="Sign in again").wait_for()
    assert page.locator("#offline").is_hidden()


def test_a_login_leads_only_to_this_site(stage):
    base, _, key = open_ui(stage, stage.config({})).partition("/?key=")
    with httpx2.Client(base_url=base, trust_env=False, timeout=60) as client:
        wanted = ["/tools?q=a", "//example.com", "/\\example.com", "https://example.com", "/\t/example.com"]
        led_to = [client.post("/sign-in", data={"key": key, "next": each}).headers["location"] for each in wanted]
        assert [re.sub(r"^/~\w+", "", each) for each in led_to] == ["/tools?q=a", "/", "/", "/", "/"]
        login = led_to[-1]
        assert f'href="/team{login}tools"' in client.get(login, headers={"x-forwarded-prefix": "/team/"}).text
        assert f'href="{login}tools"' in client.get(login, headers={"x-forwarded-prefix": "//example.com"}).text


def test_no_address_of_the_page_leaves_out_the_prefix():
    sources = [file for file in Path(ui.__file__).parent.rglob("*") if file.suffix in (".html", ".js", ".py")]
    bare = re.compile(r"""(?:href|src|action)="/|(?:from |fetch\w*\()["`]/|RedirectResponse\(f?"/""")
    assert [file.name for file in sources if bare.search(file.read_text("utf-8"))] == []


def test_tools_are_shown_as_a_caller_has_them_and_in_full(stage, page):
    description = "It is long. " * 900 + "The end."
    size = {"type": "integer", "default": 3, "description": "How many. " * 90 + "No more."}
    schema = {"properties": {"box": {"$ref": "#/$defs/Box"}}, "$defs": {"Box": {"properties": {"size": size}}}}
    own = stage.server()
    servers = {"s": stage.server_of([{"name": "pack", "description": description, "inputSchema": schema}])}
    policies = {"*": {"deny": ["s.pack"]}, "bob": {}}
    http = {"tokens": {"ann": ANN, "bob": BOB}, "operatorToken": OPERATOR, "policies": policies}
    port = stage.serve_http(stage.config(servers | {"own": own.entry | {"perCaller": True}}, http=http)).port
    page.goto(f"http://localhost:{port}/tools")
    log_in(page)
    assert page.get_by_label("Caller").input_value() == "token:ann" and "denied" in page.inner_text(".card h2")
    page.get_by_label("Caller").select_option("token:bob")
    page.get_by_role("button", name="Search").click()
    page.get_by_text("In full").click()
    text = page.inner_text("main")
    assert "denied" not in text and "The end." in text and "The tools of own are not known" in text
    assert page.locator(".fields dt code").all_inner_texts() == ["box", "box.size"] and "No more." in text
    assert own.events("started") == []

    assert WebClient(port, BOB).handshake().execute("await tools.own.read()")["ok"]
    page.goto(f"http://localhost:{port}/connectors")
    page.get_by_text("1 caller").wait_for()
    page.get_by_role("link", name="See each caller").click()
    card_of(page, "token:bob").get_by_text("ready", exact=True).wait_for()
    assert page.locator(".card h2").all_inner_texts() == ["token:ann starts on first use", "token:bob ready"]
    page.goto(f"http://localhost:{port}/tools?caller=nobody")
    assert "`" not in page.inner_text("main") and page.inner_text("main code") == "token:nobody"
