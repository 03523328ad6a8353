"""The tools that a description gives. These read it in this process, as the reader's own process would."""

import json
from itertools import permutations
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

import pytest

from callsheet.catalog.signatures import BRIEF_LENGTH, signature
from callsheet.catalog.tool_set import ToolSet
from callsheet_connectors.openapi.description.documents import Documents
from callsheet_connectors.openapi.description.effects import acts, looks_like_a_read
from callsheet_connectors.openapi.description.names import names_of
from callsheet_connectors.openapi.description.operations import api_of
from callsheet_connectors.openapi.description.options import Options
from callsheet_connectors.openapi.description.parsing import Unreadable, parse
from tests.kit.outside import npm_package
from tests.kit.rest import described, operation, parameter

REF = {"$ref": "#/components/schemas/Pet"}
PET = {
    "type": "object",
    "required": ["id", "name"],
    "properties": {
        "id": {"type": "integer", "readOnly": True},
        "name": {"type": "string"},
        "pin": {"type": "string", "writeOnly": True},
        "friend": REF,
    },
}


def read(description, address="file:///api.json"):
    """The API, and its tools by name."""
    data = description if isinstance(description, bytes) else json.dumps(description).encode()
    documents = Documents(address, data, lambda other, _: Path(url2pathname(urlsplit(other).path)).read_bytes())
    api = api_of(documents, "api.json", Options([], False, None, []))
    return api, ToolSet("a", api.tools, None, api.definitions).tools.exact


@pytest.mark.parametrize(
    ("schema", "good", "bad"),
    [
        ({"type": "string", "enum": ["a"], "nullable": True}, [None, "a"], ["b"]),
        ({"allOf": [REF], "nullable": True}, [None, {"name": "x"}], [{}]),
        (REF | {"nullable": True}, [None], [1]),
        ({"type": ["integer", "null"], "exclusiveMinimum": 0}, [None, 1], [0]),
        ({"type": "number", "minimum": 0, "exclusiveMinimum": True}, [0.5], [0]),
        ({"oneOf": [{"type": "object"}, REF, {"type": "integer"}, {"type": "number"}]}, [{"name": "x"}, 1], ["x"]),
        ({"allOf": [REF, {"required": ["id", "pin"]}]}, [{"name": "x", "pin": "1"}], [{"name": "x"}]),
        (REF, [{"name": "x", "id": 1, "friend": {"name": "y"}}], [{"name": "x", "friend": {"friend": {}}}]),
        ({"type": "string", "enum": [1, True]}, ["1", "true"], [1]),
        ({"type": "array", "enum": ["a"], "items": {"type": "int"}, "required": True}, [["a", 1]], ["a"]),
        ({"type": "string", "pattern": "/^a$/i"}, ["a"], [1]),
        (
            {"type": "object", "properties": {"$ref": {"type": "string"}, "type": {"const": 1}}},
            [{"$ref": "x"}],
            [{"type": 2}],
        ),
        ({"$ref": "#pet"}, [{"name": "x"}], [{}]),
        ({"$ref": "https://example.com/pet"}, [{"name": "x"}], [{}]),
    ],
)
def test_a_schema_admits_what_its_server_would(schema, good, bad):
    components = {"schemas": {"Pet": PET | {"$anchor": "pet", "$id": "https://example.com/pet"}}}
    checker = read(described({"/": {"post": operation("x", body=schema)}}, components=components))[1]["x"].checker
    assert [value for value in good if checker.issues({"body": value})] == []
    assert [value for value in bad if not checker.issues({"body": value})] == []


def test_a_signature_has_each_direction_s_fields_and_the_declared_result():
    responses = {"2XX": {"content": {"application/json": {"schema": REF}}}, "404": {"content": {"text/plain": {}}}}
    paths = {
        "/": {
            "post": operation(
                "pets/add", parameter("n", schema={"type": "integer", "default": 3}), body=REF, responses=responses
            )
        }
    }
    assert signature(read(described(paths, components={"schemas": {"Pet": PET}}))[1]["pets/add"], None) == (
        'tools.a["pets/add"](args: {n?: number /* = 3 */; body?: {name: string; pin?: string; friend?: {name: string; '
        "pin?: string; friend?: unknown /* recursive */}}}): Promise<{id: number; name: string; friend?: unknown /* "
        "recursive */}>"
    )


def test_yaml_gives_only_json_values():
    text = "base: &base {when: 2024-01-01, yes: NO, n: .inf}\n200: {<<: *base, when: !!timestamp 2025-01-01}\n"
    expected = {
        "base": {"when": "2024-01-01", "yes": "NO", "n": None},
        "200": {"when": "2025-01-01", "yes": "NO", "n": None},
    }
    assert [parse(text.encode(encoding), "x")[0] for encoding in ("utf-8", "utf-8-sig", "utf-16")] == [expected] * 3


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b'{\n"openapi": "3.0.0"\n"paths": {}}', "api.json, line 3: Expecting ',' delimiter"),
        (b"openapi: 3.0.0\npaths:\n\t/a: {}", "api.json, line 3: tabs disallowed"),
        (b"openapi: 3.0.0\ninfo: caf\xe9", "api.json, line 2: the text is not UTF-8"),
        (b"<!doctype html>", "api.json is a web page"),
        (b"", "api.json is not an OpenAPI description"),
        (b"openapi: 4.0", "api.json has the version 4.0"),
        (b"openapi: 3.1\npaths: []", "api.json has `paths` that are not an object"),
    ],
)
def test_a_broken_description_gives_its_file_line_and_cause(data, message):
    with pytest.raises(Unreadable) as raised:
        read(data)
    assert str(raised.value).startswith(message)


