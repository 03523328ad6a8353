"""An operation's path and parameters, as the arguments that a program gives."""

import re
from collections import Counter
from typing import Any, get_args

from msgspec import Struct

from callsheet_connectors.openapi.description.options import Options
from callsheet_connectors.openapi.description.parsing import Unreadable, table, text_of
from callsheet_connectors.openapi.route import BODY, PLACEHOLDER, Parameter, Place, Style, media_kind

_STYLES = ("simple", "label", "matrix", "form", "spaceDelimited", "pipeDelimited", "tabDelimited", "deepObject")
_SET_BY_THE_CLIENT = ("host", "content-type", "content-length", "transfer-encoding", "connection")
_SLASH_FLAGS = ("allowReserved", "x-multi-segment", "x-ms-skip-url-encoding")
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_OF_MANY_SEGMENTS = (
    r"\{\*+NAME\}",  # ASP.NET and Spring
    r"\{NAME(?:=[^{}]*/[^{}]*|=\*\*|:\.[*+]|:path|\.\.\.)\}",  # gRPC, JAX-RS, Starlette and Go
    r"<path:NAME>",  # Flask and Django
    r"(?<=/)\*NAME\b",  # Rails and Gin
)
_OF_ONE_SEGMENT = (
    r"(?<=[/.-]):NAME(?!\w)(?:\([^()]*\))?(?:\?(?=/|$))?",  # Express and Rails
    r"<(?:\w+:)?NAME>",
    r"\[NAME\]",  # Next.js
    r"\$\{NAME\}",
    r"\{NAME[:=?](?:[^{}]|\{[^{}]*\})*\}",
)
_QUERY_TEMPLATE = re.compile(r"\{[?&][^{}]*\}")


class Argument(Struct, frozen=True):
    parameter: Parameter
    schema: Any  # as the description has it
    is_required: bool


def template_of(key: str, declared: list[dict[str, Any]]) -> tuple[str, dict[str, bool]]:
    """The path to fill in, and for each of its placeholders whether its spelling allows slashes, as {+path} does.

    What follows a `#` only tells two keys apart. What follows a `?` is sent, unless a parameter gives it.
    """
    path, _, query = _with_braces(_QUERY_TEMPLATE.sub("", key), declared).partition("#")[0].partition("?")
    in_query = {text_of(each.get("name")): each for each in declared if each.get("in") == "query"}

    def is_given_by_a_parameter(pair: str) -> bool:
        name, _, value = pair.partition("=")
        return name in in_query and (in_query[name].get("required") is True or value == f"{{{name}}}")

    pairs = [pair for pair in query.split("&") if pair and not is_given_by_a_parameter(pair)]
    template = "/" + path.removeprefix("/") + ("?" + "&".join(pairs) if pairs else "")
    names = {written.strip("+*"): written != written.strip("+*") for written in PLACEHOLDER.findall(template)}
    return PLACEHOLDER.sub(lambda found: f"{{{found[1].strip('+*')}}}", template), names


def _with_braces(key: str, declared: list[dict[str, Any]]) -> str:
    """Generators leave a router's own spelling of a parameter in the path."""
    for name in (text_of(each.get("name")) for each in declared if each.get("in") == "path"):
        if name and f"{{{name}}}" not in key.replace("${", ""):
            for spellings, braced in ((_OF_MANY_SEGMENTS, f"{{+{name}}}"), (_OF_ONE_SEGMENT, f"{{{name}}}")):
                key = braced.join(re.split("|".join(spellings).replace("NAME", re.escape(name)), key))
    return key


def arguments_of(declared: list[dict[str, Any]], placeholders: dict[str, bool], options: Options) -> list[Argument]:
    """Raises Unreadable."""
    by_place = {(_place_of(each), text_of(each["name"])): each for each in declared}
    for name in placeholders:
        by_place.setdefault(("path", name), {"schema": {"type": ["string", "number"]}})
    kept = {
        (place, name): each
        for (place, name), each in by_place.items()
        if (name in placeholders if place == "path" else not options.fills(place, name))
        and not (place == "header" and name.lower() in _SET_BY_THE_CLIENT)
    }
    uses = Counter([BODY, *(name for _, name in kept)])
    arguments = []
    for (place, name), each in kept.items():
        argument = name if uses[name] == 1 else f"{place}_{name}"
        while argument != name and argument in uses:
            argument = f"{place}_{argument}"
        media_type, media = next(iter(table(each.get("content")).items()), ("", each))
        schema = table(table(media).get("schema"))
        allows_slashes = place == "path" and (placeholders[name] or schema.get("format") == "path")
        style = Style("json") if media_kind(media_type) == "json" else style_of(each, place, allows_slashes)
        described = schema | ({"description": each["description"]} if each.get("description") else {})
        is_required = place == "path" or (each.get("required") is True and not options.may_fill(place, name))
        arguments.append(Argument(Parameter(argument, name, place, style), described, is_required))
    return arguments


def style_of(declared: dict[str, Any], place: Place, allows_slashes: bool = False) -> Style:
    usual = "simple" if place in ("path", "header") else "form"
    name = declared["style"] if declared.get("style") in _STYLES else usual
    explode = declared["explode"] if isinstance(declared.get("explode"), bool) else name == "form"
    allows_reserved = allows_slashes or any(declared.get(flag) is True for flag in _SLASH_FLAGS)
    return Style(name, explode, allows_reserved, declared.get("allowReserved") is True)


def _place_of(parameter: dict[str, Any]) -> Place:
    name, written = text_of(parameter.get("name")), text_of(parameter.get("in"))
    if not name:
        raise Unreadable("a parameter has no name")
    if written == "header" and not _HEADER_NAME.fullmatch(name):
        raise Unreadable(f"its header {name[:60]!r} has a name that cannot be sent")
    places: tuple[Place, ...] = get_args(Place)
    if (place := next((each for each in places if each == written), None)) is None:
        raise Unreadable(f"the `in` of its parameter {name[:60]} is not one of {', '.join(places)}")
    return place
