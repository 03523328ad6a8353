"""A configured secret is in nothing that a run says of itself, and in nothing that is stored."""

import json
import struct
import uuid
from pathlib import Path
from urllib.parse import quote, quote_plus

import pytest
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms

from callsheet_connectors import clock
from callsheet_connectors.redact import Redactor
from callsheet_connectors.spec import ConnectorSpec, Endpoint
from tests.kit.board import Board
from tests.kit.faults import answer_with
from tests.kit.rest import Rest, described, operation

KEY = 'made up "s3cret"/key+1='


def with_key(entry, key=KEY):
    return entry | {"headers": {"x-key": key}}


def test_it_is_masked_however_a_url_encodes_it():
    redact = Redactor(ConnectorSpec("s", Endpoint("http://127.0.0.1", headers={"x-key": KEY})))
    every_byte = "".join(f"%{byte:02x}" for byte in KEY.encode())
    for spelled in (quote(KEY), quote_plus(KEY), quote(quote_plus(KEY)), quote(quote(quote(KEY))), every_byte):
        assert redact(f"next=%2Fpay%3Fkey%3D{spelled}&a") == "next=%2Fpay%3Fkey%3D[redacted]&a"


def test_it_is_in_no_hint_error_or_console_line(open_agent, server):
    agent = open_agent({"s": with_key(server.entry)})
    for fault in ("text.user.name", "(() => { throw new Error(text) })()", "tools.s.write({error: text})"):
        answer_with(server, {"text": "x" * 185 + KEY})
        envelope = agent.run(f"const {{text}} = await tools.s.read(); console.log(text); return {fault}")
        assert not envelope["ok"] and "s3c" not in json.dumps(envelope)


def test_the_store_has_a_reference_that_only_the_same_secret_fills(stage, open_agent):
    with Board(stage, "mcp", 2) as board:
        board.edit(1, notes=f"{KEY} {quote(KEY, safe='')} [secret:0123456789ab]")
        notes, agent = board.cards[1]["notes"], open_agent({"b": with_key(board.entry)}, history={"days": 1})
        code = board.code("""const {notes} = await get(1); await update(1, {notes: 'Gone'});
            await update(2, {title: 'New'}); STOP; await comment(1, {notes});
            return [await results.keep(notes), notes]""")
        failed = agent.end_of(agent.execute(code.replace("STOP", "oops()"), background=True))
        other = open_agent({"b": with_key(board.entry, "another-key-2")})
        assert other.error(resume=failed["run"])["details"]["reason"] == "secret_missing"
        token = other.error(undo=failed["run"], read_only=True)["details"]["override"]
        plan = other.run(undo=failed["run"], read_only=True, override=token)["plan"]
        assert [call["args"]["id"] for call in plan["calls"]] == [2] and "secret" in plan["cannot"][0]["why"]
        done = agent.end_of(agent.execute(code.replace("STOP", ""), resume=failed["run"], background=True))
        assert done["value"][1] == agent.value(f"return results.get('{done['value'][0]}')") == notes
        assert other.error(f"return results.get('{done['value'][0]}')")["code"] == "not_found"
        assert agent.value(resume=agent.run(undo=done["run"], read_only=True)["run"])["undone"] == 2
        assert board.cards[1]["notes"] == notes
    files = [file for file in Path(stage.env["CALLSHEET_HOME"]).rglob("*") if file.is_file()]
    assert files and not any(b"s3cret" in file.read_bytes() for file in files)


@pytest.mark.parametrize(
    ("more", "is_sent"), [({"headers": {"x-key": "k"}}, False), ({"query": {"key": "k"}}, False), ({}, True)]
)
def test_a_description_on_the_web_does_not_choose_who_gets_the_credentials(open_agent, more, is_sent):
    with Rest() as docs, Rest() as other:
        document = described({"/me": {"get": operation("me")}}) | {"servers": [{"url": other.url}]}
        docs.files["/api.json"] = json.dumps(document).encode()
        envelope = open_agent({"api": {"openapi": f"{docs.url}/api.json"} | more}).run("await tools.api.me()")
    assert bool(other.seen) == envelope["ok"] == is_sent and (is_sent or "`baseUrl`" in envelope["error"]["hint"])


def test_ids_are_the_key_stream_of_chacha20_under_the_records_seed(open_agent, monkeypatch):
    seed, new_id = bytes(range(32)), clock.new_id
    monkeypatch.setattr(clock, "new_id", lambda size: seed.hex() if size == len(seed) else new_id(size))
    key = struct.pack("<8I", *struct.unpack(">8I", seed))
    stream = Cipher(algorithms.ChaCha20(key, bytes(16)), None).encryptor().update(bytes(160))
    digits = "".join(f"{word:08x}"[::-1] for word in struct.unpack("<40I", stream))
    expected = [str(uuid.UUID(digits[at : at + 32], version=4)) for at in range(0, 320, 32)]
    assert open_agent().value("return Array.from({length: 10}, () => (Math.random(), crypto.randomUUID()))") == expected
