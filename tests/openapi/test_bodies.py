"""A body arrives as what the description promised, or the call fails."""

import base64

import pytest

from tests.kit.rest import operation

OBJECT, TEXT, BINARY = {"type": "object"}, {"type": "string"}, {"type": "string", "format": "binary"}
PAGE = b"\n<!DOCTYPE html><html><head><title>Sign in to Example</title></head></html>"
GIVES = {
    "json": {"application/json": OBJECT},
    "string": {"application/json": TEXT},
    "generated": {"text/plain": OBJECT, "text/json": OBJECT},
    "either": {"application/json": OBJECT, "text/html": TEXT, "text/csv": TEXT},
    "text": {"text/csv": TEXT},
    "bytes": {"application/octet-stream": BINARY},
    "binary_csv": {"text/csv": BINARY},
}


def giving(name, content):
    return operation(name, responses={"200": {"content": {kind: {"schema": each} for kind, each in content.items()}}})


PATHS = {f"/{name}": {"get": giving(name, content)} for name, content in GIVES.items()}
APIS = {"a": (PATHS | {"/make": {"post": giving("make", GIVES["json"])}}, {})}


def as_bytes(body, kind):
    return {"base64": base64.b64encode(body).decode(), "mimeType": kind}


@pytest.mark.parametrize(
    ("tool", "kind", "body", "value"),
    [
        ("text", "text/csv; charset=ISO-8859-1", "5 € “net”".encode("cp1252"), "5 € “net”"),
        ("text", "text/csv; charset=us-ascii", "5 €".encode("cp1252"), "5 €"),
        ("text", "text/csv", "Zoë".encode("utf-16"), "Zoë"),
        ("text", "text/csv; charset=windows-1252", "Zoë".encode("utf-8-sig"), "Zoë"),
        ("text", 'text/csv; charset="Shift_JIS"', "①日本".encode("cp932"), "①日本"),
        ("text", "text/csv; charset=utf8mb4", "Zoë \ufffd".encode(), "Zoë \ufffd"),
        ("text", "text/csv", '<meta charset="koi8-r">é'.encode(), '<meta charset="koi8-r">é'),
        (
            "text",
            "text/xml",
            b'<?xml version="1.0" encoding="latin1"?>\xe9',
            '<?xml version="1.0" encoding="latin1"?>é',
        ),
        ("text", "text/csv", b"caf\xe9", as_bytes(b"caf\xe9", "text/csv")),
        ("text", "text/csv; charset=shift_jis", b"a\xff", as_bytes(b"a\xff", "text/csv")),
        ("text", "text/plain", b"[1]", "[1]"),
        ("bytes", "text/plain; charset=iso-8859-1", b"caf\xe9", as_bytes(b"caf\xe9", "text/plain")),
        ("bytes", "application/json", b'{"a": 1}\n', as_bytes(b'{"a": 1}\n', "application/json")),
        ("binary_csv", "text/csv; charset=utf-8", b"a,b", as_bytes(b"a,b", "text/csv")),
        ("json", "text/plain; charset=utf-8", b'{"a": 1}', {"a": 1}),
        ("json", "text/html", b'{"a": "<b>x</b>"}', {"a": "<b>x</b>"}),
        ("json", "application/octet-stream", b"[1]", [1]),
        ("json", "application/json", '{"a": "é"}'.encode("utf-16"), {"a": "é"}),
        ("json", "application/json; charset=latin1", b'{"a": "\xe9"}', {"a": "é"}),
        ("json", "application/json", b'{"a": "\xe9"}', as_bytes(b'{"a": "\xe9"}', "application/json")),
        ("json", "application/json", b'{"a": NaN, "b": 12345678901234567891}', {"a": None, "b": 12345678901234567891}),
        ("json", "text/plain", b"OK", "OK"),
        ("json", "image/png", b"\x89PNG", as_bytes(b"\x89PNG", "image/png")),
        ("generated", "text/plain", b'{"a": 1}', {"a": 1}),
        ("string", "text/plain", b"007", "007"),
        ("either", "text/html", PAGE, PAGE.decode()),
        ("either", "text/csv", b'"a","b"', '"a","b"'),
    ],
)
def test_a_body_is_read_by_its_promise_its_mark_and_its_label(api, tool, kind, body, value):
    api.rest.answer(200, body, content_type=kind)
    assert api.value(f"return [await tools.a.{tool}()]") == [value]


@pytest.mark.parametrize(
    ("kind", "body", "words", "receipt"),
    [
        ("text/html", PAGE, "Sign in to Example", "unknown"),
        ("application/json", PAGE, "Sign in to Example", "unknown"),
        ("text/html; charset=latin1", b"<p>Acc\xe8s refus\xe9</p>", "Accès refusé", "unknown"),
        ("application/json", b'[{"id":1},{"id', "cut short", "applied"),
        ("application/json", b'{"name": "Zo\xc3', "cut short", "applied"),
        ("text/plain", b"[1, 2,", "cut short", "applied"),
        ("application/x-ndjson", b'{"id":1}\n{"id', "cut short", "applied"),
    ],
)
def test_what_is_not_the_promised_json_is_an_error(api, kind, body, words, receipt):
    for _ in range(3):
        api.rest.answer(200, body, content_type=kind)
    error = api.error("await tools.a.json()")
    assert error["code"] == "connector_call_failed" and words in error["message"]
    assert api.value("await tools.a.json.raw()")["status"] == 200
    envelope = api.run(f"await tools.a.make() // {len(body)} {kind}")
    assert not envelope["ok"] and envelope["writes"] == {receipt: 1}
