"""Reads a schema from SDL, or from the JSON that introspection gives."""

import json
import re

import graphql
from graphql import GraphQLSchema

_UNKNOWN_TYPE = re.compile(r"Unknown type:? '(\w+)'")


class Unreadable(Exception):
    """The message says why, and can follow a colon."""


def schema_in(data: bytes) -> GraphQLSchema:
    """Raises Unreadable. A byte that is not UTF-8 can only be in a comment, where it does no harm."""
    text = data.decode(json.detect_encoding(data), "replace")
    opening = text.lstrip()[:3]
    if not opening or opening[0] == "<":
        raise Unreadable("it is a web page or XML, not a schema" if opening else "it is empty")
    if opening == "```":
        raise Unreadable("it opens with a Markdown fence, ```. Remove it")
    try:
        schema = _from_json(text) if opening[0] == "{" else _from_sdl(text)
    except json.JSONDecodeError as error:
        raise Unreadable(f"line {error.lineno}: {error.msg.removesuffix(' at')}") from None
    except graphql.GraphQLSyntaxError as error:
        raise Unreadable(f"line {error.locations[0].line if error.locations else 1}: {error.message}") from None
    except (graphql.GraphQLError, TypeError, KeyError, AttributeError, RecursionError) as error:
        if unknown := _UNKNOWN_TYPE.search(str(error)):
            fix = f"Add its definition, or the line `scalar {unknown[1]}`"
            raise Unreadable(f"it uses the type {unknown[1]}, and does not define it. {fix}") from None
        raise Unreadable(f"it is not a whole schema ({str(error)[:200]})") from None
    if not any(root and root.fields for root in (schema.query_type, schema.mutation_type)):
        raise Unreadable("it has no Query or Mutation type with fields")
    return schema


def _from_json(text: str) -> GraphQLSchema:
    answer = json.loads(text, strict=False)
    found = answer.get("data") or answer
    if not found.get("__schema"):
        raise Unreadable("it is JSON, but holds no `__schema`, as the result of an introspection does")
    return graphql.build_client_schema(found, assume_valid=True)


def _from_sdl(text: str) -> GraphQLSchema:
    """A service of a federation extends types that it never defines."""
    nodes = graphql.parse(text.replace("\u00a0", " "), no_location=True).definitions
    defined = {node.name.value for node in nodes if isinstance(node, graphql.TypeDefinitionNode)}
    extended = {node.name.value for node in nodes if isinstance(node, graphql.ObjectTypeExtensionNode)}
    added = (node for name in sorted(extended - defined) for node in graphql.parse(f"type {name}").definitions)
    return graphql.build_ast_schema(graphql.DocumentNode(definitions=(*nodes, *added)), assume_valid=True)
