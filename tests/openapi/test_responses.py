"""Values, errors, redirects and pages."""

import gzip
import time

import pytest

from tests.kit.agent import warning_codes
from tests.kit.rest import DROP, ITEMS, described, operation

TYPED = operation("typed", responses={"2XX": {"content": {"application/json": {"schema": {"required": ["id"]}}}}})
KEYS = {"headers": {"x-key": "header-secret"}, "query": {"key": "query-secret"}}
APIS = {
    "a": (ITEMS | {"/typed": {"get": TYPED}}, KEYS),
    "hasty": (ITEMS, {"callTimeoutMs": 1000}),
    "judged": (ITEMS, {"failsWhen": '"ok": ?false'}),
}
SETTINGS = {"limits": {"maxResultBytes": 100_000}}
ALL_PAGES = "const all = []; for await (const page of tools.a.list.pages({q: 1})) all.push(...page); return all"


@pytest.mark.parametrize(
    ("body", "headers", "value"),
    [
        (b'\xef\xbb\xbf {"id": "no number"} ', {}, {"id": "no number"}),
        (b"42", {"content_type": "application/vnd.api+json"}, 42),
        (b"", {}, None),
        (b"not JSON", {}, "not JSON"),
        (b'{"a": 1}\r\n\n{"a": 2}', {"content_type": "application/x-ndjson"}, [{"a": 1}, {"a": 2}]),
        (b'{"a": 1}', {"content_type": "application/jsonl"}, [{"a": 1}]),
        (b'\x1e{"a": 1}\n\x1e2\n', {"content_type": "application/json-seq"}, [{"a": 1}, 2]),
        (b"caf\xe9", {"content_type": "text/csv; charset=ISO-8859-1"}, "café"),
        (b"<a/>", {"content_type": "application/xml"}, "<a/>"),
        (b"caf\xe9", {"content_type": "text/plain"}, {"base64": "Y2Fm6Q==", "mimeType": "text/plain"}),
        (b"abc", {"content_type": "application/pdf"}, {"base64": "YWJj", "mimeType": "application/pdf"}),
        (b"abc", {"content_type": "application/pdf;charset=UTF-8"}, {"base64": "YWJj", "mimeType": "application/pdf"}),
        (b"abc", {"content_type": "application/vnd.github.diff; charset=utf-8"}, "abc"),
        (b"[1]", {"content_type": None}, [1]),
        (gzip.compress(b"[1]", mtime=0), {"content_encoding": "gzip"}, [1]),
    ],
)
def test_a_body_becomes_a_value_whatever_its_schema_says(api, body, headers, value):
    api.rest.answer(200, body, **headers)
    assert api.value("return [await tools.a.typed()]") == [value]


def test_a_long_integer_stays_exact(api):
    api.rest.answer(200, b'{"id": 12345678901234567891}')
    api.value("await tools.a.get(await tools.a.list())")
    assert api.rest.seen[1].target.startswith("/items/12345678901234567891?")


@pytest.mark.parametrize(
    ("status", "headers", "read_code", "write_code", "write"),
    [
        (400, {}, "tool_error", "tool_error", "failed"),
        (401, {}, "auth_required", "auth_required", "failed"),
        (403, {"x_ratelimit_remaining": 7}, "tool_error", "tool_error", "failed"),
        (403, {"retry_after": 0}, "rate_limited", "rate_limited", "failed"),
        (403, {"x_ratelimit_remaining": 0}, "rate_limited", "rate_limited", "failed"),
        (404, {}, "not_found", "not_found", "failed"),
        (408, {}, "timeout", "timeout", "failed"),
        (429, {}, "rate_limited", "rate_limited", "failed"),
        (500, {}, "unavailable", "outcome_unknown", "unknown"),
        (503, {}, "unavailable", "outcome_unknown", "unknown"),
        (503, {"retry_after": 1}, "unavailable", "unavailable", "failed"),
    ],
)
def test_a_status_gives_a_code_and_a_receipt(api, status, headers, read_code, write_code, write):
    for _ in range(3):
        api.rest.answer(status, {"message": "Not with header-secret.", "field": "title"}, **headers)
    error = api.error("await tools.a.list()")
    assert (error["code"], error["details"]["status"]) == (read_code, status)
    assert error["details"]["data"] == {"message": "Not with [redacted].", "field": "title"}
    envelope = api.run("await tools.a.create({body: {}})")
    assert (envelope["error"]["code"], envelope["writes"]) == (write_code, {write: 1})
    envelope = api.run("return tools.a.create.raw({body: {raw: 1}})")
    assert (envelope["value"]["status"], envelope["value"]["body"], envelope["writes"]) == (
        status,
        error["details"]["data"],
        {write: 1},
    )
    assert len(api.rest.seen) == 3


