"""Makes the HTTP request for one call. Whatever a program gives stays inside the place that its parameter has."""

from typing import Any
from urllib.parse import unquote

from callsheet_connectors.addresses import as_address
from callsheet_connectors.http.request import HttpRequest
from callsheet_connectors.jsontext import TooDeepError
from callsheet_connectors.openapi import styles
from callsheet_connectors.openapi.payloads import BodyEncoder
from callsheet_connectors.openapi.route import ACCEPT, BODY, CONTENT_TYPE, PLACEHOLDER, Parameter, Route
from callsheet_connectors.openapi.styles import BadArgument


def request_of(route: Route, server: str, args: dict[str, Any], encoder: BodyEncoder) -> HttpRequest:
    """Raises BadArgument."""
    if strangers := args.keys() - {BODY, CONTENT_TYPE, ACCEPT, *(each.argument for each in route.parameters)}:
        raise BadArgument(f"It has no parameter `{min(strangers)[:100]}`. The fields of a payload go in `body`.")
    given = [(each, args[each.argument]) for each in route.parameters if args.get(each.argument) is not None]
    chosen = {name.lower(): _header_text(name, args[name]) for name in (ACCEPT, CONTENT_TYPE) if args.get(name)}
    try:
        defaults, body, wanted = {"accept": route.accept} | _headers(given), None, chosen.pop("content-type", None)
        if args.get(BODY) is not None or (BODY in args and route.payloads and route.payloads[0].kind == "json"):
            body, media_type = encoder.encode(route, args[BODY], wanted)
            # A config's own Content-Type is meant for plain JSON, and must not relabel a form, a file or a patch.
            (defaults if media_type == "application/json" and not wanted else chosen)["content-type"] = media_type
        return HttpRequest(route.method, _url(route, server, given), chosen, body, defaults)
    except UnicodeEncodeError:
        raise BadArgument("A string holds half of a character. Call its .toWellFormed() first.") from None
    except TypeError:  # Only a stored file is not JSON.
        advice = "If base64 is wanted there, give (await files.bytes(file)).toBase64()."
        raise BadArgument(f"A file stands where only text or JSON can be sent. {advice}") from None
    except (TooDeepError, RecursionError):
        raise BadArgument("The arguments are nested too deeply.") from None


def _url(route: Route, server: str, given: list[tuple[Parameter, Any]]) -> str:
    values = {each.name: _path_text(each, value) for each, value in given if each.place == "path"}

    def filled(template: str) -> str:
        literals_and_names = PLACEHOLDER.split(template)
        names = literals_and_names[1::2]
        if missing := [name for name in names if not values.get(name) and not _is_the_top_folder(route, name, values)]:
            raise BadArgument(f"`{missing[0]}` is part of the path, so it cannot be empty or left out.")
        return "".join(values[each] if at % 2 else as_address(each) for at, each in enumerate(literals_and_names))

    path, _, fixed_query = route.path.partition("?")
    path = filled(path)
    segments = (unquote(path) if any(each.style.keeps_escapes for each, _ in given) else path).split("/")
    if any(unquote(segment) in (".", "..") for segment in segments):
        raise BadArgument('A value in the path cannot be "." or "..", which would lead to another operation.')
    server, _, server_query = server.partition("?")
    query = [server_query, filled(fixed_query), *(_query_text(*each) for each in given)]
    query_text = "&".join(filter(None, query))
    return server.rstrip("/") + path + (f"?{query_text}" if query_text else "")


def _is_the_top_folder(route: Route, name: str, values: dict[str, str]) -> bool:
    """A read of files by their path lists the top folder for an empty one. An empty id would be another operation."""
    is_last = route.path.endswith(f"/{{{name}}}")
    return route.method == "GET" and is_last and name in values and name.lower().endswith("path")


def _path_text(parameter: Parameter, value: Any) -> str:
    escape = _escape_for(parameter, styles.escaped_but_slashes)
    return styles.joined(parameter.name, value, parameter.style, escape)


def _query_text(parameter: Parameter, value: Any) -> str:
    if parameter.place == "querystring":
        is_form = isinstance(value, dict) and parameter.style.name != "json"
        return (
            BodyEncoder(has_bracketed_forms=True).form_text(value) if is_form else styles.escaped(styles.as_text(value))
        )
    if parameter.place != "query":
        return ""
    escape = _escape_for(parameter, styles.escaped_but_reserved)
    return "&".join(f"{name}={text}" for name, text in styles.pairs(parameter.name, value, parameter.style, escape))


def _escape_for(parameter: Parameter, but_reserved: styles.Escape) -> styles.Escape:
    if not parameter.style.allows_reserved:
        return styles.escaped
    return styles.but_for_escapes(but_reserved) if parameter.style.keeps_escapes else but_reserved


def _header_text(argument: str, value: Any) -> str:
    if not (text := styles.as_text(value)).replace("\t", " ").isprintable():
        raise BadArgument(f"`{argument}` is a header, so it cannot hold a line break or a control.")
    return text


def _headers(given: list[tuple[Parameter, Any]]) -> dict[str, str]:
    headers, cookies = {}, []
    for parameter, value in given:
        if parameter.place == "header":
            text = styles.joined(parameter.name, value, parameter.style, str)
            headers[parameter.name.lower()] = _header_text(parameter.argument, text)
        elif parameter.place == "cookie":
            cookies += styles.pairs(parameter.name, value, parameter.style, styles.escaped_for_cookie)
    if cookies:
        headers["cookie"] = "; ".join(f"{name.replace('=', '%3D')}={text}" for name, text in cookies)
    return headers
