"""Makes the HTTP request for one call. Whatever a program gives stays inside the place that its parameter has."""

from typing import Any
from urllib.parse import unquote

from msgspec import Struct

from callsheet_connectors.jsontext import TooDeepError
from callsheet_connectors.openapi import styles
from callsheet_connectors.openapi.addresses import as_address
from callsheet_connectors.openapi.payloads import encode_body, form_text
from callsheet_connectors.openapi.route import BODY, PLACEHOLDER, Parameter, Route
from callsheet_connectors.openapi.styles import BadArgument


class HttpRequest(Struct, frozen=True):
    """It holds no credential. Those are added as it is sent, if it goes to the base URL's origin."""

    method: str
    url: str
    headers: dict[str, str]  # with lowercase names
    body: bytes | None = None
    route: Route | None = None  # of the operation that it calls


def request_of(route: Route, server: str, args: dict[str, Any]) -> HttpRequest:
    """Raises BadArgument."""
    if strangers := args.keys() - {BODY, *(each.argument for each in route.parameters)}:
        raise BadArgument(f"It has no parameter `{min(strangers)[:100]}`. The fields of a payload go in `body`.")
    given = [(each, args[each.argument]) for each in route.parameters if args.get(each.argument) is not None]
    try:
        headers, body = {"accept": route.accept} | _headers(given), None
        if args.get(BODY) is not None or (BODY in args and route.payload and route.payload.kind == "json"):
            body, headers["content-type"] = encode_body(route, args[BODY])
        return HttpRequest(route.method, _url(route, server, given), headers, body, route)
    except UnicodeEncodeError:
        raise BadArgument("A string holds half of a character. Call its .toWellFormed() first.") from None
    except (TooDeepError, RecursionError):
        raise BadArgument("The arguments are nested too deeply.") from None


def _url(route: Route, server: str, given: list[tuple[Parameter, Any]]) -> str:
    values = {each.name: _path_text(each, value) for each, value in given if each.place == "path"}

    def filled(template: str) -> str:
        literals_and_names = PLACEHOLDER.split(template)
        if missing := [name for name in literals_and_names[1::2] if not values.get(name)]:
            raise BadArgument(f"`{missing[0]}` is part of the path, so it cannot be empty or left out.")
        return "".join(values[each] if at % 2 else as_address(each) for at, each in enumerate(literals_and_names))

    path, _, fixed_query = route.path.partition("?")
    path = filled(path)
    if "." in path and any(unquote(segment) in (".", "..") for segment in path.split("/")):
        raise BadArgument('A value in the path cannot be "." or "..", which would lead to another operation.')
    server, _, server_query = server.partition("?")
    query = [server_query, filled(fixed_query), *(_query_text(*each) for each in given)]
    query_text = "&".join(filter(None, query))
    return server.rstrip("/") + path + (f"?{query_text}" if query_text else "")


def _path_text(parameter: Parameter, value: Any) -> str:
    escape = styles.escaped_but_slashes if parameter.style.allows_reserved else styles.escaped
    return styles.joined(parameter.name, value, parameter.style, escape)


def _query_text(parameter: Parameter, value: Any) -> str:
    if parameter.place == "querystring":
        is_form = isinstance(value, dict) and parameter.style.name != "json"
        return form_text(value) if is_form else styles.escaped(styles.as_text(value))
    if parameter.place != "query":
        return ""
    escape = styles.escaped_but_reserved if parameter.style.allows_reserved else styles.escaped
    return "&".join(f"{name}={text}" for name, text in styles.pairs(parameter.name, value, parameter.style, escape))


def _headers(given: list[tuple[Parameter, Any]]) -> dict[str, str]:
    headers, cookies = {}, []
    for parameter, value in given:
        if parameter.place == "header":
            text = styles.joined(parameter.name, value, parameter.style, str)
            if not text.replace("\t", " ").isprintable():
                raise BadArgument(f"`{parameter.argument}` is a header, so it cannot hold a line break or a control.")
            headers[parameter.name.lower()] = text
        elif parameter.place == "cookie":
            cookies += styles.pairs(parameter.name, value, parameter.style, styles.escaped_for_cookie)
    if cookies:
        headers["cookie"] = "; ".join(f"{name.replace('=', '%3D')}={text}" for name, text in cookies)
    return headers
