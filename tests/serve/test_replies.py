"""The form that a response takes, for the events that the SDK sends."""

import json

import pytest

from callsheet.serve.replies import MAX_EVENT_BYTES, Reply, event_of

PING, END = b": ping\r\n\r\n", b""
PROGRESS, QUESTION = event_of({"method": "notifications/progress"}), event_of({"id": 1, "method": "elicitation/create"})
SMALL, LARGE = (event_of({"id": 1, "result": "x" * size}) for size in (1, MAX_EVENT_BYTES))
SHRUNK = {"id": 1, "result": "shrunk"}


async def response_to(events, *, may_stream, quiet_pings=0):
    sent = []

    async def send(message):
        sent.append(message)

    async def divert(event, is_question):
        return False

    async def shrink(answer):
        return SHRUNK

    hooks = {"on_answered": lambda: None, "divert": divert, "shrink": shrink}
    reply = Reply(send, 1, may_stream=lambda: may_stream, quiet_pings=quiet_pings, **hooks)
    await reply({"type": "http.response.start", "status": 200, "headers": [(b"content-type", b"text/event-stream")]})
    for event in [*events, END]:
        await reply({"type": "http.response.body", "body": event, "more_body": event != END})
    start, *pieces = sent
    assert [each["more_body"] for each in pieces] == [True] * (len(pieces) - 1) + [False]
    return dict(start["headers"])[b"content-type"], b"".join(each["body"] for each in pieces)


@pytest.mark.anyio
async def test_a_large_answer_is_json_unless_the_stream_had_to_begin():
    for before, options in [
        ([PING, PING], {"may_stream": False}),
        ([PING, PING], {"may_stream": True, "quiet_pings": 2}),
        ([PROGRESS], {"may_stream": True}),
    ]:
        form, body = await response_to([*before, LARGE], **options)
        assert form == b"application/json" and len(json.loads(body)["result"]) == MAX_EVENT_BYTES
    for before in ([PROGRESS, PROGRESS], [QUESTION], [PING]):
        expected = b"text/event-stream", b"".join([*before, event_of(SHRUNK)])
        assert await response_to([*before, LARGE], may_stream=True) == expected


@pytest.mark.anyio
async def test_a_small_answer_comes_after_all_its_progress():
    assert await response_to([PROGRESS, SMALL], may_stream=True) == (b"text/event-stream", PROGRESS + SMALL)


@pytest.mark.anyio
async def test_a_response_that_ends_without_an_answer_says_so():
    _, body = await response_to([PING], may_stream=False)
    assert body.startswith(b" ") and "session ended" in json.loads(body)["error"]["message"]
