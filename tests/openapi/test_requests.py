"""What goes on the wire, as the server saw it."""

import base64
import email
import email.policy
import json
from urllib.parse import parse_qsl, unquote

import pytest

from tests.kit.rest import operation, parameter

LIST, OBJECT = ["blue", "black"], {"R": 100, "G": 200}
# By place, style and explode: how a string, a list and an object are spelled.
STYLES = {
    ("path", "simple", False): ("blue", "blue,black", "R,100,G,200"),
    ("path", "simple", True): ("blue", "blue,black", "R=100,G=200"),
    ("path", "label", False): (".blue", ".blue,black", ".R,100,G,200"),
    ("path", "label", True): (".blue", ".blue.black", ".R=100.G=200"),
    ("path", "matrix", False): (";c=blue", ";c=blue,black", ";c=R,100,G,200"),
    ("path", "matrix", True): (";c=blue", ";c=blue;c=black", ";R=100;G=200"),
    ("query", "form", False): ("c=blue", "c=blue,black", "c=R,100,G,200"),
    ("query", "form", True): ("c=blue", "c=blue&c=black", "R=100&G=200"),
    ("query", "spaceDelimited", False): ("c=blue", "c=blue%20black", "c=R%20100%20G%20200"),
    ("query", "pipeDelimited", False): ("c=blue", "c=blue%7Cblack", "c=R%7C100%7CG%7C200"),
    ("query", "deepObject", True): ("c=blue", "c%5B0%5D=blue&c%5B1%5D=black", "c%5BR%5D=100&c%5BG%5D=200"),
    ("header", "simple", False): ("blue", "blue,black", "R,100,G,200"),
    ("header", "simple", True): ("blue", "blue,black", "R=100,G=200"),
    ("cookie", "form", False): ("c=blue", "c=blue,black", "c=R,100,G,200"),
    ("cookie", "form", True): ("c=blue", "c=blue; c=black", "R=100; G=200"),
}
FORMATS = {None: "c=a,b", "csv": "c=a,b", "ssv": "c=a%20b", "tsv": "c=a%09b", "pipes": "c=a%7Cb", "multi": "c=a&c=b"}
FILE = {"type": "string", "format": "binary"}
FORM = "application/x-www-form-urlencoded"
UPLOAD = {"type": "object", "properties": {"file": FILE, "more": {"type": "array", "items": FILE}}}
EITHER = {"application/json": {"schema": {"properties": {"url": {}}}}, "multipart/form-data": {"schema": UPLOAD}}

PATHS = {
    f"/{place}{style}{explode}" + "/{c}" * (place == "path"): {
        "get": operation(f"{place}{style}{explode}", parameter("c", place, style=style, explode=explode))
    }
    for place, style, explode in STYLES
} | {
    "/a/{id}/b": {"get": operation("inPath", parameter("id", "path"))},
    "/dot{id}": {"get": operation("label", parameter("id", "path", style="label"))},
    "/l/{id}": {"get": operation("wholeLabel", parameter("id", "path", style="label"))},
    "/files/{path}": {"get": operation("slashes", parameter("path", "path", **{"x-multi-segment": True}))},
    "/plus/{+rest}": {"get": operation("undeclared")},
    "/links/{id}#add_link": {"put": operation("fragment", parameter("id", "path"))},
    "/?Action=List&name={name}": {"get": operation("fixedQuery", parameter("name"))},
    "/q": {
        "get": operation(
            "query",
            parameter("text"),
            parameter("url", allowReserved=True),
            parameter("free", explode=True),
            parameter("key", required=True),
            parameter("X-Key", "header", required=True),
            parameter("X-Note", "header"),
            parameter("session", "cookie", required=True),
            parameter("theme", "cookie"),
            {"name": "filter", "in": "query", "content": {"application/json": {"schema": {"type": "object"}}}},
        )
    },
    "/clash/{id}": {"post": operation("clash", parameter("id", "path"), parameter("id"), parameter("body"), body={})},
    "/form": {
        "post": operation(
            "form",
            body={"type": "object"},
            media=FORM,
            encoding={"e": {"style": "deepObject"}, "j": {"contentType": "application/json"}},
        )
    },
    "/upload": {"post": operation("upload", body=UPLOAD, media="multipart/form-data")},
    "/either": {"post": operation("either", requestBody={"content": EITHER})},
    "/text": {"post": operation("text", body={"type": "string"}, media="text/markdown")},
    "/bytes": {"put": operation("bytes", body=FILE, media="application/octet-stream")},
    "/lines": {"post": operation("lines", body={"type": "object"}, media="application/x-ndjson")},
    "/patch": {"patch": operation("patch", body={}, media="application/merge-patch+json")},
    "/new": {"query": operation("byQuery", body={}), "additionalOperations": {"COPY": operation("copy")}},
    "/whole": {"get": operation("whole", {"name": "q", "in": "querystring", "content": {FORM: {"schema": {}}}})},
}
SWAGGER = {
    "swagger": "2.0",
    "paths": {
        f"/{name}": {
            "get": {
                "operationId": str(name),
                "parameters": [{"name": "c", "in": "query", "type": "array", "collectionFormat": name}],
            }
        }
        for name in FORMATS
    }
    | {
        "/body": {
            "post": {
                "operationId": "body",
                "parameters": [
                    {"name": "pet", "in": "body", "required": True, "schema": {"$ref": "#/definitions/Pet"}}
                ],
            }
        },
        "/file": {
            "post": {
                "operationId": "file",
                "parameters": [
                    {"name": "f", "in": "formData", "type": "file"},
                    {"name": "tags", "in": "formData", "type": "array"},
                ],
            }
        },
        "/token": {
            "post": {
                "operationId": "token",
                "parameters": [
                    {"name": "token", "in": place, "type": "string", "required": True}
                    for place in ("header", "formData")
                ],
            }
        },
    },
    "definitions": {"Pet": {"required": ["name"], "properties": {"name": {"type": "string"}}}},
}
KEYS = {
    "headers": {"x-key": "header-secret", "Cookie": "session=cookie-secret", "Content-Type": "application/json"},
    "query": {"key": "query-secret"},
}
APIS = {
    "a": (PATHS, {}),
    "keyed": (PATHS, KEYS | {"forms": "brackets"}),
    "old": (SWAGGER, {"headers": {"Authorization": "Bearer made-up"}}),
}
SETTINGS = {"limits": {"maxCodeBytes": 4_000_000}}


