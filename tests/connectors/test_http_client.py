"""The HTTP client against exact bytes, on asyncio's own event loop and on uvloop."""

import asyncio
import contextlib
import gzip
import random
import ssl
import sys
import zlib
from unittest import mock

import pytest

from callsheet_connectors.auth.credentials import NO_BEARER
from callsheet_connectors.faults import Fault
from callsheet_connectors.http import wire
from callsheet_connectors.http.client import HttpClient
from callsheet_connectors.http.environment import proxy_for
from callsheet_connectors.http.request import HttpRequest
from callsheet_connectors.mcp.transports.streamable_http import StreamableHttpTransport
from callsheet_connectors.outcomes import Attempt
from callsheet_connectors.redact import Redactor
from callsheet_connectors.spec import ConnectorSpec, Endpoint, RestApi, Tls
from tests.kit.wire import CLOSE, WireServer, answer, key_of, self_signed

pytestmark = pytest.mark.anyio

CHUNKED = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"
TEXT = b"some text, " * 50


@pytest.fixture(params=["asyncio"] if sys.platform == "win32" else ["asyncio", "uvloop"])
def anyio_backend(request):
    return "asyncio", {"use_uvloop": request.param == "uvloop"}


@pytest.fixture
async def closing():
    async with contextlib.AsyncExitStack() as stack:
        yield (
            lambda thing: (
                (stack.push_async_callback if isinstance(thing, HttpClient) else stack.callback)(thing.close) and thing
            )
        )


def client_of(target):
    spec = ConnectorSpec("api", target)
    return HttpClient(spec, mock.AsyncMock(**{"bearer.return_value": NO_BEARER}), Redactor(spec))


@pytest.fixture
async def server(closing):
    return closing(await WireServer().start())


@pytest.fixture
async def client(closing, server):
    return closing(client_of(RestApi(server.url)))


async def send(client, method="POST", body=None, attempt=None, headers=None, path="/", following="write"):
    request = HttpRequest(method, client.url.rstrip("/") + path, headers or {}, body)
    return await client.send(request, attempt or Attempt(), following)


async def body_of(client, *args, **kwargs):
    return await (await send(client, *args, **kwargs)).read_up_to(2**30)


async def fault_of(work):
    with pytest.raises(Fault) as raised:
        await work
    return raised.value


def encoded(name, body):
    return answer(body, b"Content-Encoding: " + name)


BODIES = {
    "a length": [answer(TEXT)],
    "chunks": [CHUNKED + b"5;x=y\r\n%b\r\n%x \r\n%b\r\n0\r\nTrailer: 1\r\n\r\n" % (TEXT[:5], len(TEXT) - 5, TEXT[5:])],
    "the end of the connection": [b"HTTP/1.0 200 OK\r\n\r\n" + TEXT, CLOSE],
    "bare line feeds": [b"HTTP/1.1 200 OK\nContent-Length: %d\n\n%b" % (len(TEXT), TEXT)],
    "interim responses": [b"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 103 Hints\r\nTrailer: 1\r\n\r\n" + answer(TEXT)],
    "no reason, and an empty and a folded header": [answer(TEXT, b"A:", b"B: 1", b"  2", status=b"200")],
    "an offer to upgrade": [answer(TEXT, b"Upgrade: h2,h2c", b"Connection: Upgrade")],
    "gzip": [encoded(b"gzip", gzip.compress(TEXT))],
    "gzip in parts": [encoded(b"GZIP", gzip.compress(TEXT[:9]) + gzip.compress(TEXT[9:]))],
    "deflate": [encoded(b"deflate", zlib.compress(TEXT))],
    "a character set as the encoding": [encoded(b"UTF-8", TEXT)],
}


@pytest.mark.parametrize("piece_bytes", [1, 7, 10_000])
@pytest.mark.parametrize("name", BODIES)
async def test_a_body_is_read_however_it_is_framed_and_cut(server, client, name, piece_bytes):
    data, *ending = BODIES[name]
    server.answers.append([data[at : at + piece_bytes] for at in range(0, len(data), piece_bytes)] + ending)
    response = await send(client)
    assert (response.status, await response.read_up_to(10_000), "trailer" in response.headers) == (200, TEXT, False)
    assert await body_of(client) == b"ok"
    assert len(server.writers) == 1 + len(ending)


