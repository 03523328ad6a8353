"""A file's bytes go from server to server, and stay out of the program and the record."""

import base64
import errno
import gzip
import hashlib
import json
import os
import random
import shutil
import sys
import time

import pytest

from callsheet.store import files as file_store
from tests.kit.rest import operation, parameter

BYTES = {"type": "string", "format": "binary"}
PATHS = {
    "/f": {"get": operation("download", parameter("n"))},
    "/copy": {"put": operation("put", body=BYTES, media="application/octet-stream"), "get": operation("get")},
    "/uploads": {"post": operation("upload", body={"properties": {"file": BYTES}}, media="multipart/form-data")},
    "/notes": {
        "post": operation(
            "note", body={"properties": {"text": {"type": "string"}, "data": {"type": "string", "format": "byte"}}}
        )
    },
    "/any": {"post": operation("any", body={"type": "object"})},
}
NOISE = random.Random(1).randbytes(3 * 2**20)
COPY = "const file = await tools.a.download.file(); await tools.a.put({body: file}); return file"


def digest(data):
    return hashlib.sha256(data).hexdigest()


@pytest.fixture
def opened(stage, open_agent, rest):
    return lambda entry=None, **settings: open_agent({"a": rest.entry(stage, PATHS, **entry or {})}, **settings)


@pytest.mark.parametrize(
    ("data", "kind", "mime_type"),
    [
        (b"", "text/plain", "text/plain"),
        (b'{ "n": 1.0 }\n', "application/json; charset=utf-8", "application/json"),
        (b'{"cut": ', "application/json", "application/json"),
        (b"caf\xe9\r\n", "Text/CSV; charset=latin1", "text/csv; charset=latin1"),
        (NOISE, None, "application/octet-stream"),
    ],
    ids=["empty", "JSON", "broken JSON", "a legacy encoding", "large"],
)
def test_a_copy_is_exact_and_is_stored_once(opened, rest, stored, stage, data, kind, mime_type):
    agent = opened(limits={"maxResultBytes": 100_000})
    for _ in range(2):
        rest.answer(200, data, content_type=kind, content_disposition="attachment; filename*=UTF-8''..%2F%C3%A9.bin")
        rest.answer(204)
        file = agent.value(COPY)
    assert file == {"file": f"sha256:{digest(data)}", "size": len(data), "mimeType": mime_type, "filename": "é.bin"}
    assert (rest.seen[-1].body, stored()) == (data, [digest(data)])
    if sys.platform != "win32":
        assert all(path.stat().st_mode & 0o077 == 0 for path in (stage.folder / "home" / "files").rglob("*"))


def test_a_compressed_body_gives_its_own_bytes_and_an_upload_goes_again_whole_after_a_redirect(opened, rest):
    rest.answer(200, gzip.compress(NOISE, 1), content_type="image/png", content_encoding="gzip")
    rest.answer(307, location="/uploads/")
    opened().value("await tools.a.upload({body: {file: {...await tools.a.download.file(), filename: 'b.png'}}})")
    assert rest.seen[1].body == rest.seen[2].body and NOISE in rest.seen[2].body
    assert b'filename="b.png"' in rest.seen[2].body and b"image/png" in rest.seen[2].body[:300]


@pytest.mark.parametrize(
    ("limits", "answer", "code", "words"),
    [
        ({"maxFileMb": 2}, {"holds": "body"}, "result_too_large", "limits.maxFileMb"),
        ({"maxFileMb": 2}, {"content_length": None}, "result_too_large", "limits.maxFileMb"),
        ({"maxFilesMb": 2}, {}, "result_too_large", "limits.maxFilesMb"),
        ({}, {"content_length": len(NOISE) + 1, "connection": "close"}, "unavailable", "lost its connection"),
    ],
    ids=["announced", "not announced", "all together", "cut short"],
)
def test_a_download_that_cannot_be_whole_leaves_nothing_behind(opened, rest, stored, limits, answer, code, words):
    rest.answer(200, NOISE, content_type="application/zip", **answer)
    error = opened(limits=limits).error(COPY)
    assert (error["code"], words in error["message"], stored(), len(rest.seen)) == (code, True, [], 1)