def sent(api, tool, args):
    api.value(f"await tools.{tool}(inputs.args)", inputs={"args": args})
    return api.rest.seen[-1]


def parts_of(seen):
    head = f"content-type: {seen.headers['content-type']}\r\n\r\n".encode()
    return [
        (
            part.get_param("name", header="content-disposition"),
            part.get_filename(),
            part.get_content_type(),
            part.get_payload(decode=True),
        )
        for part in email.message_from_bytes(head + seen.body, policy=email.policy.HTTP).iter_parts()
    ]


def test_every_style_is_spelled_as_the_specification_has_it(api):
    names = ["".join(map(str, key)) for key in STYLES]
    code = "for (const name of inputs.names) for (const c of inputs.values) await tools.a[name]({c})"
    api.value(code, inputs={"names": names, "values": ["blue", LIST, OBJECT]})
    found = [
        each.headers["c"] or each.headers["cookie"] or each.target.replace("?", "/").split("/")[2]
        for each in api.rest.seen
    ]
    assert found == [text for texts in STYLES.values() for text in texts]


def test_every_collection_format_is_spelled(api):
    api.value(
        "for (const name of inputs.names) await tools.old[name]({c: ['a', 'b']})",
        inputs={"names": list(map(str, FORMATS))},
    )
    assert [each.target.partition("?")[2] for each in api.rest.seen] == list(FORMATS.values())


@pytest.mark.parametrize(
    ("tool", "args", "call"),
    [
        ("inPath", {"id": "x/../y?z#é %41"}, "GET /a/x%2F..%2Fy%3Fz%23%C3%A9%20%2541/b"),
        ("inPath", {"id": 0}, "GET /a/0/b"),
        ("inPath", {"id": "%2e%2e"}, "GET /a/%252e%252e/b"),
        ("label", {"id": "."}, "GET /dot.."),
        ("slashes", {"path": "src/a b?.py"}, "GET /files/src/a%20b%3F.py"),
        ("undeclared", {"rest": "x/y"}, "GET /plus/x/y"),
        ("fragment", {"id": 1}, "PUT /links/1"),
        ("fixedQuery", {"name": "a&b"}, "GET /?Action=List&name=a%26b"),
        ("clash", {"path_id": 1, "query_id": 2, "query_body": 3, "body": {"id": 4}}, "POST /clash/1?id=2&body=3"),
        ("byQuery", {"body": {}}, "QUERY /new"),
        ("copy", {}, "COPY /new"),
        ("whole", {"q": {"a": [1, 2], "b": {"c": True}}}, "GET /whole?a=1&a=2&b%5Bc%5D=true"),
    ],
)
def test_a_call_has_this_address(api, tool, args, call):
    assert sent(api, f"a.{tool}", args).headers["user-agent"] == "callsheet"
    assert api.rest.calls == [call]


