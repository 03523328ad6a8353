"""Callsheet's own files, through the real filesystem server."""

import json
from types import SimpleNamespace

import pytest

from tests.kit.agent import Agent
from tests.kit.outside import reference_server
from tests.kit.person import approve
from tests.kit.stage import Stage

KEY = "made-up-key-123"


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    """The server is given the folder that has the config, the state and everything else."""
    with Stage(root := tmp_path_factory.mktemp("own")) as stage, pytest.MonkeyPatch.context() as patch:
        for name, text in {
            "keys/.env": f"KEY={KEY}",
            "api/root.json": '{"$ref": "part.json"}',
            "api/part.json": "{}",
        }.items():
            (root / name).parent.mkdir(exist_ok=True)
            (root / name).write_text(text)
        for name in ("own.py", "data.db", "notes.txt"):
            (root / name).write_text("text")
        (root / "programs").mkdir()
        servers = {
            "fs": reference_server("filesystem", str(root)),
            "own": {
                "command": "python own.py --db=data.db",
                "cwd": str(root),
                "envFile": str(root / "keys/.env"),
                "lazy": True,
            },
            "api": {"openapi": str(root / "api/root.json"), "lazy": True},
        }
        patch.setenv("CALLSHEET_HOME", stage.env["CALLSHEET_HOME"])
        with Agent(stage, servers, programs="programs") as agent:
            (root / "link").symlink_to(agent.config)
            (root / "twin").hardlink_to(agent.config)
            agent.value("await tools.fs.create_directory({path: 'made'})")
            yield SimpleNamespace(agent=agent, root=root, config=agent.config, home=stage.env["CALLSHEET_HOME"])


def code_of(world, tool, read_only=False, **args):
    envelope = world.agent.run(f"await tools.fs.{tool}(inputs)", inputs=args, read_only=read_only)
    return envelope.get("error", {}).get("code")


def test_a_write_to_any_of_them_waits_however_its_path_is_spelled(world):
    config, saved = world.config, world.config.read_text()
    spellings = [str(config), config.name, f"./made/../{config.name}", f' "{config}" ', config.as_uri(), "link", "twin"]
    spellings += [f"no\t\0ne/../{config.name}", "./" * 5_000 + config.name, " " * 5_000 + config.name]
    others = ["keys/.env", "own.py", "api/root.json", "api/part.json", "programs/new.js", f"{world.home}/a"]
    codes = {path: code_of(world, "write_file", path=path, content="{}") for path in spellings + others}
    assert codes == dict.fromkeys(codes, "approval_required") and config.read_text() == saved
    assert code_of(world, "move_file", source="keys", destination="other") == "approval_required"


def test_ordinary_work_beside_them_does_not(world):
    for path in ("notes.txt", "data.db", "keys/readme.txt", "programs.txt"):
        assert code_of(world, "write_file", path=path, content=f"See {world.config}") is None
    assert code_of(world, "create_directory", path="keys") is None
    assert code_of(world, "list_directory", path=".") is None
    assert code_of(world, "read_text_file", path=world.config.name) is None  # It holds no secret.


def test_a_read_of_a_secret_waits_even_in_a_run_that_only_reads(world):
    code = "await tools.fs.list_directory({path: '.'}); return tools.fs.read_multiple_files({paths: ['keys/.env']})"
    waiting = world.agent.run(code, read_only=True)
    assert waiting["error"]["details"] == {"rule": "own files"}
    approve(world.agent, waiting["run"])
    assert KEY in json.dumps(world.agent.value(resume=waiting["run"]))
    assert code_of(world, "list_directory", read_only=True, path=world.home) == "approval_required"
    many = [f"file{number}" for number in range(500)]
    assert code_of(world, "read_multiple_files", paths=[*many, "keys/.env"]) == "approval_required"
    assert world.agent.error(f"await resources.read('fs', '{(world.root / 'keys/.env').as_uri()}')")["code"] == "denied"


def test_a_plan_does_not_show_the_secret_that_it_would_overwrite(world):
    planned = world.agent.run("await tools.fs.write_file({path: 'keys/.env', content: ''})", read_only=True, plan=True)
    assert KEY not in json.dumps(planned) and planned["plan"]["calls"][0]["rule"] == "own files"


def test_an_approval_for_the_rest_does_not_reach_them(world):
    code = """const {content} = await tools.fs.write_file({path: 'own.py', content: 'new'});
        await tools.fs.write_file({path: content.includes('own') && 'link', content: '{}'})"""
    waiting = world.agent.run(code)
    approve(world.agent, waiting["run"], rest=True)
    assert world.agent.error(resume=waiting["run"])["code"] == "approval_required"
    assert (world.root / "own.py").read_text() == "new" and world.config.read_text() != "{}"
