"""The files in `golden/` are format 3, as text. Never edit one to suit the code: a store somewhere still holds it.

A new field with a default needs no change here. A field that is renamed, dropped or read otherwise needs a migration.
"""

import json
from pathlib import Path

import pytest

from callsheet.core.digests import digest_of_call, digest_of_request
from callsheet.core.outcomes import KeptOutcome
from callsheet.core.problems import Problem
from callsheet.directory.listing_codec import decode_listing, encode_listing
from callsheet.history.payloads import Excerpt, RunError
from callsheet.programs.program import decode_program, encode_program
from callsheet.records.job_documents import About, Progress
from callsheet.records.log_shapes import Decided, Row, Summary
from callsheet.records.record import index_name, request_key
from callsheet.records.stored import decode, encode
from callsheet.rules.entry import Arrival, Entry
from callsheet.rules.epoch import End, Epoch, Head
from callsheet.rules.grants import StoredGrants
from callsheet.rules.plan import Approval, Cannot, Plan, PlannedCall
from callsheet.rules.servers import Server
from callsheet.rules.settling import Settlement
from callsheet.rules.things import Thing
from callsheet.rules.undo import Step, Undoing
from callsheet.runs.asking import Paused
from callsheet_connectors.identity import ServerIdentity
from callsheet_connectors.outcomes import HttpReply, Listing, Reply

GOLDEN = Path(__file__).with_name("golden")
RUN, AT = "r_0123456789ab", 1_800_000_000.5
SETTLEMENT = Settlement(write_id=3, tool="s.write", status="applied", by="the operator", at=AT)

# No field has its default, so each one shows that it is read.
STRUCTS = {
    "about": About(caller="local", began_at=AT, read_only=True, timeout_ms=1000, endpoint="e"),
    "approval": Approval(
        run=RUN,
        caller="local",
        asked_at=AT,
        calls=(
            PlannedCall(id=1, tool="s.read", args_json='{"n":1}', needs_approval=False, is_write=False, digest="d"),
        ),
        partial="At line 2.",
        replayed_reads=("s.count",),
        is_job=True,
        was_asked_for=True,
        is_open=True,
        verdict="approved",
        struck=frozenset({1}),
        rest=True,
    ),
    "decided": Decided(verdict="approved", by="the operator", at=AT, calls={"s.write": 2}, struck=(3,), rest=True),
    "end": End(code="tool_error", fingerprint="f", unanswered=(4,)),
    "entry": Entry(
        number=4,
        name="s.write",
        digest="d",
        asked_in_round=5,
        epoch=2,
        status="applied",
        arrival=Arrival(round=6, position=1, now_ms=1_800_000_000_000, remaining_ms=9, numbers_drawn=2, ids_drawn=3),
        answered_at_ms=1_800_000_000_001,
        is_paid=True,
        is_admitted=True,
        is_approved=True,
        planned_as=7,
        is_guess=True,
        changes_in_a_row=1,
        is_write=True,
        write_id=8,
        is_idempotent=True,
        idempotency_key="k",
        resends=2,
        seen_as_unknown=True,
    ),
    "epoch": Epoch(process="p", began_at=AT, number=3, resumed_in=2, is_job=True),
    "excerpt": Excerpt(text="return 1", is_whole=False),
    "grants": StoredGrants(
        grants=[("s.write", "d"), 1], denials=[2], open_tools=["s.a"], asked_tools=["s.b"], lasting_tools=["s.c"]
    ),
    "head": Head(caller="local", seed="s", now_ms=1_800_000_000_000, remaining_ms=55_000),
    "paused": Paused(seal="s", keys={"call1": ("s.write", "d")}, spent_ms=12, at=AT),
    "plan": Plan(
        ids=(1, 2), partial="At line 2.", was_asked_for=True, needs_job=True, needs_decision=True, is_unseen=True
    ),
    "progress": Progress(writes={"applied": 1}, calls={"s.write": 2}, logs=["a line"], text="Busy.", logs_dropped=3),
    "row": Row(
        name="s.write",
        began_ms=1.5,
        args_bytes=2,
        sent_ms=3.5,
        ended_ms=4.5,
        result_bytes=5,
        code="denied",
        write="failed",
        replayed=True,
        entry=6,
        write_id=7,
        asked_ms=8.5,
        decided_ms=9.5,
        is_planned=True,
        denied_by="person",
    ),
    "run_error": RunError(code="tool_error", message="No.", line=2, tool="s.write"),
    "server": Server(identity=ServerIdentity(place="p", env="e", headers="h", folder="f"), session_token="t"),
    "settlement": SETTLEMENT,
    "summary": Summary(
        run=f"{RUN}_cdef01",
        caller="local",
        process="p",
        began_at=AT,
        read_only=True,
        code_bytes=1,
        state="failed",
        duration_ms=2.5,
        code="tool_error",
        resumed=RUN,
        calls=3,
        writes={"applied": 4},
        tool_bytes=5,
        agent_bytes=6,
        is_job=True,
        settled=[SETTLEMENT],
        overrides=["repeat"],
        client="raw",
        tools=["s.write"],
        follows_prompt=True,
        open_calls=7,
        writes_in_flight=8,
    ),
    "thing": Thing(
        reader="s.get",
        key={"id": 1},
        action="make",
        was_read=True,
        before={"a": 1},
        places={"a": ("body", "a")},
        was_read_back=True,
        is_gone=True,
        after={"a": 2},
        meanwhile={"b": 3},
        is_new=True,
        erased=("c",),
        ignored=("d",),
        added_to=("e",),
        unexplained=("f",),
    ),
    "undoing": Undoing(
        run=RUN,
        steps=(Step(call=("s.write", "d"), writes=((1, "s.write"),), wanted={"a": 1}),),
        cannot=(Cannot(2, "s.send", "Why."),),
        already=(3,),
    ),
}


