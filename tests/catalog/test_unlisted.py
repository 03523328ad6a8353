"""An argument that a tool would ignore is refused."""

import pytest

from callsheet.catalog.unlisted import ListedNames

COUNT = {"properties": {"max_count": {}}}


@pytest.mark.parametrize(
    ("schema", "is_refused"),
    [
        (COUNT, True),
        (COUNT | {"additionalProperties": False}, True),
        (COUNT | {"patternProperties": {"^x-": {}}}, True),
        ({"$ref": "#/$defs/a", "$defs": {"a": COUNT}}, True),
        ({"anyOf": [COUNT, {"properties": {"since": {}}}]}, True),
        ({"$ref": "#", **COUNT}, True),
        ({"type": "object"}, False),
        ({"properties": {}}, False),
        (COUNT | {"additionalProperties": True}, False),
        (COUNT | {"additionalProperties": {}}, False),
        (COUNT | {"unevaluatedProperties": {"type": "integer"}}, False),
        (COUNT | {"patternProperties": {"^l": {}}}, False),
        (COUNT | {"required": ["limit"]}, False),
        (COUNT | {"$ref": "elsewhere.json"}, False),
        (COUNT | {"allOf": [{"oneOf": [{"properties": {"limit": {}}}]}]}, False),
        (COUNT | {"if": {}, "then": {"properties": {"limit": {}}}}, False),
    ],
)
def test_a_name_is_refused_unless_some_part_lists_or_allows_it(schema, is_refused):
    assert ListedNames(schema).strangers_in({"max_count": 1, "limit": 2}) == ["limit"] * is_refused


def test_the_refusal_names_the_nearest_and_unchecked_sends_it(open_agent, stage):
    schema = {"type": "object", "properties": {"repo": {}, "max_count": {}, "dry_run": {}}}
    server = stage.server_of([{"name": "log", "inputSchema": schema}])
    agent = open_agent({"git": server})
    error = agent.error("await tools.git.log({dryRun: true})")
    assert (error["code"], error["suggestions"][0], server.events("called")) == ("invalid_args", "dry_run", [])
    assert "max_count" in agent.error("await tools.git.log({limit: 100})")["message"]
    assert agent.value("await tools.git.log.unchecked({limit: 100})")["args"] == {"limit": 100}


def test_a_saved_program_takes_what_its_code_can_read(writer):
    writer.value("return [inputs.a, inputs.later ?? 0]", inputs={"a": 1}, save="named")
    writer.value("return await tools.s.read(inputs)", inputs={"a": 1}, save="whole")
    assert writer.value("await tools.saved.named({a: 1, later: 2})") == [1, 2]
    assert writer.value("await tools.saved.whole({a: 1, b: 2})") == {"a": 1, "b": 2}
    assert writer.error("await tools.saved.named({a: 1, dryRun: true})")["code"] == "invalid_args"
