"""A local folder: nothing leads out of it, nobody's edit is lost, and its writes can be taken back to the byte."""

import json
import os
import random
import sys

import pytest

from tests.kit import person

NOISE = random.Random(1).randbytes(3 * 2**20)
CONTENTS = {
    "plain": b"one\r\ntwo\n",
    "empty": b"",
    "JSON": b'{ "a": 1 }',
    "marked": "Zoë".encode("utf-8-sig"),
    "wide": "Zoë".encode("utf-16"),
    "legacy": b"caf\xe9",
    "large": NOISE,
}


@pytest.fixture
def opened(open_agent, folder):
    return lambda entry=None, **settings: open_agent({"d": {"folder": str(folder), **(entry or {})}}, **settings)


def files_in(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def fill(folder, contents):
    for name, data in contents.items():
        (folder / name).write_bytes(data)


def undone(agent, done):
    planned = agent.run(read_only=True, undo=done["run"])
    if (applied := agent.run(resume=planned["run"])).get("error", {}).get("code") == "approval_required":
        person.approve(agent, applied["run"])
        applied = agent.run(resume=applied["run"])
    return planned["plan"], applied.get("value", applied)


def test_it_lists_and_reads(opened, folder):
    fill(folder, CONTENTS)
    (folder / "in").mkdir()
    agent = opened()
    assert "tools.d.write(" in agent.search(query="save a download to a file")
    agent.value("await tools.d.write({path: 'in/new/a.txt', content: 'é'})")
    assert agent.value("return tools.d.list({path: './in/'})") == [{"path": "in/new", "size": 0, "isFolder": True}]
    assert agent.value("return tools.d.list({path: 'in/new'})") == [
        {"path": "in/new/a.txt", "size": 2, "isFolder": False}
    ]
    read = agent.value("return Promise.all(['plain', 'JSON', 'wide', 'legacy'].map((path) => tools.d.read({path})))")
    assert read == ["one\r\ntwo\n", '{ "a": 1 }', "Zoë", {"base64": "Y2Fm6Q==", "mimeType": "application/octet-stream"}]
    assert agent.error("await tools.d.read({path: 'none'})")["code"] == "not_found"
    assert "is a folder" in agent.error("await tools.d.delete({path: 'in'})")["message"]


@pytest.mark.parametrize(
    "change",
    [
        "write({path, content: 'new'})",
        "write({path, content: await files.create(new Uint8Array([255]))})",
        "write({path, content: await tools.d.read.file({path: 'large'}).catch(() => '')})",
        "delete({path})",
    ],
)
def test_every_kind_of_file_is_restored_to_the_byte(opened, folder, change):
    fill(folder, CONTENTS)
    agent = opened(limits={"maxResultBytes": 2**20})
    done = agent.run(f"for (const path of inputs.paths) await tools.d.{change}", inputs={"paths": list(CONTENTS)})
    assert done["ok"] and "warnings" not in done and files_in(folder) != CONTENTS
    assert undone(agent, done)[1] == {"undone": len(CONTENTS), "left": 0} and files_in(folder) == CONTENTS


def test_a_rename_is_undone_and_a_colleagues_later_edit_is_left(opened, folder):
    fill(folder, {"a": NOISE, "b": b"b"})
    agent = opened()
    done = agent.run("""await tools.d.write({path: 'c', content: await tools.d.read.file({path: 'a'})});
        await tools.d.delete({path: 'a'}); await tools.d.write({path: 'b', content: 'mine'})""")
    (folder / "b").write_text("mine ")
    plan, counts = undone(agent, done)
    assert "Somebody has changed" in plan["cannot"][0]["why"] and counts == {"undone": 2, "left": 1}
    assert files_in(folder) == {"a": NOISE, "b": b"mine "}


def test_old_bytes_give_way_and_the_undo_then_says_so(opened, folder):
    fill(folder, {"a": NOISE, "b": NOISE[::-1]})
    agent = opened(limits={"maxFilesMb": 4})
    done = agent.run("await tools.d.delete({path: 'a'}); await tools.d.delete({path: 'b'})")
    plan, counts = undone(agent, done)
    assert "maxFilesMb" in plan["cannot"][0]["why"] and counts == {"undone": 1, "left": 1}
    assert files_in(folder) == {"b": NOISE[::-1]}


def test_an_edit_keeps_the_files_mark_and_mode_and_is_planned_as_a_diff(opened, folder):
    fill(folder, {"a.csv": "name\nZoë\n".encode("utf-16")})
    (folder / "a.csv").chmod(0o750)
    mode, agent = (folder / "a.csv").stat().st_mode, opened()
    code = "await tools.d.write({path: 'a.csv', content: await tools.d.read({path: 'a.csv'}) + 'Bo\\n'})"
    planned = agent.run(code, read_only=True, plan=True)
    [call] = planned["plan"]["calls"]
    assert call["changes"] == [{"field": "content", "from": "name\nZoë\n", "to": "name\nZoë\nBo\n"}] and call["undo"]
    assert "warnings" not in agent.run(resume=planned["run"])
    assert files_in(folder) == {"a.csv": "name\nZoë\nBo\n".encode("utf-16")}
    assert (folder / "a.csv").stat().st_mode == mode


@pytest.mark.parametrize("read", ["await tools.d.read({path: 'a'})", "await tools.d.read.file({path: 'a'})", ""])
def test_an_edit_after_the_plan_is_not_overwritten(opened, folder, read):
    fill(folder, {"a": b"one"})
    agent = opened()
    planned = agent.run(f"{read}; await tools.d.write({{path: 'a', content: 'two'}})", read_only=True, plan=True)
    fill(folder, {"a": b"theirs"})
    assert (agent.error(resume=planned["run"])["code"], files_in(folder)) == ("plan_changed", {"a": b"theirs"})


@pytest.mark.skipif(sys.platform == "win32", reason="Links and pipes need rights there, or do not exist.")
@pytest.mark.parametrize(
    "path", ["../out", "in/../../out", "{out}", "up/out", "link", "nowhere", "..\\out", "a\0", "pipe"]
)
def test_nothing_leads_out(opened, folder, stage, path):
    (out := stage.folder / "out").write_text("out")
    (folder / "in").mkdir()
    os.mkfifo(folder / "pipe")
    for name, target in {"up": stage.folder, "link": out, "nowhere": stage.folder / "new"}.items():
        (folder / name).symlink_to(target)
    agent, inputs = opened(), {"path": path.format(out=out)}
    for call in ("read(inputs)", "read.file(inputs)", "write({...inputs, content: ''})", "delete(inputs)"):
        assert agent.error(f"await tools.d.{call}", inputs=inputs)["code"] == "invalid_args"
    assert not agent.run("await tools.d.write({...inputs, content: ''})", inputs=inputs).get("writes")
    assert [each["path"] for each in agent.value("return tools.d.list()")] == ["in", "pipe"]
    assert (out.read_text(), (stage.folder / "new").exists()) == ("out", False)


@pytest.mark.parametrize("path", ["secret/a", "./secret/a", "secret//a", "x/../secret/a", "./././secret/./a"])
def test_no_spelling_gets_past_a_rule(opened, folder, path):
    agent = opened(policy={"rules": [{"tool": "d.*", "args": {"path": "secret/*"}, "then": "deny"}]})
    assert agent.error("await tools.d.write({...inputs, content: ''})", inputs={"path": path})["code"] == "denied"


def test_callsheets_own_files_need_a_person(open_agent, stage):
    agent = open_agent({"d": {"folder": str(stage.folder)}})
    for call in (f"write({{path: '{agent.config.name}', content: ''}})", "read.file({path: 'home/store.sqlite3'})"):
        assert agent.error(f"await tools.d.{call}")["code"] == "approval_required"


@pytest.mark.parametrize(("flag", "tools"), [(True, ["list", "read"]), ("true", ["list", "read"]), ("yes", [])])
def test_read_only_leaves_only_the_reads(opened, flag, tools):
    assert opened({"readOnly": flag}).value("await search('d'); return Object.keys(tools.d)") == tools


def test_add_and_doctor_know_a_folder(stage, folder):
    config = stage.config({})
    added = stage.command("add", "d", "--folder", folder.name, "--read-only", "--config", config)
    assert "It works, and has 2 tools" in added.out
    assert json.loads(config.read_text())["mcpServers"]["d"] == {"folder": str(folder), "readOnly": True}
    folder.rmdir()
    assert "is not there" in stage.command("doctor", "--config", config).out
