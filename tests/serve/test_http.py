"""The HTTP endpoint: who gets in, what each caller sees, and how it is operated."""

import http.server
import json
import signal
import threading
import time
from functools import partial

import jwt
import mcp_types as types
import pytest
from cryptography.hazmat.primitives.asymmetric import ec

from tests.connectors.conformance import suite
from tests.kit.authority import Authority
from tests.kit.clients import INITIALIZE, WebClient
from tests.kit.outside import node, npm_package
from tests.kit.stage import Stage, eventually
from tests.kit.systems import needs_posix

TOKENS = {"full": "f" * 32, "reader": "r" * 32}
OPERATOR, SCRAPER = "o" * 32, "m" * 32
HELLO = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": INITIALIZE})
TRACE = "4bf92f3577b34da6a3ce929d0e0e4736"


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    with Stage(tmp_path_factory.mktemp("guarded")) as stage, Authority() as authority:
        server = stage.server(http=True)
        settings = {
            "tokens": TOKENS,
            "jwt": {"issuer": authority.url, "audience": "callsheet", "scopes": ["mcp:use", "profile"]},
            "operatorToken": OPERATOR,
            "metricsToken": SCRAPER,
            "policies": {"reader": {"writes": "deny"}},
            "publicUrl": "https://gateway.example.com",
            "maxBodyBytes": 100_000,
        }
        process = stage.serve_http(stage.config({"s": server}, http=settings, limits={"maxConcurrentRuns": 2}))
        authority.jwt_for = partial(authority.jwt_for, scope="profile email mcp:use")
        process.stage, process.authority, process.server = stage, authority, server
        process.client = lambda token: WebClient(process.port, TOKENS.get(token, token))
        process.metrics = lambda: WebClient(process.port, SCRAPER).fetch("/metrics")[2]
        yield process


@pytest.fixture(scope="module")
def local(tmp_path_factory):
    with Stage(tmp_path_factory.mktemp("local")) as stage:
        yield stage.serve_http(stage.config({"s": stage.server()}))


def test_only_a_good_token_gets_in(guarded):
    sign = guarded.authority.jwt_for
    claims = jwt.decode(sign("ann"), options={"verify_signature": False})
    bad = {
        "none": None,
        "unknown": "x" * 32,
        "expired": sign("ann", exp=time.time() - 1),
        "no expiry": sign("ann", exp=None),
        "wrong audience": sign("ann", aud="other"),
        "wrong issuer": sign("ann", iss="https://other.example.com"),
        "wrong key": sign("ann", ec.generate_private_key(ec.SECP256R1())),
        "unsigned": jwt.encode(claims, None, "none"),
        "shared secret": jwt.encode(claims, "s" * 32, "HS256"),
    }
    assert {name: guarded.client(token).fetch("/mcp", HELLO)[0] for name, token in bad.items()} == dict.fromkeys(
        bad, 401
    )
    assert [guarded.client(token).fetch("/mcp", HELLO)[0] for token in ("full", sign("ann"))] == [200, 200]


def test_clients_are_told_which_scopes_to_ask_for(guarded):
    stranger = guarded.client(None)
    metadata = json.loads(stranger.fetch("/.well-known/oauth-protected-resource/mcp")[2])
    assert metadata["scopes_supported"] == ["mcp:use", "profile"]
    assert 'scope="mcp:use profile"' in stranger.fetch("/mcp", HELLO)[1]["www-authenticate"]


@pytest.mark.parametrize(
    ("claims", "status"),
    [
        ({"scope": None}, 403),
        ({"scope": "profile mcp:user"}, 403),
        ({"scope": {"profile": 1, "mcp:use": 1}}, 403),
        ({"scope": None, "scp": ["mcp:use", "profile", 7]}, 200),
        ({"scope": None, "scp": "mcp:use profile"}, 200),
    ],
)
def test_a_jwt_must_have_every_scope(guarded, claims, status):
    got, headers, _ = guarded.client(guarded.authority.jwt_for("ann", **claims)).fetch("/mcp", HELLO)
    assert got == status and ('error="insufficient_scope"' in headers.get("www-authenticate", "")) is (status == 403)


def test_metrics_are_for_the_operator_and_the_scraper_once_there_are_callers(guarded, local):
    tokens = (None, "full", guarded.authority.jwt_for("ann"), OPERATOR, SCRAPER)
    assert [guarded.client(token).fetch("/metrics")[0] for token in tokens] == [401, 401, 401, 200, 200]
    assert guarded.client(SCRAPER).fetch("/mcp", HELLO)[0] == 401 and WebClient(local.port).fetch("/metrics")[0] == 200


def test_a_rotated_key_is_taken_up_and_the_old_one_dropped(guarded):
    old = guarded.authority.jwt_for("ann")
    guarded.authority.rotate_key()
    assert [guarded.client(token).fetch("/mcp", HELLO)[0] for token in (guarded.authority.jwt_for("ann"), old)] == [
        200,
        401,
    ]


