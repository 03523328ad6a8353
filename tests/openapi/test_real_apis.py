"""APIs as their makers document them, and descriptions as their generators mean them."""

import json
from urllib.parse import parse_qsl

import pytest

from callsheet_connectors.openapi.description.effects import looks_like_a_read
from tests.kit.rest import described, operation, parameter

OBJECT, TEXT, NUMBER = {"type": "object"}, {"type": "string"}, {"type": "integer"}
PATCH, MERGE = "application/json-patch+json", "application/merge-patch+json"
FORM, MULTIPART = "application/x-www-form-urlencoded", "multipart/form-data"
CLOSED = {"additionalProperties": False}


def ref(name):
    return {"$ref": f"#/components/schemas/{name}"}


def record(*required, **fields):
    return {"type": "object", "properties": fields, "required": list(required)}


def listing(types):
    return {"content": {media: {"schema": schema} for media, schema in types.items()}}


SCHEMAS = {
    "Named": record(name=TEXT) | CLOSED,
    "Sized": {"allOf": [ref("Named")], **record(size=NUMBER), **CLOSED},
    "Painted": {"allOf": [ref("Sized"), record(colour=TEXT) | CLOSED]},
    "OwnId": TEXT | {"readOnly": True},
    "Pet": record("kind", kind=TEXT) | {"discriminator": {"propertyName": "kind"}},
    "Cat": {"allOf": [ref("Pet"), record(whiskers=NUMBER)]},
}
BODIES = {
    "inherited": (ref("Painted"), {"name": "a", "size": 1, "colour": "red"}),
    "read_only": (record("id", "name", id={"allOf": [ref("OwnId")]}, name=TEXT), {"name": "a"}),
    "quoted": (record(on={"type": "boolean", "enum": ["true"]}, n=NUMBER | {"enum": ["1"]}), {"on": True, "n": 1}),
    "int_or_string": (record(port=TEXT | {"format": "int-or-string"}), {"port": 80}),
    "subtypes": (ref("Pet"), {"kind": "Cat", "whiskers": 12}),
}
PATHS = {
    **{f"/{name}": {"post": operation(name, body=schema)} for name, (schema, _) in BODIES.items()},
    "/patch": {"patch": operation("patch", requestBody=listing({PATCH: OBJECT, MERGE: OBJECT, "text/plain": TEXT}))},
    "/report": {
        "get": operation("report", responses={"200": listing({"application/json": OBJECT, "text/csv": TEXT})}),
    },
    "/form": {"post": operation("form", body=record(n=NUMBER, meta=OBJECT, note=TEXT), media=FORM)},
    "/upload": {"post": operation("upload", body=TEXT | {"format": "binary"}, media=MULTIPART)},
    "/rows/<int:row>/:column": {
        "get": operation(
            "cell",
            parameter("row", "path", NUMBER),
            parameter("column", "path", TEXT),
            parameter("full", schema={"type": "boolean"}),
            parameter("x-tag", "header", TEXT),
        )
    },
    "/secrets/{id}": {"get": operation("secret", parameter("id", "path"))},
}
DOCUMENT = described(PATHS, components={"schemas": SCHEMAS})
APIS = {
    "a": (DOCUMENT, {"headers": {"x-key": "made-up-key"}}),
    "brackets": (DOCUMENT, {"forms": "brackets"}),
    "impatient": (DOCUMENT, {"callTimeoutMs": 300}),
}
SETTINGS = {"policy": {"deny": ["a.secret"]}}


@pytest.mark.parametrize("name", BODIES)
def test_a_schema_takes_what_its_generator_meant(api, name):
    body = BODIES[name][1]
    api.value(f"await tools.a.{name}(inputs)", inputs={"body": body})
    assert [json.loads(each.body) for each in api.rest.seen] == [body]


def test_the_fields_of_a_discriminators_subtypes_are_shown(api):
    assert "whiskers" in api.value("return (await describe('a.subtypes')).signature")


@pytest.mark.parametrize(
    ("args", "sent_as"),
    [
        ({"body": {"a": 1}}, MERGE),
        ({"body": [{"op": "remove", "path": "/a"}]}, PATCH),
        ({"body": "a: 1"}, "text/plain"),
        ({"body": {"a": 1}, "Content-Type": MERGE}, MERGE),
    ],
)
def test_a_body_goes_as_the_listed_type_that_fits(api, args, sent_as):
    api.value("await tools.a.patch(inputs)", inputs=args)
    assert api.rest.seen[0].headers["content-type"] == sent_as