@pytest.mark.parametrize(
    ("steps", "kind"),
    [
        ([CLOSE], "lost"),
        ([b"HTTP/1.1 200 OK\r\nConte", CLOSE], "lost"),
        ([answer(TEXT)[:-1], CLOSE], "lost"),
        ([CHUNKED + b"2\r\nok\r\n", CLOSE], "lost"),
        ([CHUNKED + b"2\r\nok\r\nnonsense\r\n"], "garbled"),
        ([b"SSH-2.0-OpenSSH\r\n"], "garbled"),
        ([answer(TEXT, b"Content-Length: 1")], "garbled"),
        ([b"HTTP/1.1 200 OK\r\nEndless: " + b"x" * 2**20], "garbled"),
        ([encoded(b"gzip", gzip.compress(TEXT)[:-9])], "garbled"),
        ([encoded(b"gzip", TEXT)], "garbled"),
        ([encoded(b"br", TEXT)], "garbled"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
async def test_a_broken_response_is_a_fault_and_spoils_no_other(server, client, steps, kind):
    assert await body_of(client) == b"ok"
    server.answers.append(steps)
    attempt = Attempt()
    assert ((await fault_of(body_of(client, "GET", attempt=attempt))).kind, attempt.sent) == (kind, True)
    assert (await body_of(client), len(server.heads)) == (b"ok", 3)


@pytest.mark.parametrize(
    ("method", "first"),
    [
        ("POST", answer(b"") + answer(b"a second answer")),
        ("POST", answer(b"", b"Connection: close")),
        ("POST", answer(b"", b"Keep-Alive: timeout=0, max=5")),
    ],
)
async def test_a_connection_is_not_used_again_unless_its_response_ended_cleanly(server, client, method, first):
    server.answers.append([first])
    assert (await body_of(client, method), await body_of(client), len(server.writers)) == (b"", b"ok", 2)


async def test_whole_json_with_no_last_chunk_is_cut_short(server, client):
    head = CHUNKED.replace(b"OK", b"OK\r\nContent-Type: application/json")
    server.answers.append([head + b"3\r\n[1]\r\n", CLOSE])
    assert (await fault_of(body_of(client))).kind == "lost"


@pytest.mark.parametrize("ending", ["close", "408"])
async def test_a_kept_connection_that_the_server_has_ended_is_not_written_to(server, client, ending):
    await body_of(client)
    server.writers[0].write(answer(status=b"408 Timeout")) if ending == "408" else server.writers[0].write_eof()
    for _ in range(10):  # The client's loop must have had its turn to read that.
        await asyncio.sleep(0)
    assert ((await send(client)).status, len(server.heads)) == (200, 2)


async def test_an_idle_connection_is_closed(server, client, monkeypatch):
    monkeypatch.setattr(wire, "_KEEP_ALIVE_S", 0.01)
    await body_of(client)
    await server.hung_up.wait()
    assert (await body_of(client), len(server.writers)) == (b"ok", 2)


@pytest.mark.parametrize("steps", [[CLOSE], [b"HTTP/1.1 2", CLOSE]])
@pytest.mark.parametrize("method", ["GET", "PUT", "DELETE", "POST", "PATCH"])
async def test_a_write_never_goes_again_when_a_kept_connection_drops(server, client, method, steps):
    await body_of(client)
    server.answers += [steps] * 5
    fault = await fault_of(send(client, method, attempt=(attempt := Attempt())))
    assert (fault.kind, len(server.heads), attempt.sent) == ("lost", 2, True)


async def test_a_read_goes_again_when_a_kept_connection_drops(server, client):
    await body_of(client)
    server.answers.append([CLOSE])
    assert (await body_of(client, "GET", following="any"), len(server.heads)) == (b"ok", 3)


async def test_a_request_is_unsent_until_it_has_a_connection(closing, server, monkeypatch):
    monkeypatch.setattr(wire, "_MAX_CONNECTIONS", 1)
    client, attempts = closing(client_of(RestApi(server.url))), [Attempt(), Attempt()]
    server.answers.append([never := asyncio.Event()])
    first, second = (asyncio.create_task(send(client, attempt=each)) for each in attempts)
    await server.has_request.wait()
    second.cancel()
    first.cancel()
    await asyncio.wait([first, second])
    never.set()
    assert [each.sent for each in attempts] == [True, False]
    assert (await body_of(client), len(server.heads), len(server.writers)) == (b"ok", 2, 2)


async def test_a_server_that_is_not_there_was_sent_nothing(server, client):
    server.close()
    fault = await fault_of(send(client, attempt=(attempt := Attempt())))
    assert (fault.kind, fault.errno_name, attempt.sent) == ("unreached", "ECONNREFUSED", False)


async def test_closing_the_client_ends_its_requests(server, client):
    server.answers.append([CHUNKED + b"2\r\nok\r\n"])
    response = await send(client)
    assert await response.read() == b"ok"
    await client.close()
    assert (await fault_of(response.read())).kind == "lost"
    assert ((await fault_of(send(client))).stale, len(server.heads)) == (True, 1)


async def test_each_request_gets_its_own_answer_amid_cancels_and_drops(closing, monkeypatch):
    class Echo(WireServer):
        async def _serve_request(self, reader, writer):
            target = (await reader.readuntil(b"\r\n\r\n")).split()[1]
            self.heads.append(target)
            for byte in answer(target)[: 30 if target.endswith(b"7") else None]:
                writer.write(bytes([byte]))
                await asyncio.sleep(0)
            return not target.endswith(b"7")

    async def ask(number):
        task = asyncio.create_task(body_of(client, path=f"/{number}", attempt=attempts[number]))
        if number % 3 == 0:
            for _ in range(choices.randrange(3_000)):
                await asyncio.sleep(0)
            task.cancel()
        with contextlib.suppress(Fault, asyncio.CancelledError):
            return await task

    monkeypatch.setattr(wire, "_MAX_CONNECTIONS", 4)
    server, choices, attempts = closing(await Echo().start()), random.Random(1), [Attempt() for _ in range(200)]
    client = closing(client_of(RestApi(server.url)))
    for number, body in enumerate(await asyncio.gather(*map(ask, range(200)))):
        target, may_fail = b"/%d" % number, number % 3 == 0 or number % 10 == 7
        assert body == target or (may_fail and body is None)
        assert server.heads.count(target) <= attempts[number].sent


async def test_large_bodies_go_whole_in_both_directions(server, client):
    large = random.Random(1).randbytes(2**20) * 12
    server.answers.append([answer(large)])
    response = await send(client, body=large)
    for _ in range(1_000):  # It is left unread for a while, so that the connection has to pause.
        await asyncio.sleep(0)
    assert not response.has_arrived
    assert (await response.read_up_to(2**30) == large, server.bodies == [large]) == (True, True)
    server.answers.append([answer(large)])
    assert (await body_of(client) == large, await body_of(client), len(server.writers)) == (True, b"ok", 1)


async def test_a_body_is_decompressed_no_further_than_it_is_read(server, client):
    server.answers.append([encoded(b"gzip", gzip.compress(bytes(50 * 2**20)))])
    assert len(await (await send(client)).read_up_to(2**20)) <= 2 * 2**20


@pytest.mark.parametrize("is_secure", [False, True])
async def test_a_refusal_that_comes_before_the_body_has_left_ends_that_connection(closing, tls, is_secure):
    server = closing(await WireServer().start(tls if is_secure else None))
    client = closing(client_of(RestApi(server.url)))
    server.reads_bodies = False
    server.answers.append([answer(status=b"413 Too Large"), done := asyncio.Event(), CLOSE])
    assert (await send(client, body=bytes(32 * 2**20))).status == 413
    assert (await body_of(client), len(server.writers)) == (b"ok", 2)
    done.set()


async def test_the_request_has_its_own_framing(server, client):
    headers = {"content-length": "1", "transfer-encoding": "chunked", "x-name": "Zoë\tB"}
    await send(client, body=b"abc", headers=headers, path="/a%20b?c=%2F")
    await send(client, "GET")
    line, *sent = server.heads[0].strip().split("\r\n")
    assert line == "POST /a%20b?c=%2F HTTP/1.1"
    usual = {f"Host: 127.0.0.1:{server.port}", "Accept: */*", "Accept-Encoding: gzip", "user-agent: callsheet"}
    assert set(sent) == {*usual, "x-name: Zoë\tB", "Content-Length: 3"}
    assert "content-" not in server.heads[1].lower()


@pytest.mark.parametrize("text", ["a\r\nb: c", "a\nb", "a\rb", "a\0", "\ud800"])
async def test_text_that_could_end_a_line_is_not_sent(server, client, text):
    attempt = Attempt()
    assert (await fault_of(send(client, headers={"x": text}, attempt=attempt))).kind == "misconfigured"
    assert (await fault_of(send(client, path=f"/{text}", attempt=attempt))).kind == "misconfigured"
    assert (await fault_of(send(client, path="/a b", attempt=attempt))).kind == "misconfigured"
    assert (attempt.sent, server.writers) == (False, [])


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost"])
@pytest.mark.parametrize(
    ("kind", "expected"), [(Endpoint, 'key=1; pin="a=b/c"; plain=a=b/c'), (RestApi, "key=1; pin=old")]
)
async def test_only_an_mcp_server_gets_its_cookies_back(closing, server, host, kind, expected):
    client = closing(client_of(kind(f"http://{host}:{server.port}", headers={"Cookie": "key=1; pin=old"})))
    cookies = (
        b'pin="a=b/c"; Path=/; HttpOnly',
        b"plain=a=b/c",
        b"gone=1; Max-Age=0",
        b"other=1; Path=/other",
        b"odd=\x01",
    )
    server.answers.append([answer(b"", *(b"Set-Cookie: " + each for each in cookies))])
    await send(client)
    await send(client)
    assert f"\nCookie: {expected}\r" in server.heads[1]


@pytest.mark.parametrize(
    ("attributes", "is_sent"),
    [
        *((text, True) for text in ('Version=1; Path="/"', "Domain=127.0.0.1", "Domain=", "Path=x", "Path=/v1/")),
        *((text, True) for text in ("Max-Age", "Max-Age=x", "Max-Age=" + "9" * 400, "Expires=Tue, 01 Mai 2030")),
        ("Expires=Thu, 01-Jan-1970 00:00:01 GMT; Max-Age=60", True),
        *((text, False) for text in ("Expires=Thu, 01-Jan-1970 00:00:01 GMT", "Max-Age=-1", "Secure", "Path=/v")),
    ],
)
async def test_a_cookie_is_kept_as_a_browser_keeps_it(closing, server, attributes, is_sent):
    client = closing(client_of(Endpoint(server.url)))
    server.answers.append([answer(b"", b"Set-Cookie: nameless", b"Set-Cookie: pin=1; " + attributes.encode())])
    await send(client, path="/v1/mcp")
    await send(client, path="/v1/mcp")
    assert ("\nCookie: pin=1\r" in server.heads[1]) is is_sent


@pytest.mark.parametrize("missing_bytes", [0, 1])
async def test_an_mcp_reply_counts_if_it_is_whole_when_its_connection_is_lost(closing, server, missing_bytes):
    reply = b'{"jsonrpc": "2.0", "id": 1, "result": {"a": 1}}'
    server.answers.append([answer(reply + b"\n")[: -1 - missing_bytes], CLOSE])
    transport = StreamableHttpTransport(closing(client_of(Endpoint(server.url))), 1_000)
    asking = transport.request("ping", None, {}, Attempt())
    assert (await fault_of(asking)).kind == "lost" if missing_bytes else (await asking).result == {"a": 1}


@pytest.fixture
async def tls(stage, monkeypatch):
    context, certificate_file = self_signed(stage, "localhost", "api.test")
    for name in ("NO_PROXY", "no_proxy", "http_proxy", "https_proxy", "all_proxy"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("SSL_CERT_FILE", certificate_file)
    return context


async def test_a_certificate_must_be_trusted_and_for_the_host(stage, closing, tls):
    trusted, unknown = [closing(await WireServer().start(each)) for each in (tls, self_signed(stage, "localhost")[0])]
    client = closing(client_of(RestApi(trusted.url)))
    assert (await body_of(client), await body_of(client), len(trusted.writers)) == (b"ok", b"ok", 1)
    for url in (unknown.url, f"https://127.0.0.1:{trusted.port}"):
        fault = await fault_of(send(closing(client_of(RestApi(url))), attempt=(attempt := Attempt())))
        assert (fault.kind, fault.errno_name, attempt.sent) == ("misconfigured", "CERTIFICATE_VERIFY_FAILED", False)
        assert fault.reason and "SSL_CERT_FILE" in fault.hint


@pytest.mark.parametrize("is_proxy_secure", [False, True])
async def test_https_goes_through_a_proxys_tunnel(closing, tls, monkeypatch, is_proxy_secure):
    server, proxy = [closing(await WireServer().start(each)) for each in (tls, tls if is_proxy_secure else None)]
    monkeypatch.setenv("HTTPS_PROXY", proxy.url.replace("://", "://me:p%40ss@"))
    client = closing(client_of(RestApi(f"https://api.test:{server.port}", headers={"x-key": "secret"})))
    server.answers.append([answer(TEXT * 10_000)])
    assert (await body_of(client) == TEXT * 10_000, await body_of(client)) == (True, b"ok")
    target = f"api.test:{server.port}"
    [head] = proxy.heads
    assert head.startswith(f"CONNECT {target} ") and "Basic bWU6cEBzcw==" in head and "secret" not in head
    assert "secret" in server.heads[0] and "proxy" not in server.heads[0].lower()

    if not is_proxy_secure:  # On Python 3.11.7, asyncio turns a failed handshake inside TLS into a TypeError.
        wrong_host = closing(client_of(RestApi(f"https://other.test:{server.port}")))
        assert (await fault_of(send(wrong_host))).errno_name == "CERTIFICATE_VERIFY_FAILED"


@pytest.mark.parametrize(("steps", "said"), [([answer(status=b"407 Who?")], "HTTP 407"), ([CLOSE], "ECONNRESET")])
async def test_a_proxy_that_gives_no_tunnel_was_sent_nothing(closing, server, tls, monkeypatch, steps, said):
    monkeypatch.setenv("HTTPS_PROXY", server.url)
    server.answers.append(steps)
    fault = await fault_of(send(closing(client_of(RestApi("https://api.test"))), attempt=(attempt := Attempt())))
    assert (fault.kind, attempt.sent, said in fault.summary) == ("unreached", False, True)


async def test_plain_http_is_forwarded_by_the_proxy(closing, server, tls, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", server.url.replace("://", "://me:p%40ss@"))
    await send(closing(client_of(RestApi("http://api.test"))), "GET", path="/a?b")
    assert server.heads[0].startswith("GET http://api.test/a?b HTTP/1.1\r\nHost: api.test\r\n")
    assert "Proxy-Authorization: Basic bWU6cEBzcw==" in server.heads[0]


async def test_an_entry_brings_its_own_authority_and_certificate(stage, closing):
    (context, authority), (_, own) = self_signed(stage, "localhost"), self_signed(stage, "client.test")
    context.verify_mode = ssl.CERT_REQUIRED
    context.load_verify_locations(own)
    server = closing(await WireServer().start(context))
    assert await body_of(closing(client_of(RestApi(server.url, tls=Tls(own, key_of(own), authority))))) == b"ok"
    for tls, named in [(Tls(own, key_of(own)), "tls.ca"), (Tls(authority, key_of(own), authority), "PEM")]:
        fault = await fault_of(send(closing(client_of(RestApi(server.url, tls=tls)))))
        assert (fault.kind, named in fault.hint) == ("misconfigured", True)
    await fault_of(send(closing(client_of(RestApi(server.url, tls=Tls(ca=authority))))))
    assert len(server.heads) == 1


@pytest.mark.parametrize(
    ("url", "no_proxy", "has_proxy"),
    [
        ("http://10.1.2.3/", "10.0.0.0/8", False),
        ("http://11.1.2.3/", "10.0.0.0/8", True),
        ("http://api.corp.test:81/", "other.test, .corp.test", False),
        ("http://api.notcorp.test/", "corp.test", True),
        ("http://127.0.0.2/", "", False),
        ("http://[::1]/", "", False),
    ],
)
def test_the_proxy_is_left_out_for_loopback_and_for_what_no_proxy_names(monkeypatch, url, no_proxy, has_proxy):
    monkeypatch.setenv("http_proxy", "proxy.test:3128")
    monkeypatch.setenv("no_proxy", no_proxy)
    assert proxy_for(url) == ("http://proxy.test:3128" if has_proxy else None)