def test_the_challenge_leads_to_the_issuer(guarded):
    stranger, path = guarded.client(None), "/.well-known/oauth-protected-resource/mcp"
    assert (
        f'resource_metadata="https://gateway.example.com{path}"' in stranger.fetch("/mcp", HELLO)[1]["www-authenticate"]
    )
    metadata = json.loads(stranger.fetch(path)[2])
    assert (metadata["resource"], metadata["authorization_servers"]) == (
        "https://gateway.example.com/mcp",
        [guarded.authority.url],
    )


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"host": "gateway.example.com", "origin": "https://gateway.example.com"}, 200),
        ({"host": "rebound.example.com"}, 421),
        ({"origin": "https://other.example.com"}, 403),
        ({"origin": "http://localhost:1"}, 403),
        ({"origin": "null"}, 403),
    ],
)
def test_host_and_origin_are_checked(guarded, headers, status):
    assert guarded.client("full").fetch("/mcp", HELLO, **headers)[0] == status


@pytest.mark.parametrize(
    ("body", "headers", "status", "words"),
    [
        (" " * 100_001, {}, 413, "maxBodyBytes"),
        (" " * 100_001, {"mcp-protocol-version": "2026-07-28"}, 413, "maxBodyBytes"),
        (HELLO, {"authorization": "Bearer wrong"}, 401, "valid token"),
        (HELLO, {"host": "rebound.example.com"}, 421, "allowedHosts"),
        (HELLO, {"origin": "null"}, 403, "allowedOrigins"),
        (json.dumps({"jsonrpc": "2.0", "id": "x" * 5_000, "method": "ping"}), {}, 400, "too long"),
    ],
    ids=range(6),
)
def test_a_refusal_is_a_json_rpc_error_that_names_its_fix(guarded, body, headers, status, words):
    got, _, text = guarded.client("full").fetch("/mcp", body, **headers)
    assert got == status and words in types.JSONRPCError.model_validate_json(text).error.message


def test_callers_share_no_handles_runs_or_sessions(guarded):
    mine, theirs = guarded.client("full").handshake(), guarded.client(guarded.authority.jwt_for("full")).handshake()
    handle, failed = (
        mine.execute("return results.keep('\ud800')")["value"],
        mine.execute("await tools.s.write(); oops()"),
    )
    assert theirs.execute(f"await results.get('{handle}')")["error"]["code"] == "not_found"
    assert theirs.execute("return 1", resume=failed["run"])["error"]["code"] == "resume_failed"
    assert theirs.fetch("/mcp", HELLO, **{"mcp-session-id": mine.headers["mcp-session-id"]})[0] == 404
    assert mine.execute(f"return results.get('{handle}')", resume=failed["run"])["value"] == "\ud800"
    assert "authorization" not in guarded.server.events("session")[0]["headers"]


def test_a_narrower_policy_shows_in_instructions_search_and_calls(guarded):
    reader = guarded.client("reader").handshake()
    assert "denies all writes" in reader.greeting["instructions"]
    assert "denied by policy" in reader.call("search_tools", query="write")["content"][0]["text"]
    assert reader.execute("await tools.s.write()")["error"]["code"] == "denied"


def test_a_flood_leaves_room_for_another_caller_and_hanging_up_ends_it(guarded):
    flood = guarded.client("full").handshake()
    numbers = [flood.start("await sleep(50000)") for _ in range(4)]
    eventually(lambda: "callsheet_queued_runs 3" in guarded.metrics())
    assert guarded.client("reader").handshake().execute("return 1")["value"] == 1
    for number in numbers:
        flood.hang_up(number)
    assert eventually(lambda: "callsheet_running_runs 0" in guarded.metrics())


def test_a_caller_who_never_closes_a_session_loses_only_its_own_oldest_idle_one(guarded):
    careless = guarded.authority.jwt_for("careless")
    other, busy, oldest = (guarded.client(token).handshake() for token in ("full", careless, careless))
    number = busy.start("await sleep(50000)")
    eventually(lambda: "callsheet_running_runs 1" in guarded.metrics())
    oldest.request("ping")
    for _ in range(499):
        guarded.client(careless).fetch("/mcp", HELLO)
    ping = json.dumps({"jsonrpc": "2.0", "id": 9, "method": "ping"})
    assert [client.fetch("/mcp", ping)[0] for client in (other, busy, oldest)] == [200, 200, 404]
    busy.hang_up(number)


def test_the_writes_of_a_caller_who_hung_up_are_guarded(guarded):
    client = guarded.client("full").handshake()
    number = client.start("await tools.s.write({hold: 1})")
    eventually(lambda: {"hold": 1} in guarded.server.written)
    client.hang_up(number)
    eventually(lambda: guarded.server.events("cancelled"))
    assert client.execute("await tools.s.write({hold: 1})")["error"]["code"] == "resume_failed"