def golden(name):
    return (GOLDEN / f"{name}.json").read_text("utf-8").rstrip("\n")


def as_far_as(stored, encoded):
    """What is encoded now, without the fields that have been added since."""
    if isinstance(stored, dict) and isinstance(encoded, dict):
        return {name: as_far_as(stored[name], value) for name, value in encoded.items() if name in stored}
    if isinstance(stored, list) and isinstance(encoded, list):
        return [as_far_as(*pair) for pair in zip(stored, encoded, strict=False)]
    return encoded


def assert_still_written_as(name, text):
    stored = json.loads(golden(name))
    assert as_far_as(stored, json.loads(text)) == stored


@pytest.mark.parametrize("name", STRUCTS)
def test_a_struct_is_read_from_its_golden_text_and_written_under_the_same_names(name):
    value = STRUCTS[name]
    assert decode(golden(name), type(value)) == value
    assert_still_written_as(name, encode(value))


def test_outcomes_are_read_and_written_as_in_their_golden_text():
    texts = json.loads(golden("outcomes"))
    values = {name: KeptOutcome(text=text).value() for name, text in texts.items()}
    assert {name: type(value) for name, value in values.items()} == {
        "reply": Reply,
        "http": HttpReply,
        "error": Problem,
        "value": str,
    }
    assert values["reply"].result == {"content": [{"type": "text", "text": "1"}]} and values["value"] == '"h_1"'
    http = values["http"]
    assert (http.status, http.body_json, http.next_address) == (200, '{"id":1}', "/pets?page=2")
    assert (values["error"].code, values["error"].retry_after_ms) == ("rate_limited", 250)
    for name, value in values.items():
        text, stored = KeptOutcome(value).text(), json.loads(texts[name][1:])
        assert text[0] == texts[name][0] and as_far_as(stored, json.loads(text[1:])) == stored


def test_a_saved_program_is_read_and_written_as_in_its_golden_text():
    program = decode_program("note", golden("program"))
    assert (program.code, program.ran_read_only, program.saved_at) == ("return inputs.n", True, AT)
    assert_still_written_as("program", encode_program(program))


@pytest.mark.anyio
async def test_a_listing_is_read_and_written_as_in_its_golden_text():
    listing = Listing(({"name": "a"}, {"name": "b"}), "Hello.", {"era": "1"}, {"Pet": "{}"}, {"c": "Why."})
    assert await decode_listing(golden("listing")) == listing
    assert_still_written_as("listing", await encode_listing(listing))


def test_digests_stay_as_they_are():
    request = digest_of_request(" return 1\n", '{"b": 1, "a": "é"}')
    digests = {"call": digest_of_call({"b": 1, "a": "é"}), "request": request, "shown": STRUCTS["approval"].shown}
    assert digests | {"index": index_name("local", request_key(request))} == json.loads(golden("digests"))
