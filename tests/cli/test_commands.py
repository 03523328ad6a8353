"""The command line."""

import json
import os
import subprocess
import sys

import pytest

from tests.kit.stage import CALLSHEET


def test_help_loads_neither_the_sdk_nor_pydantic(stage):
    done = stage.finish([sys.executable, "-X", "importtime", "-m", "callsheet", "--help"])
    assert "doctor" in done.out and not any(f" {name}\n" in done.err for name in ("mcp", "pydantic", "asyncio"))


def test_run_fails_resumes_and_is_on_record(stage):
    server = stage.server()
    stage.env["CALLSHEET_CONFIG"] = str(stage.config({"s": server}))
    failed = stage.command("run", "-", "--inputs", '{"n": "é"}', stdin="await tools.s.write(inputs); oops()")
    (file := stage.folder / "mended.js").write_bytes("return tools.s.write({n: 'é'})".encode("utf-16"))
    resumed = stage.command("run", file, "--resume", run := json.loads(failed.out)["run"])
    assert (failed.returncode, resumed.returncode, server.written) == (1, 0, [{"n": "é"}])
    logged = json.loads(stage.command("runs", json.loads(resumed.out)["run"], "--json").out)
    assert (logged["resumed"], logged["rows"][0]["replayed"], logged["writes"]) == (run, True, {"replayed": 1})
    assert "applied" in stage.command("runs", run).out
    assert json.loads(stage.command("run", "--read-only", file).out)["error"]["code"] == "write_refused"


@pytest.mark.skipif(sys.platform == "win32", reason="It needs a pseudo-terminal.")
def test_on_a_terminal_a_result_is_readable_and_cannot_control_it(stage):
    screen, terminal = os.openpty()
    code = "console.log('\\x1b]0;title\\x07'); await tools.s.write({n: 1}); await sleep(300); oops()"
    process = stage.start(
        [*CALLSHEET, "run", "-e", code, "--config", stage.config({"s": stage.server()})],
        stdout=terminal,
        env={"TERM": "xterm"},
    )
    shown = b""
    while b"add --resume" not in shown:
        shown += os.read(screen, 4096)
    assert process.wait(30) == 1 and b"calls done" in shown and b"runtime_error at line 1" in shown
    assert b"\\u001b]0;title" in shown and b"\x07" not in shown and b"are the flags --resume" in shown
    os.close(screen)
    os.close(terminal)


@pytest.mark.parametrize(
    ("words", "status", "said"),
    [
        (["run"], 2, "Give one program"),
        (["run", "return 1"], 2, "use -e"),
        (["run", "-e", "1", "--inputs", "{a}"], 2, "not JSON"),
        (["run", "-e", "1", "--config", "."], 2, "cannot be read"),
        (["runs", "r_none"], 1, "no run r_none"),
        (["approve", "r_none"], 1, "waits for no approval"),
    ],
)
def test_a_mistake_gets_a_message_and_its_status(stage, words, status, said):
    done = stage.command(*words, env={"CALLSHEET_CONFIG": str(stage.config({}))})
    assert done.returncode == status and said in done.err


def test_doctor_reports_each_connector_and_each_pattern_that_matches_nothing(stage):
    servers = {"good": stage.server(), "unset": {"command": "${NOT_SET}"}}
    done = stage.command(
        "doctor", "--json", "--config", stage.config(servers, policy={"deny": ["good.wirte", "good.r*"]})
    )
    report = json.loads(done.out)
    good, unset = report["connectors"]
    assert (done.returncode, good["state"], good["tools"], unset["state"]) == (1, "ready", 9, "misconfigured")
    assert good["latencyMs"] > 0 and "NOT_SET" in unset["fix"] and len(report["protections"]) == 3
    assert ["good.wirte" in warning for warning in report["warnings"]] == [True]


def test_a_reader_that_leaves_early_causes_no_traceback(stage):
    process = stage.start(
        [*CALLSHEET, "types", "--config", stage.config({"s": stage.server()})], stdout=subprocess.PIPE
    )
    process.stdout.close()
    assert process.wait(60) == 1 and stage.log.read_text() == ""


def test_doctor_suggests_the_unannotated_tools_that_look_like_reads(stage):
    names = ("get_user", "listRows", "get_or_create_user", "getaway", "delete_user")
    tools = [*({"name": name} for name in names), {"name": "get_lock", "annotations": {"readOnlyHint": False}}]
    done = stage.command("doctor", "--json", "--config", stage.config({"s": stage.server_of(tools)}))
    assert json.loads(done.out)["warnings"][0].endswith('"read": ["s.get_user", "s.listRows"]')