def test_metrics_and_logs_count_calls_and_hold_no_payload(guarded):
    client = guarded.client("full").handshake()
    client.execute("await tools.s.read({status: 429, body: 'PRIVATE'})")
    assert 'callsheet_calls_total{code="rate_limited",connector="s"} 1.0' in guarded.metrics()
    log = guarded.stage.log.read_text()
    assert {"caller": "token:full", "code": "rate_limited"}.items() <= json.loads(log.splitlines()[-1]).items()
    assert "PRIVATE" not in log and TOKENS["full"] not in log


@needs_posix
def test_spans_are_exported_and_the_trace_goes_downstream(stage):
    pytest.importorskip("opentelemetry.sdk")
    exported = []

    class Collector(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            exported.append(self.rfile.read(int(self.headers["content-length"])))
            self.send_response(200)
            self.end_headers()

    with http.server.HTTPServer(("127.0.0.1", 0), Collector) as collector:
        threading.Thread(target=collector.handle_request, daemon=True).start()
        server, env = stage.server(), {"OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{collector.server_port}"}
        process = stage.serve_http(stage.config({"s": server}), env=env | {"OTEL_BSP_SCHEDULE_DELAY": "600000"})
        client = WebClient(process.port).handshake()
        client.headers["traceparent"] = f"00-{TRACE}-00f067aa0ba902b7-01"
        client.execute("await tools.s.read({text: 'PRIVATE'})")
        process.terminate()
        process.wait(30)
    assert server.events("called")[0]["meta"]["traceparent"].startswith(f"00-{TRACE}-")
    assert all(part in exported[0] for part in (b"callsheet run", b"tools/call s.read", bytes.fromhex(TRACE)))
    assert b"PRIVATE" not in exported[0]


@needs_posix
def test_sigterm_lets_a_running_program_finish(stage):
    server = stage.server(http=True)
    process = stage.serve_http(stage.config({"s": server}))
    client = WebClient(process.port).handshake()
    number = client.start("await tools.s.read({hold: 1}); await tools.s.write(); return 'finished'")
    eventually(lambda: server.events("called"))
    process.send_signal(signal.SIGTERM)
    eventually(lambda: client.fetch("/healthz")[0] == 503)
    with pytest.raises(ConnectionError, match=r"503.*Nothing was run"):
        client.execute("return 1")
    WebClient(server.port).handshake().call("release")
    assert client.envelope_of(number)["value"] == "finished" and process.wait(30) == 0


@pytest.mark.parametrize(
    ("address", "settings", "words"),
    [
        ("0.0.0.0:0", {}, "http.tokens"),
        ("0", {"tokens": {"a": "${NOT_SET}"}}, "NOT_SET"),
        ("0", {"tokens": TOKENS, "operatorToken": TOKENS["full"]}, "the same"),
        ("0", {"tokens": TOKENS, "metricsToken": TOKENS["full"]}, "the same"),
        ("0", {"tokens": {"a": "a" * 32}, "metricsToken": "${NOT_SET}"}, "NOT_SET"),
        ("0", {"tokens": TOKENS, "policies": {"raeder": {}}}, "names no caller"),
        ("port", {}, "8080"),
    ],
)
def test_it_refuses_to_start_unsafely(stage, address, settings, words):
    done = stage.command("serve", "--http", address, "--config", stage.config({}, http=settings))
    assert done.returncode == 2 and words in done.err


@pytest.mark.parametrize(
    "scenario",
    [
        "server-initialize",
        "server-session-lifecycle",
        "ping",
        "tools-list",
        "server-sse-multiple-streams",
        "dns-rebinding-protection",
        "http-header-validation",
    ],
)
def test_the_conformance_scenario_passes(local, scenario):
    done = suite("server", "--url", f"http://127.0.0.1:{local.port}/mcp", "--scenario", scenario)
    assert done.returncode == 0 and " 0 failed" in done.stdout, done.stdout + done.stderr


@pytest.mark.parametrize("era", ["legacy", "modern"])
def test_the_inspector_runs_a_program(stage, local, era):
    launcher = npm_package("@modelcontextprotocol/inspector") / "clients" / "launcher" / "build" / "index.js"
    call = [
        "--method",
        "tools/call",
        "--tool-name",
        "execute_code",
        "--tool-arg",
        "code=return tools.s.read({n: 6 * 7})",
    ]
    argv = [node(22), launcher, "--cli", f"http://127.0.0.1:{local.port}/mcp", "--protocol-era", era, *call]
    done = stage.finish(argv, env={"HOME": str(stage.folder)})
    assert json.loads(json.loads(done.out)["content"][0]["text"])["value"] == {"n": 42}, done.err
