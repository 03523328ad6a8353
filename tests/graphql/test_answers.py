"""What is sent for a call, and what each form of answer means."""

import itertools
import json

import pytest

from tests.kit.agent import Agent
from tests.kit.rest import DROP, Rest
from tests.kit.stage import Stage

KEY = "key-4f9a1c7e55d2"
SCHEMA = """
scalar Big
type Query { issue(id: ID!): Issue, issues(first: Int!, after: String): Issues!, big(n: Big): Big, relay: Query! }
type Mutation { close(id: ID!): Payload, closeAll(id: ID!): [Payload!], pay(id: ID!): Paid, both(id: ID!): Linear }
type Issue { id: ID!, title: String, author: User, excerpt(words: Int!): String, root: Query }
type User { name: String }
type Issues { nodes: [Issue!]!, pageInfo: PageInfo! }
type PageInfo { hasNextPage: Boolean!, endCursor: String }
type Payload { issue: Issue, userErrors: [Error!]! @deprecated, issueUserErrors: [Error!]!, query: Query }
type Linear { issue: Issue, success: Boolean!, errors: [String!] }
type Error { message: String! }
type CardError { message: String! }
union Paid = Issue | CardError
"""
IDS = itertools.count()
REFUSED = {"issue": None, "issueUserErrors": [{"message": "No"}]}
THROTTLED = {
    "errors": [{"message": "Throttled", "extensions": {"code": "THROTTLED"}}],
    "extensions": {
        "cost": {"requestedQueryCost": 110, "throttleStatus": {"currentlyAvailable": 10, "restoreRate": 50}}
    },
}


def errors(code="", **more):
    return {"errors": [{"message": "No", "extensions": {"code": code}}], **more}


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    with Stage(tmp_path_factory.mktemp("graphql")) as stage, Rest() as rest:
        entry = {"graphql": rest.url, "schema": str(stage.new_file(".graphql", SCHEMA)), "headers": {"x-api-key": KEY}}
        with Agent(stage, {"g": entry}) as agent:
            yield rest, agent


@pytest.fixture
def rest(shared):
    shared[0].reset()
    return shared[0]


@pytest.fixture
def agent(shared):
    return shared[1]


@pytest.mark.parametrize(
    ("select", "sent"),
    [
        ("{ id }", "id"),
        ("id, # a comment", "id"),
        ("  ", "id title"),
        ("short: excerpt(words: 3) ... on Issue { title @skip(if: true) }", None),
    ],
)
def test_arguments_go_as_variables_and_a_selection_as_it_was_meant(rest, agent, select, sent):
    rest.answer(200, {"data": {"issue": None}})
    agent.value("await tools.g.issue(inputs)", inputs={"id": '") { x', "select": select})
    query = f"query($id: ID!) {{ issue(id: $id) {{ {sent or select} }} }}"
    assert json.loads(rest.seen[0].body) == {"query": query, "variables": {"id": '") { x'}}


