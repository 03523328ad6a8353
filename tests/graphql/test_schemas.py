"""Schemas as people save them, as servers give them, and as large as GitHub's."""

import json

import graphql
import pytest

from callsheet_connectors.graphql.operations import Operations
from callsheet_connectors.graphql.schema.parsing import Unreadable, schema_in
from callsheet_connectors.graphql.schema.tools import messages_of
from callsheet_connectors.openapi import reader_process
from callsheet_connectors.openapi.description.options import Options
from callsheet_connectors.outcomes import Listing, ToolCall
from tests.kit.outside import npm_package
from tests.kit.rest import Rest

SDL = 'type Query { "Says hello." hello(name: String! = "you"): String }'
INTROSPECTION = {"data": graphql.introspection_from_schema(graphql.build_schema(SDL))}


def listing_of(schema):
    messages = list(messages_of(schema, Options([], False, None, [])))
    definitions = dict(each[1:] for each in messages if each[0] == "definition")
    return Listing(tuple(each[1] for each in messages if each[0] == "tool"), definitions=definitions)


@pytest.mark.parametrize(
    "saved",
    [
        SDL.encode("utf-8-sig"),
        SDL.encode("utf-16"),
        f"# caf\xe9\r\n{SDL}".encode("cp1252"),
        f'extend schema @link(url: "x") extend {SDL.replace(" }", " @auth(role: ANY) }")}'.encode(),
        json.dumps(INTROSPECTION).encode("utf-16"),
        json.dumps(INTROSPECTION["data"]).encode(),
    ],
    ids=["a mark", "UTF-16", "Windows", "federation", "an answer", "its data"],
)
def test_a_schema_as_people_save_it_gives_the_same_tools(saved):
    assert listing_of(schema_in(saved)).tools == listing_of(schema_in(SDL.encode())).tools


@pytest.mark.parametrize(
    ("saved", "said"),
    [
        ("", "empty"),
        ("<html>", "web page"),
        ("type Query {\n a: }", "line 2"),
        ("type Query { at: AWSDate }", "`scalar AWSDate`"),
        ("query { hello }", "no Query"),
        ('{"errors": []}', "`__schema`"),
        ('{"__schema": {"types": 1}}', "not a whole schema"),
    ],
)
def test_a_schema_that_cannot_be_used_says_why(saved, said):
    with pytest.raises(Unreadable, match=said):
        schema_in(saved.encode())


def test_a_file_that_is_missing_names_its_setting(open_agent):
    with Rest() as rest:
        error = open_agent({"g": {"graphql": rest.url, "schema": "none.graphql"}}).error("await tools.g.hello({})")
    assert "none.graphql" in error["message"] and "`schema`" in error["hint"]


def test_an_old_server_is_introspected_and_a_restart_reads_nothing_anew(open_agent, monkeypatch):
    with Rest() as rest:
        for _ in range(2):
            rest.answer(400, {"errors": [{"message": 'Unknown argument "includeDeprecated".'}]})
            rest.answer(200, INTROSPECTION)
            rest.answer(200, {"data": {"hello": "Hello"}})
            agent = open_agent({"g": {"graphql": rest.url, "headers": {"x-key": "k"}}})
            assert agent.value("return await tools.g.hello({})") == "Hello"
            agent.close()
            monkeypatch.setattr(reader_process, "_start", None)
        assert {each.headers["x-key"] for each in rest.seen} == {"k"}


def test_introspection_signs_in_with_oauth(open_agent):
    with Rest() as rest:
        rest.files["/token"] = {"access_token": "token-1", "token_type": "Bearer", "expires_in": 3600}
        rest.answer(200, INTROSPECTION)
        rest.answer(200, {"data": {"hello": "Hello"}})
        oauth = {"grant": "client_credentials", "clientId": "a", "clientSecret": "b", "tokenUrl": f"{rest.url}/token"}
        assert open_agent({"g": {"graphql": rest.url, "oauth": oauth}}).value("return tools.g.hello({})") == "Hello"
        assert [each.headers["authorization"] for each in rest.seen if each.target == "/"] == ["Bearer token-1"] * 2


def test_githubs_schema_takes_every_default_selection():
    schema = schema_in((npm_package("@octokit/graphql-schema") / "schema.json").read_bytes())
    operations = Operations(listing := listing_of(schema))
    rules = [rule for rule in graphql.specified_rules if rule is not graphql.ProvidedRequiredArgumentsRule]
    rules.append(graphql.NoDeprecatedCustomRule)
    assert len(listing.tools) > 250
    for tool in (each for each in listing.tools if not each["deprecated"]):
        query = json.loads(operations.of(ToolCall(tool["name"], {})).body)["query"]
        assert graphql.validate(schema, graphql.parse(query), rules) == []
    select = "... on Issue { author { login ... on User { name } } labels(orderBy: {field: NAME, direction: ASC}) "
    sent = operations.of(ToolCall("node", {"id": "1", "select": select + "{ nodes { name } } }"}))
    assert graphql.validate(schema, graphql.parse(json.loads(sent.body)["query"])) == []
