"""How one operation's arguments become a request. Reading a description makes these, and the listing keeps them."""

import re
from typing import Literal

from msgspec import Struct, field, json

Place = Literal["path", "query", "querystring", "header", "cookie"]
MediaKind = Literal["json", "lines", "form", "multipart", "text", "bytes"]
Promise = Literal["json", "bytes", "other"]  # what a description says that a response's body is

BODY = "body"  # the argument that holds the payload
CONTENT_TYPE, ACCEPT = "Content-Type", "Accept"  # the arguments that choose among the listed media types
PLACEHOLDER = re.compile(r"\{([^{}]+)\}")

_JSON = re.compile(r"[^/]+/(?:[^/]*\+|x-)?json|application/x-amz-json-[\d.]+")
_LINES = re.compile(r"[^/]+/(?:(?:x-)?(?:nd-?json|jsonl|json-?lines)|(?:[^/]*\+)?json-seq|stream\+json)")
_TEXT = re.compile(r"text/.*|application/(?:(?:[^/]*\+|x-)?(?:xml|yaml)|javascript|graphql|sql|toml|jwt|csv)")


class Style(Struct, frozen=True, array_like=True):
    """How a value is spelled. `name` is one of OpenAPI's styles, `tabDelimited`, or `json`."""

    name: str = "form"
    explode: bool = True
    allows_reserved: bool = False  # In a path, this allows slashes.
    keeps_escapes: bool = False  # `%2B` is taken to be escaped already.


class Parameter(Struct, frozen=True, array_like=True):
    argument: str  # as a program names it
    name: str  # as the server does
    place: Place
    style: Style


class Payload(Struct, frozen=True, array_like=True):
    media_type: str
    kind: MediaKind
    styles: dict[str, Style] = field(default_factory=dict)  # of the fields of a form that name one
    part_types: dict[str, str] = field(default_factory=dict)  # the same, for their media types
    takes_files: bool = False
    file_part: str = "file"  # the name for a file that is given as the whole of a multipart body
    takes: str = ""  # the type that its schema gives the whole body, if it gives one


class Route(Struct, frozen=True, array_like=True):
    method: str
    path: str  # with placeholders, and perhaps a query
    parameters: tuple[Parameter, ...] = ()
    payloads: tuple[Payload, ...] = ()  # the likeliest first
    accept: str = "*/*"
    server: str | None = None  # the operation's own, as it was written
    promises: dict[str, dict[str, Promise]] = field(default_factory=dict)  # by status, then by media type

    def promise_for(self, status: int, content_type: str) -> Promise:
        """A body whose label is not listed is still what was promised. Of several kinds, bytes lose nothing."""
        listed = self.promises.get(str(status)) or next(iter(self.promises.values()), {})
        if (own := listed.get(essence_of(content_type))) is not None:
            return own
        return "bytes" if "bytes" in listed.values() else "json" if "json" in listed.values() else "other"


def essence_of(media_type: str) -> str:
    return media_type.partition(";")[0].strip().lower()


def media_kind(media_type: str) -> MediaKind:
    essence = essence_of(media_type)
    if _LINES.fullmatch(essence):
        return "lines"
    if _JSON.fullmatch(essence):
        return "json"
    if essence == "application/x-www-form-urlencoded":
        return "form"
    if essence.startswith("multipart/"):
        return "multipart"
    return "text" if _TEXT.fullmatch(essence) else "bytes"


def is_json_patch(media_type: str) -> bool:
    return essence_of(media_type) == "application/json-patch+json"


def encode_route(route: Route) -> str:
    return json.encode(route).decode()


def decode_route(text: str) -> Route:
    return json.decode(text, type=Route)
