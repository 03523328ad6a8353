"""What the operator sees of connectors that each caller has for itself, on two replicas."""

from tests.kit.stage import unused_port
from tests.kit.team import TOKENS, Member, Team, code_for, link_in
from tests.ui.browsing import OPERATOR, PHONE, card_of, log_in, phone_faults

ACCOUNT = "return tools.notes.account()"


def test_each_callers_trouble_has_its_cause_and_fix_and_a_sign_out_says_what_came_of_it(stage, redis, authority, page):
    own, authority.names_accounts, authority.revocation_status = (
        stage.server("--page-size", "${caller:SIZE}"),
        True,
        200,
    )
    shut = {"url": f"http://127.0.0.1:{unused_port()}/mcp", "perCaller": True}
    servers = {"own": own, "notes": authority.entry | {"perCaller": True}, "shut": shut}
    http = {"operatorToken": OPERATOR, "secrets": {"ann": {"SIZE": "50"}, "bob": {"SIZE": "not-a-number"}}}
    with Team(stage, servers, store=redis.url, storeKey="k" * 32, http=http) as team:
        other = stage.serve_http(team.config)
        ann, bob, cy = team.member("ann"), Member(other.port, TOKENS["bob"]).handshake(), team.member("cy")
        assert [each.execute("await tools.own.read()")["ok"] for each in (ann, bob, cy)] == [True, False, False]
        for name, member in (("ann", ann), ("bob", bob)):
            member.search(sign_in=code_for(authority, link_in(member.error(ACCOUNT)["hint"]), f"{name}@notes"))
            assert member.value(ACCOUNT) == f"{name}@notes"
        link = link_in(cy.error(ACCOUNT)["hint"])

        page.set_viewport_size(PHONE)
        page.goto(connectors := f"http://localhost:{team.port}/connectors")
        log_in(page)
        card_of(page, "notes").get_by_text("2 callers").wait_for()
        card_of(page, "notes").get_by_text("token:cy").wait_for()
        of_bob, of_cy = card_of(page, "own").locator(".trouble").all_inner_texts()
        assert "token:bob" in of_bob and "invalid int value" in of_bob and "Fix:" in of_bob
        assert "token:cy" in of_cy and "http.secrets.cy.SIZE" in of_cy
        assert "not-a-number" not in page.content() and link.rpartition("/")[2] not in page.content()
        count = page.locator("nav a", has_text="Connectors").locator(".count")
        assert count.inner_text().startswith("1") and phone_faults(page) == []  # A sign-in to come is no fault.

        card_of(page, "shut").get_by_role("button", name="Check now").click()
        assert "down" in page.inner_text(".card h2") and "Check that the server is running" in page.inner_text(".card")
        assert count.inner_text().startswith("2") and phone_faults(page) == []
        assert page.get_by_role("button", name="Sign in").count() == 0

        page.goto(connectors)
        card_of(page, "own").get_by_role("link", name="See each caller").click()
        assert "invalid int value" in card_of(page, "token:bob").inner_text() and phone_faults(page) == []
        assert "sign" not in page.inner_text("main").lower()

        authority.revoke_all()
        assert ann.error(ACCOUNT)["code"] == "auth_required"
        page.goto(connectors)
        card_of(page, "notes").get_by_role("link", name="See each caller").click()
        shown = card_of(page, "token:ann").inner_text()
        assert "needs credentials" in shown and "as ann@notes was revoked" in shown and "Signed in" not in shown
        assert phone_faults(page) == []

        authority.revocation_status = 400
        page.get_by_role("button", name="Sign token:bob out").click()
        assert "they may still work. The provider refused" in page.inner_text("main .note")
        card_of(page, "token:bob").get_by_text("needs credentials").wait_for()
        assert bob.error(ACCOUNT)["code"] == "auth_required" and phone_faults(page) == []

        authority.revocation_status = 200
        cy.search(sign_in=code_for(authority, link, "cy@notes"))
        done = stage.command("logout", "notes", "--caller", "cy", "--config", team.config)
        assert done.out == "Signed out of notes for token:cy. The provider revoked the sign-in.\n"
        other.kill()  # The authority would wait for its open streams.
