"""Two replicas on one Redis, behind the nginx config of the deployment example."""

import getpass
import json
import re
import socket
import socketserver
import struct
import sys
import threading

import mcp_types as types
import pytest
from mcp import Client

from tests.kit.clients import WebClient
from tests.kit.outside import ROOT, nginx
from tests.kit.stage import accepts, eventually, unused_port

EXAMPLE = ROOT / "examples" / "deploy"
TOKEN, SCRAPER = "t" * 32, "m" * 32


class Resolver(socketserver.BaseRequestHandler):
    """Answers every question with the server's one `address`."""

    def handle(self):
        query, connection = self.request
        header = query[:2] + struct.pack("!5H", 0x8180, 1, 1, 0, 0)
        record = struct.pack("!3HIH", 0xC00C, 1, 1, 600, 4) + socket.inet_aton(self.server.address)
        connection.sendto(header + query[12:] + record, self.client_address)


@pytest.fixture
def dns():
    with socketserver.UDPServer(("127.0.0.1", 0), Resolver) as server:
        server.address = "127.0.0.1"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def start_nginx(stage, port, replica_ports, dns):
    text = (EXAMPLE / "nginx.conf").read_text().replace("listen 8080", f"listen 127.0.0.1:{port}")
    text, count = re.subn(r"resolver \S+", f"resolver 127.0.0.1:{dns.server_address[1]}", text)
    assert count == 1
    for name, replica_port in zip("ab", replica_ports, strict=True):
        text = text.replace(f"replica-{name}:8080", f"replica-{name}:{replica_port}")
    config = stage.new_file(".conf", text.replace("/tmp/", f"{stage.folder}/"))
    user = "user root root;" if getpass.getuser() == "root" else ""  # Its usual group may not exist.
    stage.listening([nginx(), "-e", "stderr", "-c", config, "-g", f"daemon off; master_process off; {user}"], port)
    eventually(lambda: WebClient(port).fetch("/healthz")[0] != 502)


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux has a second loopback address ready.")
def test_nginx_follows_a_replica_to_its_new_address(stage, dns):
    port, replica_port = unused_port(), unused_port()
    for address in ("127.0.0.1", "127.0.0.2"):
        (folder := stage.folder / address).mkdir()
        (folder / "where").write_text(address)
        stage.start([sys.executable, "-m", "http.server", "--bind", address, replica_port], cwd=folder)
    eventually(lambda: accepts(replica_port))
    start_nginx(stage, port, [replica_port] * 2, dns)
    assert WebClient(port).fetch("/where")[2] == "127.0.0.1"
    dns.address = "127.0.0.2"
    eventually(lambda: WebClient(port).fetch("/where")[2] == "127.0.0.2")


@pytest.fixture
def cluster(stage, redis, dns):
    server, port = stage.server(http=True), unused_port()
    stage.env |= {"REDIS_URL": redis.url, "UPSTREAM_URL": server.entry["url"], "AGENT_TOKEN": TOKEN}
    stage.env["METRICS_TOKEN"] = SCRAPER
    stage.env |= {"OPERATOR_TOKEN": "o" * 32, "STORE_KEY": "k" * 32, "PUBLIC_URL": f"http://localhost:{port}"}
    replicas = [
        stage.serve_http(EXAMPLE / "config.json", env={"CALLSHEET_HOME": str(stage.folder / name)}) for name in "ab"
    ]
    start_nginx(stage, port, [replica.port for replica in replicas], dns)
    return WebClient(port, TOKEN).handshake(), replicas, server


def test_a_run_whose_replica_is_killed_is_resumed_on_the_other(cluster):
    client, replicas, server = cluster
    code = """for (let n = 1; n <= 5; n++)
        await tools.upstream.write({n, id: crypto.randomUUID(), ...(n === 3 && {hold: 1})})
            .catch((e) => console.log(e.code))"""
    first = "await tools.upstream.write({n: 0});"
    number = client.start(first + code)
    eventually(lambda: len(server.written) == 4)
    metrics = [WebClient(each.port, SCRAPER).fetch("/metrics")[2] for each in replicas]
    (busy,) = (each for each, text in zip(replicas, metrics, strict=True) if "callsheet_running_runs 1" in text)
    busy.kill()
    busy.wait()
    with pytest.raises(Exception, match=r"closed|IncompleteRead|502"):
        client.envelope_of(number)
    lost = client.execute(first + code)["error"]["details"]["run"]
    envelope = client.execute(first + code, resume=lost)
    assert envelope["writes"] == {"applied": 2, "unknown": 1, "replayed": 3} and envelope["logs"] == ["outcome_unknown"]
    assert [args["n"] for args in server.written] == [0, 1, 2, 3, 4, 5]


def test_a_cancel_reaches_the_replica_that_runs_the_request(cluster):
    client, replicas, server = cluster
    direct = [WebClient(each.port) for each in replicas]
    for each in direct:
        each.headers = client.headers
    number = direct[0].start("await tools.upstream.read({hold: 1})")
    eventually(lambda: server.events("called"))
    direct[1].notify("notifications/cancelled", requestId=number)
    assert direct[0].envelope_of(number)["error"]["code"] == "cancelled"
    assert client.fetch("/metrics")[0] == 404 and json.loads(client.fetch("/healthz")[2]) == {"status": "ok"}


@pytest.mark.anyio
async def test_a_pause_is_answered_on_another_replica(stage, redis):
    server, yes = stage.server(http=True), {"call1": types.ElicitResult(action="accept", content={"approve": True})}
    config = stage.config({"s": server}, store=redis.url, policy={"ask": ["s.typed"]})
    asker, other = (stage.serve_http(config, env={"CALLSHEET_HOME": str(stage.folder / name)}) for name in "ab")
    code = "await tools.s.write({id: crypto.randomUUID()}); return tools.s.typed({title: 'asked'})"

    async def send(replica, **more):
        url = f"http://127.0.0.1:{replica.port}/mcp"
        async with Client(url, mode="2026-07-28", elicitation_callback=lambda *_: None) as client:
            return await client.session.call_tool("execute_code", {"code": code}, allow_input_required=True, **more)

    pause = await send(asker)
    assert "s.typed" in pause.input_requests["call1"].params.message
    assert [each["tool"] for each in server.events("called")] == ["write"]
    answered = await send(other, input_responses=yes, request_state=pause.request_state)
    assert json.loads(answered.content[0].text)["value"] == {"called": "typed", "args": {"title": "asked"}}
    assert (await send(asker, input_responses=yes, request_state=pause.request_state)).is_error
    assert [each["tool"] for each in server.events("called")] == ["write", "typed"]