def test_another_listed_type_can_be_asked_for(api):
    api.rest.answer(200, b"a,b", content_type="text/csv")
    assert api.value("return tools.a.report({Accept: 'text/csv'})") == "a,b"
    assert api.rest.seen[0].headers["accept"] == "text/csv"


@pytest.mark.parametrize(("connector", "sent"), [("a", ("meta", '{"k":"v"}')), ("brackets", ("meta[k]", "v"))])
def test_an_object_in_a_form_is_json_unless_the_entry_says_brackets(api, connector, sent):
    api.value(f"await tools.{connector}.form({{body: {{n: '7', meta: {{k: 'v'}}, note: null}}}})")
    assert parse_qsl(api.rest.seen[0].body.decode()) == [("n", "7"), sent]


def test_a_multipart_body_that_is_only_a_file_carries_it(api):
    api.value("await tools.a.upload({body: {base64: btoa('the bytes'), filename: 'a.txt'}})")
    assert b'filename="a.txt"' in api.rest.seen[0].body and b"\r\n\r\nthe bytes\r\n" in api.rest.seen[0].body


def test_a_value_that_is_the_same_on_the_wire_passes_and_fills_a_routers_placeholder(api):
    api.value("await tools.a.cell({row: '7', column: 3, full: 'true', 'x-tag': null})")
    assert api.rest.calls == ["GET /rows/7/3?full=true"] and "x-tag" not in api.rest.seen[0].headers
    assert api.error("await tools.a.cell({row: 'seven', column: 'a'})")["code"] == "invalid_args"


@pytest.mark.parametrize(
    ("status", "location", "calls", "receipt"),
    [
        (307, "/form/", 2, "applied"),
        (308, "/v2/form", 2, "applied"),
        (307, "/login?next=/form", 1, "unknown"),
        (308, "http://127.0.0.1:9/form", 1, "failed"),
        (302, "/form/", 1, "unknown"),
    ],
)
def test_a_write_follows_only_a_redirect_that_says_it_did_not_run(api, status, location, calls, receipt):
    api.rest.answer(status, location=location)
    assert api.run("await tools.a.form({body: {n: 1}})")["writes"] == {receipt: 1}
    assert [each.body for each in api.rest.seen] == [b"n=1"] * calls


def test_a_403_that_says_so_is_a_rate_limit(api):
    api.rest.answer(403, {"error": {"errors": [{"reason": "rateLimitExceeded"}]}})
    error = api.error("await tools.a.report()")
    assert (error["code"], error["retryable"], "retryAfterMs" in error) == ("rate_limited", True, False)


def test_a_stream_that_stays_open_gives_its_whole_lines(api):
    api.rest.answer(200, b'{"n": 1}\n{"n": 2}\n{"n', content_type="application/x-ndjson", content_length=None)
    error = api.error("await tools.impatient.report()")
    assert (error["code"], error["details"]["data"]) == ("timeout", [{"n": 1}, {"n": 2}])


READ = "return resources.read('a', inputs.own ?? (await tools.a.report()).link)"


def test_an_address_that_a_result_held_is_read_with_the_key(api):
    api.rest.answer(200, {"link": f"{api.rest.url}/files/7?v=1"})
    api.rest.answer(200, b"notes", content_type="text/plain")
    assert api.value(READ, inputs={})[0]["text"] == "notes"
    assert (api.rest.calls[1], api.rest.seen[1].headers["x-key"]) == ("GET /files/7?v=1", "made-up-key")


@pytest.mark.parametrize("link", ["http://127.0.0.1:9/files/7", "{url}/secrets/7", "{url}//Secrets/7/", None])
def test_no_other_address_is_read(api, link):
    api.rest.answer(200, {"link": link and link.format(url=api.rest.url)})
    assert not api.run(READ, inputs={} if link else {"own": f"{api.rest.url}/files/7"})["ok"]
    assert set(api.rest.calls) <= {"GET /report"}


@pytest.mark.parametrize(
    ("name", "path", "is_offered"),
    [
        ("read_flow_runs", "/flow_runs/filter", True),
        ("count_flows_flows_count_post", "/flows/count", True),
        ("things_search", "/v1/things:search", True),
        ("create_filter", "/filter", False),
        ("read_notification", "/notifications/{id}/read", False),
    ],
)
def test_posts_that_only_read_are_told_by_their_names_and_paths(name, path, is_offered):
    assert looks_like_a_read("POST", name, path) is is_offered
