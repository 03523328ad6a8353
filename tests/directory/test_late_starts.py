"""Servers that are not needed take no time from the first result, and are there when they are."""

import json

from tests.kit.stage import eventually


def test_a_command_starts_only_the_servers_that_it_calls(stage):
    used, spare = stage.server(), stage.server()
    config = stage.config({"used": used, "spare": spare})
    stage.command("doctor", "--config", config)

    def value_of(code):
        return json.loads(stage.command("run", "-e", code, "--config", config).out)["value"]

    assert value_of("return (await tools.used.read({i: 7})).i") == 7 and len(spare.events("started")) == 1
    assert value_of("return (await tools['sp' + 'are'].read({i: 8})).i") == 8 and len(spare.events("started")) == 2


def test_a_session_notes_what_it_did_not_call_and_the_next_still_starts_it(stage):
    used, spare = stage.server(), stage.server()
    config = stage.config({"used": used, "spare": spare})
    first = stage.serve(config)
    assert "spare.read" in first.call("search_tools", query="read")["content"][0]["text"]
    assert first.execute("await tools.used.read()")["ok"]
    first.process.stdin.close()
    first.process.wait(30)
    assert [json.loads(note.read_text()) for note in (stage.folder / "home" / "unused").iterdir()] == [["spare"]]
    assert "spare" in stage.serve(config).greeting["instructions"]
    eventually(lambda: len(spare.events("started")) == 2)