@pytest.mark.parametrize(
    ("call", "why"),
    [
        ("a.inPath({id: '..'})", '"." or ".."'),
        ("a.inPath({id: '.'})", '"." or ".."'),
        ("a.inPath({id: ['..']})", '"." or ".."'),
        ("a.wholeLabel({id: '.'})", '"." or ".."'),
        ("a.slashes({path: 'a/../../admin'})", '"." or ".."'),
        ("a.inPath({id: ''})", "cannot be empty"),
        ("a.inPath.unchecked({})", "cannot be empty"),
        ("a.inPath({id: '\\ud800'})", "half of a character"),
        ("a.inPath.unchecked({id: 1, title: 'x'})", "no parameter `title`"),
        ("keyed.query({'X-Note': 'a\\r\\nx-admin: 1'})", "line break"),
        ("keyed.query({key: 'mine'})", "no such property"),
        ("a.bytes({body: {base64: 'not base64!'}})", "not base64"),
        ("a.upload({body: {file: '/etc/passwd'}})", "expected object"),
        ("a.upload({body: {file: {base64: '', mimeType: 'a/b\\r\\nx: y'}}})", "not a media type"),
        ("old.body({body: {}})", "/body/name"),
    ],
)
def test_what_cannot_be_sent_safely_is_refused_unsent(api, call, why):
    envelope = api.run(f"await tools.{call}")
    assert envelope["error"]["code"] == "invalid_args" and why in envelope["error"]["message"]
    assert not api.rest.seen and not envelope.get("writes")


def test_the_config_fills_its_parameters_and_nothing_replaces_them(api):
    args = {
        "text": "a&key=b+c",
        "url": "http://x/?a=1&b#c",
        "free": {"key": "mine", "n": 0},
        "filter": {"a": 1},
        "theme": "x; session=mine",
    }
    seen = sent(api, "keyed.query", args)
    assert parse_qsl(seen.target.partition("?")[2]) == [
        ("text", args["text"]),
        ("url", args["url"]),
        ("n", "0"),
        ("filter", '{"a":1}'),
        ("key", "query-secret"),
    ]
    assert "url=http://x/?a%3D1%26b%23c" in seen.target
    assert (seen.headers["x-key"], seen.headers["cookie"]) == (
        "header-secret",
        "session=cookie-secret; theme=x%3B%20session=mine",
    )


def test_a_write_with_no_body_has_no_media_type(api):
    assert "content-type" not in sent(api, "a.fragment", {"id": 1}).headers


def test_a_required_token_may_be_left_to_the_authorization_header(api):
    assert sent(api, "old.token", {}).headers["authorization"] == "Bearer made-up"


def test_a_form_nests_with_brackets_unless_its_field_is_json(api):
    body = {
        "items": [{"price": "a&b", "n": 1}],
        "meta": {"k": {"x": None}},
        "tags": ["a", "b"],
        "e": ["c"],
        "j": {"a": 1},
    }
    seen = sent(api, "keyed.form", {"body": body})
    assert seen.headers["content-type"] == FORM
    assert [unquote(pair) for pair in seen.body.decode().split("&")] == [
        "items[0][price]=a&b",
        "items[0][n]=1",
        "meta[k][x]=",
        "tags=a",
        "tags=b",
        "e[0]=c",
        'j={"a":1}',
    ]


def test_multipart_carries_files_fields_and_objects(api):
    data = bytes(range(256)) * 5000
    file = {"base64": base64.b64encode(data).decode(), "filename": 'é"\r\nx: y.png', "mimeType": "image/png"}
    seen = sent(
        api,
        "keyed.upload",
        {"body": {"file": file, "more": [{"base64": "YQ"}, {"base64": "Yg=="}], "n": 0, "meta": {"a": 1}}},
    )
    assert parts_of(seen) == [
        ("file", "é%22%0D%0Ax: y.png", "image/png", data),
        ("more", "more", "application/octet-stream", b"a"),
        ("more", "more", "application/octet-stream", b"b"),
        ("n", None, "text/plain", b"0"),
        ("meta", None, "application/json", b'{"a":1}'),
    ]
    assert [
        part[3] for part in parts_of(sent(api, "old.file", {"body": {"f": {"base64": "YQ=="}, "tags": [1, 2]}}))
    ] == [b"a", b"1,2"]


def test_an_operation_that_takes_json_or_a_file_gets_whichever_it_is_given(api):
    assert json.loads(sent(api, "a.either", {"body": {"url": "x"}}).body) == {"url": "x"}
    assert parts_of(sent(api, "a.either", {"body": {"file": {"base64": "YQ=="}}}))[0][3] == b"a"


@pytest.mark.parametrize(
    ("tool", "body", "media_type", "data"),
    [
        ("a.text", "# é", "text/markdown; charset=utf-8", "# é".encode()),
        ("a.bytes", {"base64": "AP8Q", "mimeType": "application/zip"}, "application/zip", b"\x00\xff\x10"),
        ("a.lines", [{"a": 1}, {"b": "\n"}], "application/x-ndjson", b'{"a":1}\n{"b":"\\n"}\n'),
        ("a.patch", {"a": None}, "application/merge-patch+json", b'{"a":null}'),
        ("old.body", {"name": "é"}, "application/json", '{"name":"é"}'.encode()),
    ],
)
def test_a_body_goes_as_its_media_type(api, tool, body, media_type, data):
    seen = sent(api, tool, {"body": body})
    assert (seen.headers["content-type"], seen.body) == (media_type, data)
