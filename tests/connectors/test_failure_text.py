"""Errors that servers send as ordinary results."""

from pathlib import Path

import pytest

from callsheet.config.entries import connector_of
from callsheet_connectors.failure_text import FailurePattern
from callsheet_connectors.mcp.values import marked_if_failed, text_that_looks_failed
from callsheet_connectors.outcomes import Reply


def result_of(text):
    return {"content": [{"type": "text", "text": text}]}


@pytest.mark.parametrize(
    "text",
    [
        "Error: no such table",
        "Database error: no such table",
        "sqlite3.OperationalError: locked",
        "Unexpected error: 7",
        "Error 403: forbidden",
        "Error executing tool add: no",
        "❌ **Error**: no",
        "[ERROR] no",
        "Failed to create the issue",
        "An error occurred",
        '{"error": "no"}',
        '{\n  "error": {"code": 1}}',
        "{'error': 'no'}",
        '{"errors":[{"message":"no"}]}',
        '{"ok": false, "error": "channel_not_found"}',
    ],
)
def test_text_that_opens_like_an_error_is_noticed(text):
    assert text_that_looks_failed(Reply(result_of(text), 0)) == text


@pytest.mark.parametrize(
    "text",
    [
        "",
        "Done",
        "No error: all good",
        "Fixed error: typo",
        "Errors: 0",
        "Error count: 0",
        "Created the issue Error: crash on start",
        '{"error": null, "id": 1}',
        '{"error":   false}',
        '{"error": ""}',
        '{"error": 0}',
        '{"errors": []}',
        "{'error': None}",
        '{"title": "Error: crash"}',
        '["Error: crash"]',
    ],
)
def test_other_text_is_not(text):
    assert text_that_looks_failed(Reply(result_of(text), 0)) is None


def test_the_opening_is_redacted_before_it_is_cut():
    reply = Reply(result_of("Error: " + "x" * 190 + "SECRET" + "y" * 10**6), 0)
    opening = text_that_looks_failed(reply, lambda text: text.replace("SECRET", "******"))
    assert len(opening) == 200 and opening.endswith("x***")


def test_structured_content_is_looked_at_too():
    reply = Reply({"structuredContent": {"error": "no"}}, 0)
    assert text_that_looks_failed(reply) == '{"error":"no"}'
    assert marked_if_failed(reply, FailurePattern('"error":')).result["isError"] is True


def test_a_result_that_matches_fails_when_is_a_failed_write(stage, open_agent):
    agent = open_agent({"s": stage.server().entry | {"failsWhen": "^Database error"}})
    code = "await tools.s.write({result: inputs})"
    envelope = agent.run(code, inputs=result_of("Database error: locked"))
    assert (envelope["error"]["code"], envelope["writes"]) == ("tool_error", {"failed": 1})
    assert "Database error: locked" in envelope["error"]["message"]
    assert agent.run(code, inputs=result_of("Logged a Database error"))["writes"] == {"applied": 1}


@pytest.mark.timeout(20)
def test_a_pattern_that_would_backtrack_for_ever_ends_on_a_huge_text():
    assert not FailurePattern("^(a+)+$").is_found_in("a" * 999_000 + "!" * 10**7)
    assert FailurePattern("^Error").is_found_in("Error in half a character: \ud800")


@pytest.mark.parametrize(("pattern", "reason"), [("(Error", "unclosed group"), ("^(?!OK)", "look-around")])
def test_a_pattern_that_cannot_be_used_says_why(pattern, reason):
    target = connector_of("s", {"command": "server", "failsWhen": pattern}, Path("config.json")).target
    assert "failsWhen" in target.problem and reason in target.problem and "Write one such as" in target.fix
