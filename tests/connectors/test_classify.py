"""A failure's code comes from protocol facts alone."""

import pytest

from callsheet_connectors.classify import classify
from callsheet_connectors.faults import Fault
from callsheet_connectors.http import rate_limits
from callsheet_connectors.mcp.transports.sse_parser import EventParser
from callsheet_connectors.mcp.values import value_json
from callsheet_connectors.outcomes import Reply

IN_2030 = "Sun, 17 Mar 2030 17:46:40 GMT"
SERVERS_NOW = "Thu, 01 Jan 1970 00:01:00 GMT"
UNKNOWN = ("outcome_unknown", "unknown")


@pytest.mark.parametrize(
    ("facts", "of_read", "of_write"),
    [
        ({"status": 307}, "connector_call_failed", ("connector_call_failed", "failed")),
        ({"status": 401}, "auth_required", ("auth_required", "failed")),
        ({"status": 403}, "connector_call_failed", ("connector_call_failed", "failed")),
        ({"status": 403, "insufficient_scope": True}, "auth_required", ("auth_required", "failed")),
        ({"status": 408}, "timeout", ("timeout", "failed")),
        ({"status": 429}, "rate_limited", ("rate_limited", "failed")),
        ({"status": 500, "rpc_code": -32602}, "unavailable", UNKNOWN),
        ({"status": 503}, "unavailable", UNKNOWN),
        ({"status": 503, "retry_after_ms": 0}, "unavailable", ("unavailable", "failed")),
        ({"status": 504, "retry_after_ms": 5}, "unavailable", UNKNOWN),
        ({"rpc_code": -32602}, "invalid_args", ("invalid_args", "failed")),
        ({"rpc_code": -32603}, "connector_call_failed", UNKNOWN),
        *(({"rpc_code": code}, "connector_call_failed", UNKNOWN) for code in (-32000, -32001, -32002, -32023, 0, 404)),
        *(
            ({"rpc_code": code}, "connector_call_failed", ("connector_call_failed", "failed"))
            for code in (-32700, -32600, -32601, -32020, -32021, -32022, -32042)
        ),
        ({"status": 400, "rpc_code": -32000}, "connector_call_failed", ("connector_call_failed", "failed")),
        *(({"status": status}, "connector_call_failed", UNKNOWN) for status in (301, 302, 303)),
        ({"rpc_code": -32602, "after_acceptance": True}, "invalid_args", UNKNOWN),
        ({"kind": "unreached", "after_acceptance": True}, "unavailable", UNKNOWN),
        ({"kind": "lost"}, "unavailable", UNKNOWN),
        ({"kind": "timeout"}, "timeout", UNKNOWN),
        ({"kind": "garbled"}, "connector_call_failed", UNKNOWN),
        ({"kind": "oversized"}, "result_too_large", ("result_too_large", "applied")),
    ],
)
def test_each_fact_has_its_code(facts, of_read, of_write):
    fault = Fault(**{"kind": "refused", "summary": "", "reason": "429 timeout, try again"} | facts)
    assert classify(fault, sent=True, read_only=True)[0] == of_read
    assert classify(fault, sent=True, read_only=False) == of_write
    assert classify(fault, sent=False, read_only=False)[1] == "unsent"


@pytest.mark.parametrize(
    ("header", "wait_ms"),
    [
        ("7", 7000),
        (" 0.5", 500),
        ("Thu, 01 Jan 1970 00:01:40 GMT", 40_000),
        ("Thu, 01 Jan 1970 00:00:01 GMT", 0),
        ("-1", None),
        ("soon", None),
    ],
)
def test_retry_after_is_seconds_or_a_date(header, wait_ms):
    assert rate_limits.retry_after_ms({"retry-after": header, "date": SERVERS_NOW}) == wait_ms


@pytest.mark.parametrize(
    ("headers", "body", "wait_ms"),
    [
        ({"x-ratelimit-remaining": "0", "x-ratelimit-reset": "1900000030", "date": IN_2030}, "", 30_000),
        ({"x-ratelimit-remaining": "0", "x-ratelimit-reset": "1900000030000", "date": IN_2030}, "", 30_000),
        ({"x-ratelimit-remaining": "0", "x-ratelimit-reset": "1970-01-01T00:01:05Z", "date": SERVERS_NOW}, "", 5_000),
        ({"x-ratelimit-remaining-tokens": "0", "x-ratelimit-reset-tokens": "1m30s"}, "", 90_000),
        ({"x-ratelimit-remaining": "0", "x-ratelimit-reset-after": "1.5"}, "", 1_500),
        ({"ratelimit": '"default";r=0;t=12'}, "", 12_000),
        ({"retry-after-ms": "250"}, "", 250),
        ({}, '{"retry_after": 2.5}', 2_500),
        ({"x-ratelimit-remaining": "7", "x-ratelimit-reset": "60"}, "", None),
        ({"x-ratelimit-remaining": "0", "x-ratelimit-reset": "1000000001"}, "", None),
        ({"retry-after": "0"}, "", None),
    ],
)  # fmt: skip
def test_a_quota_is_waited_for_by_the_servers_clock_or_backed_off_from(headers, body, wait_ms):
    assert rate_limits.wait_for_quota_ms(headers, body) == wait_ms


@pytest.mark.parametrize(
    ("body", "is_limit"),
    [
        ('{"error": {"errors": [{"reason": "userRateLimitExceeded"}]}}', True),
        ('{"message": "You have exceeded a secondary rate limit."}', True),
        ('{"errorCode": "REQUEST_LIMIT_EXCEEDED"}', True),
        ('{"__type": "ThrottlingException"}', True),
        ('{"message": "Forbidden", "documentation_url": "https://example.com/rate-limits/exceeded"}', False),
        ('{"message": "You may not change the rate limit."}', False),
    ],
)
def test_a_403_is_a_rate_limit_if_its_body_says_so(body, is_limit):
    assert rate_limits.is_told_in({}, body) is is_limit


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        ([" [1] "], " [1] "),
        (["true"], '"true"'),
        (['{"a": NaN}'], '"{\\"a\\": NaN}"'),
        (["[1]", "{}"], "[[1],{}]"),
        (["[1]", "x"], '"[1]\\nx"'),
    ],
)
def test_text_is_parsed_only_if_it_is_a_json_object_or_array(texts, expected):
    assert value_json(Reply({"content": [{"type": "text", "text": text} for text in texts]}, 0)) == expected


@pytest.mark.parametrize("size", [1, 2, 7, 1000])
def test_events_are_the_same_however_the_stream_is_cut(size):
    stream = b": ping\r\n\r\nid: 4\revent: endpoint\ndata: /a\n\ndata:one\r\ndata: two\r\n\r\n"
    parser = EventParser(1000)
    events = [
        (name, bytes(parser.data.take()))
        for at in range(0, len(stream), size)
        for name in parser.feed(stream[at : at + size])
    ]
    assert (events, parser.last_id) == ([("endpoint", b"/a"), ("message", b"one\ntwo")], "4")
