"""Getting a description: its files, its credentials, its server, and what is kept of it."""

import json
from urllib.parse import parse_qs, urlsplit

import pytest

from callsheet_connectors.openapi import reader_process, servers
from tests.kit.authority import KNOWN_CLIENT
from tests.kit.rest import ITEMS, Rest, described, operation
from tests.kit.systems import needs_links

NAMES = "return (await search({connector: 'a'})).tools.map((tool) => tool.name)"
KEY = {"headers": {"x-key": "header-secret"}}
IN_MANY = {
    "api/root.yaml": "openapi: 3.1.0\npaths:\n  /pets: {$ref: 'paths/pets%20list.yaml'}\n  /out: {$ref: 'OUTSIDE'}\n",
    "api/paths/pets list.yaml": """post:
  operationId: add
  requestBody: {content: {application/json: {schema: {$ref: '../schemas.json#/Pet'}}}}""",
    "api/schemas.json": json.dumps({"Pet": {"required": ["name"], "properties": {"friend": {"$ref": "#/Pet"}}}}),
    "outside.json": json.dumps({"get": operation("outside")}),
}


def warnings_of(agent):
    return "\n".join(agent.portal.call(agent.gateway.check_up).warnings)


def check_many_files(agent):
    assert agent.value(NAMES) == ["add"]
    assert "/body/friend/name" in agent.error("await tools.a.add({body: {name: 'x', friend: {}}})")["message"]
    assert agent.run("await tools.a.add({body: {name: 'x'}})")["writes"] == {"applied": 1}


