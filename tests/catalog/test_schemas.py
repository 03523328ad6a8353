"""Signatures and argument checks, from any schema."""

import json
import random

import pytest

from callsheet.catalog.catalog import Catalog
from callsheet.catalog.declarations import declarations
from callsheet.catalog.signatures import signature
from callsheet.catalog.tool import Tool
from callsheet.catalog.validation import Checker
from tests.kit.outside import node, npm_package, program, reference_server

STRING, NUMBER = {"type": "string"}, {"type": "integer"}


def taking(**properties):
    return {"type": "object", "properties": properties, "required": list(properties)}


@pytest.mark.parametrize(
    ("schema", "written"),
    [
        ({"type": ["string", "null"]}, "string | null"),
        ({"type": "array", "items": {"enum": ["a", 1]}}, '("a" | 1)[]'),
        ({"prefixItems": [STRING, NUMBER], "minItems": 1, "items": STRING}, "[string, number?, ...string[]]"),
        ({"type": "array", "items": [STRING, NUMBER]}, "[string, number]"),
        ({"allOf": [taking(a=STRING), {"$ref": "#/$defs/B"}]}, "{a: string} & {b: number}"),
        ({"type": "object", "oneOf": [taking(kind={"const": "x"}), taking(n=NUMBER)]}, '{kind: "x"} | {n: number}'),
        ({"type": "object", "additionalProperties": NUMBER}, "{[key: string]: number}"),
        ({"type": "string", "nullable": True}, "string | null"),
        ({"$ref": "#/$defs/Tree"}, "{kids: unknown /* recursive */[]}"),
        ({"$ref": "https://example.com/schema"}, "unknown"),
        (False, "never"),
        (taking(**{"a-b": True}), '{"a-b": unknown}'),
    ],
)
def test_a_schema_is_written_as_typescript(schema, written):
    definitions = {"B": taking(b=NUMBER), "Tree": taking(kids={"type": "array", "items": {"$ref": "#/$defs/Tree"}})}
    tool = Tool.from_listing(
        "my-c",
        {"name": "t", "inputSchema": taking(v=schema) | {"$defs": definitions}, "outputSchema": taking(n=NUMBER)},
    )
    assert signature(tool, None) == f'tools["my-c"].t(args: {{v: {written}}}): Promise<{{n: number}}>'


def test_a_union_of_many_large_objects_is_given_up_early_and_written_in_less_detail():
    """Writing every branch in full used up the writer's steps, which took long and left only `unknown`."""
    user = taking(**{f"field{number}": NUMBER for number in range(150)})
    events = [taking(**{f"event{number}": {"$ref": "#/$defs/User"}}) for number in range(30)]
    listed = {"name": "t", "outputSchema": {"anyOf": events, "$defs": {"User": user}}}
    assert "{event29: object}" in signature(Tool.from_listing("c", listed), None, full=True)


def generated_schema(chance, depth):
    if depth == 0 or chance.random() < 0.15:
        reference = {"$ref": chance.choice(["#", "#/$defs/a", "#/$defs/b", "#/nowhere"])}
        return chance.choice(
            [
                reference,
                reference,
                STRING,
                NUMBER,
                True,
                False,
                None,
                {"enum": ["*/", {"a": [1]}, -1.5, 2**60]},
                {"type": 7},
            ]
        )

    def some():
        return [generated_schema(chance, depth - 1) for _ in range(chance.randint(0, 4))]

    makers = {
        "properties": lambda: {
            chance.choice(["a", "b c", "new", "é\u2028", "x" * 300]) + str(n): each for n, each in enumerate(some())
        },
        "required": lambda: ["a0", "other", 1],
        "description": lambda: chance.choice(["ends */ early /* and\nbreaks", "word " * 900]),
        "type": lambda: chance.choice(["object", "array", ["array", "null"], "string"]),
        "minItems": lambda: 1,
        **dict.fromkeys(("allOf", "anyOf", "oneOf", "prefixItems"), some),
        **dict.fromkeys(("items", "additionalProperties"), lambda: generated_schema(chance, depth - 1)),
    }
    return {keyword: makers[keyword]() for keyword in chance.sample(sorted(makers), 3)}


def generated_tools(count):
    for seed in range(count):
        chance = random.Random(seed)
        schema = taking(v=generated_schema(chance, 5)) | {"$defs": {name: generated_schema(chance, 4) for name in "ab"}}
        yield {"name": f"tool-{seed}", "description": "*/", "inputSchema": schema, "outputSchema": schema}


def test_generated_schemas_stay_within_the_bounds_and_never_break_a_check():
    for listed in generated_tools(80):
        tool = Tool.from_listing("c", listed)
        assert (
            len(signature(tool, None)) <= 1_100
            and len(full := signature(tool, None, full=True)) <= 8_192
            and full.endswith(">")
        )
        assert len(tool.checker.issues({"v": {"a0": [[{"a0": 1}]]}})) <= 3