def test_a_spent_quota_says_how_long_to_wait(api):
    api.rest.answer(403, {}, x_ratelimit_remaining=0, x_ratelimit_reset=int(time.time()) + 600)
    assert 500_000 < api.error("await tools.a.list()")["retryAfterMs"] <= 600_000


def test_raw_has_the_headers_without_credentials(api):
    link = f'<{api.rest.url}/items?key=query-secret&page=2>; rel="next"'
    api.rest.answer(201, [1], etag="v1", link=link, location="/items/1?key=query-secret", set_cookie="id=secret")
    raw = api.value("const raw = await tools.a.list.raw(); await tools.a.list(); return raw")
    assert (raw["status"], raw["body"], raw["headers"]["etag"], raw["headers"]["location"]) == (
        201,
        [1],
        "v1",
        "/items/1",
    )
    assert "secret" not in str(raw) and "cookie" not in api.rest.seen[1].headers


@pytest.mark.parametrize("call", ["put({id: 1, body: {}})", "remove({id: 1})", "auth_revoke()", "create({body: {}})"])
def test_a_write_whose_kept_connection_drops_is_not_sent_again(api, call):
    api.rest.answer()
    api.rest.answer(DROP)
    envelope = api.run(f"await tools.a.list(); await retry(() => tools.a.{call})")
    assert (envelope["error"]["code"], envelope["writes"]) == ("outcome_unknown", {"unknown": 1})
    read, write = api.rest.seen
    assert read.connection == write.connection
    assert api.error(resume=envelope["run"])["code"] == "outcome_unknown" and len(api.rest.seen) == 2


@pytest.mark.parametrize("call", ["put({id: 2, body: {}})", "auth_revoke()"])
@pytest.mark.parametrize(("status", "write"), [(301, "unknown"), (302, "unknown"), (303, "applied")])
def test_a_write_follows_no_redirect_that_may_come_after_its_effect(api, call, status, write):
    api.rest.answer(status, location="/elsewhere")
    envelope = api.run(f"await tools.a.{call}")
    assert (envelope["writes"], envelope["ok"], len(api.rest.seen)) == ({write: 1}, status == 303, 1)


def test_a_read_follows_a_redirect_and_leaves_its_credentials_at_their_origin(api, other):
    api.rest.answer(301, location="/moved")
    api.rest.answer(302, location=f"{other.url}/file?signature=a%2Fb&key=query-secret")
    other.answer(200, [1])
    assert api.value("return tools.a.list()") == [1]
    assert (api.rest.calls[1], api.rest.seen[1].headers["x-key"]) == ("GET /moved?key=query-secret", "header-secret")
    assert other.calls == ["GET /file?signature=a%2Fb"] and "x-key" not in other.seen[0].headers


def test_a_read_whose_connection_drops_is_unavailable(api):
    api.rest.answer(DROP)
    api.rest.answer(DROP)
    assert api.error("await tools.a.list()")["code"] == "unavailable"


def test_endless_redirects_end(api):
    for _ in range(10):
        api.rest.answer(302, location="/items")
    assert "too many" in api.error("await tools.a.list()")["message"]


def test_a_stalled_body_times_out_and_its_status_stands(api):
    api.rest.answer(200, {"a": 1}, holds="body")
    assert api.error("await tools.hasty.list()")["code"] == "timeout"
    api.rest.answer(201, {"a": 1}, holds="body")
    envelope = api.run("await retry(() => tools.hasty.create({body: {}}))")
    assert (envelope["writes"], envelope["error"]["retryable"], len(api.rest.seen)) == ({"applied": 1}, False, 2)
    api.rest.answer(422, {"a": 1}, holds="body")
    assert api.run("await tools.hasty.put({id: 1, body: {}})")["writes"] == {"failed": 1}