@pytest.mark.parametrize(
    "outside", ["../outside.json", pytest.param("link.json", marks=needs_links), "{url}/outside.json"]
)
def test_a_description_in_many_files_stays_inside_its_folder(stage, open_agent, rest, outside):
    for name, text in IN_MANY.items():
        (stage.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (stage.folder / name).write_text(text.replace("OUTSIDE", outside.format(url=rest.url)))
    if outside == "link.json":
        (stage.folder / "api" / "link.json").symlink_to(stage.folder / "outside.json")
    agent = open_agent({"a": {"openapi": "api/root.yaml", "baseUrl": rest.url}})
    check_many_files(agent)
    assert rest.calls == ["POST /pets"]
    assert "leads out of the description's folder" in warnings_of(agent)


@pytest.mark.parametrize("outside", ["{other}/outside.json", "{file}"])
def test_a_description_in_many_files_stays_on_its_origin_and_gets_the_key_that_it_demands(
    stage, open_agent, rest, other, outside
):
    outside = outside.format(other=other.url, file=stage.new_file(".json", IN_MANY["outside.json"]).as_uri())
    rest.files = {
        f"/{name}".replace(" ", "%20"): text.replace("OUTSIDE", outside).encode() for name, text in IN_MANY.items()
    }
    rest.key = "header-secret"
    check_many_files(open_agent({"a": {"openapi": f"{rest.url}/api/root.yaml", **KEY}}))
    assert other.seen == [] and rest.calls[-1] == "POST /pets"


def test_a_description_on_another_origin_gets_no_credentials(open_agent, rest, other):
    other.files["/api.json"] = described(ITEMS, servers=[{"url": rest.url}])
    entry = {"openapi": f"{other.url}/api.json", "query": {"key": "query-secret"}, **KEY}
    open_agent({"a": entry | {"baseUrl": rest.url}}).value("await tools.a.list()")
    assert other.calls == ["GET /api.json"] and "x-key" not in other.seen[0].headers
    assert (rest.calls, rest.seen[0].headers["x-key"]) == (["GET /items?key=query-secret"], "header-secret")


def test_a_redirected_description_does_not_take_the_api_with_it(open_agent, rest, other):
    rest.answer(302, location=f"{other.url}/api.json")
    other.files["/api.json"] = described(ITEMS | {"/moved": {"$ref": "moved.json"}})
    other.answer(302, location=f"{rest.url}/secret.json")
    open_agent({"a": {"openapi": f"{rest.url}/api.json", **KEY}}).value("await tools.a.list()")
    assert (rest.calls, other.calls) == (["GET /api.json", "GET /items"], ["GET /api.json", "GET /moved.json"])


@pytest.mark.parametrize(
    ("described_server", "base_url"),
    [
        ("/", "http://host:1/"),
        ("v2", "http://host:1/docs/v2"),
        ("//api.host/v1", "http://api.host/v1"),
        ("https://me:pw@é.example/a b", "https://xn--9ca.example/a%20b"),
    ],
)
def test_with_no_base_url_the_description_s_server_is_taken_from_where_it_was_fetched(described_server, base_url):
    assert servers.main_server(described_server, "http://host:1/docs/api.json") == base_url


def test_a_description_that_cannot_be_used_says_why_and_harms_no_other_connector(stage, open_agent, rest, monkeypatch):
    monkeypatch.setattr(reader_process, "_MEMORY_BYTES", 100 * 2**20)
    bomb = "openapi: 3.0.0\na0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))
    huge = stage.new_file(".json", "")
    with huge.open("wb") as sparse:
        sparse.truncate(65 * 2**20)
    rest.answer(404, b"<h1>No</h1>", content_type="text/html")
    with pytest.raises(FileNotFoundError) as missing:  # Each system has its own words for that.
        (stage.folder / "none.json").stat()
    cases = {
        "line 2": stage.new_file(".yaml", "openapi: 3.0.0\npaths: a: b"),
        "over 64 MB, counting": stage.new_file(".yaml", bomb),
        "over 64 MB": huge,
        f"none.json cannot be read ({missing.value.strerror})": stage.folder / "none.json",
        "is not a file": stage.folder,
        "no `baseUrl`": stage.new_file(
            ".json", json.dumps(described(ITEMS, servers=[{"url": "https://{tenant}.example"}]))
        ),
        "could not fetch api.json": f"{rest.url}/api.json",
    }
    entries = {f"c{at}": {"openapi": str(where)} for at, where in enumerate(cases.values())}
    agent = open_agent(entries | {"a": rest.entry(stage, ITEMS)})
    findings = agent.portal.call(agent.gateway.check_up).connectors
    assert [why for why, found in zip(cases, findings, strict=False) if why not in found.problem or not found.fix] == []
    assert findings[-1].state == "ready" and agent.value("return tools.a.list()") == {}
    assert "line 2" in agent.error("await tools.c0.list()")["message"]


def test_a_listing_is_kept_until_its_description_or_its_entry_changes(stage, open_agent, rest, other, monkeypatch):
    started, start = [], reader_process._start
    monkeypatch.setattr(reader_process, "_start", lambda module: started.append(1) or start(module))
    pet = {"schemas": {"Pet": {"required": ["name"]}}}
    paths = {"/a": {"post": operation("add", body={"items": {"$ref": "#/components/schemas/Pet"}})}}
    other.files["/api.json"] = described(paths | ITEMS, components=pet)
    entry = {"openapi": f"{other.url}/api.json", "baseUrl": rest.url}

    def call(code, **changes):
        agent = open_agent({"a": entry | changes})
        envelope = agent.run(code)
        agent.close()
        return envelope.get("error", {}).get("code"), len(started)

    assert call("await tools.a.list({q: 1})") == (None, 1)
    assert call("await tools.a.add({body: [{}]})") == ("invalid_args", 1)
    description = other.files.pop("/api.json")
    other.answer(503, retry_after=600)
    assert call("await tools.a.list({q: 1})") == (None, 1)
    other.files["/api.json"] = description
    assert call("await tools.a.list({q: 1})", query={"q": "filled"}) == ("invalid_args", 2)
    other.files["/api.json"] = described(paths, components=pet)
    assert call("await tools.a.list()", query={"q": "filled"}) == ("unknown_tool", 3)


def test_filters_apply_and_doctor_names_what_is_left_out_or_in_doubt(stage, open_agent, rest):
    more = {"/search": {"post": operation("searchItems")}, "/bad": {"get": operation("a/bad", {"$ref": "#/none"})}}
    agent = open_agent(
        {"a": rest.entry(stage, ITEMS | more, excludeTools=["re*", "put"])}, policy={"read": ["a.create"]}
    )
    assert agent.value(NAMES) == ["list", "create", "get", "auth_revoke", "searchItems"]
    assert "points at nothing" in agent.error("await tools.a.a_bad()")["message"]
    warnings = warnings_of(agent)
    assert "a leaves out a/bad: the $ref #/none points at nothing." in warnings
    assert '"read": ["a.create", "a.auth_revoke"]' in warnings and '"read": ["a.create", "a.searchItems"]' in warnings


@pytest.mark.parametrize("grant", ["client_credentials", "authorization_code"])
def test_oauth_uses_the_endpoints_that_the_description_names(stage, open_agent, rest, authority, grant):
    flow = {"tokenUrl": f"{authority.url}/token", "authorizationUrl": f"{authority.url}/authorize", "scopes": {}}
    schemes = {
        "securitySchemes": {"o": {"type": "oauth2", "flows": {"clientCredentials": flow, "authorizationCode": flow}}}
    }
    agent = open_agent(
        {"a": rest.entry(stage, described(ITEMS, components=schemes), oauth=KNOWN_CLIENT | {"grant": grant})}
    )
    if grant == "authorization_code":
        rest.answer(401)
        assert "callsheet login a" in agent.error("await tools.a.list()")["hint"]
        connector = agent.gateway.for_operator().directory.connectors["a"]
        url = agent.portal.call(connector.sign_in.begin, "http://localhost:1/callback")
        assert "resource" not in parse_qs(urlsplit(url).query)
        agent.portal.call(connector.sign_in.finish, authority.consent(url))
    rest.reset()
    rest.answer(401)
    assert agent.run("await tools.a.create({body: {}})")["writes"] == {"applied": 1}
    first, renewed = (each.headers["authorization"].removeprefix("Bearer ") for each in rest.seen)
    assert {first, renewed} == authority.access_tokens and authority.grants[0] == grant


def test_a_server_that_is_down_gets_no_write(stage, open_agent):
    with Rest() as rest:
        agent = open_agent({"a": rest.entry(stage, ITEMS)})
    envelope = agent.run("await tools.a.put({id: 1, body: {}})")
    assert (envelope["error"]["code"], envelope.get("writes", {})) == ("unavailable", {})
    assert "`baseUrl`" in envelope["error"]["hint"] and "down" in agent.search()
