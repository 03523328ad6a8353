"""Makes a tool of each field of Query and Mutation, and an outline of each type."""

from collections.abc import Iterator
from typing import Any, Literal

import graphql
import msgspec
from graphql import GraphQLField, GraphQLSchema, get_named_type

from callsheet_connectors.graphql.conventions import TYPE_PREFIX, Outline, RootField
from callsheet_connectors.graphql.schema.fields import Fields, is_connection, is_payload, items_of
from callsheet_connectors.graphql.schema.json_schemas import JsonSchemas, as_text, is_required, one_line
from callsheet_connectors.openapi.description.options import Options
from callsheet_connectors.spec import idle_filters

_ABOUT_SELECT = 'The fields to get, as in "id author { name }". By default, every scalar that needs no argument.'
_LEADS_TO_A_ROOT = "it leads back to all the other fields, which are tools themselves"
_MAX_DESCRIPTION_LENGTH = 2_000


def messages_of(schema: GraphQLSchema, options: Options) -> Iterator[list[Any]]:
    fields, names, left_out = Fields(schema), set[str](), dict[str, str]()
    schemas = JsonSchemas(fields)
    operation: Literal["query", "mutation"]
    for operation in ("query", "mutation"):
        for own, field in getattr(getattr(schema, f"{operation}_type"), "fields", {}).items():
            names.add(name := f"{own}_mutation" if own in names else own)
            if options.admits(name) and fields.is_root(field.type):
                left_out[name] = _LEADS_TO_A_ROOT
            elif options.admits(name):
                yield ["tool", _tool(name, field, _root_field(operation, own, field, fields), schemas)]
    yield from (["definition", *each] for each in schemas.definitions())
    for name, kind in schema.type_map.items():
        if not (name.startswith("__") or fields.is_root(kind) or graphql.is_specified_scalar_type(kind)):
            yield ["definition", TYPE_PREFIX + name, msgspec.json.encode(_outline(kind, fields)).decode()]
    idle = idle_filters(names, options.included, options.excluded)
    facts = {"instructions": one_line(schema.description, _MAX_DESCRIPTION_LENGTH), "left_out": left_out}
    yield ["done", facts | {"version": "", "server": "", "oauth": {}, "idle_filters": idle, "filtered_out": {}}]


def _root_field(operation: Literal["query", "mutation"], name: str, field: GraphQLField, fields: Fields) -> RootField:
    kind: Any = get_named_type(field.type)
    is_mutation, select = operation == "mutation", "" if graphql.is_leaf_type(kind) else "select"
    while select in field.args:
        select = f"_{select}"
    item = get_named_type(kind.fields[items_of(kind)].type) if is_connection(kind) else kind
    return RootField(
        operation,
        name,
        str(field.type),
        {each: str(argument.type) for each, argument in field.args.items()},
        "first" in field.args and _has_default(field.args["first"]),
        select,
        fields.default(kind, of_mutation=is_mutation) if select else "",
        "" if is_mutation else fields.for_checks(kind),
        fields.verdict(kind) if is_mutation else {},
        " ".join([item.name, *fields.of(item), *(each.name for each in fields.members_of(item)[:20])]),
    )


def _has_default(argument: Any) -> bool:
    """graphql-core 3.3 keeps a default that was read from a schema apart from one that was given in code."""
    if (default := getattr(argument, "default", None)) is not None:
        return not isinstance(default.literal, graphql.NullValueNode)
    return argument.default_value not in (None, graphql.Undefined)


def _tool(name: str, field: GraphQLField, root: RootField, schemas: JsonSchemas) -> dict[str, Any]:
    kind: Any = get_named_type(field.type)
    arguments, is_mutation = schemas.of_arguments(field.args), root.operation == "mutation"
    if root.select:
        arguments["properties"][root.select] = {"type": "string", "description": _ABOUT_SELECT}
    if is_connection(kind) and not is_mutation:
        arguments["required"] = [each for each in arguments["required"] if each != "first"]
    is_wrapper = is_mutation and graphql.is_object_type(kind) and is_payload(kind)
    return {
        "name": name,
        "description": one_line(field.description or (root.select and kind.description), _MAX_DESCRIPTION_LENGTH),
        "inputSchema": as_text(arguments),
        "outputSchema": as_text(schemas.of_value(field.type, is_wrapper=is_wrapper)),
        "annotations": {"readOnlyHint": not is_mutation},
        "deprecated": field.deprecation_reason is not None,
        "graphql": msgspec.to_builtins(root),
    }


def _outline(kind: Any, fields: Fields) -> Outline:
    if graphql.is_scalar_type(kind):
        return Outline("scalar")
    if graphql.is_enum_type(kind):
        return Outline("enum", members=tuple(kind.values))
    if graphql.is_input_object_type(kind):
        return Outline("input", {name: (_as_needed(each), {}) for name, each in kind.fields.items()})
    members = tuple(each.name for each in fields.members_of(kind))
    if graphql.is_union_type(kind):
        return Outline("union", members=members)
    own = {
        name: (str(field.type), {each: _as_needed(argument) for each, argument in field.args.items()})
        for name, field in fields.of(kind).items()
    }
    return Outline("interface" if graphql.is_interface_type(kind) else "type", own, members, is_connection(kind))


def _as_needed(argument: Any) -> str:
    return str(argument.type) if is_required(argument) else str(argument.type).removesuffix("!")
