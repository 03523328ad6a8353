"""Connections that stall, that do not fit, or that end with an answer unread. A sweep stands for a second."""

import asyncio
import json
import socket
import sys
from types import SimpleNamespace

import pytest
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response

from callsheet.serve import listener
from callsheet.serve.connections import KEEP_ALIVE_S, STALL_S, connection_of
from callsheet.serve.descriptors import Shares

pytestmark = pytest.mark.anyio
needs_acknowledgements = pytest.mark.skipif(sys.platform == "win32", reason="Windows does not tell what has arrived")

HEAD = b"POST /0 HTTP/1.1\r\nhost: x\r\n"


@pytest.fixture(params=["asyncio"] if sys.platform == "win32" else ["asyncio", "uvloop"])
def anyio_backend(request):
    return "asyncio", {"use_uvloop": request.param == "uvloop"}


async def until(look):
    async with asyncio.timeout(20):
        while not look():
            await asyncio.sleep(0.002)


@pytest.fixture
async def site(monkeypatch):
    """It holds three connections. `/N` is answered with N bytes, and `/slow` once `release` is set."""
    monkeypatch.setattr(listener, "max_connections", lambda: 3)
    monkeypatch.setattr(listener, "_SWEEP_EVERY_S", 3_600)
    site, lines = SimpleNamespace(lost=[], answered=[], begun=[], release=asyncio.Event()), []

    async def app(scope, receive, send):
        try:
            await Request(scope, receive).body()
        except ClientDisconnect:
            return
        site.begun.append(path := scope["path"][1:])
        if path == "slow":
            await site.release.wait()
        await Response(b"x" * int(path.replace("slow", "0")) + b"END")(scope, receive, send)
        connection_of(scope).watch_answer(lambda: site.lost.append(path))
        site.answered.append(path)

    async def connect(sent=b""):
        lines.append(line := socket.socket())
        line.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 65_536)
        line.connect(address)
        line.settimeout(20)
        line.sendall(sent)
        await asyncio.sleep(0.01)
        return line

    async def skip(seconds):
        for _ in range(seconds):
            server.connections.sweep()
        await asyncio.sleep(0.002)

    address = (listening := listener.bind("127.0.0.1", 0)).getsockname()
    async with listener.serving(app, listening) as server:
        site.connect, site.skip, site.open = connect, skip, server.connections.open
        yield site
        site.release.set()
        for line in lines:
            line.close()


def get(path, *headers):
    return "\r\n".join([f"GET /{path} HTTP/1.1", "host: x", *headers, "", ""]).encode()


async def read(line, ending=b"END"):
    def whole():
        received = bytearray()
        while not received.endswith(ending) and (piece := line.recv(2**20)):
            received += piece
        return bytes(received)

    return await asyncio.to_thread(whole)


async def test_a_request_that_stalls_is_closed_after_a_minute(site):
    for sent in (b"", HEAD, HEAD + b"content-length: 9\r\n\r\nhalf"):
        await site.connect(sent)
    await until(lambda: len(site.open) == 3)
    await site.skip(STALL_S - 1)
    assert len(site.open) == 3
    await site.skip(1)
    assert not site.open


async def test_a_trickle_is_a_stall_but_a_slow_upload_and_a_long_call_are_not(site):
    head = HEAD + b"content-length: 210000\r\n\r\n"
    trickle, upload, call = await site.connect(head), await site.connect(head), await site.connect(get("slow"))
    await until(lambda: site.begun)
    for _ in range(3):
        if len(site.open) == 3:
            trickle.sendall(b"x")
        await site.skip(STALL_S - 20)
        await asyncio.to_thread(upload.sendall, bytes(70_000))
        await until(lambda: sum(each.awaited_s == 0 for each in site.open) == 2)
    site.release.set()
    assert len(site.open) == 2 and all([(await read(line)).endswith(b"END") for line in (upload, call)])


@needs_acknowledgements
@pytest.mark.parametrize("size", [1_000_000, 20_000_000])
async def test_a_client_that_does_not_read_is_closed_and_its_answer_is_lost(site, size):
    await site.connect(get(size))
    await until(lambda: site.answered)
    await site.skip(STALL_S - 5)
    assert site.open and not site.lost
    await site.skip(2 * STALL_S)
    assert not site.open and site.lost == [str(size)]


@needs_acknowledgements
async def test_a_slow_reader_and_an_idle_connection_lose_nothing(site):
    line = await site.connect(get(2_000_000))
    await until(lambda: site.answered)
    for _ in range(4):
        await site.skip(STALL_S - 20)
        await asyncio.to_thread(line.makefile("rb").read, 400_000)
    await read(line)
    (connection,) = site.open
    await until(lambda: not connection.outflow.unacknowledged_bytes())
    await site.skip(KEEP_ALIVE_S - 1)
    assert site.open
    await site.skip(1)
    assert not site.open and not site.lost


@pytest.mark.parametrize("headers", [(), ("connection: close",)], ids=["kept", "closing"])
@pytest.mark.parametrize("size", [10, 5_000_000])
async def test_an_answer_is_lost_only_if_its_connection_ends_with_it_unread(site, size, headers):
    with await site.connect(get(size, *headers)) as line:
        await read(line)
    await until(lambda: not site.open)
    assert site.answered and not site.lost
    with await site.connect(get(size, *headers)) as line:
        await asyncio.to_thread(line.recv, 1)
    await until(lambda: not site.open)
    assert site.lost == [str(size)]


async def test_an_answer_that_crosses_the_close_is_lost(site):
    line = await site.connect(get("slow"))
    await until(lambda: site.begun)
    site.release.set()
    line.close()
    await until(lambda: not site.open and site.answered)
    assert site.lost == ["slow"]


async def test_past_its_capacity_it_answers_503_unless_an_idle_connection_can_make_room(site):
    for sent in (get("slow"), get("slow"), b""):
        await site.connect(sent)
    await until(lambda: len(site.open) == 3)
    with await site.connect(get(0)) as line:
        head, _, body = (await read(line)).partition(b"\r\n\r\n")
    assert head.startswith(b"HTTP/1.1 503") and "Nothing was run" in json.loads(body)["error"]["message"]
    await until(lambda: len(site.open) == 3)
    await site.skip(2)
    assert (await read(await site.connect(get(0)))).startswith(b"HTTP/1.1 200")


def test_callers_who_take_all_that_they_can_leave_places_for_the_next(anyio_backend):
    shares, held = Shares(100), []
    for caller in "abcd":
        while shares.has_room_for(caller):
            held.append(shares.holding(caller))
            held[-1].__enter__()
    assert shares.has_room_for("e") and not shares.has_room_for("a")