def test_a_full_disk_is_named_and_leaves_nothing_behind(opened, rest, stored, monkeypatch):
    def fail(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(file_store.FileStore, "_name", fail)
    rest.answer(200, NOISE, content_type="application/zip")
    assert "No space left" in opened().error(COPY)["message"] and stored() == []


def test_an_error_or_a_sign_in_page_is_no_file(opened, rest, stored):
    agent = opened({"failsWhen": "quota"})
    rest.answer(404, {"message": "gone"})
    rest.answer(200, b"<!doctype html><title>Sign in</title>")
    rest.answer(200, {"error": "quota"})
    assert [agent.error(COPY)["code"] for _ in range(3)] == ["not_found", "connector_call_failed", "tool_error"]
    assert stored() == []


def test_a_result_that_is_too_large_names_the_way_and_a_resume_takes_it(opened, rest):
    agent, code = opened(limits={"maxResultBytes": 1000}), "await tools.a.any({body: {}}); return tools.a.download%s()"
    for answer in ({}, NOISE, NOISE):
        rest.answer(200, answer, content_type="application/zip")
    failed = agent.run(code % "")
    assert ".file(" in failed["error"]["hint"]
    assert agent.value(code % ".file", resume=failed["run"])["size"] == len(NOISE) and len(rest.seen) == 3


@pytest.mark.parametrize(("first", "second"), [("", ".file"), (".file", "")])
def test_a_write_is_the_same_write_with_or_without_file(opened, rest, first, second):
    agent = opened()
    rest.answer(201, {"id": 7})
    failed = agent.run(f"await tools.a.any{first}({{body: {{}}}}); throw 1")
    code = f"const r = await tools.a.any{second}({{body: {{}}}}); return r.file ? JSON.parse(await files.text(r)) : r"
    assert (agent.value(code, resume=failed["run"]), len(rest.seen)) == ({"id": 7}, 1)


@pytest.mark.parametrize("now", [NOISE, NOISE[::-1]], ids=["the same", "changed"])
def test_a_gateway_that_lacks_the_bytes_reads_again_and_goes_on_only_with_the_same(opened, rest, stage, now):
    agent = opened()
    code = "const file = await tools.a.download.file(); await tools.a.any({body: {}}); await tools.a.put({body: file})"
    rest.answer(200, NOISE, content_type="application/zip")
    rest.answer(200, {})
    rest.answer(400)
    failed = agent.run(code)
    shutil.rmtree(stage.folder / "home" / "files")
    rest.reset()
    rest.answer(200, now, content_type="application/zip")
    resumed = agent.run(resume=failed["run"])
    if now == NOISE:
        assert resumed["ok"] and [each.body for each in rest.seen] == [b"", NOISE]
    else:
        assert "no longer gives the same" in resumed["error"]["message"] and rest.calls == ["GET /f"]


def test_a_file_lasts_an_hour_or_as_long_as_a_plan_needs_it(opened, rest, stage, stored):
    agent = opened()
    needed, _ = agent.value("return [await files.create('needed'), await files.create('spare')]")
    planned = agent.run("await tools.a.put({body: inputs})", inputs=needed, read_only=True, plan=True)
    assert digest(b"needed") in json.dumps(planned["plan"])

    def pass_time(seconds):
        for path in (stage.folder / "home" / "files").glob("*/*"):
            os.utime(path, (time.time() - seconds,) * 2)
        agent.gateway.for_operator().files._sweep()

    pass_time(3_000)
    assert digest(b"spare") in stored()
    pass_time(80_000)
    assert digest(b"spare") not in stored()
    assert agent.run(resume=planned["run"])["ok"] and rest.seen[0].body == b"needed"
    pass_time(4_000)
    assert stored() == []


def test_a_handle_is_its_callers_alone_and_its_size_cannot_be_misstated(opened, rest):
    agent = opened()
    file = agent.value("return files.create('private')")
    assert agent.error("await tools.a.put({body: inputs})", inputs=file | {"size": 1})["code"] == "invalid_args"
    agent.gateway.local_caller.name = "another"
    for code in ("tools.a.put({body: inputs})", "files.text(inputs)", "files.bytes(inputs)", "emit(inputs)"):
        assert agent.error(f"await {code}", inputs=file)["code"] == "not_found"
    assert rest.seen == []


def test_a_file_becomes_base64_only_where_that_is_taken(opened, rest):
    agent, made = opened(), "const file = await files.create(new Uint8Array([0, 255, 16]));"
    agent.value(f"{made} await tools.a.note({{body: {{data: file}}}})")
    assert json.loads(rest.seen[0].body) == {"data": "AP8Q"}
    for call in ("note({body: {text: file}})", "any({body: {x: file}})", "download({n: file})"):
        error = agent.error(f"{made} await tools.a.{call}")
        assert error["code"] == "invalid_args" and "files." in json.dumps(error)
    assert len(rest.seen) == 1


@pytest.mark.parametrize(
    ("data", "mime_type", "options", "text"),
    [
        ("Zoë".encode("utf-16"), "text/csv", None, "Zoë"),
        ("Zoë".encode("utf-8-sig"), "text/csv", {"encoding": "shift_jis"}, "Zoë"),
        ("5 €".encode("cp1252"), "text/csv; charset=latin1", None, "5 €"),
        ("日本".encode("cp932"), "text/csv", {"encoding": "shift_jis"}, "日本"),
        (b"caf\xe9", "text/csv", None, None),
        (b"plain", "text/csv", {"encoding": "nonesuch"}, None),
        (b"plain", "text/csv", {"charset": "utf-8"}, None),
    ],
)
def test_text_is_read_by_its_mark_its_label_or_the_given_encoding(agent, data, mime_type, options, text):
    code = "return files.text(await files.create(Uint8Array.fromBase64(inputs.data), inputs.as), inputs.options)"
    inputs = {"data": base64.b64encode(data).decode(), "as": {"mimeType": mime_type}, "options": options}
    envelope = agent.run(code, inputs=inputs)
    assert envelope["value"] == text if text else "encoding" in envelope["error"]["message"]


def test_emit_sends_the_block_that_a_client_can_show(agent):
    agent.value(
        "for (const filename of ['a.png', 'a.txt', 'a b.pdf']) await emit(await files.create('hi', {filename}))"
    )
    picture, text, other = agent.result.blocks
    assert (picture, text) == (
        {"type": "image", "data": "aGk=", "mimeType": "image/png"},
        {"type": "text", "text": "hi"},
    )
    assert other["resource"]["blob"] == "aGk=" and other["resource"]["uri"].endswith("/a%20b.pdf")
    assert agent.error("await emit(await files.create('x'.repeat(5e6)))")["code"] == "budget_exceeded"


PICTURE, CAPTION = {"type": "image", "data": "AP8Q", "mimeType": "image/png"}, {"type": "text", "text": '{ "a": 1 }'}
RESOURCE = {"type": "resource", "resource": {"uri": "file:///a/b%20c.bin", "blob": "AP8Q"}}


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ([CAPTION, PICTURE], [None, "image/png", "AP8Q"]),
        ([CAPTION], [None, "text/plain", base64.b64encode(b'{ "a": 1 }').decode()]),
        ([RESOURCE], ["b c.bin", "application/octet-stream", "AP8Q"]),
        ([PICTURE, PICTURE], None),
        ([CAPTION, CAPTION], None),
    ],
)
def test_an_mcp_results_one_block_is_its_file(agent, content, expected):
    code = """const file = await tools.local.read.file(inputs);
    return [file.filename, file.mimeType, (await files.bytes(file)).toBase64()]"""
    envelope = agent.run(code, inputs={"result": {"content": content}})
    assert envelope["value"] == expected if expected else "not one file" in envelope["error"]["message"]