@pytest.mark.parametrize(
    ("select", "said"),
    [
        ("titel", "has: title"),
        ("author", "subfields"),
        ("excerpt", "words"),
        ("excerpt(words: 1, word: 2)", "takes words: Int!"),
        ('excerpt(words: "x")', "Int cannot"),
        ("excerpt(words: $id)", "$id"),
        ("id } big { id", "fields only"),
        ("id } mutation Other { close(id: 1) { issue { id } }", "outside its field"),
        ("...F } fragment F on Issue { id", "outside its field"),
        ("...F", "names a fragment"),
        ("root { big }", "no field `root`"),
        ("... on User { name }", "can never be"),
        ("id: title id", "conflict"),
        ("id " * 100, "30 times"),
        ("author { " * 400 + "id" + " }" * 400, "nested"),
        ("x" * 30_000, "20,000"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_selection_is_not_sent(rest, agent, select, said):
    error = agent.error("await tools.g.issue({id: 1, ...inputs})", inputs={"select": select})
    assert error["code"] == "invalid_args" and said in error["message"] and not rest.seen


def test_nothing_leads_back_to_the_other_fields(rest, agent):
    assert "leads back" in json.dumps(agent.error("await tools.g.relay({select: 'big'})"))
    assert agent.error("await tools.g.close({id: 1, select: 'query { big }'})")["code"] == "invalid_args"
    assert (
        agent.error("await tools.g.close({id: 1, select: 'issueUserErrors: issue { id }'})")["code"] == "invalid_args"
    )
    assert not rest.seen


@pytest.mark.parametrize(
    ("field", "status", "body", "effect", "code"),
    [
        ("close", 200, {"data": {"close": {"issueUserErrors": []}}, "errors": []}, "applied", None),
        ("close", 200, {"data": {"close": REFUSED}}, "failed", "tool_error"),
        ("closeAll", 200, {"data": {"closeAll": [REFUSED, {"issue": {"id": "1"}}]}}, "unknown", "outcome_unknown"),
        ("pay", 200, {"data": {"pay": {"__typename": "CardError", "message": "No"}}}, "unknown", "outcome_unknown"),
        ("both", 200, {"data": {"both": {"success": False}}}, "unknown", "tool_error"),
        ("close", 200, errors(), "failed", "tool_error"),
        ("close", 400, errors("GRAPHQL_VALIDATION_FAILED"), "failed", "tool_error"),
        ("close", 400, errors(data=None), "unknown", "outcome_unknown"),
        ("close", 200, errors("NOT_FOUND", data={"close": None}), "unknown", "outcome_unknown"),
        ("close", 200, errors("RATE_LIMITED", data=None), "unknown", "outcome_unknown"),
        ("close", 400, errors("RATELIMITED"), "failed", "rate_limited"),
        ("close", 200, errors("UNAUTHENTICATED"), "failed", "auth_required"),
        ("close", 500, errors("INTERNAL_SERVER_ERROR"), "unknown", "outcome_unknown"),
        ("close", 200, b"<html><title>Sign in</title></html>", "unknown", "outcome_unknown"),
        ("close", 200, b'{"data": {"clo', "unknown", "outcome_unknown"),
        ("close", 200, {"data": {}}, "unknown", "outcome_unknown"),
        ("close", 204, b"", "unknown", "outcome_unknown"),
        ("close", DROP, b"", "unknown", "outcome_unknown"),
    ],
)
def test_what_a_mutations_answer_means(rest, agent, field, status, body, effect, code):
    rest.answer(status, body)
    done = agent.run(f"await tools.g.{field}({{id: {next(IDS)}, select: '__typename'}})")
    assert (done["writes"], done.get("error", {}).get("code")) == ({effect: 1}, code)
    (sent,) = rest.seen
    assert b" userErrors" not in sent.body and {"both": b"success", "pay": b""}.get(field, b"UserErrors") in sent.body


@pytest.mark.parametrize(
    ("status", "body", "headers", "code", "wait_ms"),
    [
        (200, THROTTLED, {}, "rate_limited", 2000),
        (200, {"errors": [{"type": "RATE_LIMITED", "message": "No"}]}, {"retry_after": 3}, "rate_limited", 3000),
        (429, b"Slow down", {"retry_after": 4}, "rate_limited", 4000),
        (200, errors("invalid-jwt"), {}, "auth_required", None),
        (401, errors(), {}, "auth_required", None),
        (200, {"errors": [{"type": "NOT_FOUND", "message": "No"}], "data": {"issue": None}}, {}, "tool_error", None),
        (200, {"errors": "No"}, {}, "tool_error", None),
        (404, b"Not found", {}, "connector_call_failed", None),
        (200, b"<html><title>Sign in</title></html>", {}, "connector_call_failed", None),
    ],
)
def test_what_a_querys_answer_means(rest, agent, status, body, headers, code, wait_ms):
    rest.answer(status, body, **headers)
    error = agent.error("await tools.g.issue({id: 1})")
    assert (error["code"], error.get("retryAfterMs")) == (code, wait_ms)


@pytest.mark.parametrize(
    ("body", "is_absent"),
    [
        ({"errors": [{"type": "NOT_FOUND", "message": "Could not resolve"}], "data": {"issue": None}}, True),
        ({"errors": [{"message": "Entity not found"}], "data": None}, True),
        ({"errors": [{"type": "NOT_FOUND", "message": "User not found"}], "data": {"issue": {"id": "1"}}}, False),
        ({"errors": [{"message": "field 'title' not found in type: 'Issue'"}]}, False),
    ],
)
def test_only_an_error_about_the_thing_itself_shows_that_it_is_absent(rest, agent, body, is_absent):
    rest.answer(200, body)
    assert ("notFound" in agent.error("await tools.g.issue({id: 1})")["details"]) == is_absent


def test_a_job_waits_out_a_rate_limit(rest, agent):
    rest.answer(200, errors("THROTTLED"), retry_after_ms=10)
    rest.answer(200, {"data": {"big": 1}})
    assert agent.end_of(agent.execute("return await tools.g.big({})", background=True))["value"] == 1


def test_partial_data_is_kept_and_an_echoed_key_is_not(rest, agent):
    for _ in range(2):
        rest.answer(200, {"data": {"issue": {"id": "1"}}, "errors": [{"message": f"Bad {KEY}", "path": ["issue", 0]}]})
    error, raw = agent.error("await tools.g.issue({id: 1})"), agent.value("return await tools.g.issue.raw({id: 1})")
    assert error["code"] == "tool_error" and error["details"]["data"] == {"id": "1"} and "issue.0" in error["message"]
    assert raw["body"]["data"] == {"issue": {"id": "1"}} and KEY not in json.dumps([error, raw])


def test_a_long_integer_stays_exact(rest, agent):
    rest.answer(200, {"data": {"big": 2**70 + 1}})
    assert agent.value(f"return String(await tools.g.big({{n: {2**70 + 3}n}}))") == str(2**70 + 1)
    assert json.loads(rest.seen[0].body)["variables"] == {"n": 2**70 + 3}


@pytest.mark.parametrize("last", [{"hasNextPage": True, "endCursor": "a"}, {"hasNextPage": True}, None])
def test_a_connection_that_does_not_end_is_not_passed_off_as_whole(rest, agent, last):
    for id, info in (("1", {"hasNextPage": True, "endCursor": "a"}), ("2", last)):
        rest.answer(200, {"data": {"issues": {"nodes": [{"id": id}], "pageInfo": info}}})
    assert agent.error("await tools.g.issues.all({})")["code"] == "incomplete_list"
    assert [json.loads(each.body)["variables"] for each in rest.seen] == [{"first": 50}, {"first": 50, "after": "a"}]
