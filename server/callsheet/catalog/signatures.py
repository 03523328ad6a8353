"""A tool as the call that a program would write, in as much detail as fits."""

import re
from collections.abc import Sequence
from typing import Any

from callsheet.catalog.names import member
from callsheet.catalog.shapes import Shape, as_schema, without_varying_rows
from callsheet.catalog.tool import Tool
from callsheet.catalog.typescript import UNKNOWN, Detail, type_of

MAX_LENGTH = 8_192
BRIEF_LENGTH = 1_100

_PLAIN = (Detail(8, 100), Detail(4, 60), Detail(3, 40), Detail(2, 40), Detail(1, 40), Detail(1, 12), Detail(0, 4))
_COMMENTED = (Detail(12, 400, 600), Detail(12, 400, 200), Detail(12, 400, 60), Detail(12, 400))
# Some of a payload's fields say more than `body: object` does, and some of a result's more than `object`.
_OF_GENERATED_ARGS = (*_PLAIN[:4], Detail(2, 24), Detail(2, 12), *_PLAIN[4:])
_OF_GENERATED_RESULT = (*_PLAIN[:5], Detail(1, 24), Detail(1, 12), Detail(1, 6), Detail(1, 3), *_PLAIN[6:])
# All the fields that can be selected say more than a few with theirs.
_OF_SELECTABLE = (Detail(2, 400, 200), Detail(1, 400, 200), Detail(2, 400), Detail(1, 400), Detail(1, 100))
_NAMES_A_SOURCE = re.compile(r"sql|soql|cypher|(?:table|collection)(?:[_-]?name)?", re.IGNORECASE)
_NAMES_A_QUERY = re.compile(r"q|\w*(?:query|statement)", re.IGNORECASE)
_LANGUAGE = re.compile(r"SELECT|(?i:sql|soql|kql|cypher|sparql|graphql)")


def signature(tool: Tool, observed: Shape | None, *, full: bool = False) -> str:
    call = f"tools{member(tool.connector)}{member(tool.name)}"
    args, result = types_of(tool, observed, (MAX_LENGTH if full else BRIEF_LENGTH) - len(call) - 40, full=full)
    return f"{call}(args: {args}): Promise<{result}>"[:MAX_LENGTH]


def types_of(tool: Tool, observed: Shape | None, max_length: int, *, full: bool) -> tuple[str, str]:
    """Of the arguments and of the value. The arguments come first for room, and leave the value a third at least."""
    commented = _COMMENTED if full else ()
    of_args = [*commented, *(_OF_GENERATED_ARGS if tool.is_generated else _PLAIN)]
    of_result = [*commented, *(_OF_GENERATED_RESULT if tool.is_generated else _PLAIN)]
    if tool.graphql and full:
        of_result = [*_OF_SELECTABLE, *_OF_GENERATED_RESULT[4:]]
    has_result = bool(tool.output_schema or observed)
    args = _fitting({"type": "object", **tool.input_schema}, of_args, max_length * 2 // 3 if has_result else max_length)
    if tool.output_schema:
        return args, _fitting(tool.output_schema, of_result, max_length - len(args))
    if not observed:
        return args, UNKNOWN
    mark = "observed"
    if _chooses_its_columns(tool):
        mark, observed = "observed; may depend on the arguments", without_varying_rows(observed)
    return args, f"/* {mark} */ {shape_text(observed, max_length - len(args))}"


def _chooses_its_columns(tool: Tool) -> bool:
    """Whether it takes a table's name, or a query in a language that says what to return."""
    properties = tool.input_schema.get("properties")
    return isinstance(properties, dict) and any(
        _NAMES_A_SOURCE.fullmatch(name)
        or (_NAMES_A_QUERY.fullmatch(name) and _LANGUAGE.search(f"{tool.name} {tool.description} {schema}"))
        for name, schema in properties.items()
    )


def shape_text(shape: Shape, max_length: int) -> str:
    return _fitting(as_schema(shape), _PLAIN, max_length)


def _fitting(schema: Any, details: Sequence[Detail], max_length: int) -> str:
    return next(filter(None, (type_of(schema, detail, max_length) for detail in details)), UNKNOWN)