def test_an_mcp_tool_takes_a_file_where_its_schema_or_name_says_base64(stage, open_agent):
    text = {"type": "string"}
    takes = {"imageBase64": text, "path": text, "parts": {"type": "array", "items": text | {"format": "base64"}}}
    server = stage.server_of([{"name": "attach", "inputSchema": {"type": "object", "properties": takes}}])
    agent, made = open_agent({"s": server}), "const file = await files.create('hi');"
    sent = agent.value(f"{made} return tools.s.attach({{imageBase64: file, parts: [file]}})")["args"]
    assert sent == {"imageBase64": "aGk=", "parts": ["aGk="]}
    assert agent.error(f"{made} await tools.s.attach({{path: file}})")["code"] == "invalid_args"


def test_a_file_that_is_put_over_another_is_checked_and_undone(opened, rest):
    agent = opened({"readers": {}})
    for answer in (b"\x00old", b"", b"\x00new", b"\x00new", b"\x00new", b"\x00new", b"", b"\x00old"):
        rest.answer(200, answer, content_type="application/octet-stream")
    done = agent.run("await tools.a.put({body: await files.create('\\0new')})")
    assert done["ok"] and "warnings" not in done
    undo = agent.run(read_only=True, undo=done["run"])
    rest.answers[:] = [each for each in rest.answers if each[1] != b"\x00new"]
    rest.answers.insert(0, (200, b"\x00new", None, {"content_type": "application/octet-stream"}))
    rest.answers.insert(0, (200, b"\x00new", None, {"content_type": "application/octet-stream"}))
    assert agent.value(resume=undo["run"]) == {"undone": 1, "left": 0}
    assert [each.body for each in rest.seen if each.method == "PUT"] == [b"\x00new", b"\x00old"]


def test_a_file_that_was_asked_for_before_its_connector_was_ready_is_replayed(opened, rest):
    agent = opened({"lazy": True})
    rest.answer(200, b"first", content_type="text/plain")
    rest.answer(200, {})
    code = "const file = await tools.a.download.file(); await tools.a.any({body: {}}); "
    failed = agent.run(code + "throw new Error('no')")
    assert agent.value(code + "return files.text(file)", resume=failed["run"]) == "first"
    assert rest.calls == ["GET /f", "POST /any"]
