"""Providers that depart from the specification, imitated in this process. Nothing is sent to the hosts named here."""

from pathlib import Path
from urllib.parse import parse_qsl, urlencode, urlsplit

import httpx2
import pytest

from callsheet.config.entries import connector_of
from callsheet_connectors.auth import oauth
from callsheet_connectors.auth.sign_in_note import SignInNote
from callsheet_connectors.faults import Fault
from callsheet_connectors.redact import Redactor

pytestmark = pytest.mark.anyio

URL, BACK = "https://mcp.example.com/mcp", "http://localhost:8765/callback"
ENTRA, OTHER = "https://login.microsoftonline.com", "https://login.example.com"
REFUSAL = Fault("refused", "refused", status=401, hint="Sign in.")


class Tokens(dict):
    async def get(self, key):
        return super().get(key)

    async def compare_and_set(self, key, expected, value, ttl_s):
        if is_expected := super().get(key) == expected:
            self[key] = value
        return is_expected


class Provider:
    """It lists itself as `listed`, and calls itself `issuer`."""

    def __init__(self):
        self.listed = self.issuer = OTHER
        self.resource, self.scopes, self.pkce, self.token_path = URL, [], ["S256"], "/token"
        self.refresh_needs, self.refusal = {}, None
        self.store, self.asked, self.forms = Tokens(), {}, []

    def be_entra(self, tenant="common", host=ENTRA):
        self.listed, self.issuer = f"{host}/{tenant}/v2.0", f"{host}/{{tenantid}}/v2.0"
        self.pkce, self.token_path = [], f"/{tenant}/oauth2/v2.0/token"

    def answer(self, request):
        origin = f"https://{request.url.host}"
        if request.url == URL:
            return httpx2.Response(401)
        if "oauth-protected-resource" in request.url.path:
            about = {"resource": self.resource, "authorization_servers": [self.listed], "scopes_supported": self.scopes}
            return httpx2.Response(200, json=about)
        if request.method == "GET":
            endpoints = {"authorization_endpoint": f"{origin}/authorize", "token_endpoint": origin + self.token_path}
            return httpx2.Response(
                200, json={"issuer": self.issuer, "code_challenge_methods_supported": self.pkce, **endpoints}
            )
        self.forms.append(dict(parse_qsl(request.content.decode())))
        if self.refusal:
            return httpx2.Response(400, json={"error": self.refusal})
        refresh = {"refresh_token": "refresh"} if self.refresh_needs.items() <= self.asked.items() else {}
        return httpx2.Response(200, json={"access_token": f"access-{len(self.forms)}", **refresh})

    def client(self, name="s", **settings):
        spec = connector_of(name, {"url": URL, "oauth": {"clientId": "mine", **settings}}, Path("config.json"))
        return oauth.OAuth(spec, self.store, Redactor(spec))

    async def sign_in(self, name="s", **settings):
        client = self.client(name, **settings)
        self.asked = dict(parse_qsl(urlsplit(await client.begin(BACK)).query))
        await client.finish(f"{BACK}?{urlencode({'code': 'c', 'state': self.asked['state']})}")
        return client


@pytest.fixture
def provider(monkeypatch):
    provider = Provider()
    monkeypatch.setattr(
        oauth, "_http_client", lambda *_: httpx2.AsyncClient(transport=httpx2.MockTransport(provider.answer))
    )
    return provider


async def test_google_is_asked_for_a_refresh_token(provider):
    provider.listed, provider.issuer = "https://accounts.google.com/", "https://accounts.google.com"
    provider.refresh_needs = {"access_type": "offline", "prompt": "consent"}
    assert (await (await provider.sign_in()).replace("access-1", "", REFUSAL)).token == "access-2"
    await provider.sign_in(authorizationParams={"prompt": "none"})
    assert (provider.asked["prompt"], provider.asked["access_type"]) == ("none", "offline")


@pytest.mark.parametrize(
    ("tenant", "suggested", "settings", "scope"),
    [
        ("common", ["api://x/read"], {}, "api://x/read offline_access"),
        ("organizations", ["openid", "read"], {}, f"openid {URL}/read offline_access"),
        ("contoso.example", [], {}, f"{URL}/.default offline_access"),
        ("common", ["read"], {"scopes": ["User.Read"]}, "User.Read offline_access"),
        ("common", ["read"], {"resource": "api://x"}, "api://x/read offline_access"),
    ],
)
async def test_entra_needs_no_settings(provider, tenant, suggested, settings, scope):
    provider.be_entra(tenant)
    provider.scopes = suggested
    assert (await (await provider.sign_in(**settings)).replace("access-1", "", REFUSAL)).token == "access-2"
    assert (provider.asked["scope"], provider.asked["prompt"]) == (scope, "select_account")
    assert provider.asked["code_challenge_method"] == "S256"
    assert not any("resource" in form for form in (provider.asked, *provider.forms))


async def test_entra_s_client_credentials_ask_for_the_default_scope(provider):
    provider.be_entra("contoso.example")
    await provider.client(grant="client_credentials", clientSecret="secret").fetch()
    assert provider.forms[0]["scope"] == f"{URL}/.default" and "resource" not in provider.forms[0]


@pytest.mark.parametrize("host", [OTHER, f"{ENTRA}.example.com"])
@pytest.mark.parametrize("claims_to_be_entra", [False, True])
async def test_nobody_else_is_excused_from_the_issuer_check(provider, host, claims_to_be_entra):
    provider.be_entra(host=host)
    if claims_to_be_entra:
        provider.issuer = f"{ENTRA}/common/v2.0"
    with pytest.raises(oauth.LoginError, match=r"oauth\.issuer"):
        await provider.sign_in()


@pytest.mark.parametrize(
    ("oddity", "setting"),
    [
        ({"listed": f"{OTHER}/tenant"}, {"issuer": OTHER}),
        ({"pkce": []}, {"assumePkce": True}),
        ({"resource": "api://x"}, {"resource": "api://x"}),
    ],
)
async def test_a_failure_names_the_setting_that_mends_it(provider, oddity, setting):
    vars(provider).update(oddity)
    with pytest.raises(oauth.LoginError, match=f"`oauth.{next(iter(setting))}`"):
        await provider.sign_in()
    assert (await (await provider.sign_in(**setting)).current()).token == "access-1"
    assert provider.forms[0]["resource"] == provider.resource and "access_type" not in provider.asked


@pytest.mark.parametrize(
    ("code", "setting"),
    [("invalid_client", "clientSecret"), ("invalid_scope", "scopes"), ("redirect_uri_mismatch", "redirectUri")],
)
async def test_a_provider_s_refusal_names_a_setting(provider, code, setting):
    provider.refusal = code
    with pytest.raises(oauth.LoginError, match=f"`oauth.{setting}`"):
        await provider.sign_in()


async def test_a_sign_in_that_cannot_be_renewed_names_the_parameters(provider):
    provider.refresh_needs = {"token_access_type": "offline"}
    with pytest.raises(Fault) as caught:
        await (await provider.sign_in()).replace("access-1", "", REFUSAL)
    assert "`oauth.authorizationParams`" in caught.value.hint
    client = await provider.sign_in(authorizationParams=provider.refresh_needs)
    assert (await client.replace("access-2", "", REFUSAL)).token == "access-3"


async def test_signing_out_of_one_connector_leaves_another_on_its_url_signed_in(provider):
    work, home = await provider.sign_in("work"), await provider.sign_in("home")
    await work.logout()
    assert await SignInNote(provider.store, URL, "work").read() == {}
    assert (await SignInNote(provider.store, URL, "home").read())["begun"] and (
        await home.current()
    ).token == "access-2"