def test_a_bad_operation_costs_only_itself():
    loop, through = {"$ref": "#/components/schemas/Loop"}, {"$ref": "#/components/schemas/Through"}
    operations = {
        "good": operation("good", responses={"200": {"content": {"application/json": {"schema": through}}}}),
        "dangling": operation("dangling", body={"properties": {"a": through}}),
        "loop": operation("loop", body=loop),
        "nameless": operation("nameless", {"in": "query"}),
        "nowhere": operation("nowhere", parameter("a", "elsewhere")),
        "header": operation("header", parameter("a b", "header")),
        "list": operation("list", parameters={"a": 1}),
        "text": "text",
    }
    paths = {f"/{name}": {"post": each} for name, each in operations.items()} | {
        "/ref": {"$ref": "#/none"},
        "/t": {"trace": {}},
    }
    api, tools = read(
        described(paths, components={"schemas": {"Loop": loop, "Through": {"items": {"$ref": "#/gone"}}}})
    )
    assert list(tools) == ["good"]
    assert api.left_out.keys() == {
        "dangling",
        "loop",
        "nameless",
        "nowhere",
        "header",
        "list",
        "post_text",
        "/ref",
        "trace_t",
    }
    assert api.left_out["dangling"] == "the $ref #/gone points at nothing"


def test_names_are_unique_whatever_the_order():
    operations = [
        ("", "GET", "/items/{id}"),
        ("", "GET", "/items/id"),
        ("same", "GET", "/a"),
        ("same", "PUT", "/a"),
        ("get_b", "PUT", "/c"),
        ("", "GET", "/b"),
    ]
    (named,) = {frozenset(zip(order, names_of(order), strict=True)) for order in permutations(operations)}
    names = [dict(named)[each] for each in operations]
    assert len(set(names)) == 6 and names[2:5] == ["same_get_a", "same_put_a", "get_b"]
    assert names_of([("", "GET", "/user_lists/{list-id}.json")]) == ["get_user_lists_list_id_json"]
    long = names_of([("x" * 2000 + end, "GET", f"/{end}") for end in "ab"])
    assert len(set(long)) == 2 and max(map(len, long)) == 200


def test_a_get_is_a_write_if_its_name_says_that_it_acts():
    acting = (
        "auth_revoke deleteItem views_open getOrCreateUser logoutUser oauth_v2_access delete_item_items_get sendList"
    )
    reading = "listDeletedItems getUpdate pulls/check-if-merged merge_requests_list repoGetPushMirror failedJobs users"
    assert [name for name in acting.split() if not acts(name, "/")] == []
    assert [name for name in reading.split() if acts(name, "/delete")] == []
    paths = {
        "/items/{id}/delete": True,
        "/?Action=RebootInstances": True,
        "/merge_requests": False,
        "/items/{delete}": False,
    }
    assert {path: acts("", path) for path in paths} == paths
    posts = {"searchItems": True, "createSearch": False, "findOrCreate": False, "markRead": False, "": True}
    assert {name: looks_like_a_read("POST", name, "/items/search") for name in posts} == posts


def test_every_operation_of_the_example_descriptions_gets_a_signature():
    files = sorted(npm_package("@readme/oas-examples").glob("[23].*/*/*.*"))
    reasons, count = set(), 0
    for file in files:
        api, tools = read(file.read_bytes(), file.as_uri())
        reasons.update(api.left_out.values())
        count += len(tools)
        for tool in tools.values():
            assert "(args: {" in signature(tool, None), (file.name, tool.name)
            assert tool.checker.issues({"no such argument": 1}), (file.name, tool.name)
    assert len(files) > 100 and count > 900 and not reasons


def test_github_s_description_is_searched_typed_and_called(open_agent, rest):
    file = npm_package("@octokit/openapi") / "generated" / "api.github.com.json"
    agent = open_agent({"gh": {"openapi": str(file), "baseUrl": rest.url}})
    agent.value("await tools.gh.repos_get_content({owner: 'o', repo: 'r', path: 'docs/a b.md'})", read_only=True)
    assert rest.calls == ["GET /repos/o/r/contents/docs/a%20b.md"]
    tools = list(agent.gateway.for_operator().directory.catalog.tools())
    assert len(tools) == 1234
    for tool in tools[::10]:
        assert len(text := signature(tool, None)) <= BRIEF_LENGTH and "(args: {" in text
        assert not (tool.listed_output and text.endswith("<unknown>"))
    firsts = {
        "create an issue": "issues/create",
        "issues create": "issues/create",
        "issues_create": "issues/create",
        "merge a pull request": "pulls/merge",
        "list team members": "teams/list-members-in-org",  # The legacy operation matches better, and is deprecated.
    }
    found = agent.value(
        "return Promise.all(inputs.queries.map(async (query) => (await search(query)).tools[0].name))",
        inputs={"queries": list(firsts)},
    )
    assert found == list(firsts.values())