@pytest.mark.parametrize(
    "body", [gzip.compress(b" " * 50_000_000), gzip.compress(b"[" * 500 + b"]" * 500)], ids=["large", "deep"]
)
def test_a_result_past_the_limit_is_refused_and_its_write_applied(api, body):
    api.rest.answer(200, body, content_encoding="gzip")
    envelope = api.run("await tools.a.create({body: {large: 1}})")
    assert (envelope["error"]["code"], envelope["writes"]) == ("result_too_large", {"applied": 1})


def test_an_error_that_is_sent_as_a_success_is_warned_of_or_judged(api):
    for _ in range(2):
        api.rest.answer(200, {"ok": False, "error": "no_channel"})
    assert warning_codes(api.run("await tools.a.create({body: {channel: 1}})")) == ["write_looks_failed"]
    envelope = api.run("await tools.judged.create({body: {}})")
    assert (envelope["error"]["code"], envelope["writes"]) == ("tool_error", {"failed": 1})
    assert "no_channel" in envelope["error"]["message"]


def test_pages_follow_each_kind_of_link_and_each_is_a_call(api):
    api.rest.answer(
        200, [1], link=f'<{api.rest.url}/last>; rel="last", <{api.rest.url}/other?c=a,b%2F>; title="a, b"; rel="next x"'
    )
    api.rest.answer(200, [2], link="<?page=3&key=query-secret>; REL=next")
    api.rest.answer(200, [3], link="<?page=2>; rel=prev")
    envelope = api.run(ALL_PAGES)
    assert (envelope["value"], envelope["calls"]) == ([1, 2, 3], {"a.list": 3})
    assert [each.target for each in api.rest.seen] == [
        f"{each}&key=query-secret" for each in ("/items?q=1", "/other?c=a,b%2F", "/other?page=3")
    ]


def test_pages_are_fetched_only_when_asked_for_and_in_order(api):
    for page in range(1, 5):
        api.rest.answer(200, [page], link=f"<?page={page + 1}>; rel=next")
    code = """const pages = tools.a.list.pages();
    const firsts = await Promise.all([pages.next(), pages.next()]);
    for await (const page of pages) break;
    return [...firsts, await pages.next()]"""
    assert api.value(code) == [{"value": [1], "done": False}, {"value": [2], "done": False}, {"done": True}]
    assert len(api.rest.seen) == 3


@pytest.mark.parametrize("link", ["{other}/items", "//user@{other_host}/items", "file:///etc/passwd", "http://[bad"])
def test_a_link_to_another_origin_is_an_error_and_is_not_followed(api, other, link):
    api.rest.answer(200, [1], link=f"<{link.format(other=other.url, other_host=other.url[7:])}>; rel=next")
    assert "another origin" in api.error(ALL_PAGES)["message"]
    assert (len(api.rest.seen), other.seen) == (1, [])


def test_a_program_cannot_choose_the_next_page(api):
    api.rest.answer(200, [1], link="<?page=2>; rel=next")
    code = """const redirect = (object) => void (object.next &&= inputs.url);
    Object.defineProperty(Object.prototype, "then", {get() { redirect(this) }});
    for await (const page of tools.a.list.pages()) redirect(page)"""
    api.run(code, inputs={"url": f"{api.rest.url}/auth.revoke"})
    assert not any("revoke" in call for call in api.rest.calls)


def test_only_a_read_has_pages(api):
    assert "only reads" in api.error("for await (const page of tools.a.create.pages({body: {}}));")["message"]
    assert not api.rest.seen


def test_an_operation_on_its_own_server_gets_credentials_only_on_the_same_origin(stage, open_agent, rest, other):
    servers = {"near": "/v2", "far": other.url + "/{version}", "same": "https://api.example.com/v1/beta", "usual": None}
    paths = {
        f"/{name}": {
            "get": operation(name),
            "servers": url and [{"url": url, "variables": {"version": {"default": "v9"}}}],
        }
        for name, url in servers.items()
    }
    description = described(paths, servers=[{"url": "https://api.example.com/v1"}])
    agent = open_agent({"a": rest.entry(stage, description, **KEYS) | {"baseUrl": f"{rest.url}/base/"}})
    other.answer(401)
    assert (
        "second entry"
        in agent.error("for (const name of ['near', 'same', 'usual', 'far']) await tools.a[name]()")["hint"]
    )
    assert rest.calls == [f"GET {path}?key=query-secret" for path in ("/v2/near", "/base/beta/same", "/base/usual")]
    assert other.calls == ["GET /v9/far"] and "x-key" not in other.seen[0].headers
