"""Checks and undo on the protocol's own servers."""

import subprocess

import pytest

from callsheet.history.plan_text import summary_text
from tests.kit.agent import warning_codes
from tests.kit.outside import program, reference_server
from tests.kit.person import shown

REFACTOR = """const {content} = await tools.fs.list_directory({path: inputs.folder});
for (const name of content.split("\\n").map((line) => line.replace("[FILE] ", ""))) {
  const path = `${inputs.folder}/${name}`, {content: text} = await tools.fs.read_text_file({path});
  if (name.endsWith(".ts")) await tools.fs.edit_file({path, edits: [{oldText: "fetchUser", newText: "loadUser"}]});
  else await tools.fs.write_file({path, content: text.replaceAll("fetchUser", "loadUser")});
}"""


def test_a_refactor_of_thirty_files_is_planned_as_diffs_applied_and_undone_byte_for_byte(open_agent, tmp_path):
    (folder := tmp_path / "source").mkdir()
    lines = [f"const value{n} = {n}; // é" for n in range(200)]
    for n in range(28):
        text = ["\n", "\r\n"][n % 2].join([*lines[: n * 5], "fetchUser();", *lines[n * 5 :]]) + "\n" * (n % 3)
        (folder / f"file{n}.{'ts' if n < 3 else 'js'}").write_bytes(("\ufeff" * (n % 5 == 4) + text).encode())
    (folder / "names.json").write_text('{\n  "content": "fetchUser"\n}\n')
    (folder / "short.txt").write_text("fetchUser")

    def contents():
        return {path.name: path.read_bytes() for path in folder.iterdir()}

    before, agent = contents(), open_agent({"fs": reference_server("filesystem", str(folder))})
    planned = agent.run(REFACTOR, read_only=True, plan=True, inputs={"folder": str(folder)})
    text = summary_text(shown(agent, planned["run"]))
    assert text.count("-fetchUser();") == text.count("+loadUser();") == 28 and len(text) < 16_000
    done = agent.run(resume=planned["run"])
    assert done["writes"] == {"applied": 30} and warning_codes(done) == []
    assert not any(b"fetchUser" in each for each in contents().values())
    undoing = agent.run(undo=done["run"], read_only=True)
    assert agent.value(resume=undoing["run"]) == {"undone": 30, "left": 0} and contents() == before


@pytest.mark.parametrize(
    "read",
    [
        "(await tools.fs.read_text_file({path: path.split('/').pop()})).content",
        r"(await several).content.split('\n---\n')[paths.indexOf(path)].slice(path.length + 2, -1)",
    ],
)
def test_an_edit_is_kept_however_the_file_was_read(open_agent, tmp_path, read):
    (folder := tmp_path / "notes").mkdir()
    for file in (files := [folder / name for name in "abc"]):
        file.write_text("base\n")
    agent = open_agent({"fs": reference_server("filesystem", str(folder))})
    code = f"""const {{paths}} = inputs, several = tools.fs.read_multiple_files({{paths}}), texts = []; await several;
        for (const path of paths) texts.push({read});
        for (const [n, path] of paths.entries()) {{
            await tools.fs.write_file({{path, content: texts[n] + 'agent'}}); STOP }}"""
    if "several" not in read:
        code = code.replace("tools.fs.read_multiple_files({paths})", "0")
    failed = agent.run(code.replace("STOP", "oops()"), inputs={"paths": list(map(str, files))})
    files[1].write_text("base\ncolleague\n")
    done = agent.run(code.replace("STOP", ""), resume=failed["run"])
    assert [file.read_text() for file in files] == ["base\nagent", "base\ncolleague\nagent", "base\nagent"], done


def test_a_file_that_is_not_utf_8_is_not_written_back(open_agent, tmp_path):
    (file := tmp_path / "old.txt").write_bytes("café".encode("latin-1"))
    agent = open_agent({"fs": reference_server("filesystem", str(tmp_path))})
    done = agent.run("await tools.fs.write_file({path: inputs.path, content: 'new'})", inputs={"path": str(file)})
    assert agent.run(undo=done["run"], read_only=True)["plan"]["calls"] == []


def test_ordinary_work_with_git_and_sqlite_meets_no_stop(open_agent, tmp_path):
    (folder := tmp_path / "repository").mkdir()
    for words in (["init", "-q"], ["config", "user.email", "ana@example.com"], ["config", "user.name", "Ana"]):
        subprocess.run([program("git"), *words], cwd=folder, check=True)
    servers = {
        "fs": reference_server("filesystem", str(folder)),
        "git": {"command": program("mcp-server-git")},
        "db": {"command": program("mcp-server-sqlite"), "args": ["--db-path", str(tmp_path / "shop.db")]},
    }
    agent = open_agent(servers, policy={"read": ["db.read_query", "db.list_tables", "db.describe_table"]})
    code = """const {repo_path} = inputs, path = `${repo_path}/notes.txt`;
    await tools.db.create_table({query: "CREATE TABLE IF NOT EXISTS steps (n)"});
    for (const n of [1, 2, 3]) {
      const old = await tools.fs.read_text_file({path}).catch(() => ({content: ""}));
      await tools.git.git_status({repo_path});
      await tools.fs.write_file({path, content: `${old.content}step ${n}\\n`});
      await tools.git.git_add({repo_path, files: ["notes.txt"]});
      await tools.git.git_diff_staged({repo_path});
      await tools.git.git_commit({repo_path, message: "A step"});
      await tools.db.describe_table({table_name: "steps"});
      await tools.db.write_query({query: "INSERT INTO steps VALUES (1)"});
    }
    return JSON.extract(await tools.db.read_query({query: "SELECT count(*) AS n FROM steps"}))[0].n"""
    for rows in (3, 6):
        done = agent.run(code, inputs={"repo_path": str(folder)})
        assert done["ok"] and (done["value"], warning_codes(done)) == (rows, []), done
    readers = {each.connector: each.pairs for each in agent.portal.call(agent.gateway.check_up).readers}
    assert readers == {"fs": dict.fromkeys(["write_file", "edit_file"], "read_text_file"), "git": {}, "db": {}}