def tsc(stage, *files):
    compiler = npm_package("typescript") / "bin" / "tsc"
    return stage.finish(
        [
            node(),
            compiler,
            "--noEmit",
            "--strict",
            "--target",
            "es2022",
            "--module",
            "es2022",
            "--lib",
            "es2022",
            *files,
        ]
    )


def test_tsc_accepts_the_declarations_of_generated_schemas(stage):
    catalog = Catalog(["c", "1 c"])
    catalog.replace("c", generated_tools(40))
    done = tsc(stage, stage.new_file(".d.ts", declarations(catalog, lambda _: None)))
    assert done.returncode == 0, done.out[:2000]


def test_tsc_checks_a_program_against_the_reference_servers(stage):
    servers = {
        name: reference_server(name, *[stage.folder] * (name == "filesystem"))
        for name in ("everything", "filesystem", "memory")
    }
    servers["git"] = {"command": program("mcp-server-git")}
    types = stage.new_file(".d.ts", stage.command("types", "--config", stage.config(servers)).out)
    calls = (
        "export {};\nawait tools.everything.get_sum({a: 1, b: 2});\n"
        "(await tools.memory.read_graph()).entities[0].name.length;\n"
    )
    done = tsc(stage, types, stage.new_file(".ts", calls + "await tools.git.git_status({repo_path: 7});"))
    assert done.out.count("error TS") == 1 and "(4," in done.out, done.out


@pytest.mark.parametrize(
    ("part", "value", "issue"),
    [
        (taking(n=NUMBER), {}, ("/v/n", "required", "integer")),
        ({"type": "array", "items": NUMBER}, [1, "PRIVATE"], ("/v/1", "type", "integer")),
        ({"enum": ["a", "b"]}, "PRIVATE", ("/v", "enum", 'enum ["a", "b"]')),
        ({"properties": {"required": False}}, {"required": "PRIVATE"}, ("/v/required", "false", "nothing here")),
        ({"unevaluatedItems": False}, ["PRIVATE"], ("/v", "unevaluatedItems", "unevaluatedItems")),
        ({"minimum": 3}, 1, ("/v", "minimum", "minimum 3")),
        (
            {"properties": {}, "additionalProperties": False},
            {"a/b": "PRIVATE"},
            ("/v/a~1b", "additionalProperties", "no such property"),
        ),
        ({"type": "string", "pattern": "(unclosed"}, 1, ("/v", "type", "string")),
    ],
)
def test_an_issue_has_its_path_and_never_the_value(part, value, issue):
    assert [tuple(each.values()) for each in Checker(taking(v=part)).issues({"v": value})] == [issue]


DOUBLING = {f"d{n}": {"anyOf": [{"$ref": f"#/$defs/d{n + 1}"}] * 2} for n in range(40)} | {"d40": False}
NESTED = json.loads('{"a":' * 60 + "1" + "}" * 60)


@pytest.mark.parametrize(
    ("part", "definitions", "value"),
    [
        ({"$ref": "#/$defs/d0"}, DOUBLING, 1),
        ({"$ref": "#/$defs/self"}, {"self": {"allOf": [{"$ref": "#/$defs/self"}]}}, 1),
        ({"$ref": "http://127.0.0.1:9/schema"}, {}, 1),
        ({"type": "string", "pattern": r"^(a*)*\1b$"}, {}, "a" * 60),
        ({"type": "string", "format": "email"}, {}, "not one"),
        ({"type": "string", "nullable": True}, {}, None),
    ],
)
def test_a_part_that_cannot_be_checked_costs_only_itself(part, definitions, value):
    checker = Checker(taking(v=part, n=NUMBER) | {"$defs": definitions})
    assert [issue["path"] for issue in checker.issues({"v": value, "n": "wrong"})] == ["/n"]


def test_a_value_too_deep_for_a_branching_schema_is_let_through():
    branching = {"anyOf": [taking(a={"$ref": "#"}), taking(a={"$ref": "#"}, b=STRING), STRING]}
    assert Checker(branching).issues({"a": 1}) != [] and Checker(branching).issues(NESTED) == []


def test_wrong_arguments_are_not_sent_and_the_hint_has_the_signature(agent):
    error = agent.error("await tools.local.typed({size: 0})")
    assert {issue["path"] for issue in error["issues"]} == {
        "/title",
        "/size",
    } and "title: string; size?: number" in error["hint"]
    assert agent.error("await tools.local.typed('text')")["issues"][0]["expected"] == "object"
    assert "typed" not in [each["tool"] for each in agent.local.events("called")]
    assert "/** What to call it. */ title" in agent.value("return (await describe('local.typed')).signature")
