"""How one operation's arguments become a request. Reading a description makes these, and the listing keeps them."""

import json
import re
from typing import Any, Literal

from msgspec import Struct, field

Place = Literal["path", "query", "querystring", "header", "cookie"]
MediaKind = Literal["json", "lines", "form", "multipart", "text", "bytes"]

BODY = "body"  # the argument that holds the payload
PLACEHOLDER = re.compile(r"\{([^{}]+)\}")

_JSON = re.compile(r"[^/]+/(?:[^/]*\+|x-)?json|application/x-amz-json-[\d.]+")
_LINES = re.compile(r"[^/]+/(?:(?:x-)?(?:nd-?json|jsonl|json-?lines)|(?:[^/]*\+)?json-seq|stream\+json)")
_TEXT = re.compile(r"text/.*|application/(?:(?:[^/]*\+|x-)?(?:xml|yaml)|javascript|graphql|sql|toml|jwt|csv)")


class Style(Struct, frozen=True):
    """How a value is spelled. `name` is one of OpenAPI's styles, `tabDelimited`, or `json`."""

    name: str = "form"
    explode: bool = True
    allows_reserved: bool = False  # In a path, this allows slashes.


class Parameter(Struct, frozen=True):
    argument: str  # as a program names it
    name: str  # as the server does
    place: Place
    style: Style


class Payload(Struct, frozen=True):
    media_type: str
    kind: MediaKind
    styles: dict[str, Style] = field(default_factory=dict)  # of the fields of a form that name one
    part_types: dict[str, str] = field(default_factory=dict)  # the same, for their media types


class Route(Struct, frozen=True):
    method: str
    path: str  # with placeholders, and perhaps a query
    parameters: tuple[Parameter, ...] = ()
    payload: Payload | None = None
    file_payload: Payload | None = None  # takes its place when the body has a file, which that one cannot carry
    accept: str = "*/*"
    server: str | None = None  # the operation's own, as it was written


def media_kind(media_type: str) -> MediaKind:
    essence = media_type.partition(";")[0].strip().lower()
    if _LINES.fullmatch(essence):
        return "lines"
    if _JSON.fullmatch(essence):
        return "json"
    if essence == "application/x-www-form-urlencoded":
        return "form"
    if essence.startswith("multipart/"):
        return "multipart"
    return "text" if _TEXT.fullmatch(essence) else "bytes"


def encode_route(route: Route) -> str:
    def payload(of: Payload | None) -> Any:
        return of and [of.media_type, of.kind, {name: style(each) for name, each in of.styles.items()}, of.part_types]

    def style(of: Style) -> list[Any]:
        return [of.name, of.explode, of.allows_reserved]

    parameters = [[each.argument, each.name, each.place, style(each.style)] for each in route.parameters]
    payloads = payload(route.payload), payload(route.file_payload)
    return json.dumps(
        [route.method, route.path, parameters, *payloads, route.accept, route.server], separators=(",", ":")
    )


def decode_route(text: str) -> Route:
    def payload(of: Any) -> Payload | None:
        return of and Payload(of[0], of[1], {name: Style(*each) for name, each in of[2].items()}, of[3])

    method, path, listed, first, second, accept, server = json.loads(text)
    parameters = tuple(Parameter(argument, name, place, Style(*style)) for argument, name, place, style in listed)
    return Route(method, path, parameters, payload(first), payload(second), accept, server)
